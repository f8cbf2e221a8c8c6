"""What a single column's name or values say against its being a class."""

import re

import numpy as np

from mcmu_tf.io.totals.grid import Grid, TotalsRequest
from mcmu_tf.io.totals.headers import (
    BOUND_SUFFIX,
    CLASS_OR_MEASURE_NAME,
    ERROR_MARK,
    ERROR_NAME,
    MEASURE_NAME,
)
from mcmu_tf.io.totals.sums import Sums


def error_columns(grid: Grid) -> list[str]:
    """Named as errors, or by an M where the estimate has an E. One alone may be a name: Moe."""

    def has_estimate(name: str) -> bool:
        estimate = re.sub(ERROR_MARK, lambda m: "E" if m[0] == "M" else "e", name)
        return estimate != name and estimate in grid.names

    names = [name for name in grid.names if grid.is_called(name, ERROR_NAME) or has_estimate(name)]
    return names if len(names) > 1 else []


def odd_columns(grid: Grid, sums: Sums, request: TotalsRequest) -> dict[str, str]:
    """The columns that may not be classes, each with a clause that says why."""
    return {name: why for name in sums.columns if (why := _oddity(name, grid, sums, request))}


def _oddity(name: str, grid: Grid, sums: Sums, request: TotalsRequest) -> str:
    if name in grid.doubts:
        return grid.doubts[name]
    if _is_bound(name, grid) or _is_measure(name, sums) or grid.is_called(name, ERROR_NAME):
        return "may not be a class, judging by the name"
    # pandas numbers the columns of both tables from 0, so a shared number means nothing.
    if request.rows_have(name) and not name.isdecimal():
        return "may describe the set, being in the rows too"
    if np.sum(sums.columns[name] < 0) > 1 and not request.noise:
        return "cannot be a class, having negative values"
    if _looks_like_a_code(name, grid, sums):
        return "may be a code, being nearly constant or numbering the sets"
    return ""


def _is_bound(name: str, grid: Grid) -> bool:
    """Such as `owns_lower` beside `owns`."""
    stem = re.sub(BOUND_SUFFIX, "", name)
    return stem != name and any(stem + end in grid.names for end in ("", "_est", "_estimate"))


def _is_measure(name: str, sums: Sums) -> bool:
    """`median age` always is. `state` and `lead` are only if their values suggest it too."""
    if re.search(MEASURE_NAME, name):
        return True
    return bool(re.search(CLASS_OR_MEASURE_NAME, name)) and sums.is_code_or_lead(name)


def _looks_like_a_code(name: str, grid: Grid, sums: Sums) -> bool:
    column = sums.columns[name]
    # A class that is `<5` in every set is constant too.
    is_exact = not grid.variances[:, grid.names.index(name)].any()
    is_constant = is_exact and column.min() >= 1 and np.ptp(column) <= column.min() / 100
    return len(column) > 3 and bool(is_constant or (np.diff(column) == 1).all())
