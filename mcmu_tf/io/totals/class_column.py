"""Finds the column that holds the classes, if the table has a row for each set and class."""

import re
from typing import NamedTuple

import polars as pl

from mcmu_tf.io.names import look_up
from mcmu_tf.io.tables.cells import to_numbers
from mcmu_tf.io.totals.headers import CLASS_NAME
from mcmu_tf.io.totals.layout import Layout


class _Rank(NamedTuple):
    """How unlike the class column a column is. The least wins, and earlier fields count first."""

    minus_wanted: int  # how many of the classes that were asked for it holds
    lacks_name: bool
    is_code: bool
    recurs_within_a_set: bool
    may_split: bool  # it may be a part of the key, or tell contests apart
    minus_pairs: int  # of set and value
    num_classes: int
    header: str


def find_class_column(layout: Layout) -> str | None:
    """In the long form, sets recur and one column tells a set's rows apart. None if it is wide."""
    table, schema = layout.table, layout.request.schema
    wanted = [str(name) for name in schema.classes or layout.request.classes]
    if not layout.sets.drop_nulls().is_duplicated().any():
        return None
    if wanted and all(map(table.matches, wanted)):
        return None
    values = table.matches(schema.value_column or "")
    ranks = [_rank(layout, header, wanted) for header in layout.headers if header not in values]
    best = min(filter(None, ranks), default=None)
    return best.header if best else None


def _rank(layout: Layout, header: str, wanted: list[str]) -> _Rank | None:
    """None if the column cannot hold the classes."""
    num_rows, num_sets = layout.sets.count(), layout.sets.drop_nulls().n_unique()
    pairs = pl.DataFrame({"set": layout.sets, "class": layout.table.text(header)}).drop_nulls()
    classes, num_pairs = pairs["class"].unique(), pairs.n_unique()
    if num_pairs <= num_sets:
        return None
    is_named = bool(re.match(CLASS_NAME, header))
    is_words = 2 * to_numbers(classes).count() <= len(classes)
    is_few = 2 * len(classes) <= num_rows and 4 * num_rows >= 5 * num_sets
    num_wanted = len(look_up(wanted, classes.to_list())) if is_few or is_words else 0
    # A few integers may as well be small counts, so something else must suggest the long form.
    is_suggested = len(layout.headers) == 2 or layout.request.schema.value_column or num_wanted
    are_codes = is_few and is_suggested and classes.str.contains(r"^-?\d+$").all()
    if not (is_named or is_words or are_codes):
        return None
    # Candidates who each stand in few sets are worse classes than their parties.
    is_in_most_sets = 2 * num_pairs > num_sets * len(classes)
    return _Rank(
        minus_wanted=-num_wanted,
        lacks_name=not (is_named and is_in_most_sets),
        is_code=not is_words,
        recurs_within_a_set=num_pairs < num_rows,
        may_split=layout.may_split(header),
        minus_pairs=-num_pairs,
        num_classes=len(classes),
        header=header,
    )
