"""Whatever a user passes as examples, as one of three kinds: a table, arrays or images."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import polars as pl

from mcmu_tf.errors import InputError
from mcmu_tf.io.arrays import Arrays, as_arrays, as_names, read_arrays
from mcmu_tf.io.folders import open_folder
from mcmu_tf.io.images import ImageFolder
from mcmu_tf.io.tables.reading import Table, TableFile, as_table
from mcmu_tf.io.tables.sampled import SampledTable
from mcmu_tf.io.tables.shards import Shards

Examples: TypeAlias = Table | SampledTable | Arrays | ImageFolder


def load(x: Any) -> Examples:
    """Reads a path, a DataFrame or an array."""
    opened = _open(x)
    return opened.whole() if isinstance(opened, TableFile | Shards) else opened


def load_chunks(x: Any) -> Iterator[Examples]:
    """Like `load`, but reads table files and folders a part at a time."""
    opened = _open(x)
    if isinstance(opened, TableFile | Shards | ImageFolder):
        yield from opened.chunks()
    else:
        yield opened


def load_tagged(
    x: Any, tags: Any, noun: str, *, sample_tables: bool = False, skip_loose: bool = False
) -> tuple[Examples, pl.Series]:
    """Examples with a set or label each. `tags` is a vector, a column's name, or None.

    None stands for a folder's subfolders, or the column called `noun`. With `sample_tables`, only
    a sample of a table is held. Images that are in no subfolder are refused, or with `skip_loose`
    counted in the folder's notes.
    """
    column = (tags or noun) if tags is None or isinstance(tags, str) else None
    examples = _sample(x, column) if sample_tables else load(x)
    if column:
        if isinstance(examples, ImageFolder):
            examples = examples.grouped(strict=not skip_loose)
        return examples, examples.text(column)
    names = as_names(tags)
    if len(names) != len(examples):
        raise InputError(
            f"Expected a {noun} for each of the {len(examples):,} rows of {examples.source}. "
            f"Received {len(names):,}."
        )
    return examples, names


def load_tagged_chunks(x: Any, tags: Any, noun: str) -> Iterator[tuple[Examples, pl.Series]]:
    """Like `load_tagged`, but a part at a time if `x` is on disk and holds the tags itself."""
    is_streamed = isinstance(x, str | os.PathLike) and (tags is None or isinstance(tags, str))
    for chunk in load_chunks(x) if is_streamed else [x]:
        yield load_tagged(chunk, tags, noun)


def has_column(examples: Examples, name: str) -> bool:
    table = examples.sample if isinstance(examples, SampledTable) else examples
    if isinstance(table, Table):
        return bool(table.matches(name))
    return isinstance(examples, Arrays) and name in examples.vectors


def _open(x: Any) -> Examples | TableFile | Shards:
    """Tables on disk are not read yet."""
    if isinstance(x, Examples):
        return x
    if isinstance(x, pd.DataFrame | pl.DataFrame):
        return as_table(x)
    if not isinstance(x, str | os.PathLike):
        return as_arrays(x)
    if not Path(x).exists():
        raise InputError(f"Cannot read {x}: there is no such file or folder.")
    if Path(x).is_dir():
        return open_folder(x)
    return read_arrays(x) if Path(x).suffix.lower() == ".npz" else TableFile(Path(x))


def _sample(x: Any, column: str | None) -> Examples:
    opened = _open(x)
    if isinstance(opened, Shards):
        return SampledTable.of(opened.chunks, column, str(opened.folder))
    return (
        SampledTable.of(opened.chunks, column) if isinstance(opened, TableFile | Table) else opened
    )
