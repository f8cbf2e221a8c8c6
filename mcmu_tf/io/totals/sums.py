"""Which columns of a grid add up to what. This is the evidence for or against a guess."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from mcmu_tf.io.totals.grid import Grid
from mcmu_tf.supervision.totals import adds_up, rounding_base

_MOST = 0.75  # of the sets: a few may be faulty
_MOST_SETS = 1000
_MOST_SEARCHED = 60  # columns
_ENOUGH_STEPS = 30  # in a count, for an exact sum not to be chance
_ENOUGH_SETS = 5  # for a likeness between columns not to be chance


class Sums:
    """The columns `names`, over the sets whose numbers are all known if there are such sets."""

    def __init__(self, grid: Grid, names: Sequence[str], noise: float) -> None:
        values, variances = (each[:, grid.indices(names)] for each in (grid.values, grid.variances))
        values = np.where(np.isnan(values), 0, values)
        is_filled = (values > 0).any(axis=1)
        is_known = is_filled & np.isfinite(values).all(axis=1) & ~variances.any(axis=1)
        rows = np.flatnonzero(is_known if is_known.sum() > 1 else is_filled)
        rows = rows[:: 1 + len(rows) // _MOST_SETS] if len(rows) else np.arange(1)
        values = np.nan_to_num(values[rows], posinf=0, neginf=0)
        self.columns = dict(zip(names, values.T, strict=True))
        self.sizes = grid.sizes[rows]
        self._slack = max(rounding_base(values) / 2, 2 * noise)

    def __len__(self) -> int:
        return len(self.sizes)

    def of(self, names: Sequence[str]) -> np.ndarray:
        return sum((self.columns[name] for name in names), np.zeros(len(self)))

    def meet(self, names: Sequence[str], total: str, share: float = _MOST) -> bool:
        """Whether they add up to that column, but for rounding, in that share of the sets."""
        sums, target = self.of(names), self.columns[total]
        is_near = np.abs(sums - target) <= self._slack * (len(names) + 1)
        return bool(np.mean(is_near | adds_up(sums, target, len(names))) >= share)

    def equal(self, names: Sequence[str], total: str) -> bool:
        return np.allclose(self.of(names), self.columns[total], rtol=1e-9)

    def equal_beyond_chance(self, names: Sequence[str], total: str) -> bool:
        """Small or round counts, such as 100 + 400 = 500, add up by chance too often."""
        values = np.array([self.columns[name] for name in names])
        step = 0 if (values % 1).any() else np.gcd.reduce(values.astype(np.int64), axis=None)
        return self.equal(names, total) and self.columns[total].max() >= _ENOUGH_STEPS * step

    def usually_equal(self, names: Sequence[str], total: str) -> bool:
        """Stricter than `meet` in a set, but asked of only half the sets."""
        slack = self._slack * (len(names) + 1)
        return bool(np.isclose(self.of(names), self.columns[total], 1e-3, slack).mean() >= 0.5)

    def follow(self, names: Sequence[str], total: str) -> bool:
        """Whether they rise and fall with that column. Small, noisy counts `meet` almost any."""
        target = self.columns[total]
        return self.equal(names, total) or bool((self.of(names) - target).std() < target.std() / 2)

    def are_shares(self, names: Sequence[str]) -> bool:
        sums = self.of(names)
        wholes = (1, 100) if any((self.columns[name] % 1).any() for name in names) else (100,)
        return any(np.mean(adds_up(sums, whole, len(names))) >= _MOST for whole in wholes)

    def count_the_rows(self, names: Sequence[str]) -> bool:
        return bool(self.sizes.any()) and np.allclose(
            self.of(names)[self.sizes > 0], self.sizes[self.sizes > 0]
        )

    def parts_of(self, total: str, names: list[str], is_named: bool) -> list[str]:
        """Those of `names` that add up to `total`: exactly, or roughly if it is named as one."""
        if names and self.equal(names, total):
            return names
        if not 0 < len(names) <= min(len(self) - 1, _MOST_SEARCHED):
            return []
        matrix = np.column_stack([self.columns[name] for name in names])
        times = np.linalg.lstsq(matrix, self.columns[total], rcond=None)[0]
        parts = [name for name, each in zip(names, times, strict=True) if each > 0.5]
        is_rough = (is_named or self._slack) and not self.meet(names, total)
        return parts if self.equal(parts, total) or (is_rough and self.meet(parts, total)) else []

    def groups(self, names: list[str]) -> Iterator[list[str]]:
        """The likely tables within a table: columns side by side, or all but one. Longest first."""
        if 2 < len(names) <= _MOST_SEARCHED:
            yield from (names[:i] + names[i + 1 :] for i in range(1, len(names) - 1))
            for length in range(len(names) - 1, 1, -1):
                yield from (names[i : i + length] for i in range(len(names) - length + 1))

    def twin_groups(self, names: list[str]) -> list[list[str]]:
        """Two runs of columns whose sums stay in step while their mixes vary, like two contests."""
        if len(self) < _ENOUGH_SETS or len(names) > _MOST_SEARCHED:
            return []
        for middle, end in combinations(range(2, len(names) + 1), 2):
            twins = [names[:middle], names[middle:end]]
            ratios = self._log_ratios(*twins)
            if abs(np.median(ratios)) < 0.5 and ratios.std() < min(map(self._spread, twins)) / 2:
                return twins
        return []

    def encloses(self, name: str, others: list[str]) -> bool:
        """Whether the others are a steady part of it, as votes are of an electorate.

        Against a class that is merely large, their sum varies over twice as much as their mix.
        """
        if len(self) < _ENOUGH_SETS or len(others) < 2:
            return False
        ratios = self._log_ratios(others, [name])
        is_part = ratios.max() <= 0.01 and np.median(ratios) > -np.log(3)
        return bool(is_part and ratios.std() < 1.5 * self._spread(others))

    def is_code_or_lead(self, name: str) -> bool:
        """Codes repeat or are sorted, and a lead is the gap between the two largest others."""
        column = self.columns[name]
        is_code = 2 * len(set(column)) <= len(column) or (np.diff(column) >= 0).all()
        others = np.sort([each for n, each in self.columns.items() if n != name], axis=0)
        is_lead = len(others) > 1 and np.array_equal(others[-1] - others[-2], column)
        return bool(is_lead or (is_code and len(self) >= _ENOUGH_SETS))

    def _log_ratios(self, first: list[str], second: list[str]) -> np.ndarray:
        return np.log(np.maximum(self.of(first), 1e-9) / np.maximum(self.of(second), 1e-9))

    def _spread(self, names: list[str]) -> float:
        """How much the mix of these columns varies from set to set."""
        sums = np.maximum(self.of(names), 1e-9)
        return max(float(np.std(self.columns[name] / sums)) for name in names)
