"""One way of dividing the rows into groups with known totals: the sets, or a margin."""

import dataclasses
from typing import Self

import numpy as np

from mcmu_tf.supervision.totals import Totals, Uncertain

_LEAST_SURPLUS = 0.02  # of members over rows, for the rows to count as a sample


@dataclasses.dataclass(frozen=True)
class Grouping:
    """
    Attributes:
        ids: each row's group.
        shares: m×k; the best estimate of each group's class proportions from its own totals.
            Noise can make some negative; to correct those would bias their mean.
        noise: m×k; the variances of the errors in `shares`.
        coverage: m; the share of each group's members that are among the rows.
    """

    totals: Totals
    ids: np.ndarray
    shares: np.ndarray
    noise: np.ndarray
    coverage: np.ndarray

    @classmethod
    def of(cls, totals: Totals, ids: np.ndarray, weights: np.ndarray | None = None) -> Self:
        rows = np.bincount(ids, weights, minlength=len(totals.theta))
        uncertain, members = totals.uncertain, totals.members
        is_known = (rows > 0) & ~np.isnan(members)
        if uncertain and uncertain.is_rounded and (members == rows)[is_known].all():
            uncertain = None  # true counts that happen to be round
        error = (
            np.sqrt(np.nan_to_num(uncertain.variances[is_known], posinf=0).sum())
            if uncertain
            else 0
        )
        surplus, given = (members - rows)[is_known].sum(), rows[is_known].sum()
        are_same_people = abs(surplus) <= _LEAST_SURPLUS * given + 3 * error
        coverage = np.ones(len(rows))
        if surplus > 0 and not are_same_people:
            coverage[:] = given / (given + surplus)
            coverage[is_known] = rows[is_known] / np.maximum(members, rows)[is_known]
        if uncertain is None:
            return cls(totals, ids, totals.theta, np.zeros_like(totals.theta), coverage)
        # The rows tell a group's true size if they are all of it, and else suggest it.
        suggested = rows if are_same_people else rows * (given + surplus) / given
        is_open = np.isinf(uncertain.variances).any(axis=1)
        sizes = np.where((rows > 0) & (is_open | are_same_people), suggested, np.nan)
        shares, noise = _reconciled(uncertain, sizes, are_same_people)
        return cls(
            totals, ids, np.where(np.isfinite(shares), shares, totals.theta), noise, coverage
        )

    @property
    def is_exact(self) -> bool:
        return not self.noise.any() and bool((self.coverage == 1).all())

    def expected_shares(self, sizes: np.ndarray) -> np.ndarray:
        """Valid proportions: `shares`, drawn towards their mean as far as they are noise."""
        if not self.noise.any():
            return self.shares
        rho = sizes / sizes.sum()
        mean = np.maximum(rho @ self.shares, 1e-6)
        seen = rho @ (self.shares - mean) ** 2
        real = np.maximum(seen - rho @ self.noise, seen / 20) + 1e-12
        theta = mean + (self.shares - mean) * real / (real + self.noise)
        theta = np.where(self.noise > 0, np.maximum(theta, mean / 100), np.maximum(theta, 0))
        for _ in range(20):  # restores the mean, which raising the negative ones has moved
            theta = theta * mean / np.maximum(rho @ theta, 1e-12)
            theta /= theta.sum(axis=1, keepdims=True)
        return theta


def _reconciled(
    uncertain: Uncertain, sizes: np.ndarray, are_sizes_exact: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Shares and their variances, once each group's values are made to meet its known size.

    What is missing goes to the suppressed cells, or else to each cell as far as it is in doubt.
    """
    values, is_stated = uncertain.values, ~np.isnan(uncertain.sums)
    is_open = np.isinf(uncertain.variances)
    variances, open_cells = np.where(is_open, 0, uncertain.variances), is_open.sum(axis=1)[:, None]
    sizes = np.where(is_stated, uncertain.sums, sizes)[:, None]
    missing = np.nan_to_num(sizes - values.sum(axis=1, keepdims=True))
    parts = np.where(open_cells, is_open, variances)
    parts = parts / np.maximum(parts.sum(axis=1, keepdims=True), 1e-300)
    missing = np.where(open_cells, np.maximum(missing, 0), missing)
    values = values + parts * missing
    # Every way of sharing the remainder among the suppressed cells is taken to be as likely.
    hidden = (parts * missing) ** 2 * (open_cells - 1) / (open_cells + 1)
    hidden += parts * variances.sum(axis=1, keepdims=True)
    hidden += np.where(is_stated[:, None] | are_sizes_exact, 0, np.nan_to_num(sizes / 5) ** 2)
    is_constrained = ~np.isnan(sizes) & (open_cells == 0)
    variances = np.where(is_open, hidden, variances * (1 - parts * is_constrained))
    whole = values.sum(axis=1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(whole > 0, values / whole, np.nan), np.where(
            whole > 0, variances / whole**2, 1
        )
