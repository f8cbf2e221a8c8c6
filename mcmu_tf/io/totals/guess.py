"""Guesses which names in a grid are the classes, and lists what speaks against the guess."""

import re

import numpy as np

from mcmu_tf.errors import quoted
from mcmu_tf.io.names import TOTAL, look_up
from mcmu_tf.io.totals.grid import ONLY_RANGES, Grid, TotalsRequest
from mcmu_tf.io.totals.headers import (
    BOUND_SUFFIX,
    CLASS_OR_MEASURE_NAME,
    ERROR_MARK,
    ERROR_NAME,
    MEASURE_NAME,
    OPEN_ENDED_NAME,
    PERCENT_NAME,
    SEX_NAME,
    SIZE_NAME,
    TOTAL_NAME,
    YEAR,
)
from mcmu_tf.io.totals.sums import Sums

_SIZE = "may be each set's size, and not a class"


class Guess:
    """
    Attributes:
        total: the column that has each set's total.
        left_out: the other names, by the reason.
        doubts: clauses on why `classes` may be wrong.
        alternatives: what the classes may be instead, the likeliest first.
    """

    def __init__(self, grid: Grid, request: TotalsRequest) -> None:
        self._grid, self._request = grid, request
        errors = _error_columns(grid)
        empty = [n for n in grid.empty_in(slice(None)) if not look_up([n], request.classes)]
        self.classes = [name for name in grid.names if name not in errors + empty]
        self.doubts: list[str] = []
        self.alternatives: list[list[str]] = []
        self._sums = Sums(grid, self.classes, request.noise)
        self._odd = {name: why for name in self.classes if (why := self._oddity(name))}
        self._parts = self._remove_totals()
        totals = [name for name, parts in self._parts.items() if set(self.classes) <= set(parts)]
        self.total = min(totals, key=lambda n: not self._sums.meet(self.classes, n), default=None)
        if not (self.total and self._sums.equal(self.classes, self.total)):
            self._doubt_partial_totals()
            if not self._sums.count_the_rows(self.classes):
                self._doubt_columns()
        unused = [name for name in grid.empty_in(grid.sizes > 0) if name in self.classes]
        if unused and not (self.doubts or request.classes):
            self.classes = self._without(unused)
            self.doubts.append(f"no set with rows contains class {quoted(unused)}")
        self.left_out = {
            "margins of error": errors,
            "zero or empty in every set": [name for name in empty if name not in errors],
            "totals": [name for name in self._parts if not re.match(TOTAL, name)],
        }

    def _without(self, names: list[str]) -> list[str]:
        return [name for name in self.classes if name not in names]

    def _oddity(self, name: str) -> str:
        """Why this column, taken alone, may not be a class."""
        grid, column = self._grid, self._sums.columns[name]
        if name in grid.doubts:
            return grid.doubts[name]
        stem = re.sub(BOUND_SUFFIX, "", name)
        is_bound = stem != name and {stem, f"{stem}_est", f"{stem}_estimate"} & {*grid.names}
        is_measure = re.search(MEASURE_NAME, name) or (
            re.search(CLASS_OR_MEASURE_NAME, name) and self._sums.is_code_or_lead(name)
        )
        if is_bound or is_measure or grid.is_called(name, ERROR_NAME):
            return "may not be a class, judging by the name"
        if self._request.rows_have(name) and not name.isdecimal():  # pandas numbers both from 0
            return "may describe the set, being in the rows too"
        if np.sum(column < 0) > 1 and not self._request.noise:
            return "cannot be a class, having negative values"
        is_steady = column.min() >= 1 and np.ptp(column) <= column.min() / 100
        is_steady &= not grid.variances[:, grid.names.index(name)].any()  # such as <5 in every set
        if len(column) > 3 and (is_steady or (np.diff(column) == 1).all()):
            return "may be a code, being nearly constant or numbering the sets"
        return ""

    def _remove_totals(self) -> dict[str, list[str]]:
        """Returns each total's parts. The smallest go first, so that no part is a subtotal."""
        sums, grid, found = self._sums, self._grid, {}
        is_complete = sums.are_shares(self.classes) or sums.count_the_rows(self.classes)
        order = sorted(self.classes, key=lambda n: (sums.columns[n].sum(), grid.is_sizelike(n)))
        certain = [name for name in order if re.match(TOTAL, name)]
        for name in certain if is_complete else order:
            rest, before = self._without([name, *certain]), set(order[: order.index(name)])
            parts = self._parts_of(name, [n for n in rest if n in before], rest)
            if parts or name in certain:
                found[name], self.classes = parts or rest, self._without([name])
        return found

    def _parts_of(self, name: str, smaller: list[str], rest: list[str]) -> list[str]:
        """The columns that this one is the total of, if any."""
        sums = self._sums
        if not self._grid.is_sizelike(name):  # then the numbers must leave no doubt
            smaller = [other for other in smaller if other not in self._odd]
            parts = sums.parts_of(name, smaller, is_named=False) if len(sums) > 2 else []
            if not parts and len(sums) > 1 and smaller == rest and sums.meet(rest, name):
                parts = rest
            return parts if len(parts) > 1 and sums.follow(parts, name) else []
        if parts := sums.parts_of(name, smaller, is_named=True):
            return parts
        if min(len(sums), len(smaller)) > 1 and sums.meet(smaller, name):
            return smaller
        # A total that the classes fall short of is still their total, so that they are refused.
        is_above = (sums.columns[name] >= 0.9 * sums.of(rest)).all()
        is_total = sums.are_shares(rest) or (is_above and self._grid.is_called(name, TOTAL_NAME))
        return rest if is_total and len(rest) > 1 else []

    def _doubt_partial_totals(self) -> None:
        """A total of everyone, or of nearly everyone, should leave no class out."""
        sums = self._sums
        for name, parts in self._parts.items():
            rest = self._without(parts)
            is_overall = re.match(TOTAL, name) or re.search(SIZE_NAME, name)
            is_most = (
                self._grid.is_sizelike(name) and sums.of(rest).sum() < sums.of(parts).sum() / 9
            )
            if rest and (is_overall or (is_most and not sums.are_shares(self.classes))):
                self._doubt(f"{name!r} adds up {quoted(parts)}, but not {quoted(rest)}", parts)

    def _doubt_columns(self) -> None:
        sums, classes, total = self._sums, self.classes, self.total
        are_shares = sums.are_shares(classes)
        odd = {name: why for name, why in self._odd.items() if name in classes}
        odd = odd if are_shares else self._of_another_unit() | odd
        if are_shares or (total and sums.meet(classes, total)):  # only a small column can hide
            small = 0.05 * sums.of(classes).sum()
            odd = {n: why for n, why in odd.items() if 0 < abs(sums.columns[n].sum()) < small}
        else:
            odd = dict.fromkeys(self._named_sizes(), _SIZE) | odd
            self._doubt_groups(list(odd))
            self._doubt_overlap(self._without(list(odd)))
        for why in reversed(dict.fromkeys(odd.values())):
            self.doubts.insert(0, f"{quoted(n for n in odd if odd[n] == why)} {why}")
        if odd:
            likely = self._without([name for name in odd if odd[name] != ONLY_RANGES])
            self.alternatives += [likely, self._without(list(odd))]

    def _of_another_unit(self) -> dict[str, str]:
        columns = {name: self._sums.columns[name] for name in self.classes}
        shares = [
            name
            for name, column in columns.items()
            if self._grid.is_called(name, PERCENT_NAME) or np.mean(column % 1 > 0) > 0.5
        ]
        counts = [n for n in self._without(shares) if columns[n].max() > 1]
        counts = [n for n in counts if not (columns[n] % 1).any()]
        why = f"would mix counts ({quoted(counts, 3)}) with proportions or measures"
        return dict.fromkeys(shares if counts else [], why)

    def _named_sizes(self) -> list[str]:
        """Columns that may count everyone in a set."""
        columns, candidates = self._sums.columns, self._without(list(self._odd))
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

    def _doubt_groups(self, odd: list[str]) -> None:
        """Whether some of the columns make a whole table without the others."""
        sums = self._sums
        taken: list[str] = []
        totals = [self.total] if self.total else [n for n in odd if self._grid.is_sizelike(n)]
        for group in sums.groups(self.classes):
            is_whole = sums.are_shares(group) or any(sums.meet(group, name) for name in totals)
            if is_whole and not {*group} & {*taken, *totals}:
                taken += group
                self._doubt(
                    f"the priors are complete without {quoted(self._without(group))}", group
                )
        if taken:
            self.alternatives.append(self._without(odd + taken))

    def _doubt_overlap(self, names: list[str]) -> None:
        """Whether some people are counted in several of these columns."""
        sums = self._sums
        year_of = {name: tuple(re.findall(YEAR, name)) for name in names}
        years = [[n for n in names if year_of[n] == y] for y in sorted({*year_of.values()}) if y]
        years = [group for group in years if len(group) > 1]
        rising = sorted(names, key=lambda name: sums.columns[name].sum())
        is_nested = (np.diff([sums.columns[name] for name in rising], axis=0) >= 0).all()
        open_ended = [name for name in names if re.search(OPEN_ENDED_NAME, name)]
        is_by_sex = all(self._grid.is_called(name, SEX_NAME) for name in names)
        # Plain tables can show the last two signs too, so all the columns are offered first.
        whole = [] if self.doubts or names != self.classes else [names]
        if len(years) > 1:
            self._doubt(f"{quoted(years[0])} and {quoted(years[1])} are of different years", *years)
        elif is_nested and len(open_ended) >= max(2, len(names) - 1):
            self._doubt(
                f"{quoted(names)} seem cumulative. If so, subtract each from the next larger"
            )
        elif not is_by_sex and (twins := sums.twin_groups(names)):
            first, second = map(quoted, twins)
            self._doubt(f"{first} seem to count the same people as {second}", *whole, *twins)
        elif names and len(rising[-1]) > 1 and sums.encloses(rising[-1], rising[:-1]):
            self._doubt(f"{rising[-1]!r} {_SIZE}", *whole, [n for n in names if n != rising[-1]])

    def _doubt(self, why: str, *alternatives: list[str]) -> None:
        self.doubts.append(why)
        self.alternatives += alternatives


def _error_columns(grid: Grid) -> list[str]:
    """Named as errors, or by an M where the estimate has an E. One alone may be a name: Moe."""

    def has_estimate(name: str) -> bool:
        estimate = re.sub(ERROR_MARK, lambda m: "E" if m[0] == "M" else "e", name)
        return estimate != name and estimate in grid.names

    names = [name for name in grid.names if grid.is_called(name, ERROR_NAME) or has_estimate(name)]
    return names if len(names) > 1 else []
