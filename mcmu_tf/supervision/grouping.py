"""One way of dividing the rows into groups with known totals: the sets, or a margin."""

import dataclasses
from typing import Self

import numpy as np

from mcmu_tf.supervision.totals import Totals, Uncertain

_LEAST_SURPLUS = 0.02  # of members over rows, for the rows to count as a sample
_ERROR_OF_A_GUESSED_SIZE = 0.2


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
        if uncertain and np.isnan(members).all() and np.isnan(uncertain.sums).all():
            members = _size_if_hidden_cells_are_small(uncertain, rows)
        is_known = (rows > 0) & ~np.isnan(members)
        if uncertain and uncertain.is_rounded and (members == rows)[is_known].all():
            uncertain = None  # true counts that happen to be round
        variance = np.nan_to_num(uncertain.variances[is_known], posinf=0).sum() if uncertain else 0
        surplus, given = (members - rows)[is_known].sum(), rows[is_known].sum()
        are_same_people = abs(surplus) <= _LEAST_SURPLUS * given + 3 * np.sqrt(variance)
        coverage = np.ones(len(rows))
        if surplus > 0 and not are_same_people:
            coverage[:] = given / (given + surplus)
            coverage[is_known] = rows[is_known] / np.maximum(members, rows)[is_known]
        if uncertain is None:
            return cls(totals, ids, totals.theta, np.zeros_like(totals.theta), coverage)
        if are_same_people:
            sizes = np.where(rows > 0, rows, np.nan)
        else:  # only a suppressed cell makes a group's size worth guessing from its rows
            guesses = np.where(is_known, members, rows * (given + surplus) / given)
            sizes = np.where(
                (rows > 0) & np.isinf(uncertain.variances).any(axis=1), guesses, np.nan
            )
        shares, noise = _reconciled(uncertain, sizes, are_same_people)
        shares = np.where(np.isfinite(shares), shares, totals.theta)
        return cls(totals, ids, shares, noise, coverage)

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


def _size_if_hidden_cells_are_small(uncertain: Uncertain, rows: np.ndarray) -> np.ndarray:
    """For a table with a suppressed cell in every group. NaN if the rows may be all its members."""
    visible = uncertain.values.sum(axis=1)
    if visible[rows > 0].sum() <= (1 + _LEAST_SURPLUS) * rows.sum():
        return np.full(len(rows), np.nan)
    smallest = uncertain.values[uncertain.values > 0].min()
    return visible + np.isinf(uncertain.variances).sum(axis=1) * smallest / 2


def _reconciled(
    uncertain: Uncertain, sizes: np.ndarray, are_sizes_exact: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Shares and their variances, once each group's values are made to add up to its size.

    The gap goes to the suppressed cells, or else to each cell as far as it is in doubt.
    """
    is_stated, is_suppressed = ~np.isnan(uncertain.sums), np.isinf(uncertain.variances)
    num_suppressed = is_suppressed.sum(axis=1, keepdims=True)
    variances = np.where(is_suppressed, 0, uncertain.variances)
    sizes = np.where(is_stated, uncertain.sums, sizes)[:, None]
    gap = np.nan_to_num(sizes - uncertain.values.sum(axis=1, keepdims=True))
    gap = np.where(num_suppressed, np.maximum(gap, 0), gap)
    share_of_gap = np.where(num_suppressed, is_suppressed, variances)
    share_of_gap = share_of_gap / np.maximum(share_of_gap.sum(axis=1, keepdims=True), 1e-300)
    values = uncertain.values + share_of_gap * gap

    # A suppressed cell is in doubt by how the gap is split, by the other cells, and by the size.
    if_suppressed = (share_of_gap * gap) ** 2 * (num_suppressed - 1) / (num_suppressed + 1)
    if_suppressed += share_of_gap * variances.sum(axis=1, keepdims=True)
    is_guessed = ~is_stated[:, None] & (not are_sizes_exact)
    if_suppressed += is_guessed * np.nan_to_num(_ERROR_OF_A_GUESSED_SIZE * sizes) ** 2
    gains_from_size = ~np.isnan(sizes) & (num_suppressed == 0)
    variances = np.where(
        is_suppressed, if_suppressed, variances * (1 - share_of_gap * gains_from_size)
    )
    sums = values.sum(axis=1, keepdims=True)
    sums = np.where(sums > 0, sums, np.nan)
    return values / sums, np.nan_to_num(variances / sums**2, nan=1)
