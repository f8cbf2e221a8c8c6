"""The one place that decides whether numbers are class totals, and of which kind.

A set's numbers may be fractions that sum to 1, percentages that sum to 100, or counts.
"""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from mcmu_tf import limits
from mcmu_tf.errors import InputError, quoted


@dataclasses.dataclass(frozen=True)
class Totals:
    """
    Attributes:
        theta: m×k; each set's class proportions.
        members: m; how many each set has in all, or NaN where only proportions were given.
    """

    theta: np.ndarray
    set_names: Sequence[str]
    class_names: Sequence[str]
    members: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return self.theta * self.members[:, None]

    @classmethod
    def of_matrix(
        cls,
        values: ArrayLike,
        set_names: Sequence[str] | None = None,
        class_names: Sequence[str] | None = None,
        source: str = "The priors",
    ) -> Self:
        """Checks every row. Sets and classes without names are numbered from 0."""
        matrix = as_matrix(values)
        sets = _names(set_names, matrix.shape[0], "set")
        classes = _names(class_names, matrix.shape[1], "class")
        return cls.checked(matrix, sets, classes, source, is_needed=np.ones(len(sets), bool))

    @classmethod
    def checked(
        cls,
        values: np.ndarray,
        sets: Sequence[str],
        classes: Sequence[str],
        source: str,
        *,
        is_needed: np.ndarray,
        stated: np.ndarray | float = np.nan,
        has_blank: np.ndarray | bool = False,
        is_percent: bool = False,
    ) -> Self:
        """Refuses a needed set whose numbers are unusable, and drops any other such set.

        Args:
            stated: each set's own total, or NaN.
            has_blank: which sets had an empty cell, now 0 in `values`.
            is_percent: whether the headers say that these are percentages.
        """
        sums, k = values.sum(axis=1), len(classes)
        is_valid = np.isfinite(sums) & (values >= 0).all(axis=1)
        whole = _whole(values[is_valid & (sums > 0)], classes, source, is_percent)
        meets_total = adds_up(sums, stated, k)
        if whole:
            is_complete = adds_up(sums, whole, k) | (meets_total & (whole == 100))
            is_off = ~is_complete
        else:
            is_complete = meets_total
            is_off = np.isfinite(stated) & ~meets_total & ~adds_up(sums, 100, k)
        faults = {
            "hold NaN. Give a number for each class": np.isnan(values).any(axis=1),
            "hold a negative or infinite value. Correct it": ~is_valid,
            "have a blank cell. Fill it in, with 0 if the set has none of that class": (
                has_blank & ~is_complete
            ),
            "are all zero. Correct them, or remove the rows of that set": sums == 0,
            f"do not sum to {whole or 'the stated total'} over the classes {quoted(classes)}. Add "
            "any missing class and remove other columns; for counts, give a Total column": is_off,
        }
        for fault, is_faulty in faults.items():
            if faulty := list(np.compress(is_faulty & is_needed, sets)):
                raise InputError(f"{source}: the priors of set {quoted(faulty)} {fault}.")
        kept = np.flatnonzero(~np.any(list(faults.values()), axis=0))
        members = np.broadcast_to(stated if whole else sums, len(sets))[kept]
        names = tuple(sets[index] for index in kept.tolist())
        return cls(values[kept] / sums[kept, None], names, tuple(classes), members)

    def with_classes(self, order: Sequence[int] | np.ndarray) -> Self:
        names = tuple(self.class_names[index] for index in order)
        return dataclasses.replace(self, theta=self.theta[:, order], class_names=names)


def adds_up(sums: np.ndarray, whole: float | np.ndarray, num_classes: int) -> np.ndarray:
    """Allows for every class having been rounded to a whole percentage."""
    return np.abs(sums - whole) <= (np.clip(0.005 * num_classes, 0.011, 0.05) + 1e-6) * whole


def as_matrix(values: ArrayLike) -> np.ndarray:
    try:
        matrix = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The priors must be a matrix of numbers: {error}") from None
    if matrix.ndim != 2 or matrix.shape[0] < 1 or matrix.shape[1] < 2:
        raise InputError(
            "The priors must have a row for each set, and a column for each of at least 2 classes. "
            f"Received shape {matrix.shape}."
        )
    limits.check_priors(len(matrix), matrix.shape[1], "the priors")
    return matrix


def _whole(values: np.ndarray, classes: Sequence[str], source: str, is_percent: bool) -> int | None:
    """What a set's values sum to: 1 for fractions, 100 for percentages, None for counts."""
    if not values.size:
        return None
    sums = values.sum(axis=1)
    is_integer = ~(values % 1).any(axis=0)
    if is_integer.all():
        is_percent |= bool(adds_up(sums, 100, len(classes)).mean() >= 0.75)
        return 100 if is_percent else None
    if np.median(sums) < 2:
        return 1
    # Counts weighted by a survey have decimals too, but do not stay near or below 100.
    if is_percent or np.median(sums) < 150:
        return 100
    if counts := list(np.compress(is_integer & values.any(axis=0), classes)):
        raise InputError(
            f"{source} seems to mix counts ({quoted(counts)}) with proportions. "
            "Keep one column for each class, all of one kind."
        )
    return None


def _names(names: Sequence[str] | None, count: int, noun: str) -> tuple[str, ...]:
    texts = tuple(map(str, range(count) if names is None else names))
    if len(texts) != count or len(set(texts)) != count:
        raise InputError(f"Expected {count} different {noun} names. Received {quoted(texts)}.")
    return texts
