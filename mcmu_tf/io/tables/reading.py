"""Reads CSV, TSV, Parquet and xlsx files, and DataFrames, as tables of tidy cells."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import fastexcel
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet

from mcmu_tf.errors import InputError, cause_of, quoted
from mcmu_tf.io.names import TOTAL
from mcmu_tf.io.schema import Schema, encoding_of, undecodable
from mcmu_tf.io.tables.cells import Marks, as_text, is_missing, tidy, to_numbers
from mcmu_tf.io.tables.sheets import GZIP, Sheet, TextFile, open_text, open_workbook
from mcmu_tf.io.tables.threads import map_columns

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, ".parquet", ".xlsx")
UNNAMED = "Unnamed: "  # as pandas names a column without a header

_CHUNK_ROWS = 50_000
_SAMPLE_ROWS = 10_000


class Sample:
    """A file's first rows. They settle its spelling, so that every chunk is read the same way."""

    def __init__(self, frame: pl.DataFrame, separator: str) -> None:
        self.frame = frame.head(_SAMPLE_ROWS)
        self._separator = separator

    def with_columns(self, columns: list[pl.Expr]) -> "Sample":
        return Sample(self.frame.with_columns(columns), self._separator)

    def marks(self, name: str) -> Marks:
        """The column's own marks, or else the other columns', or else the usual ones."""
        own = self._marks.get(name, Marks())
        if own.point or own.comma:
            return own
        seen = self._marks.values()
        comma = any(marks.comma for marks in seen)
        # Semicolons suggest decimal commas without proving them.
        point = any(marks.point for marks in seen) or (not comma and self._separator != ";")
        return Marks(point, comma, any(marks.thousands_point for marks in seen))

    @cached_property
    def _marks(self) -> dict[str, Marks]:
        return {
            cells.name: Marks.seen_in(cells) for cells in self.frame if cells.dtype == pl.String
        }


@dataclass(frozen=True)
class Table:
    """Cells under distinct headers. Text is stripped and in NFC, and an empty cell is null."""

    frame: pl.DataFrame
    source: str
    sample: Sample
    locate: Callable[[int], str]
    first_row: int = 0  # of this chunk, among the file's rows

    def __len__(self) -> int:
        return self.frame.height

    def place(self, row: int) -> str:
        """Names a row of `frame` for a message: `rows.csv, line 12`."""
        return f"{self.source}, {self.locate(self.first_row + row)}"

    def chunks(self) -> Iterator["Table"]:
        for start in range(0, len(self), _CHUNK_ROWS):
            frame = self.frame.slice(start, _CHUNK_ROWS)
            yield replace(self, frame=frame, first_row=self.first_row + start)

    def where(self, is_kept: np.ndarray) -> "Table":
        """Some of the rows, which keep their places in the file."""
        rows, locate = self.first_row + np.flatnonzero(is_kept), self.locate
        frame = self.frame.filter(is_kept)
        return Table(frame, self.source, self.sample, lambda row: locate(int(rows[row])))

    def matches(self, name: str) -> list[str]:
        """The header `name`, or else those that differ only in case, spaces and underscores."""
        if name in self.frame.columns:
            return [name]
        key = header_key(name)
        return [header for header in self.frame.columns if header_key(header) == key]

    def find(self, name: str) -> str:
        """The one header that matches `name`."""
        matches = self.matches(name)
        if len(matches) > 1:
            raise InputError(f"{self.source}: {name!r} could be {quoted(matches)}. Rename one.")
        if not matches:
            raise InputError(
                f"{self.source} has no column {name!r}. "
                f"Its columns are {quoted(self.frame.columns, most=40)}."
            )
        return matches[0]

    def cells(self, name: str) -> pl.Series:
        """The column that matches `name`, which must hold one plain value a cell."""
        cells = self.frame[self.find(name)]
        if not is_plain(cells):
            raise InputError(
                f"{self.source}: column {cells.name!r} holds {cells.dtype} values. "
                "Give each cell one number, date or piece of text."
            )
        return cells

    def text(self, name: str) -> pl.Series:
        """A column as names, for sets, labels and ids."""
        cells = self.cells(name)
        return as_text(cells).alias(cells.name)


