"""What the training rows looked like, column by column, to notice input that is unlike them.

It works on *readings*: a matrix with a number for each row and column, where NaN is an empty
cell and infinity is a category that the model does not know.
"""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.special

from mcmu_tf.errors import UnusualInputWarning

_QUANTILES = np.arange(1, 20) / 20
_MOST_ROWS = 20_000
_MOST_READINGS = 10**6
_LEAST_DISTANCE = 0.25  # between two cumulative distributions, beyond what chance gives
_LEAST_EXTRA_SHARE = 0.02  # of rows that are empty, unknown or out of range
_FALSE_ALARMS = 1e-4
_MANY_COLUMNS = 50
_MOST_NAMED = 8
_EVENTS = ("is empty", "holds an unknown category", "is far outside the training rows' range")


def rows_to_read(num_rows: int, num_columns: int) -> np.ndarray:
    """A random sample of rows that is large enough to judge by."""
    size = min(num_rows, _MOST_ROWS, max(200, _MOST_READINGS // num_columns))
    if size == num_rows:
        return np.arange(size)
    return np.sort(np.random.default_rng(0).choice(num_rows, size, replace=False))


class Tally(NamedTuple):
    """For each column, the share of rows with each of `_EVENTS`, and at or below each quantile."""

    shares: np.ndarray
    rows_read: int
    rows: int  # that those stand for


@dataclasses.dataclass(frozen=True)
class Profile:
    """Every array has a row for each column. `shares` is the training rows' own `Tally`."""

    names: Sequence[str]
    quantiles: np.ndarray
    extremes: np.ndarray
    shares: np.ndarray
    rows_read: int

    @classmethod
    def learn(cls, names: Sequence[str], readings: np.ndarray) -> Self:
        def landmarks(column: np.ndarray) -> np.ndarray:
            known = column[np.isfinite(column)]
            return np.quantile(known if len(known) else [0], [0, 1, *_QUANTILES], method="lower")

        extremes, quantiles = np.hsplit(np.array([landmarks(c) for c in readings.T], float), [2])
        shares = _shares(readings, quantiles, extremes)
        return cls(list(names), quantiles, extremes, shares, len(readings))

    def tally(self, readings: np.ndarray, rows: int) -> Tally:
        return Tally(_shares(readings, self.quantiles, self.extremes), len(readings), rows)

    def departures(self, tallies: Sequence[Tally]) -> list[str]:
        """A phrase for each column in which the tallied rows are unlike the training rows."""
        shares = np.average([t.shares for t in tallies], axis=0, weights=[t.rows for t in tallies])
        count = sum(tally.rows_read for tally in tallies)
        found, below = np.hsplit(shares, [len(_EVENTS)])
        usual, usually_below = np.hsplit(self.shares, [len(_EVENTS)])
        # Among many columns, one row will often do something that no training row did.
        expected = np.maximum(usual, (len(self.names) > _MANY_COLUMNS) / self.rows_read)
        chance = scipy.special.bdtrc(np.round(found * count) - 1, count, expected)
        most_allowed = np.minimum(2 * usual, usual + _LEAST_DISTANCE) + _LEAST_EXTRA_SHARE
        is_odd = (found > most_allowed) & (chance < _FALSE_ALARMS)
        luck = 2 * np.sqrt(1 / count + 1 / self.rows_read)
        has_moved = np.abs(below - usually_below).max(axis=1) > _LEAST_DISTANCE + luck
        phrases = []
        for column in np.flatnonzero(is_odd.any(axis=1) | has_moved).tolist():
            event, what = (is_odd * found)[column].argmax(), "has another distribution of values"
            if is_odd[column, event]:
                now, then = found[column, event], usual[column, event]
                what = f"{_EVENTS[event]} in {now:.0%} of rows ({then:.0%} in training)"
            phrases.append(f"{self.names[column]} {what}")
        return phrases

    def to_config(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        arrays = (np.array(config[name], float) for name in ("quantiles", "extremes", "shares"))
        quantiles, extremes, shares = arrays
        return cls(config["names"], quantiles, extremes, shares, config["rows_read"])


def warn_of_departures(profile: Profile | None, tallies: Sequence[Any], source: str) -> None:
    if profile is None or not (phrases := profile.departures(tallies)):
        return
    more = f"; and {len(phrases) - _MOST_NAMED:,} more" if len(phrases) > _MOST_NAMED else ""
    warnings.warn(
        f"The rows of {source} are unlike the training rows, so their predictions may be wrong: "
        f"{'; '.join(phrases[:_MOST_NAMED])}{more}. Check for swapped columns, other units and "
        "other spellings.",
        UnusualInputWarning,
        stacklevel=2,
    )


def _shares(readings: np.ndarray, quantiles: np.ndarray, extremes: np.ndarray) -> np.ndarray:
    middle, span = extremes.mean(axis=1), extremes[:, 1] - extremes[:, 0]
    is_far = np.isfinite(readings) & (np.abs(readings - middle) > 1.5 * span) & (span > 0)
    events = [np.isnan(readings), np.isinf(readings), is_far]
    return np.concatenate([events, readings <= quantiles.T[:, None]]).mean(axis=1).T
