"""Finds what to add to the logits of each group of rows, so that they add up to its totals."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.special

_TOLERANCE = 1e-4  # of each class's total
_MOST_ROUNDS = 200
_MOST_VALUES_AT_ONCE = 2**20


def solve_offsets(
    logits: np.ndarray,
    groups: np.ndarray,
    shares: np.ndarray,
    start: np.ndarray | None = None,
    stiffness: np.ndarray | float = 0.0,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    """The offsets u (m×k) for which Σ softmax(logits + u) + stiffness·(u − start) = n·shares.

    The sum is over a group's n rows. Without stiffness, these are also the offsets that give the
    rows' true classes the highest likelihood. A share of 0 gets −inf.

    Args:
        logits: n×k.
        groups: each row's group, from 0 to m − 1. One without rows stays at its start.
        shares: m×k class proportions.
        start: m×k offsets to start from; by default 0.
        stiffness: for each group, how firmly it is held to its start, in rows.
        weights: how much each row counts; by default 1.
    """
    offsets = np.where(shares > 0, 0.0 if start is None else start, -np.inf)
    anchor = np.where(shares > 0, offsets, 0.0)
    stiffness = np.broadcast_to(stiffness, len(shares))[:, None]
    weights = np.broadcast_to(1.0, len(groups)) if weights is None else weights / weights.mean()
    totals = np.bincount(groups, weights, len(shares))[:, None] * shares
    rows = np.arange(len(groups))
    for _ in range(_MOST_ROUNDS):
        active, group_of_row = np.unique(groups[rows], return_inverse=True)
        current = _Predictions(logits, weights, rows, group_of_row, offsets[active])
        found, variances = current.sums_and_variances()
        pull = stiffness[active] * np.where(shares[active] > 0, offsets[active] - anchor[active], 0)
        errors = totals[active] - found - pull
        is_open = (np.abs(errors) > _TOLERANCE * totals[active] + 1e-9).any(axis=1)
        if not is_open.any():
            break
        # Newton's step along one direction: each class's error over its own variance.
        direction = errors / (variances + stiffness[active] + 1e-12)
        curvature = current.variance_along(direction) + np.sum(stiffness[active] * direction**2, 1)
        step = direction * (np.sum(errors * direction, axis=1) / (curvature + 1e-12))[:, None]
        # The curvature changes by a factor e for each unit moved, so a long step is cut to its log.
        reach = np.ptp(step, axis=1, keepdims=True) + 1e-12
        offsets[active] += is_open[:, None] * step * np.log1p(reach) / reach
        rows = rows[is_open[group_of_row]]
    return offsets


def solve_bias(
    logits: np.ndarray, shares: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """The k offsets that make the mean prediction for all rows equal `shares`."""
    groups, shares = np.zeros(len(logits), np.int8), np.maximum(shares, 1e-9)[None]
    return solve_offsets(logits, groups, shares, weights=weights)[0]


def mean_predictions(
    logits: np.ndarray, groups: np.ndarray, num_groups: int, weights: np.ndarray | None
) -> list[np.ndarray]:
    """Each group's means of p and of p(1 − p), as two m×k arrays; NaN for one without rows."""
    weights = np.broadcast_to(1.0, len(groups)) if weights is None else weights
    offsets = np.zeros((num_groups, logits.shape[1]))
    sizes = np.bincount(groups, weights, num_groups)
    if not len(groups):
        return [offsets * np.nan] * 2
    predictions = _Predictions(logits, weights, np.arange(len(groups)), groups, offsets)
    with np.errstate(invalid="ignore"):
        return [sums / sizes[:, None] for sums in predictions.sums_and_variances()]


class _Predictions:
    """Sums over each group's predicted probabilities, a bounded number of rows at a time."""

    def __init__(
        self,
        logits: np.ndarray,
        weights: np.ndarray,
        rows: np.ndarray,
        groups: np.ndarray,
        offsets: np.ndarray,
    ) -> None:
        self._logits, self._weights = logits, weights
        self._rows, self._groups, self._offsets = rows, groups, offsets

    def sums_and_variances(self) -> list[np.ndarray]:
        return np.hsplit(self._sum(lambda p, _: np.hstack([p, p * (1 - p)])), 2)

    def variance_along(self, directions: np.ndarray) -> np.ndarray:
        def variance(p: np.ndarray, groups: np.ndarray) -> np.ndarray:
            centred = directions[groups] - np.einsum("ij,ij->i", p, directions[groups])[:, None]
            return np.einsum("ij,ij->i", p, centred**2)

        return self._sum(variance)

    def _sum(self, of_rows: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Any:
        total, size = 0.0, max(1, _MOST_VALUES_AT_ONCE // self._logits.shape[1])
        for start in range(0, len(self._rows), size):
            rows, groups = self._rows[start : start + size], self._groups[start : start + size]
            p = scipy.special.softmax(self._logits[rows] + self._offsets[groups], axis=1)
            membership = scipy.sparse.csc_array(
                (self._weights[rows], groups, np.arange(len(rows) + 1)),
                shape=(len(self._offsets), len(rows)),
            )
            total = total + membership @ of_rows(p, groups)
        return total