@dataclass(frozen=True)
class TableFile:
    """A table that has not been read yet."""

    path: Path
    encoding: str

    def whole(self) -> Table:
        return read_table(self.path, self.encoding)

    def chunks(self) -> Iterator[Table]:
        return read_chunks(self.path, self.encoding)


def header_key(name: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFC", str(name)).casefold())


def is_plain(cells: pl.Series) -> bool:
    return not (cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object))


def read_table(
    path: str | os.PathLike[str], encoding: str = Schema.encoding, *, is_totals: bool = False
) -> Table:
    """Reads a whole file. The cells of a text file stay text. Totals may end in sums and notes."""
    chunks = list(
        _read(Path(path), encoding, allow_notes=True) if is_totals else read_chunks(path, encoding)
    )
    return replace(chunks[0], frame=pl.concat(chunk.frame for chunk in chunks))


def read_chunks(path: str | os.PathLike[str], encoding: str = Schema.encoding) -> Iterator[Table]:
    """Reads a file in order, tens of thousands of rows at a time."""
    totals = 0
    for chunk in _read(Path(path), encoding):
        if not chunk.first_row:
            _refuse_units(chunk)
        if (first := chunk.frame.to_series()).dtype == pl.String:
            totals += int(first.str.contains(TOTAL).sum())
        yield chunk
    if totals <= 1:  # a word that recurs is a category
        _refuse_total(chunk)


def read_shard(path: Path) -> Iterator[Table]:
    """Reads one of the files that a program has cut a table into. It may have no rows."""
    return _read(path, Schema.encoding, allow_empty=True)


