"""Reads a table that has a row for each set."""

import numpy as np

from mcmu_tf import limits
from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.tables.reading import UNNAMED
from mcmu_tf.io.totals.grid import ONLY_RANGES, Grid
from mcmu_tf.io.totals.layout import Layout
from mcmu_tf.io.totals.values import ANNOTATED, HIDDEN


def read_wide(layout: Layout, labels: dict[str, str]) -> Grid:
    """`labels` is a second header row."""
    table, schema, cells = layout.table, layout.request.schema, layout.cells
    chosen = [header for name in schema.classes for header in table.matches(str(name))]
    names = [name for name in layout.headers if name in chosen or layout.holds_values(name)]
    limits.check_priors(len(table), len(names), table.source)
    if len(names) < 2:
        raise InputError(
            f"{table.source} needs a column of numbers for each of at least 2 classes, or the "
            "columns set, class and value, with the set named on every row. "
            f"Its columns are {quoted(table.frame.columns)}."
        )
    if schema.value_column and not layout.request.shares_schema:
        raise InputError(
            f"{table.source} has a column for each class, so `value_column` does not apply. "
            f"Leave it out, and choose `classes` among {quoted(names)}."
        )
    values, variances = np.stack([cells[name][:2] for name in names], axis=-1)
    has_values = (layout.sizes > 0) | np.isfinite(values).any(axis=1)
    is_set = layout.sets.is_not_null().to_numpy() & has_values
    layout.refuse_repeats(layout.sets, is_set, "set")
    faults = {name: cells[name].fault for name in names if cells[name].fault}
    doubts = {name: doubt for name in names if (doubt := _doubt(layout, name))}
    numbers = values[is_set], variances[is_set], layout.sizes[is_set]
    return Grid(
        table.source, list(layout.sets.filter(is_set)), names, *numbers, labels, faults, doubts
    )


def _doubt(layout: Layout, header: str) -> str:
    texts, cells = layout.table.text(header), layout.cells[header]
    if header.startswith(UNNAMED):
        return "needs a header to be a class"
    if layout.is_named_as_code(header) or texts.str.contains(r"^0\d+$").any():
        return "could be a class or a code for the set"
    if cells.is_plain.any():
        is_unread = np.isinf(cells.values) & ~cells.is_plain
        is_mostly_words = is_unread[layout.sizes > 0].mean() > 0.5
        return "may be names, holding mostly words" if is_mostly_words else ""
    return "" if texts.str.contains(rf"{HIDDEN}|{ANNOTATED}|\d [a-z]|[%†‡]").any() else ONLY_RANGES
