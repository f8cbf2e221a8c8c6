"""Puts an estimate together: a line for each subgroup and class."""

from collections.abc import Sequence

import numpy as np
import polars as pl
import scipy.special

from mcmu_tf.subgroups.blindness import blindness
from mcmu_tf.subgroups.bounds import bounds
from mcmu_tf.subgroups.cells import Cells, PredictedRows, SetTotals
from mcmu_tf.subgroups.definition import Subgroups
from mcmu_tf.subgroups.errors import ModelDoubts, variances

FIXED, ESTIMATED, UNSETTLED = "fixed by the totals", "rests on the model", "not settled"
NARROW_BOUNDS, WIDE_INTERVAL = 0.05, 0.2

_REACH = scipy.special.ndtri(0.95)  # of a 90% interval, in standard deviations


def estimate_table(
    rows: PredictedRows, subgroups: Subgroups, totals: SetTotals, classes: Sequence[str]
) -> pl.DataFrame:
    """`MCMUClassifier.estimate` describes its columns."""
    cells, references = Cells.of(rows, subgroups.ids, totals), subgroups.references
    least, most = bounds(cells)
    share = cells.as_shares(cells.counts).clip(least, most)  # which only rounding can cross
    doubts = ModelDoubts(blindness(rows, subgroups), may_have_missed=not rows.is_fitted_to_totals)
    spread, spread_of_difference = np.sqrt(variances(cells, subgroups, doubts))
    low, high = (end.clip(least, most) for end in _interval(share, spread))
    is_compared = (references != np.arange(len(references)))[:, None]
    difference = np.where(is_compared, share - share[references], np.nan)
    possible = least - most[references], most - least[references]
    numbers = {
        "share": share,
        "low": np.minimum(low, share),
        "high": np.maximum(high, share),
        "least": least,
        "most": most,
        "set_share": cells.as_shares(cells.weights[:, None] * cells.totals.shares[cells.sets]),
        "size": np.broadcast_to(cells.sizes[:, None], share.shape),
    }
    finding = np.select(
        [most - least <= NARROW_BOUNDS, high - low > WIDE_INTERVAL], [FIXED, UNSETTLED], ESTIMATED
    )
    differences = {
        "difference": difference,
        "difference_low": (difference - _REACH * spread_of_difference).clip(*possible),
        "difference_high": (difference + _REACH * spread_of_difference).clip(*possible),
    }
    lines = np.arange(len(share)).repeat(len(classes))
    versus = subgroups.names[:, -1].gather(references).scatter(np.flatnonzero(~is_compared), None)
    results = [
        pl.Series("class", classes).gather(np.tile(np.arange(len(classes)), len(share))),
        *(pl.Series(name, values.ravel()) for name, values in numbers.items()),
        pl.Series("finding", finding.ravel()),
        versus.gather(lines).alias("versus"),
        *(pl.Series(name, v.ravel(), nan_to_null=True) for name, v in differences.items()),
    ]
    taken = {result.name for result in results}
    names = subgroups.names.rename(lambda name: f"input_{name}" if name in taken else name)
    return names[lines].hstack(results)


def _interval(share: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's, for a poll that would have this spread. A share near 0 has more room above it."""
    doubt = (_REACH * spread) ** 2 / np.maximum(share * (1 - share), 1e-12)
    middle = (share + doubt / 2) / (1 + doubt)
    reach = np.hypot(_REACH * spread, doubt / 2) / (1 + doubt)
    return middle - reach, middle + reach
