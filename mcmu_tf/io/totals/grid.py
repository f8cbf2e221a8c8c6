"""A published table's numbers by set and class, and which of its columns only sum the others."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.names import TOTAL, among, in_order
from mcmu_tf.supervision.totals import Totals, adds_up

# These may also be real names (Y and N), so the numbers or the rows decide.
MAYBE_TOTAL = r"(?i)^(overall|n|size|count|population)$|^all($|[ _:])|(^|[ _])total($|[\W_])"


@dataclass(frozen=True)
class Grid:
    """Values by set and class, NaN where a cell is blank; and the variances of their errors."""

    values: np.ndarray
    variances: np.ndarray
    sets: list[str]
    classes: list[str]
    source: str


def without_totals(grid: Grid) -> tuple[Grid, np.ndarray]:
    """The grid of real classes, and each set's stated total, or NaN."""
    totals = np.full(len(grid.sets), np.nan)
    # Columns named as totals go first, since the others are tested against the sum of the rest.
    for name in sorted(grid.classes, key=lambda name: not re.match(TOTAL, name)):
        i = grid.classes.index(name)
        rest = np.delete(grid.values, i, axis=1)
        exact = np.where(grid.variances.any(axis=1), np.nan, grid.values[:, i])
        if re.match(TOTAL, name) or _acts_as_total(name, exact, rest, grid.source):
            is_stated = (grid.values[:, i] > 0) & (grid.variances[:, i] == 0)
            totals = np.where(is_stated, grid.values[:, i], totals)
            others = [other for other in grid.classes if other != name]
            grid = Grid(rest, np.delete(grid.variances, i, axis=1), grid.sets, others, grid.source)
    if len(grid.classes) < 2:
        raise InputError(f"{grid.source} needs at least 2 classes. Found {quoted(grid.classes)}.")
    return grid, totals


def _acts_as_total(name: str, column: np.ndarray, rest: np.ndarray, source: str) -> bool:
    sums = np.nansum(rest, axis=1)
    is_known = np.isfinite(column + sums) & (column + sums > 0)
    column, sums, k = column[is_known], sums[is_known], rest.shape[1]
    if k < 2 or len(sums) < 2 or any(adds_up(column + sums, w, k + 1).all() for w in (1, 100)):
        return False
    is_whole = any(adds_up(sums, whole, k).all() for whole in (1, 100))
    if re.search(MAYBE_TOTAL, name):
        return is_whole or bool((column >= 0.9 * sums).all())  # a mismatch is refused later
    if is_whole and (column > 0.1 * sums).all():
        raise InputError(
            f"{source}: the priors are complete without {name!r}, so it is not a class. Remove it."
        )
    return bool(adds_up(sums, column, k).all())


def as_totals(grid: Grid, stated: np.ndarray, wanted: list[str], noise: float) -> Totals:
    """With sets and classes in order of name. `stated` has each set's own total, or NaN."""
    sets, classes = in_order(grid.sets), in_order(grid.classes)
    row_of_set = {name: row for row, name in enumerate(grid.sets)}
    rows = [row_of_set[name] for name in sets]
    values = grid.values[rows]
    totals = Totals.checked(
        np.where(np.isnan(values), 0, values),
        sets,
        grid.classes,
        grid.source,
        is_needed=among(pl.Series(sets), wanted).to_numpy(),
        stated=stated[rows],
        has_blank=np.isnan(values).any(axis=1),
        is_percent=all(re.search(r"(?i)%|percent|pct", name) for name in classes),
        variances=grid.variances[rows],
        noise=noise,
    )
    return totals.with_classes([grid.classes.index(name) for name in classes])
