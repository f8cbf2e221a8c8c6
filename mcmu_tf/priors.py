"""θ, ρ and π, with the names of their sets and classes, checked once."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mcmu_tf import limits
from mcmu_tf.errors import InputError, quoted

_SUM_TOLERANCE = 0.011  # lets through thirds written as 0.33
_RANK_TOLERANCE = 1e-7  # what float32 rounding leaves of a zero singular value


class Priors:
    """The class proportions of m sets over k classes.

    A set may have no rows. It then plays no part in training, and stays known for prediction.

    Attributes:
        theta: m×k; row i holds set i's class proportions.
        sizes: m; the number of rows in each set.
        rho: m; each set's share of the rows.
        pi: k; the class proportions of all rows together.
    """

    def __init__(
        self,
        theta: ArrayLike,
        sizes: ArrayLike,
        set_names: Sequence[str] | None = None,
        class_names: Sequence[str] | None = None,
    ) -> None:
        self.theta = _as_matrix(theta)
        self.set_names = _names(set_names, self.num_sets, "set")
        self.class_names = _names(class_names, self.num_classes, "class")
        self.sizes = np.asarray(sizes)
        self._check_sizes()
        self._check_proportions()
        self.theta = self.theta / self.theta.sum(axis=1, keepdims=True)
        self.rho = self.sizes / self.sizes.sum()
        self.pi = self.rho @ self.theta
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
        num_sets = len(_as_matrix(theta))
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

    def _check_proportions(self) -> None:
        faults = {
            "hold NaN or infinity": ~np.isfinite(self.theta).all(axis=1),
            "hold a negative value": (self.theta < 0).any(axis=1),
            "do not sum to 1": np.abs(self.theta.sum(axis=1) - 1) > _SUM_TOLERANCE,
        }
        for fault, is_faulty in faults.items():
            if is_faulty.any():
                raise InputError(
                    f"The priors of set {quoted(np.compress(is_faulty, self.set_names))} {fault}. "
                    "Give each set a row of class proportions between 0 and 1 that sum to 1."
                )

    def _check_rank(self) -> None:
        if not self.pi.all():
            raise InputError(
                "No set with rows contains class "
                f"{quoted(np.compress(self.pi == 0, self.class_names))}. "
                "Remove it from the priors, or add a set that has it."
            )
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


def _as_matrix(theta: ArrayLike) -> np.ndarray:
    try:
        matrix = np.asarray(theta, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The priors must be a matrix of numbers: {error}") from None
    if matrix.ndim != 2 or min(matrix.shape) < 2:
        raise InputError(
            "The priors must have a row for each set and a column for each class, at least 2 of "
            f"each. Received shape {matrix.shape}."
        )
    limits.check_priors(len(matrix), matrix.shape[1], "the priors")
    return matrix


def _names(names: Sequence[str] | None, count: int, noun: str) -> tuple[str, ...]:
    texts = tuple(map(str, range(count) if names is None else names))
    if len(texts) != count or len(set(texts)) != count:
        raise InputError(f"Expected {count} different {noun} names. Received {quoted(texts)}.")
    return texts
