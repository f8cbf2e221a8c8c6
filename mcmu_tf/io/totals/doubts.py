"""Lists what speaks against the guessed classes, and what they may be instead."""

import re
from collections.abc import Collection

import numpy as np

from mcmu_tf.errors import quoted
from mcmu_tf.io.names import TOTAL
from mcmu_tf.io.totals.grid import ONLY_RANGES, Grid
from mcmu_tf.io.totals.headers import (
    ALL_VOTES_NAME,
    NO_VOTE_NAME,
    OPEN_ENDED_NAME,
    PERCENT_NAME,
    SEX_NAME,
    SIZE_NAME,
    YEAR,
)
from mcmu_tf.io.totals.sums import Sums
from mcmu_tf.io.totals.total_columns import TotalColumns

_MAY_BE_THE_SIZE = "may be each set's size, and not a class"
_LOST_IN_ROUNDING = 0.05  # of a sum; a column this small may be in it unnoticed


class Doubts:
    """`odd` says why single columns may not be classes.

    Attributes:
        reasons: a clause for each doubt.
        alternatives: what the classes may be instead, the likeliest first.
    """

    def __init__(self, grid: Grid, sums: Sums, totals: TotalColumns, odd: dict[str, str]) -> None:
        self.reasons: list[str] = []
        self.alternatives: list[list[str]] = []
        self._grid, self._sums, self._odd = grid, sums, odd
        self._classes, self._total, self._parts = totals.classes, totals.overall, totals.parts
        are_the_rows = sums.count_the_rows(self._classes)
        if not (self._total and sums.equal(self._classes, self._total)):
            self._doubt_partial_totals()
            if not are_the_rows:
                self._doubt_columns()
        # A total shows that the columns belong together, but not that the rows are of them all.
        if not (self.reasons or are_the_rows):
            self._doubt_who_the_rows_are()
        if not (self.reasons or are_the_rows):
            self._doubt_chance_total()

    def _add(self, reason: str, *alternatives: list[str]) -> None:
        self.reasons.append(reason)
        self.alternatives += alternatives

    def _without(self, names: Collection[str]) -> list[str]:
        return [name for name in self._classes if name not in names]

    def _doubt_partial_totals(self) -> None:
        """A total of everyone, or of nearly everyone, should leave no class out."""
        sums = self._sums
        for name, parts in self._parts.items():
            rest = self._without(parts)
            is_of_everyone = any(re.search(p, name) for p in (TOTAL, SIZE_NAME, ALL_VOTES_NAME))
            is_of_most = (
                self._grid.is_sizelike(name)
                and sums.of(parts).sum() > 9 * sums.of(rest).sum()
                and not sums.are_shares(self._classes)
            )
            if rest and (is_of_everyone or is_of_most):
                self._add(f"{name!r} adds up {quoted(parts)}, but not {quoted(rest)}", parts)

    def _doubt_who_the_rows_are(self) -> None:
        """The table may count more people than the rows are of, such as those who did not vote."""
        sums, subtotals = self._sums, self._parts.values()
        for group in [*subtotals, *sums.groups(self._classes)]:
            if sums.count_the_rows(group) and (rest := self._without(group)):
                self._add(f"the sets' rows are all counted without {quoted(rest)}", group)
                return
        for name, parts in self._parts.items():
            rest = self._without(parts)
            if rest and all(self._grid.is_called(other, NO_VOTE_NAME) for other in rest):
                why = "which are classes only if the rows include such people"
                self._add(f"{name!r} leaves out {quoted(rest)}, {why}", parts)

    def _doubt_chance_total(self) -> None:
        """In only two sets, a class may happen to be as large as all the others together."""
        sums, total = self._sums, self._total
        if not total or len(sums) > 2 or self._grid.is_sizelike(total):
            return
        if not (sums.are_shares(self._classes) or sums.equal_beyond_chance(self._classes, total)):
            why = "may be the total or a class, which two sets cannot show"
            self._add(f"{total!r} {why}", self._classes, [*self._classes, total])

    def _doubt_columns(self) -> None:
        """Classes that roughly make a whole are doubted less than those that nothing confirms."""
        sums, classes = self._sums, self._classes
        are_shares = sums.are_shares(classes)
        odd = {name: why for name, why in self._odd.items() if name in classes}
        if not are_shares:
            odd = self._shares_beside_counts() | odd
        if are_shares or (self._total and sums.meet(classes, self._total)):
            small = _LOST_IN_ROUNDING * sums.of(classes).sum()
            odd = {n: why for n, why in odd.items() if 0 < abs(sums.columns[n].sum()) < small}
        else:
            odd = dict.fromkeys(self._named_sizes(), _MAY_BE_THE_SIZE) | odd
            self._doubt_inner_tables(list(odd))
            self._doubt_overlap(self._without(odd))
        if odd:
            # A single column is the plainest cause to read of, so it is named first.
            reasons = dict.fromkeys(odd.values())
            self.reasons[:0] = [f"{quoted(n for n in odd if odd[n] == w)} {w}" for w in reasons]
            # A column of ranges is more often a class than a code.
            unlikely = [name for name in odd if odd[name] != ONLY_RANGES]
            self.alternatives += [self._without(unlikely), self._without(odd)]

    def _shares_beside_counts(self) -> dict[str, str]:
        columns = {name: self._sums.columns[name] for name in self._classes}
        shares = [
            name
            for name, column in columns.items()
            if self._grid.is_called(name, PERCENT_NAME) or np.mean(column % 1 > 0) > 0.5
        ]
        counts = [
            name
            for name in self._without(shares)
            if columns[name].max() > 1 and not (columns[name] % 1).any()
        ]
        why = f"would mix counts ({quoted(counts, 3)}) with proportions or measures"
        return dict.fromkeys(shares if counts else [], why)

    def _named_sizes(self) -> list[str]:
        """Columns that are named like a set's size, and are as large as any other."""
        columns, candidates = self._sums.columns, self._without(self._odd)
        plain = [name for name in candidates if not self._grid.is_sizelike(name)]
        if not plain:  # such as "Family households" and "Other households"
            return []
        largest = np.max([columns[name] for name in plain], axis=0)
        return [
            name
            for name in candidates
            # "Registered" is a class beside "Not registered".
            if not any(name.casefold() in other.casefold() for other in plain)
            and (columns[name] >= largest).all()
        ]

    def _doubt_inner_tables(self, odd: list[str]) -> None:
        """Whether some of the columns make a whole table without the others."""
        sums = self._sums
        taken: list[str] = []
        totals = [self._total] if self._total else [n for n in odd if self._grid.is_sizelike(n)]
        for group in sums.groups(self._classes):
            is_whole = sums.are_shares(group) or any(sums.meet(group, name) for name in totals)
            if is_whole and set(group).isdisjoint(taken + totals):
                taken += group
                self._add(f"the priors are complete without {quoted(self._without(group))}", group)
        if taken:
            self.alternatives.append(self._without(odd + taken))

    def _doubt_overlap(self, names: list[str]) -> None:
        """Whether some people are counted in several of these columns."""
        sums, years = self._sums, _groups_by_year(names)
        rising = sorted(names, key=lambda name: sums.columns[name].sum())
        # Men and women are about as many in every set, and yet are different people.
        is_by_sex = all(self._grid.is_called(name, SEX_NAME) for name in names)
        # Plain tables can show the last two signs too, so all the columns are offered first.
        whole = [] if self.reasons or names != self._classes else [names]
        if len(years) > 1:
            self._add(f"{quoted(years[0])} and {quoted(years[1])} are of different years", *years)
        elif _are_cumulative(rising, sums):
            self._add(f"{quoted(names)} seem cumulative. If so, subtract each from the next larger")
        elif not is_by_sex and (twins := sums.twin_groups(names)):
            first, second = map(quoted, twins)
            self._add(f"{first} seem to count the same people as {second}", *whole, *twins)
        # A column with a name of one letter or digit is a class, however large it is.
        elif names and len(largest := rising[-1]) > 1 and sums.encloses(largest, rising[:-1]):
            others = [name for name in names if name != largest]
            self._add(f"{largest!r} {_MAY_BE_THE_SIZE}", *whole, others)


def _groups_by_year(names: list[str]) -> list[list[str]]:
    """For each year that is in several of the names, those names."""
    year_of = {name: tuple(re.findall(YEAR, name)) for name in names}
    years = sorted(set(filter(None, year_of.values())))
    groups = [[name for name in names if year_of[name] == year] for year in years]
    return [group for group in groups if len(group) > 1]


def _are_cumulative(rising: list[str], sums: Sums) -> bool:
    """Such as `Good or above` and `Basic or above`, where each column holds the one before."""
    is_nested = (np.diff([sums.columns[name] for name in rising], axis=0) >= 0).all()
    open_ended = [name for name in rising if re.search(OPEN_ENDED_NAME, name)]
    return bool(is_nested) and len(open_ended) >= max(2, len(rising) - 1)
