"""Finds the column that holds the numbers of a long table."""

import re

import numpy as np
import polars as pl

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.schema import as_flag
from mcmu_tf.io.totals.headers import CLASS_NAME, ERROR_NAME, VALUE_NAME
from mcmu_tf.io.totals.layout import Layout


def find_value_column(layout: Layout, class_header: str, is_used: np.ndarray) -> str:
    table, chosen = layout.table, layout.request.schema.value_column
    found = _value_columns(layout, class_header, is_used)
    # The user may have named the column of another table that is read with the same options.
    is_of_another_table = layout.request.shares_schema and not table.matches(chosen or "")
    if chosen and not (is_of_another_table and len(found) == 1):
        return table.find(chosen)
    if len(found) == 1:
        return found[0]
    # One column may add up the others, as votes add up the ways of voting. But unless the class
    # column is named as one, those others may be the classes, and the rows parts of a set.
    values = {name: np.nan_to_num(layout.cells[name].values[is_used], posinf=0) for name in found}
    sums = [name for name in found if np.array_equal(2 * values[name], sum(values.values()))]
    if len(sums) == 1 and re.match(CLASS_NAME, class_header):
        return sums[0]
    found.sort(key=lambda name: not re.search(VALUE_NAME, name))
    raise InputError(
        f"{table.source} has a row for each set and {class_header!r}, so it needs exactly one "
        f"column of values. Found {quoted(found) or 'none'}."
        + (_remedies(layout, class_header, found, is_used) if found else "")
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


def _remedies(layout: Layout, class_header: str, found: list[str], is_used: np.ndarray) -> str:
    """A sentence for each way to read the table, the likelier first."""
    flags = " or ".join(as_flag("value_column", name) for name in found[:4])
    if_long = f" If {class_header!r} holds the classes, add {flags}."
    if re.match(CLASS_NAME, class_header):
        return if_long
    if_wide = f" If those columns are the classes: {layout.split_remedy(class_header, is_used)}"
    return if_wide + if_long if layout.may_split(class_header) else if_long + if_wide
