"""Reads a table that has a row for each set and class."""

import re
import unicodedata
from collections import Counter

import numpy as np
import polars as pl

from mcmu_tf import limits
from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.names import TOTAL, among, fold, look_up
from mcmu_tf.io.schema import as_flag
from mcmu_tf.io.tables.cells import to_numbers
from mcmu_tf.io.totals.grid import Grid
from mcmu_tf.io.totals.headers import CLASS_NAME, CONTEST_NAME, ERROR_NAME, PERCENT_NAME, VALUE_NAME
from mcmu_tf.io.totals.layout import Layout
from mcmu_tf.io.totals.values import read_cells


def find_class_column(layout: Layout) -> str | None:
    """In the long form, sets recur and one column tells a set's rows apart."""
    table, schema, candidates = layout.table, layout.request.schema, []
    num_rows, num_sets = layout.sets.count(), layout.sets.drop_nulls().n_unique()
    wanted = [str(name) for name in schema.classes or layout.request.classes]
    if num_rows == num_sets or (wanted and all(map(table.matches, wanted))):
        return None
    for header in set(layout.headers) - set(table.matches(schema.value_column or "")):
        pairs = pl.DataFrame({"set": layout.sets, "class": table.text(header)}).drop_nulls()
        classes, num_pairs = pairs["class"].unique(), pairs.n_unique()
        is_named = bool(re.match(CLASS_NAME, header))
        # Candidates who each stand in few sets are worse classes than their parties.
        is_preferred = is_named and 2 * num_pairs > num_sets * len(classes)
        is_words = 2 * to_numbers(classes).count() <= len(classes)
        is_few = 2 * len(classes) <= num_rows and 4 * num_rows >= 5 * num_sets
        found = len(look_up(wanted, classes.to_list())) if is_few or is_words else 0
        is_code = is_few and classes.str.contains(r"^-?\d+$").all()
        is_code = is_code and bool(len(layout.headers) == 2 or schema.value_column or found)
        if num_pairs > num_sets and (is_named or is_words or is_code):
            # The classes are the column that never recurs within a set.
            rank = -found, not is_preferred, not is_words, num_pairs < num_rows
            candidates.append((*rank, layout.may_split(header), -num_pairs, len(classes), header))
    return min(candidates)[-1] if candidates else None


def read_long(layout: Layout, class_header: str) -> Grid:
    table, labels = layout.table, layout.table.text(class_header)
    chosen = [str(name) for name in layout.request.schema.classes]
    pairs = layout.sets + ", " + labels
    is_used = is_chosen = pairs.is_not_null().to_numpy()
    if chosen:  # another class may still be the total, unless it recurs within a set
        is_chosen = is_used & among(labels, chosen).to_numpy()
        recurring = labels.filter(pairs.is_duplicated() & pairs.is_not_null()).unique().to_list()
        is_used = is_chosen | (is_used & ~among(labels, recurring).to_numpy())
    layout.refuse_repeats(pairs, is_chosen, "set and class")
    if not chosen:
        _refuse_contests(layout, labels, is_used)
    value_header = _find_value_column(layout, class_header, is_used)
    cells = read_cells(table, value_header, is_chosen & (layout.sizes > 0))
    lacks_set = (layout.lacks_set & ~labels.str.contains(TOTAL)).fill_null(False).to_numpy()
    lacks_class = (layout.sizes > 0) & labels.is_null().to_numpy() & (not chosen)
    for row in np.flatnonzero((lacks_set & np.isfinite(cells.values)) | lacks_class)[:1].tolist():
        named = as_flag("classes", labels.filter(is_used).unique(maintain_order=True))
        remedy = f", or name the classes: {named}" if lacks_class[row] else ""
        raise InputError(f"{table.place(row)} needs both a set and a class. Fill them in{remedy}.")
    (sets, set_ids), (names, ids) = (_numbered(c.filter(is_used)) for c in (layout.sets, labels))
    _refuse_lookalikes(names, table.source)
    limits.check_priors(len(sets), len(names), table.source)
    numbers, sizes = np.zeros((2, len(sets), len(names))), np.zeros(len(sets))
    numbers[:, set_ids, ids] = cells.values[is_used], cells.variances[is_used]
    sizes[set_ids] = layout.sizes[is_used]
    if len(ids) < numbers[0].size and not any(re.match(TOTAL, name) for name in names):
        # An absent row counts as 0, unless a column of the sets' totals shows the gap.
        for stated in _stated_totals(layout, is_used, set_ids, np.nansum(numbers[0], axis=1))[:1]:
            names, numbers = [*names, "Total"], np.dstack([numbers, [stated, np.zeros(len(sets))]])
    is_faulty = is_chosen & np.isinf(cells.values) & (layout.sizes > 0)
    faults = dict.fromkeys(labels.filter(is_faulty), cells.fault)
    units = dict.fromkeys(names if re.search(PERCENT_NAME, value_header) else [], "%")
    return Grid(table.source, sets, names, numbers[0], numbers[1], sizes, units, faults, {})


