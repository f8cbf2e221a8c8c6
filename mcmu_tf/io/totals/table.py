"""Reads class priors as people publish them: finds the table's sets, and hands on the rest."""

import dataclasses
import os
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
import polars as pl

from mcmu_tf import limits
from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.names import KEY_SEPARATOR, TOTAL, fold, in_order, join_key, look_up, zeros_hint
from mcmu_tf.io.tables.cells import as_text, is_missing, to_numbers
from mcmu_tf.io.tables.reading import Table, as_table, read_table
from mcmu_tf.io.totals.class_column import find_class_column
from mcmu_tf.io.totals.classes import read_classes
from mcmu_tf.io.totals.grid import TotalsRequest
from mcmu_tf.io.totals.headers import TOTAL_NAME
from mcmu_tf.io.totals.layout import Layout, counts_up
from mcmu_tf.io.totals.long import read_long
from mcmu_tf.io.totals.wide import read_wide
from mcmu_tf.supervision.totals import Totals, UnusableSetsError

PriorsSource: TypeAlias = str | os.PathLike | pd.DataFrame | pl.DataFrame | Table | Mapping

_INDEX = "(index)"
_MOST_COMPARED = 200  # sets, in looking for their column


def read_priors(
    priors: PriorsSource, sets: pl.Series, request: TotalsRequest = TotalsRequest()
) -> Totals:
    """The table's totals, with sets and classes sorted by name.

    Every set in `sets` must have usable priors, unless the request is to skip those that do not.
    Any other set is kept if it has them.
    """
    counts = sets.alias("set").value_counts()
    counts = counts.with_columns(as_text(counts["set"])).drop_nulls().group_by("set").sum()
    limits.SETS.check(len(counts), request.source)
    wanted = dict(counts.sort("set").iter_rows())
    table = load_priors_table(priors, request.schema.encoding)
    key = _find_key(table, list(wanted), sets.name)
    table, labels = _without_labels(table, key, list(wanted))
    table = _chosen_rows(table, request)
    names = _respelled(join_key([table.text(header) for header in key]), list(wanted))
    sizes = _sizes(table, names, wanted, request)
    is_total = names.str.contains(TOTAL) | (names.str.contains(TOTAL_NAME) & pl.Series(sizes == 0))
    headers = [name for name in table.frame.columns if name not in (*key, _INDEX)]
    rows_key = sets.name.split(KEY_SEPARATOR)
    layout = Layout(
        table, headers, names.set(is_total, None), names.is_null(), sizes, rows_key, request
    )
    class_header = find_class_column(layout)
    grid = read_long(layout, class_header) if class_header else read_wide(layout, labels)
    totals = read_classes(grid, request)
    if dropped := len(grid.sets) - len(totals.set_names):
        note = f"Another {dropped:,} set(s) in the priors go unused, having no usable totals."
        totals = dataclasses.replace(totals, notes=[note, *totals.notes])
    return totals


def load_priors_table(priors: PriorsSource, encoding: str) -> Table:
    """The cells as given. Which of them are sets and classes depends on the rows."""
    if isinstance(priors, Table):
        return priors
    if isinstance(priors, str | os.PathLike):
        return read_table(priors, encoding, is_totals=True)
    if isinstance(priors, Mapping) and all(isinstance(row, Mapping) for row in priors.values()):
        classes = list(dict.fromkeys(name for row in priors.values() for name in row))
        rows = [[row.get(name, 0) for name in classes] for row in priors.values()]
        priors = pd.DataFrame(rows, pd.Index([*priors]), classes)
    if isinstance(priors, pd.DataFrame):
        frame: pd.DataFrame = priors.set_axis([str(name) for name in priors.columns], axis=1)
        if frame.index.nlevels == 1:
            frame = frame.rename_axis(_INDEX)
        return as_table(frame.reset_index(allow_duplicates=True), "the priors")
    if isinstance(priors, pl.DataFrame):
        return as_table(priors, "the priors")
    raise InputError(
        "Expected the priors as a file, a DataFrame or {set: {class: value}}. "
        f"Received a {type(priors).__name__} of another form."
    )