def stacked(frames: Iterable[pl.DataFrame], source: str) -> pl.DataFrame:
    """One below another. Files may store a column in different types, such as Int32 and Int64."""
    try:
        return pl.concat(frames, how="vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        cause = cause_of(error)
        raise InputError(
            f"The files in {source} disagree on a column's type ({cause}). Export them together."
        ) from None


def as_table(frame: pd.DataFrame | pl.DataFrame, source: str = "the DataFrame") -> Table:
    """Takes a DataFrame's columns, and every one of its rows."""
    names = _names([str(name) for name in frame.columns], source)
    if isinstance(frame, pd.DataFrame):
        columns = [_from_pandas(column) for _, column in frame.items()]
    else:
        columns = frame.get_columns()
    if not all(frame.shape):
        raise InputError(f"Expected rows and columns, but {source} has shape {frame.shape}.")
    frame = _tidy(columns, names)
    return Table(frame, source, Sample(frame, ""), lambda row: f"row {row} (counting from 0)")


def _read(
    path: Path, encoding: str, *, allow_empty: bool = False, allow_notes: bool = False
) -> Iterator[Table]:
    with _explained(path, encoding):
        sheet = _open(path, encoding, allow_notes)
        names = _names(sheet.header, sheet.source)
        frames = (_tidy(batch.get_columns(), names) for batch in sheet.batches)
        if path.suffix.lower() != ".parquet":
            frames = (f.filter(pl.any_horizontal(pl.all().is_not_null())) for f in frames)
        sample, first_row = None, 0
        for frame in _in_chunks(frames):
            sample = sample or Sample(frame, sheet.separator)
            padding = [n for n in names if n.startswith(UNNAMED) and not sample.frame[n].count()]
            yield Table(frame.drop(padding), sheet.source, sample, sheet.locate, first_row)
            first_row += len(frame)
        if not (first_row or allow_empty):
            raise InputError(f"{sheet.source} has a header but no rows. Export it again.")


def _open(path: Path, encoding: str, allow_notes: bool) -> Sheet:
    is_text = path.name.lower().removesuffix(GZIP).endswith(TEXT_SUFFIXES)
    if not (is_text or path.suffix.lower() in TABLE_SUFFIXES):
        raise InputError(f"Cannot read {path} as a table. Save it as {quoted(TABLE_SUFFIXES)}.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty. Export it again, with a header and rows.")
    if is_text:
        return open_text(TextFile(path, encoding_of(path, encoding), allow_notes))
    return open_workbook(path) if path.suffix.lower() == ".xlsx" else _open_parquet(path)


def _open_parquet(path: Path) -> Sheet:
    file = pyarrow.parquet.ParquetFile(pa.OSFile(str(path)), buffer_size=1 << 20, pre_buffer=False)
    batches = (pl.DataFrame(batch) for batch in file.iter_batches(_CHUNK_ROWS))
    return Sheet(str(path), file.schema_arrow.names, batches)


@contextmanager
def _explained(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise undecodable(path, encoding) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (pa.ArrowException, pl.exceptions.PolarsError, fastexcel.FastExcelError) as error:
        cause = cause_of(error)
        raise InputError(
            f"Cannot read {path} as {path.suffix}: {cause}. Export it again."
        ) from None


def _in_chunks(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    held: list[pl.DataFrame] = []
    for frame in frames:
        held += frame.iter_slices(_CHUNK_ROWS)
        while sum(map(len, held)) >= _CHUNK_ROWS:
            rows = pl.concat(held)
            yield rows.head(_CHUNK_ROWS)
            held = [rows.slice(_CHUNK_ROWS)]
    if sum(map(len, held)):
        yield pl.concat(held)


def _names(header: Sequence[str], source: str) -> list[str]:
    texts = tidy(pl.Series(header, dtype=pl.String))
    names = [text or f"{UNNAMED}{i}" for i, text in enumerate(texts)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{source} has more than one column named {quoted(repeated)}. "
            "Start the table with one row that gives each column a name of its own."
        )
    return names


def _tidy(columns: list[pl.Series], names: list[str]) -> pl.DataFrame:
    def tidied(cells: pl.Series) -> pl.Series:
        if cells.dtype == pl.Duration:
            return cells.dt.total_seconds(fractional=True)
        if cells.dtype in (pl.String, pl.Decimal, pl.Time, pl.Null):
            return tidy(cells.cast(pl.String))
        return cells

    tidy_columns = map_columns(tidied, columns, max(map(len, columns), default=0))
    return pl.DataFrame(dict(zip(names, tidy_columns, strict=True)))


def _from_pandas(column: pd.Series) -> pl.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        cells = _from_pandas(column.astype(object))
        if not is_plain(cells):
            return cells
        texts = as_text(cells)
        in_order = (
            texts.gather(column.cat.codes.to_numpy().argsort())
            .drop_nulls()
            .unique(maintain_order=True)
        )
        return texts.cast(pl.Enum(in_order) if column.cat.ordered else pl.Categorical)
    try:
        array = pa.array(column, from_pandas=True)
        if not isinstance(array.type, pa.BaseExtensionType):
            return pl.Series(array)
    except (pa.ArrowException, OverflowError, TypeError):
        pass  # mixed objects are read as their text would be in a file
    return pl.Series([_cell_text(cell) for cell in column], dtype=pl.String)


def _cell_text(cell: Any) -> str | None:
    if pd.isna(cell) is True:
        return None
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _refuse_units(table: Table) -> None:
    """A first row that has only words or dashes, each above nothing but numbers."""
    filled = [cells for cells in table.frame if cells.head(1).count()]
    if len(table) < 3 or table.frame.width < 2 or not filled:
        return
    for cells in filled:
        if cells.dtype != pl.String or to_numbers(cells[:1]).count() or cells[0] in cells[1:]:
            return
        is_marker = is_missing(cells[:1])[0] and cells[0] not in "-–—"
        below = cells[1:].filter(~is_missing(cells[1:]))
        if is_marker or below.is_empty() or to_numbers(below).has_nulls():
            return
    units = quoted(cells[0] for cells in filled)
    raise InputError(f"{table.place(0)} holds units ({units}), not an example. Remove it.")


def _refuse_total(table: Table) -> None:
    row = pl.Series([as_text(c.tail(1))[0] for c in table.frame if is_plain(c)], dtype=pl.String)
    words = row.filter(to_numbers(row).is_null() & ~is_missing(row))
    if len(words) == 1 and re.match(TOTAL, words[0]):
        raise InputError(
            f"{table.place(len(table) - 1)} is a {words[0]!r} row, not an example. Remove it."
        )
