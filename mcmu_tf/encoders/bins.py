"""Finds, without labels, the values of a numeric column that no smooth curve can describe.

There are two kinds: *codes*, where each value means something of its own, and *bands*, narrow
ranges such as the top 1%. Each code or band becomes a bin, with its own effect on the classes.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import scipy.special

from mcmu_tf.supervision.contrasts import SetContrasts

#: A rarer value teaches nothing, and storing it could single a person out.
FEWEST_ROWS = 5

_CURVES = 5  # a constant, and the four polynomials that a table's features have
_FALSE_ALARMS = 1e-3  # in a whole table
_CODE_GAIN, _BAND_GAIN = 1.25, 0.5  # what a finding must explain, as a multiple of what curves do
_CODE_LEAD, _BAND_LEAD = 4.0, 2.0  # how many times stronger than the decoys a finding must be
_SLICES = 2048  # a band starts and ends at one of this many quantiles
_BAND_WIDTHS = np.unique(np.geomspace(1, _SLICES // 8, 48).round().astype(int))  # in slices
_FEWEST_ROWS_IN_A_BAND = 20
_MOST_BANDS = 3


@dataclasses.dataclass(frozen=True)
class Bins:
    """Ranges of one field of a compact example, in order. Each includes both of its ends.

    `follows_priors` says whether a test found them, which shows that there is something to learn.
    """

    field: int
    lows: Sequence[float]
    highs: Sequence[float]
    follows_priors: bool = True


def find_bins(
    columns: dict[int, np.ndarray], rows: np.ndarray, contrasts: SetContrasts
) -> list[Bins]:
    """`columns` holds each field's values in the training rows `rows`, with NaN if missing."""
    both, found = np.hstack(contrasts.of_rows(rows)), []
    count, chance = contrasts.of_priors.shape[1], _FALSE_ALARMS / max(len(columns), 1)
    for field, values in columns.items():
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        if len(order) < 2 * _FEWEST_ROWS_IN_A_BAND:
            continue
        values, targets = values[order], both[order]
        starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
        ranges = _codes(values, starts, targets, count, chance)
        ranges = ranges or sorted(_bands(values, starts, targets, count, chance))
        if ranges:
            found.append(Bins(field, [low for low, _ in ranges], [high for _, high in ranges]))
    return found


@dataclasses.dataclass(frozen=True)
class _Groups:
    """Runs of sorted rows, and what a smooth curve leaves unexplained of their contrasts.

    Attributes:
        sizes: the rows in each group.
        residuals: each group's sum of each contrast, less the curve's. The priors' contrasts
            come first, and then the decoys.
        smooth: the sum of squares, of the priors' contrasts, that the curve explains.
    """

    sizes: np.ndarray
    residuals: np.ndarray
    smooth: float

    @classmethod
    def of(cls, starts: np.ndarray, targets: np.ndarray, count: int) -> Self:
        sizes = np.diff(starts, append=len(targets))
        sums = np.add.reduceat(targets - targets.mean(axis=0), starts)
        ranks, weights = (starts + sizes / 2) / len(targets), np.sqrt(sizes)[:, None]
        curves = weights * np.polynomial.legendre.legvander(2 * ranks - 1, _CURVES - 1)
        fitted = curves @ np.linalg.lstsq(curves, sums / weights)[0]
        return cls(sizes, sums - weights * fitted, float(np.sum(fitted[:, :count] ** 2)))

    def is_clear(self, squares: np.ndarray, freedom: int, chance: float, gain: float) -> bool:
        """Whether sums of squares, each near `freedom` by chance, add much to the curve."""
        return bool(
            scipy.special.chdtrc(freedom * len(squares), squares.sum()) < chance
            and np.sum(squares - freedom) > gain * self.smooth
        )


def _leads(own: np.ndarray, decoys: np.ndarray, factor: float) -> bool:
    return not len(decoys) or bool(own.mean() > factor * decoys.mean())


def _codes(
    values: np.ndarray, starts: np.ndarray, targets: np.ndarray, count: int, chance: float
) -> list[tuple[float, float]]:
    is_common = np.diff(starts, append=len(values)) >= FEWEST_ROWS
    if is_common.sum() <= _CURVES:
        return []
    freedom = int(is_common.sum()) - _CURVES
    groups = _Groups.of(starts, targets, count)
    squares = np.sum(groups.residuals[is_common] ** 2 / groups.sizes[is_common, None], axis=0)
    # The curve used up its freedom on the common values only if there are no others.
    freedom += 0 if is_common.all() else _CURVES
    own, decoys = np.split(squares, [count])
    # Effects that are no larger than their own errors would mostly add noise.
    if own.max() < 2 * freedom or not groups.is_clear(own, freedom, chance, _CODE_GAIN):
        return []
    if not _leads(own - freedom, decoys - freedom, _CODE_LEAD):
        return []
    return [(float(code), float(code)) for code in values[starts[is_common]]]


def _bands(
    values: np.ndarray, starts: np.ndarray, targets: np.ndarray, count: int, chance: float
) -> Iterator[tuple[float, float]]:
    starts = starts[np.unique(starts * _SLICES // len(values), return_index=True)[1]]
    if len(starts) <= _CURVES:
        return
    groups, edges = _Groups.of(starts, targets, count), np.append(starts, len(values))
    totals = np.vstack([np.zeros(targets.shape[1]), groups.residuals.cumsum(axis=0)])
    first, width = (grid.ravel() for grid in np.meshgrid(np.arange(len(starts)), _BAND_WIDTHS))
    last = np.minimum(first + width, len(starts))
    sizes, own = edges[last] - edges[first], totals[:, :count]
    is_allowed = (sizes >= _FEWEST_ROWS_IN_A_BAND) & (sizes <= len(values) / 8)
    strengths = is_allowed * np.sum((own[last] - own[first]) ** 2, axis=1) / sizes
    for _ in range(_MOST_BANDS):
        best = strengths.argmax()
        start, end = first[best], last[best]
        squares = (own[end] - own[start]) ** 2 / sizes[best]
        if not (strengths[best] and groups.is_clear(squares, 1, chance / len(starts), _BAND_GAIN)):
            return
        # The band is the best of many, so each decoy gets its own best band too.
        decoys = (totals[last, count:] - totals[first, count:]) ** 2 / sizes[:, None]
        if not _leads(squares, decoys[is_allowed].max(axis=0), _BAND_LEAD):
            return
        # A band at either end of the values also takes new values beyond that end.
        largest = float(np.finfo(np.float32).max)
        low = float(values[edges[start]]) if start else -largest
        yield low, float(values[edges[end] - 1]) if end < len(starts) else largest
        strengths[(first < end) & (last > start)] = 0