def _find_key(table: Table, wanted: list[str], name: str) -> list[str]:
    """The table's columns for the rows' key `name`, which may join several of their columns."""
    parts = name.split(KEY_SEPARATOR)
    if len(parts) == 1 or table.matches(name):
        return [_find_set_column(table, wanted, name)]
    if not all(map(table.matches, parts)):  # one column may hold the joined key
        for header in table.frame.columns:
            if table.text(header).str.contains(KEY_SEPARATOR, literal=True).any():
                return [header]
    values = zip(*(text.split(KEY_SEPARATOR) for text in wanted), strict=False)
    return [
        _find_set_column(table, sorted(set(texts)), part)
        for part, texts in zip(parts, values, strict=False)
    ]


def _find_set_column(table: Table, wanted: list[str], name: str) -> str:
    """The column of that name, or else the one that holds most of the rows' sets."""
    if name and table.matches(name):
        return table.find(name)
    some = wanted[:: 1 + len(wanted) // _MOST_COMPARED]

    def fitness(header: str) -> tuple[int, bool, bool]:
        texts = table.text(header).drop_nulls().unique()
        found = len(look_up(some, texts.to_list()))
        # A column that numbers the sets beats a default index. In two rows, 0 and 1 are shares.
        beats_index = _INDEX in table.frame and header != _INDEX and len(table) > 2
        are_keys = len(texts) == len(table) and texts.str.contains(r"^\d+$").all()
        is_numbering = are_keys or counts_up(in_order(texts))
        return found, to_numbers(texts).has_nulls(), beats_index and is_numbering

    return max(table.frame.columns, key=fitness)


def _without_labels(
    table: Table, key: list[str], wanted: list[str]
) -> tuple[Table, dict[str, str]]:
    """A first row that is no set, and has words where the next has numbers, is a second header."""
    top = {name: as_text(table.cells(name).head(2)) for name in table.frame.columns}
    is_set = look_up(join_key([top[name] for name in key]).head(1).drop_nulls(), wanted)
    others = [cells for name, cells in top.items() if name not in (*key, _INDEX)]
    above_numbers = [cells[:1] for cells in others if to_numbers(cells[1:]).count()]
    num_words = sum(not (to_numbers(cell).count() or is_missing(cell)[0]) for cell in above_numbers)
    if is_set or 2 * num_words <= len(above_numbers):
        return table, {}
    labels = {name: cells[0] for name, cells in top.items() if cells[0]}
    return table.where(np.arange(len(table)) > 0), labels


def _chosen_rows(table: Table, request: TotalsRequest) -> Table:
    for column, value in (request.schema.priors_where or {}).items():
        if request.shares_schema and not table.matches(str(column)):
            continue
        texts = table.text(str(column)).fill_null("")
        values = texts.unique(maintain_order=True).to_list()
        if not (found := [text for text in values if fold(text) == fold(str(value))]):
            raise InputError(
                f"{table.source} has no row whose {texts.name!r} is {str(value)!r}. Choose among "
                f"{quoted(values)}, as in {request.schema.where_flag(column, values[0])}."
            )
        table = table.where(texts.is_in(found).to_numpy())
    return table


def _respelled(names: pl.Series, wanted: list[str]) -> pl.Series:
    """In a long table, a set that is typed another way on one row would lose that row's class."""
    distinct = names.drop_nulls().unique(maintain_order=True)
    if len(distinct) == names.count():
        return names
    first: dict[int, str] = {}
    found = look_up(distinct, wanted)
    return names.replace({text: first.setdefault(index, text) for text, index in found.items()})


def _sizes(
    table: Table, names: pl.Series, wanted: dict[str, int], request: TotalsRequest
) -> np.ndarray:
    """For each row of the table, how many of the user's rows are in its set."""
    known = in_order(names.filter(~names.str.contains(TOTAL)).unique())
    found = look_up(wanted, known)
    unknown = [name for name in wanted if name not in found]
    if unknown and not (found and request.schema.skip_unmatched):
        hint = zeros_hint(unknown, known)
        if len(look_up(unknown, table.frame.columns)) == len(wanted):
            hint = " The sets seem to be its columns: give each set a row instead."
        raise (UnusableSetsError if len(found) > 1 else InputError)(
            f"{table.source} has no priors for set {quoted(in_order(unknown))} of "
            f"{request.source}. Its column {names.name!r} lists {quoted(known) or 'nothing'}. "
            f"Add the missing priors, or remove those rows.{hint}"
        )
    sizes = {known[index]: wanted[name] for name, index in found.items()}
    return names.replace_strict(sizes, default=0, return_dtype=pl.Int64).to_numpy()
