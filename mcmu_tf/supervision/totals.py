"""The one place that decides whether numbers are class totals, and of which kind.

A set's numbers may be fractions that sum to 1, percentages that sum to 100, or counts.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from mcmu_tf import limits
from mcmu_tf.errors import InputError, quoted

_ROUNDING_BASES = (3, 5, 10)
_CELLS_TO_SHOW_ROUNDING = 12


class UnusableSetsError(InputError):
    """Some sets have no usable totals, but enough others do to go on without them."""


class Uncertain(NamedTuple):
    """Totals that are known only roughly, in the units that they were given in.

    Attributes:
        values: m×k; the stated numbers, or the middles of ranges. With noise, some are negative.
        variances: m×k; of their errors. A suppressed cell's is infinite, and its value the least.
        sums: m; what each set's true values add up to, or NaN if that is unknown.
        is_rounded: whether the only sign of error is that all counts are round numbers.
    """

    values: np.ndarray
    variances: np.ndarray
    sums: np.ndarray
    is_rounded: bool = False


@dataclasses.dataclass(frozen=True)
class Totals:
    """
    Attributes:
        theta: m×k; each set's class proportions.
        members: m; how many each set has in all, or NaN where that is unknown.
        uncertain: the numbers behind `theta`, if they are not exact.
        notes: sentences on what was left out in reading them.
        skipped: a sentence on the rows that were left out for want of totals, if any were.
    """

    theta: np.ndarray
    set_names: Sequence[str]
    class_names: Sequence[str]
    members: np.ndarray
    uncertain: Uncertain | None = None
    notes: Sequence[str] = ()
    skipped: str = ""

    @property
    def counts(self) -> np.ndarray:
        return self.theta * self.members[:, None]

    @classmethod
    def of_matrix(
        cls,
        values: ArrayLike,
        set_names: Sequence[str] | None = None,
        class_names: Sequence[str] | None = None,
        noise: float = 0.0,
        is_needed: bool = True,
    ) -> Self:
        """Checks the rows as `checked` does. Sets and classes without names are numbered from 0."""
        matrix = as_matrix(values)
        sets = _names(set_names, matrix.shape[0], "set")
        classes = _names(class_names, matrix.shape[1], "class")
        return cls.checked(matrix, sets, classes, "The priors", noise=noise, is_needed=is_needed)

    @classmethod
    def checked(
        cls,
        values: np.ndarray,
        sets: Sequence[str],
        classes: Sequence[str],
        source: str,
        *,
        is_needed: np.ndarray | bool = True,
        stated: np.ndarray | float = np.nan,
        has_blank: np.ndarray | bool = False,
        is_percent: bool = False,
        may_be_part: bool = False,
        variances: np.ndarray | float = 0.0,
        noise: float = 0.0,
    ) -> Self:
        """Refuses a needed set whose numbers are unusable, and drops any other such set.

        Args:
            stated: each set's own total, or NaN.
            has_blank: which sets had an empty cell, now 0 in `values`.
            is_percent: whether the headers say that these are percentages.
            may_be_part: whether the user chose these classes, so that shares may fall short.
            variances: of the cells that were ranges, or suppressed.
            noise: the standard deviation of noise that was added to every count.
        """
        sums, k = values.sum(axis=1), len(classes)
        stated = np.broadcast_to(stated, len(sets))
        variances = variances + np.zeros_like(values)
        is_valid = np.isfinite(sums) & ((values >= 0).all(axis=1) | (noise > 0))
        is_filled, is_exact = is_valid & (sums > 0), ~variances.any(axis=1)
        whole: int | None = None  # what shares sum to; None for counts
        if noise:
            _refuse_shares(sums[is_filled], source)
        elif (exact := is_filled & is_exact).any():
            whole = _whole(values[exact], stated[exact], is_percent, may_be_part)
        elif (sums[is_filled] < 2).all():
            whole = 1
        elif is_percent:
            whole = 100
        base = 0 if whole or noise else rounding_base(values[is_filled & is_exact])
        variances = variances + noise**2 + base**2 / 12
        slack = 4 * np.sqrt(variances.sum(axis=1) + base**2 / 12)  # a total is rounded too
        meets_total = adds_up(sums, stated, k) | (np.abs(sums - stated) < slack)
        if whole:
            is_complete = adds_up(sums, whole, k) | (np.abs(sums - whole) < slack)
            is_complete |= meets_total & (whole == 100)
            is_off = ~is_complete & ~(may_be_part & (sums < whole))
            # A Total of 100 beside percentages is no count of members.
            members = np.where(adds_up(stated, whole, k) | ~is_complete, np.nan, stated)
        else:
            is_complete = meets_total
            is_off = np.isfinite(stated) & ~meets_total & ~adds_up(sums, 100, k)
            is_summed = (slack == 0) | np.isnan(stated) & np.isfinite(slack)
            members = np.where(is_summed, np.maximum(sums, 0), stated)
        is_zero = (sums == 0) & (slack == 0)
        faults = {
            "hold NaN. Give a number for each class": np.isnan(values).any(axis=1),
            "hold a negative or infinite value. Correct it, or if the counts have privacy noise, "
            "give its size as `count_noise`": ~is_valid,
            "have a blank cell. Fill it in, with 0 if the set has none of that class": (
                has_blank & ~is_complete
            ),
            "are all zero. Correct them, or remove the rows of that set": is_zero,
            f"do not sum to {whole or 'the stated total'} over the classes {quoted(classes)}. Add "
            "any missing class and remove other columns; for counts, give a Total column": is_off,
        }
        kept = np.flatnonzero(~np.any(list(faults.values()), axis=0))
        for fault, is_faulty in faults.items():
            if faulty := list(np.compress(is_faulty & is_needed, sets)):
                error = UnusableSetsError if len(kept) > 1 else InputError
                raise error(f"{source}: the priors of set {quoted(faulty)} {fault}.")
        values, variances, uncertain = values[kept], variances[kept], None
        if variances.any():
            true_sums = np.where(is_complete, whole, np.nan)[kept] if whole else stated[kept]
            true_sums[is_exact[kept] & bool(base)] = np.nan  # no surer than the cells
            uncertain = Uncertain(values, variances, true_sums, bool(base) and is_exact[kept].all())
            # A cell that may not be 0 must not rule its class out.
            least = 0.005 * whole if whole else 0.5
            values = np.where((variances > 0) & (values <= 0), least, values)
        theta = values / values.sum(axis=1, keepdims=True)
        names = tuple(sets[index] for index in kept.tolist())
        return cls(theta, names, tuple(classes), members[kept], uncertain)

    def with_classes(self, order: Sequence[int] | np.ndarray) -> "Totals":
        names, uncertain = tuple(self.class_names[index] for index in order), self.uncertain
        if uncertain:
            values, variances = uncertain.values[:, order], uncertain.variances[:, order]
            uncertain = uncertain._replace(values=values, variances=variances)
        return dataclasses.replace(
            self, theta=self.theta[:, order], class_names=names, uncertain=uncertain
        )


def as_shares(values: Any, classes: Sequence[str], source: str) -> np.ndarray:
    """One population's fractions, percentages or counts, as fractions."""
    row = as_matrix([values])[0] if np.shape(values) == (len(classes),) else np.array([np.nan])
    if not (np.all(row >= 0) and 0 < row.sum() < np.inf):
        raise InputError(
            f"Expected {source} to hold a number for each of {quoted(classes)}, none negative "
            "and not all zero."
        )
    if row.sum() < 2 and not adds_up(row.sum(), 1, len(row)):
        raise InputError(f"The fractions of {source} do not sum to 1, but to {row.sum():.3g}.")
    return row / row.sum()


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


