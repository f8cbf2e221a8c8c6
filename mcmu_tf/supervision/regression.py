"""Regresses the groups' class shares on their mean features, to choose a prior without labels.

It is the model of `losses/counts.py`, made linear around always answering π. Its marginal
likelihood has a closed form, which says how large the weights are, and which columns matter.
"""

import dataclasses
from typing import Self

import numpy as np

_PRECISIONS = np.geomspace(0.25, 1024, 25)
_SQUARED_EFFECTS = (0, *np.geomspace(1e-3, 1, 7))
_UNEXPLAINED_SHARES = (0.5, 0.7, 1.0)  # of a row's variance, which good predictions lower
_PSEUDO_WEIGHTS = 2.0  # how firmly each column's precision is held to the common one
_WELL_DETERMINED = 0.2  # of a column's weights, that the groups' means fix
_RELEVANCE_ROUNDS = 15


def share_per_logit(pi: np.ndarray) -> float:
    """How fast a class's share moves with its logit, on average. It is also a row's variance."""
    return float((pi * (1 - pi)).sum() / (len(pi) - 1))


@dataclasses.dataclass(frozen=True)
class SetRegression:
    """A row for each group, or for each labelled example.

    Attributes:
        x: mean features, centred, times how fast a share moves with a logit.
        y: class shares less π.
        by_chance: each share's variance from the draw of its rows' classes.
        of_totals: that from errors in the totals.
        by_effect: that from a group effect with τ = 1.
    """

    x: np.ndarray
    y: np.ndarray
    by_chance: np.ndarray
    of_totals: np.ndarray
    by_effect: np.ndarray

    @classmethod
    def of(
        cls,
        means: np.ndarray,
        shares: np.ndarray,
        sizes: np.ndarray,
        noise: np.ndarray,
        pi: np.ndarray,
    ) -> Self:
        """A group of one row has no effect of its own. `noise` is each share's variance."""
        slope = share_per_logit(pi)
        of_totals = noise.sum(axis=1) / (len(pi) - 1)
        return cls(slope * means, shares - pi, slope / sizes, of_totals, (sizes > 1) * slope**2)

    def best_prior(self) -> tuple[float, float]:
        """The weights' precision and τ² that have the highest marginal likelihood."""
        free, best = self.y.shape[1] - 1, (np.inf, 0.0, 0.0)
        for effect in _SQUARED_EFFECTS:
            x, y, scales = self._whitened(effect, 1.0)
            strengths, directions = np.linalg.eigh(x.T @ x)
            is_real = strengths > 1e-9 * strengths[-1]
            strengths = strengths[is_real]
            along = np.sum((directions[:, is_real].T @ (x.T @ y)) ** 2, axis=1) / strengths
            for noise in _UNEXPLAINED_SHARES:
                spreads = noise + strengths / _PRECISIONS[:, None]
                misfit = np.sum(along / spreads, axis=1) + (np.sum(y**2) - along.sum()) / noise
                volume = np.log(spreads / noise).sum(axis=1) + np.log(noise / scales**2).sum()
                losses = misfit + free * volume
                best = min(best, (losses.min(), _PRECISIONS[losses.argmin()], effect))
        return float(best[1]), float(best[2])

    def relevance(self, columns: np.ndarray, precision: float, effect: float) -> np.ndarray:
        """Each feature's prior variance, as a multiple of the common one (MacKay, 1992).

        `columns` has each feature's column. A column's features share one variance.
        """
        x, y, _ = self._whitened(effect, 0.8)
        gram, targets, column = x.T @ x, x.T @ y, np.unique(columns, return_inverse=True)[1]
        precisions = np.full(column.max() + 1, precision)
        for _ in range(_RELEVANCE_ROUNDS):
            covariance = np.linalg.inv(gram + np.diag(precisions[column]))
            determined = np.bincount(column, 1 - precisions[column] * covariance.diagonal())
            squares = np.bincount(column, np.sum((covariance @ targets) ** 2, axis=1))
            precisions = (determined * (y.shape[1] - 1) + _PSEUDO_WEIGHTS) / (
                squares + _PSEUDO_WEIGHTS / precision
            )
        # Counts that vary little show that some feature predicts the class, but not which. Left
        # free, training would seize on a column that is alike in all groups, with either sign.
        is_seen = np.clip(determined / _WELL_DETERMINED, 1e-3, 1)
        return (is_seen * precision / precisions)[column]

    def left_out_errors(self, precision: float, effect: float) -> np.ndarray:
        """Each group's squared error when it is predicted from all the others."""
        x, y, _ = self._whitened(effect, 1.0)
        solved = np.linalg.solve(x.T @ x + precision * np.eye(x.shape[1]), x.T)
        leverage = np.einsum("ij,ji->i", x, solved)[:, None]
        return np.sum(((y - x @ (solved @ y)) / (1 - leverage)) ** 2, axis=1)

    def _whitened(self, effect: float, unexplained: float) -> tuple[np.ndarray, ...]:
        scales = (unexplained * self.by_chance + self.of_totals + effect * self.by_effect) ** -0.5
        return self.x * scales[:, None], self.y * scales[:, None], scales
