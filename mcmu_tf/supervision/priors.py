"""The class proportions of sets, weighted by their rows, and checked to be learnable."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.supervision.totals import Totals, as_matrix

_NEAR_CHANCE = 5  # times the variance between random sets
_RANK_TOLERANCE = 1e-7  # what float32 rounding leaves of a zero singular value


class Priors:
    """The class proportions of m sets over k classes.

    A set may have no rows. It then plays no part in training, and stays known for prediction.

    Args:
        theta: m×k; a row of fractions, percentages or counts for each set.
        sizes: m; the number of rows in each set.
        set_names: by default "0" to "m − 1".
        class_names: by default "0" to "k − 1".
        check_rank: whether to refuse classes that these sets alone cannot tell apart.

    Attributes:
        theta: θ, m×k; each set's class proportions, as fractions.
        rho: ρ, m; each set's share of the rows.
        pi: π, k; the class proportions of all rows together.

    Example:
        >>> Priors([[80, 20], [30, 70]], sizes=[100, 400], class_names=["owns", "rents"]).pi
        array([0.4, 0.6])
    """

    def __init__(
        self,
        theta: ArrayLike,
        sizes: ArrayLike,
        set_names: Sequence[str] | None = None,
        class_names: Sequence[str] | None = None,
        *,
        check_rank: bool = True,
    ) -> None:
        totals = Totals.of_matrix(theta, set_names, class_names)
        self.theta, self.sizes = totals.theta, np.asarray(sizes)
        self.set_names, self.class_names = totals.set_names, totals.class_names
        self._check_sizes()
        self.rho = self.sizes / self.sizes.sum()
        self.pi = self.rho @ self.theta
        self._check_classes()
        if check_rank:
            self._check_rank()

    @classmethod
    def from_set_ids(
        cls,
        theta: ArrayLike,
        set_ids: ArrayLike,
        set_names: Sequence[str] | None = None,
        class_names: Sequence[str] | None = None,
    ) -> Self:
        """Takes the set sizes from `set_ids`, which gives each example's row of `theta`."""
        num_sets = len(as_matrix(theta))
        sizes = np.bincount(as_set_ids(set_ids, num_sets), minlength=num_sets)
        return cls(theta, sizes, set_names, class_names)

    @property
    def num_sets(self) -> int:
        return self.theta.shape[0]

    @property
    def num_classes(self) -> int:
        return self.theta.shape[1]

    @property
    def log_ratio(self) -> np.ndarray:
        """m×k: log θ − log π, which turns p(y | x) into p(y | x, set). A zero prior gives −inf."""
        with np.errstate(divide="ignore"):
            return np.log(self.theta) - np.log(self.pi)

    @property
    def are_near_chance(self) -> bool:
        """Whether the sets' proportions differ by little more than those of random sets would."""
        chi_square = self.sizes @ ((self.theta - self.pi) ** 2 / self.pi).sum(axis=1)
        return bool(
            chi_square < _NEAR_CHANCE * np.count_nonzero(self.sizes) * (self.num_classes - 1)
        )

    def to_config(self) -> dict[str, Any]:
        """The constructor's arguments, as JSON values."""
        return {
            "theta": self.theta.tolist(),
            "sizes": self.sizes.tolist(),
            "set_names": list(self.set_names),
            "class_names": list(self.class_names),
        }

    def _check_sizes(self) -> None:
        if self.sizes.shape != (self.num_sets,) or not np.all(self.sizes >= 0):
            raise InputError(f"Expected a number of rows for each of the {self.num_sets} sets.")
        if np.count_nonzero(self.sizes) < 2:
            raise InputError(
                "Learning needs rows from at least 2 sets with different class proportions, "
                f"but {np.count_nonzero(self.sizes)} set has rows."
            )

    def _check_classes(self) -> None:
        if not self.pi.all():
            raise InputError(
                "No set with rows contains class "
                f"{quoted(np.compress(self.pi == 0, self.class_names))}. "
                "Remove it from the priors, or add a set that has it."
            )

    def _check_rank(self) -> None:
        used = self.theta[self.sizes > 0]
        used = used / np.linalg.norm(used, axis=0)  # a rare class is not a dependent one
        _, strengths, directions = np.linalg.svd(used, full_matrices=len(used) < self.num_classes)
        rank = np.count_nonzero(strengths > _RANK_TOLERANCE * strengths[0])
        if rank < self.num_classes:
            is_tangled = np.linalg.norm(directions[rank:], axis=0) > 1e-4
            raise InputError(
                f"The classes {quoted(np.compress(is_tangled, self.class_names))} cannot be told "
                f"apart: the priors of the {len(used)} sets with rows have rank {rank}, and "
                f"{self.num_classes} classes need rank {self.num_classes}. Merge some of those "
                "classes, or add sets that mix them in other proportions."
            )


def as_set_ids(set_ids: ArrayLike, num_sets: int) -> np.ndarray:
    """Checks that every id is a row of the priors, and returns them as an int32 vector."""
    ids = np.asarray(set_ids)
    if ids.ndim == 2 and ids.shape[1] == 1:
        ids = ids[:, 0]
    if ids.ndim != 1 or ids.dtype.kind not in "iufb":
        raise InputError(
            "Expected one integer set id for each example, its row of the priors. "
            f"Received {ids.dtype} values of shape {ids.shape}."
        )
    is_known = np.isin(ids, np.arange(num_sets))
    if not is_known.all():
        raise InputError(
            f"Unknown set {quoted(np.unique(ids[~is_known]))}: the priors have {num_sets} rows, "
            f"so set ids run from 0 to {num_sets - 1}."
        )
    return ids.astype(np.int32)
