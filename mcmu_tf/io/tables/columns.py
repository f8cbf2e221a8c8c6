"""Decides which columns of a table are features, and parses them the same way in every file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.tables.cells import (
    DATE_LIKE,
    any_matches,
    as_iso,
    as_text,
    day_first,
    is_missing,
    needs_float64,
    to_dates,
    to_numbers,
)
from mcmu_tf.io.tables.reading import UNNAMED, Table, header_key, is_plain
from mcmu_tf.io.tables.texts import TEXT_COLUMN, is_free_text
from mcmu_tf.io.tables.threads import map_columns

ID_NAME = (
    r"(?i)(^|[ _.-])(id|uuid|guid)$|^id[ _.-]|^(index|key|#|__index_level_\d+__)$|^(row|record|case"
    r"|serial|user|customer|person|patient|student|respondent|order)[ _.-]?(id|no\.?|number)$"
)
RESTATES_THE_SET = "only restates the set"
_TRUE = ("true", "yes", "t", "y", "1")
_FALSE = ("false", "no", "f", "n", "0")
_ENOUGH_ROWS = 50  # with fewer, values may all differ by chance
_FEW_LEVELS = 20
_CHANCE = 1e-3


@dataclass(frozen=True)
class Column:
    """A feature, and how its training file spelled it."""

    name: str
    kind: Literal["number", "category", "date", "text"]
    true_word: str = ""  # "true" or "yes", for a boolean
    digits: int = 0  # the length of codes such as 007, to restore zeros that were lost
    day_first: bool | None = None
    needs_float64: bool = False
    is_optional: bool = False  # whether rows to predict may lack it


def choose_columns(
    table: Table,
    set_ids: np.ndarray,
    *,
    keep: Sequence[str] = (),
    drop: Sequence[str] = (),
    reserved: Mapping[str, str] = {},
    facts: Sequence[str] = (),
    length: int = 0,
) -> tuple[list[Column], dict[str, str]]:
    """The features, in order of name, and the reason for leaving out each other column.

    `keep` names the only features and overrides the default exclusions, but not `reserved`.
    `facts` are features although they have one value in each set.
    If `table` is a sample, `length` is the number of rows in the whole.
    """
    headers = sorted(table.frame.columns, key=lambda name: (header_key(name), name))
    kept = {table.find(name) for name in keep}
    reasons = {
        name: "not among the chosen columns" for name in headers if kept and name not in kept
    }
    reasons |= {table.find(name): "dropped on request" for name in drop}
    reasons |= {header: why for name, why in reserved.items() for header in table.matches(name)}
    columns, length = [], length or len(table)
    for name in headers:
        if name in reasons:
            continue
        if not kept and (reason := _unfit_cells(table.frame[name])):
            reasons[name] = reason
            continue
        column = describe_column(table, name)
        values = _parse(table, column)
        may_be_text = column.kind == "category" and not _is_declared_a_category(table.frame[name])
        if may_be_text and _is_text(values, is_chosen=bool(kept)):
            column = Column(name, "text")
        column = replace(column, is_optional=name in facts)
        is_chosen = kept or column.is_optional
        if not is_chosen and (reason := _unfit_values(column, values, np.asarray(set_ids), length)):
            reasons[name] = reason
        elif column.kind == "number" and needs_float64(values.drop_nulls().to_numpy()):
            columns.append(replace(column, needs_float64=True))
        else:
            columns.append(column)
    left_out = {name: reasons[name] for name in headers if name in reasons}
    if not columns:
        listed = "; ".join(f"{name!r}: {reason}" for name, reason in left_out.items())
        raise InputError(
            f"{table.source} has no column to learn from ({listed}). Choose or add one."
        )
    return columns, left_out


def parse_columns(table: Table, columns: Sequence[Column]) -> pl.DataFrame:
    """Numbers as floats with NaN for missing; the others, with dates in ISO, as text with ""."""
    if absent := [c.name for c in columns if c.is_optional and not table.matches(c.name)]:
        empty = [pl.lit(None, pl.String).alias(name) for name in absent]
        frame = table.frame.with_columns(empty)
        table = replace(table, frame=frame, sample=table.sample.with_columns(empty))
    headers = [table.find(column.name) for column in columns]
    if len(set(headers)) < len(headers):
        shared = [c.name for c, h in zip(columns, headers, strict=True) if headers.count(h) > 1]
        raise InputError(f"{table.source} needs a separate column for each of {quoted(shared)}.")

    def finished(column: Column) -> pl.Series:
        values = _parse(table, column)
        if column.kind == "date":
            values = as_iso(values)
        elif column.kind == "number" and not column.needs_float64:
            values = values.cast(pl.Float32)
        missing = np.nan if column.kind == "number" else ""
        return values.fill_null(missing) if values.has_nulls() else values

    return pl.DataFrame(map_columns(lambda c: finished(c).alias(c.name), columns, len(table)))


def number_fault(cell: str) -> str:
    """Why a cell was not read as a number, and the remedy."""
    value = to_numbers(pl.Series([cell]))[0]
    if value is None:
        return "is not a number. Correct it, or leave the cell empty"
    if abs(value) > float(np.finfo(np.float32).max):
        return "is too large to compute with. Correct it, or leave the cell empty"
    return (
        "is ambiguous: the file leaves in doubt whether its mark is a decimal mark or separates "
        "thousands. Save it with decimal points, no thousands separators and commas between cells"
    )


def describe_column(table: Table, name: str) -> Column:
    cells = table.cells(name)
    if cells.dtype.is_temporal():
        return Column(name, "date")
    is_code = _is_declared_a_category(cells)
    if not is_code and _is_plain_numbers(cells):
        return Column(name, "number")
    texts = as_text(cells)
    texts = texts.filter(~is_missing(texts))
    distinct = texts.unique()
    for true, false in zip(_TRUE[:2], _FALSE[:2], strict=True):
        if len(distinct) and distinct.str.contains(f"(?i)^({true}|{false})$").all():
            return Column(name, "category", true_word=true)
    if distinct.str.contains(r"^0\d+$").any():
        lengths = distinct.filter(distinct.str.contains(r"^\d+$")).str.len_chars().unique()
        return Column(name, "category", digits=lengths[0] if len(lengths) == 1 else 0)
    if 2 * distinct.str.contains(DATE_LIKE).sum() > len(distinct):
        return Column(name, "date", day_first=day_first(distinct))
    return Column(name, "number" if not is_code and _is_numbers(texts, distinct) else "category")


def _is_declared_a_category(cells: pl.Series) -> bool:
    return bool(re.search(ID_NAME, cells.name)) or cells.dtype in (pl.Categorical, pl.Enum)


def _is_text(cells: pl.Series, *, is_chosen: bool) -> bool:
    return header_key(cells.name) == TEXT_COLUMN or is_free_text(cells, is_chosen=is_chosen)


def _is_plain_numbers(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric()
    is_cast = cells.cast(pl.Float64, strict=False).null_count() == cells.null_count()
    return is_cast and not cells.str.contains(r"^0\d+$").any()


def _is_numbers(texts: pl.Series, distinct: pl.Series) -> bool:
    """Whether a column is meant as numbers, so that a word in it is a mistake."""
    words = distinct.filter(to_numbers(distinct).is_null())
    if words.is_empty():
        return True
    counts = texts.filter(texts.is_in(words.implode())).unique_counts()
    if len(distinct) <= _FEW_LEVELS and (counts >= 5).all():
        return False  # levels such as 1, 2, 3 and 4+
    return 2 * len(words) < len(distinct) or 10 * counts.sum() < len(texts)


def _parse(table: Table, column: Column) -> pl.Series:
    """Float64, Datetime or String values, null where missing."""
    cells = table.cells(column.name)
    if column.kind == "text":
        return as_text(cells)
    if column.kind == "category":
        return _categories(cells, column)
    if cells.dtype in (pl.Categorical, pl.Enum):
        cells = as_text(cells)
    if column.kind == "number":
        values = to_numbers(
            cells, None if cells.dtype.is_numeric() else table.sample.marks(cells.name)
        )
        if (is_too_large := values.cast(pl.Float32).is_infinite()).any():
            values = values.set(is_too_large, None)
    else:
        order = day_first(table.sample.frame[cells.name])
        values = to_dates(cells, column.day_first if order is None else order)
    if values.null_count() == cells.null_count():
        return values
    unread = (values.is_null() & cells.is_not_null()).arg_true()
    for row in unread.filter(~is_missing(cells[unread])).head(1):
        cell = as_text(cells[row : row + 1])[0]
        fault = number_fault(cell) if column.kind == "number" else _date_fault(cell)
        raise InputError(f"{table.place(row)}, column {cells.name!r}: {cell!r} {fault}.")
    return values


def _categories(cells: pl.Series, column: Column) -> pl.Series:
    texts = cells if cells.dtype == pl.String else as_text(cells)
    if any_matches(texts, r"\.0$"):  # codes that passed through a column of floats
        texts = texts.str.replace(r"^(-?\d+)\.0$", "$1")
    if column.digits:
        return texts.str.zfill(column.digits).zip_with(texts.str.contains(r"^\d+$"), texts)
    if column.true_word:
        false_word = _FALSE[_TRUE.index(column.true_word)]
        if set(texts.unique().to_list()) <= {column.true_word, false_word, None}:
            return texts
        words = dict.fromkeys(_TRUE, column.true_word) | dict.fromkeys(_FALSE, false_word)
        return texts.set(is_missing(texts), None).str.to_lowercase().replace(words)
    return texts


def _date_fault(cell: str) -> str:
    if any(to_dates(pl.Series([cell]), order).count() for order in (True, False)):
        cause = "is ambiguous: the column leaves in doubt whether the day or the month comes first"
    else:
        cause = "is not a date in a known form with a four-digit year"
    return f"{cause}. Write dates as YYYY-MM-DD, or leave the cell empty"


def _unfit_cells(cells: pl.Series) -> str | None:
    """Reasons that need no parsing, so that a fault in such a column stops nothing."""
    if not is_plain(cells):
        return "holds lists or other objects"
    if cells.name.startswith(UNNAMED):
        return "has no name"
    if re.search(ID_NAME, cells.name) and 2 * cells.drop_nulls().n_unique() > cells.count():
        return "identifies rows"
    return None


def _unfit_values(
    column: Column, values: pl.Series, set_ids: np.ndarray, length: int
) -> str | None:
    if column.kind == "category":
        values = values.str.to_lowercase()
    present = values.drop_nulls()
    distinct = present.unique()
    if present.is_empty():
        return "is empty"
    if len(distinct) == 1 and not values.has_nulls():
        return "is the same in every row"
    if column.kind == "number" and len(distinct) == len(values) and _is_numbering(distinct, length):
        return "identifies rows"
    is_long_enough = len(present) >= _ENOUGH_ROWS
    if column.kind == "category" and is_long_enough and len(distinct) > 0.9 * len(present):
        return "identifies rows"
    if _restates(values, set_ids) or _restates(present, set_ids[values.is_not_null().to_numpy()]):
        return RESTATES_THE_SET
    return None


def _is_numbering(distinct: pl.Series, length: int) -> bool:
    """Whether distinct numbers are integers packed more tightly than measurements would be."""
    numbers = distinct.to_numpy()
    if (numbers % 1).any():
        return False
    span = np.ptp(numbers) + 1
    if len(numbers) >= _ENOUGH_ROWS:
        return bool(span <= 2 * length)
    return bool(len(numbers) >= 10 and span == len(numbers) and numbers.min() in (0, 1))


def _restates(values: pl.Series, set_ids: np.ndarray) -> bool:
    """Whether each set has one value, in more rows than chance would explain."""
    codes = values.hash().to_numpy()
    of_set = np.zeros(set_ids.max() + 1, codes.dtype)
    of_set[set_ids] = codes
    if (of_set[set_ids] != codes).any():
        return False
    shares = values.unique_counts().to_numpy() / len(values)
    repeats = len(values) - np.count_nonzero(np.bincount(set_ids))
    return bool((shares @ shares) ** repeats < _CHANCE)
