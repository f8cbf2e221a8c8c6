"""Streams a table to a file that appears whole or not at all."""

import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import polars as pl
import pyarrow.parquet

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.atomic import replacing

_SUFFIXES = (".csv", ".tsv", ".parquet")
_FORMULA = r"^(\s*[=+@-]|[\t\r])"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def write_table(chunks: Iterable[pl.DataFrame], path: str | os.PathLike[str]) -> int:
    """Writes chunks with the same columns as CSV, TSV or Parquet. Returns the number of rows."""
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"Cannot write {path}: end its name with one of {quoted(_SUFFIXES)}.")
    try:
        target = Path(os.path.realpath(path))  # write through a link, not over it
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise InputError(
                f"Cannot write {path}: it is a folder or read-only. Choose another name."
            )
        with replacing(target) as draft, draft.open("wb") as file:
            if suffix == ".parquet":
                return _write_parquet(chunks, file)
            return _write_text(chunks, file, "\t" if suffix == ".tsv" else ",")
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Choose a folder that exists, is writable and has room."
        ) from None


def _write_parquet(chunks: Iterable[pl.DataFrame], file: BinaryIO) -> int:
    tables = (chunk.to_arrow() for chunk in chunks)
    first = next(tables, pyarrow.table({}))
    rows = 0
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
            rows += len(table)
    return rows


def _write_text(chunks: Iterable[pl.DataFrame], file: BinaryIO, separator: str) -> int:
    rows = 0
    for i, chunk in enumerate(chunks):
        if i == 0:
            header = pl.DataFrame([chunk.columns], orient="row")
            _defused(header).write_csv(file, include_header=False, separator=separator)
        _defused(chunk).write_csv(file, include_header=False, separator=separator)
        rows += len(chunk)
    return rows


def _defused(frame: pl.DataFrame) -> pl.DataFrame:
    """Puts an apostrophe before text that a spreadsheet would run."""

    def defused(cells: pl.Series) -> pl.Series:
        if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
            return cells
        texts = cells.cast(pl.String)
        is_formula = texts.str.contains(_FORMULA) & ~texts.str.contains(_NUMBER)
        return ("'" + texts).zip_with(is_formula, texts).alias(cells.name)

    return pl.DataFrame([defused(cells) for cells in frame])
