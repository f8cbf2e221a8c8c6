"""Finds the columns of a grid that add up other columns, and so are not classes."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from mcmu_tf.io.names import TOTAL
from mcmu_tf.io.totals.grid import Grid
from mcmu_tf.io.totals.headers import TOTAL_NAME
from mcmu_tf.io.totals.sums import Sums


@dataclass(frozen=True)
class TotalColumns:
    """
    Attributes:
        parts: for each total or subtotal, the columns that it adds up.
        classes: the columns that are no totals.
        overall: the total of all the classes, if there is one.
    """

    parts: dict[str, list[str]]
    classes: list[str]
    overall: str | None

    @classmethod
    def find(cls, grid: Grid, sums: Sums, odd: Collection[str]) -> Self:
        """`odd` has the columns that may not be classes."""
        classes, parts_of = list(sums.columns), {}
        # The smallest totals are removed first, so that no part is itself a subtotal.
        rising = sorted(classes, key=lambda n: (sums.columns[n].sum(), grid.is_sizelike(n)))
        called_total = [name for name in rising if re.match(TOTAL, name)]
        # If all the columns together make a whole, none of them counts anyone twice.
        is_whole = sums.are_shares(classes) or sums.count_the_rows(classes)
        for name in called_total if is_whole else rising:
            others = [other for other in classes if other != name and other not in called_total]
            before = set(rising[: rising.index(name)])
            smaller = [other for other in others if other in before]
            if grid.is_sizelike(name):
                parts = _parts_of_named(name, smaller, others, grid, sums)
            else:
                parts = _parts_of_unnamed(name, [n for n in smaller if n not in odd], others, sums)
            if parts or name in called_total:
                parts_of[name] = parts or others
                classes.remove(name)
        of_all = [name for name, parts in parts_of.items() if set(classes) <= set(parts)]
        overall = max(of_all, key=lambda name: sums.meet(classes, name), default=None)
        return cls(parts_of, classes, overall)


def _parts_of_named(
    name: str, smaller: list[str], others: list[str], grid: Grid, sums: Sums
) -> list[str]:
    """For a column that is named like a total, a rough sum is enough."""
    if parts := sums.parts_of(name, smaller, is_named=True):
        return parts
    if len(sums) > 1 and len(smaller) > 1 and sums.meet(smaller, name):
        return smaller
    # A total that the classes fall short of is still their total, so that they are refused.
    is_above = (sums.columns[name] >= 0.9 * sums.of(others)).all()
    is_total = sums.are_shares(others) or (is_above and grid.is_called(name, TOTAL_NAME))
    return others if is_total and len(others) > 1 else []


def _parts_of_unnamed(name: str, smaller: list[str], others: list[str], sums: Sums) -> list[str]:
    """With no name to go by, the numbers must show it. A subtotal needs three sets."""
    parts = sums.parts_of(name, smaller, is_named=False) if len(sums) > 2 else []
    if not parts and len(sums) > 1 and smaller == others and sums.meet(others, name):
        parts = others
    return parts if len(parts) > 1 and sums.follow(parts, name) else []