def _stated_totals(
    layout: Layout, is_used: np.ndarray, set_ids: np.ndarray, sums: np.ndarray
) -> list[np.ndarray]:
    """By set, the columns that repeat on each of a set's rows what most sets add up to."""
    first_rows = np.unique(set_ids, return_index=True)[1]
    columns = [layout.cells[header].values[is_used] for header in layout.headers]
    by_set = [c[first_rows] for c in columns if np.array_equal(c[first_rows][set_ids], c)]
    return [stated for stated in by_set if np.mean(np.isclose(stated, sums) & (sums > 0)) >= 0.5]


def _refuse_contests(layout: Layout, labels: pl.Series, is_used: np.ndarray) -> None:
    """A column that sorts a set's classes into groups may mean that each group counts everyone."""
    for header in sorted(layout.headers, key=lambda name: not re.search(CONTEST_NAME, name)):
        is_named = re.search(CONTEST_NAME, header)
        is_words = not (layout.cells[header].is_plain.any() or "party" in header.lower())
        parts = {"set": layout.sets, "class": labels, "group": layout.table.text(header)}
        frame = pl.DataFrame(parts).drop_nulls(["set", "group"])
        if is_named:  # even a contest with one candidate counts, but a column of values does not
            is_grouping = 2 * frame["group"].n_unique() <= len(frame) and header != labels.name
        else:
            is_grouping = is_words and frame.n_unique(["class", "group"]) == frame.n_unique("class")
        groups = frame.group_by("set", "group").len()
        big = groups.filter(pl.col("len") > 1)
        if is_grouping and len(big) and (groups if is_named else big)["set"].is_duplicated().any():
            classes = as_flag("classes", labels.filter(is_used).unique(maintain_order=True))
            raise InputError(
                f"{layout.table.source} may hold several tables, since a set has rows for more "
                f"than one {header!r}. {layout.split_remedy(header, is_used)} If all are classes "
                f"of one table, add {classes}."
            )


def _find_value_column(layout: Layout, class_header: str, is_used: np.ndarray) -> str:
    table, chosen = layout.table, layout.request.schema.value_column
    found = _value_columns(layout, class_header, is_used)
    is_spare = layout.request.shares_schema and len(found) == 1 and not table.matches(chosen or "")
    if chosen and not is_spare:
        return table.find(chosen)
    # Without such a header, the columns may as well be the classes, and the rows parts of a set.
    is_named = re.match(CLASS_NAME, class_header)
    values = {name: np.nan_to_num(layout.cells[name].values[is_used], posinf=0) for name in found}
    sums = [name for name in found if np.array_equal(2 * values[name], sum(values.values()))]
    if len(found) == 1 or (is_named and len(sums) == 1):
        return (sums or found)[0]
    found.sort(key=lambda name: not re.search(VALUE_NAME, name))
    flags = " or ".join(as_flag("value_column", name) for name in found[:4])
    remedies = [f" If {class_header!r} holds the classes, add {flags}."] if found else []
    if found and not is_named:
        split = f" If those columns are the classes: {layout.split_remedy(class_header, is_used)}"
        remedies.insert(0 if layout.may_split(class_header) else 1, split)
    raise InputError(
        f"{table.source} has a row for each set and {class_header!r}, so it needs exactly one "
        f"column of values. Found {quoted(found) or 'none'}.{''.join(remedies)}"
    )


def _value_columns(layout: Layout, class_header: str, is_used: np.ndarray) -> list[str]:
    def varies(header: str, beside: pl.Series) -> bool:
        pairs = pl.DataFrame({"key": beside, "value": layout.table.text(header)}).filter(is_used)
        return pairs.n_unique() > pairs.n_unique("key")

    numeric = [
        header
        for header in layout.headers
        if header != class_header
        and layout.holds_values(header)
        and layout.table.text(header).str.contains(r"\d").any()
        and not re.search(ERROR_NAME, header)
    ]
    # A class's code is the same in all sets, and a set's size is the same for all classes.
    labels = layout.table.text(class_header)
    return [
        name for name in numeric if varies(name, layout.sets) and varies(name, labels)
    ] or numeric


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