def _whole(values: np.ndarray, stated: np.ndarray, is_percent: bool, is_chosen: bool) -> int | None:
    """What a set's values sum to: 1 for fractions, 100 for percentages, None for counts."""
    sums, k = values.sum(axis=1), values.shape[1]
    has_total = adds_up(sums, stated, k).mean() >= 0.75
    if not (values % 1).any():
        return 100 if is_percent or adds_up(sums, 100, k).mean() >= 0.75 else None
    if np.median(sums) < 2 or values.max() <= 1:
        # Counts in thousands lie on both sides of 1, where fractions with a fault mostly reach it.
        is_spread = np.quantile(sums, 0.1) < 0.9 and np.quantile(sums, 0.75) > 1.1
        are_counts = is_chosen and (is_spread or has_total) and adds_up(sums, 1, k).mean() < 0.5
        return None if are_counts else 1
    if is_percent or adds_up(sums, 100, k).mean() >= 0.5:
        return 100
    # Counts may have decimals too. Percentages that lack a class all fall short of 100, and those
    # of classes that overlap all exceed it a little.
    are_counts = np.median(sums) >= 150 or (sums.min() < 90 and sums.max() > 110)
    return None if are_counts or is_chosen or has_total else 100


def _refuse_shares(sums: np.ndarray, source: str) -> None:
    if len(sums) and any(np.allclose(sums, whole, rtol=0.011) for whole in (1, 100)):
        raise InputError(
            f"{source}: `count_noise` is the noise in counts, but these are proportions. "
            "Give the counts, or leave it out."
        )


def rounding_base(counts: np.ndarray) -> int:
    """What all the counts are multiples of, if agencies round to it; else 0."""
    if np.count_nonzero(counts) < _CELLS_TO_SHOW_ROUNDING or (counts % 1).any():
        return 0
    base = int(np.gcd.reduce(counts.astype(np.int64), axis=None))
    return base if base in _ROUNDING_BASES else 0


def _names(names: Sequence[str] | None, count: int, noun: str) -> tuple[str, ...]:
    texts = tuple(map(str, range(count) if names is None else names))
    if len(texts) != count or len(set(texts)) != count:
        raise InputError(f"Expected {count} different {noun} names. Received {quoted(texts)}.")
    return texts
