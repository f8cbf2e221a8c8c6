"""Turns published numbers into proportions: finds totals, and tells counts from shares."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from mcmu_tf.data.names import TOTAL, among, in_order
from mcmu_tf.errors import InputError, quoted

# These may also be real names (Y and N), so the numbers or the rows decide.
MAYBE_TOTAL = r"(?i)^(overall|n|size|count|population)$|^all($|[ _:])|(^|[ _])total($|[\W_])"


@dataclass(frozen=True)
class Grid:
    """Values by set and class, NaN where a cell is blank."""

    values: np.ndarray
    sets: list[str]
    classes: list[str]
    source: str


class Totals(NamedTuple):
    """Each set's class proportions, and how many it has in all: NaN if that is not stated."""

    theta: np.ndarray
    set_names: Sequence[str]
    class_names: Sequence[str]
    members: np.ndarray


def without_totals(grid: Grid) -> tuple[Grid, np.ndarray]:
    """The grid of real classes, and each set's stated total, or NaN."""
    totals = np.full(len(grid.sets), np.nan)
    # Columns named as totals go first, since the others are tested against the sum of the rest.
    for name in sorted(grid.classes, key=lambda name: not re.match(TOTAL, name)):
        i = grid.classes.index(name)
        rest = np.delete(grid.values, i, axis=1)
        if re.match(TOTAL, name) or _acts_as_total(name, grid.values[:, i], rest, grid.source):
            totals = np.where(grid.values[:, i] > 0, grid.values[:, i], totals)
            grid = replace(grid, values=rest, classes=[c for c in grid.classes if c != name])
    if len(grid.classes) < 2:
        raise InputError(f"{grid.source} needs at least 2 classes. Found {quoted(grid.classes)}.")
    return grid, totals


def _acts_as_total(name: str, column: np.ndarray, rest: np.ndarray, source: str) -> bool:
    sums = np.nansum(rest, axis=1)
    is_known = np.isfinite(column + sums) & (column + sums > 0)
    column, sums, k = column[is_known], sums[is_known], rest.shape[1]
    if k < 2 or len(sums) < 2 or any(_is_near(column + sums, w, k + 1).all() for w in (1, 100)):
        return False
    is_whole = any(_is_near(sums, whole, k).all() for whole in (1, 100))
    if re.search(MAYBE_TOTAL, name):
        return is_whole or bool((column >= 0.9 * sums).all())  # a mismatch is refused later
    if is_whole and (column > 0.1 * sums).all():
        raise InputError(
            f"{source}: the priors are complete without {name!r}, so it is not a class. Remove it."
        )
    return bool(_is_near(sums, column, k).all())


def _is_near(sums: np.ndarray, whole: float | np.ndarray, num_classes: int) -> np.ndarray:
    """Allows for every class having been rounded to a whole percentage."""
    return np.abs(sums - whole) <= (min(0.005 * num_classes, 0.05) + 1e-6) * whole


def proportions(grid: Grid, totals: np.ndarray, wanted: list[str]) -> Totals:
    is_blank = np.isnan(grid.values)
    values = np.where(is_blank, 0, grid.values)
    sums, k = values.sum(axis=1), len(grid.classes)
    is_valid = np.isfinite(sums) & (values >= 0).all(axis=1)
    whole = _whole(values[is_valid & (sums > 0)], grid)
    meets_total = _is_near(sums, totals, k)
    if whole:
        is_complete = _is_near(sums, whole, k) | (meets_total & (whole == 100))
        is_off = ~is_complete
    else:
        is_complete = meets_total
        is_off = np.isfinite(totals) & ~meets_total & ~_is_near(sums, 100, k)
    faults = {
        "hold a negative or infinite value. Correct it": ~is_valid,
        "have a blank cell. Fill it in, with 0 if the set has none of that class": (
            is_blank.any(axis=1) & ~is_complete
        ),
        "are all zero. Correct them, or remove the rows of that set": sums == 0,
        f"do not sum to {whole or 'the stated total'} over the classes {quoted(grid.classes)}. "
        "Add any missing class and remove other columns; for counts, give a Total column": is_off,
    }
    is_wanted = among(pl.Series(grid.sets), wanted).to_numpy()
    for fault, is_faulty in faults.items():
        if faulty := list(np.compress(is_faulty & is_wanted, grid.sets)):
            raise InputError(
                f"{grid.source}: the priors of set {quoted(in_order(faulty))} {fault}."
            )
    is_usable = ~np.any(list(faults.values()), axis=0)
    usable = {name: i for i, name in enumerate(grid.sets) if is_usable[i]}
    sets, classes = in_order(usable), in_order(grid.classes)
    rows = [usable[name] for name in sets]
    theta = values[rows][:, [grid.classes.index(name) for name in classes]] / sums[rows, None]
    return Totals(theta, sets, classes, members=totals[rows] if whole else sums[rows])


def _whole(values: np.ndarray, grid: Grid) -> int | None:
    """What a set's values sum to: 1 for fractions, 100 for percentages, None for counts."""
    if not values.size:
        return None
    sums = values.sum(axis=1)
    is_percent = all(re.search(r"(?i)%|percent|pct", name) for name in grid.classes)
    is_integer = ~(values % 1).any(axis=0)
    if is_integer.all():
        is_percent |= bool(_is_near(sums, 100, len(grid.classes)).mean() >= 0.75)
        return 100 if is_percent else None
    if np.median(sums) < 2:
        return 1
    # Counts weighted by a survey have decimals too, but do not stay near or below 100.
    if is_percent or np.median(sums) < 150:
        return 100
    if counts := list(np.compress(is_integer & values.any(axis=0), grid.classes)):
        raise InputError(
            f"{grid.source} seems to mix counts ({quoted(counts)}) with proportions. "
            "Keep one column for each class, all of one kind."
        )
    return None
