"""Reads a table that has a row for each set and class."""

import re
import unicodedata
from collections import Counter

import numpy as np
import polars as pl

from mcmu_tf import limits
from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.names import TOTAL, among, fold
from mcmu_tf.io.schema import as_flag
from mcmu_tf.io.totals.grid import Grid, no_such_class
from mcmu_tf.io.totals.headers import CONTEST_NAME, PERCENT_NAME
from mcmu_tf.io.totals.layout import Layout
from mcmu_tf.io.totals.value_column import find_value_column
from mcmu_tf.io.totals.values import Cells, read_cells


def read_long(layout: Layout, class_header: str) -> Grid:
    table, labels = layout.table, layout.table.text(class_header)
    is_chosen, is_used = _choose_rows(layout, labels)
    if not layout.request.schema.classes:
        _refuse_contests(layout, labels, is_used)
    value_header = find_value_column(layout, class_header, is_used)
    is_needed = is_chosen & (layout.sizes > 0)
    cells = read_cells(table, value_header, is_needed)
    _refuse_gaps(layout, labels, cells, is_used)
    sets, set_ids = _numbered(layout.sets.filter(is_used))
    names, class_ids = _numbered(labels.filter(is_used))
    _refuse_lookalikes(names, table.source)
    limits.check_priors(len(sets), len(names), table.source)

    values, variances = np.zeros((2, len(sets), len(names)))
    values[set_ids, class_ids] = cells.values[is_used]
    variances[set_ids, class_ids] = cells.variances[is_used]
    sizes = np.zeros(len(sets))
    sizes[set_ids] = layout.sizes[is_used]
    # An absent row counts as 0, unless a column of the sets' totals shows the gap.
    if len(class_ids) < values.size and not any(re.match(TOTAL, name) for name in names):
        stated = _stated_totals(layout, is_used, set_ids, np.nansum(values, axis=1))
        if stated is not None:
            names = [*names, "Total"]
            values, variances = np.c_[values, stated], np.c_[variances, np.zeros(len(sets))]
    faults = dict.fromkeys(labels.filter(is_needed & np.isinf(cells.values)), cells.fault)
    units = dict.fromkeys(names if re.search(PERCENT_NAME, value_header) else [], "%")
    return Grid(table.source, sets, names, values, variances, sizes, units, faults, {})


def _choose_rows(layout: Layout, labels: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """Which rows are of the classes that the user chose, if any; and which go into the grid."""
    chosen = [str(name) for name in layout.request.schema.classes]
    pairs = layout.sets + ", " + labels
    is_used = is_chosen = pairs.is_not_null().to_numpy()
    if chosen:  # another class may still be the total, unless it recurs within a set
        is_chosen = is_used & among(labels, chosen).to_numpy()
        recurring = labels.filter(pairs.is_duplicated() & pairs.is_not_null()).unique().to_list()
        is_used = is_chosen | (is_used & ~among(labels, recurring).to_numpy())
        if not is_used.any():
            raise no_such_class(layout.table.source, chosen, labels.drop_nulls().unique().sort())
    layout.refuse_repeats(pairs, is_chosen, "set and class")
    return is_chosen, is_used


def _refuse_contests(layout: Layout, labels: pl.Series, is_used: np.ndarray) -> None:
    """A column that sorts a set's classes into groups may mean that each group counts everyone."""
    for header in sorted(layout.headers, key=lambda name: not re.search(CONTEST_NAME, name)):
        if _holds_contests(layout, header, labels):
            raise InputError(
                f"{layout.table.source} may hold several tables, since a set has rows for more "
                f"than one {header!r}. {layout.split_remedy(header, is_used)} If all are classes "
                f"of one table, add {_classes_flag(labels, is_used)}."
            )


def _holds_contests(layout: Layout, header: str, labels: pl.Series) -> bool:
    columns = {"set": layout.sets, "class": labels, "group": layout.table.text(header)}
    rows = pl.DataFrame(columns).drop_nulls(["set", "group"])
    groups = rows.group_by("set", "group").len()
    contested = groups.filter(pl.col("len") > 1)
    if contested.is_empty() or header == labels.name:
        return False
    if re.search(CONTEST_NAME, header):
        # With such a name, even a contest of one candidate counts. A column of values does not.
        has_few_values = 2 * rows["group"].n_unique() <= len(rows)
        return has_few_values and groups["set"].is_duplicated().any()
    # A party groups candidates too, but within one contest.
    if layout.cells[header].is_plain.any() or "party" in header.lower():
        return False
    is_fixed_by_class = rows.n_unique(["class", "group"]) == rows.n_unique("class")
    return is_fixed_by_class and contested["set"].is_duplicated().any()


def _refuse_gaps(layout: Layout, labels: pl.Series, cells: Cells, is_used: np.ndarray) -> None:
    """The number in a row with no set or no class would be lost without a word."""
    lacks_set = (layout.lacks_set & ~labels.str.contains(TOTAL)).fill_null(False).to_numpy()
    needs_class = (layout.sizes > 0) & (not layout.request.schema.classes)
    lacks_class = needs_class & labels.is_null().to_numpy()
    if (has_gap := (lacks_set & np.isfinite(cells.values)) | lacks_class).any():
        row = int(has_gap.argmax())
        remedy = "Fill them in"
        if lacks_class[row]:
            remedy += f", or name the classes: {_classes_flag(labels, is_used)}"
        raise InputError(f"{layout.table.place(row)} needs both a set and a class. {remedy}.")


def _classes_flag(labels: pl.Series, is_used: np.ndarray) -> str:
    return as_flag("classes", labels.filter(is_used).unique(maintain_order=True))


def _stated_totals(
    layout: Layout, is_used: np.ndarray, set_ids: np.ndarray, sums: np.ndarray
) -> np.ndarray | None:
    """By set, the first column that repeats on each of a set's rows what most sets add up to."""
    first_rows = np.unique(set_ids, return_index=True)[1]
    for header in layout.headers:
        column = layout.cells[header].values[is_used]
        by_set = column[first_rows]
        is_met = np.isclose(by_set, sums) & (sums > 0)
        if np.array_equal(by_set[set_ids], column) and is_met.mean() >= 0.5:
            return by_set
    return None


def _numbered(texts: pl.Series) -> tuple[list[str], np.ndarray]:
    """The distinct texts as they first appear, and the index of each text among them."""
    distinct = texts.unique(maintain_order=True).to_list()
    return distinct, texts.cast(pl.Enum(distinct)).to_physical().to_numpy()


def _refuse_lookalikes(classes: list[str], source: str) -> None:
    """A class typed another way on one row would become a class of its own."""
    keys = {name: fold(unicodedata.normalize("NFKC", name)).rstrip(".") for name in sorted(classes)}
    counts = Counter(keys.values())
    if alike := [name for name, key in keys.items() if counts[key] > 1]:
        raise InputError(f"{source} spells a class in several ways: {quoted(alike)}. Choose one.")
