"""Whatever a user passes as examples, as one of three kinds: a table, arrays or images."""

import csv
import dataclasses
import os
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import polars as pl

from mcmu_tf.errors import InputError
from mcmu_tf.io.arrays import Arrays, as_arrays, as_names, read_arrays
from mcmu_tf.io.folders import open_folder
from mcmu_tf.io.images import ImageFolder
from mcmu_tf.io.names import join_key
from mcmu_tf.io.schema import Schema
from mcmu_tf.io.tables.reading import Table, TableFile, as_table, header_key
from mcmu_tf.io.tables.sampled import SampledTable
from mcmu_tf.io.tables.shards import Shards
from mcmu_tf.io.tables.texts import as_texts

Examples: TypeAlias = Table | SampledTable | Arrays | ImageFolder
_Opened: TypeAlias = Examples | TableFile | Shards

_MOST_KEY_COLUMNS = 10


def load(x: Any, encoding: str = Schema.encoding) -> Examples:
    """Reads a path, a DataFrame or an array."""
    opened = _open(x, encoding)
    return opened.whole() if isinstance(opened, TableFile | Shards) else opened


def load_chunks(x: Any, encoding: str = Schema.encoding) -> Iterator[Examples]:
    """Like `load`, but reads table files and folders a part at a time."""
    opened = _open(x, encoding)
    if isinstance(opened, TableFile | Shards | ImageFolder):
        yield from opened.chunks()
    else:
        yield opened


def load_tagged(
    x: Any,
    tags: Any,
    noun: str,
    encoding: str = Schema.encoding,
    *,
    sample_tables: bool = False,
    skip_loose: bool = False,
) -> tuple[Examples, pl.Series]:
    """Examples with a set or label each. `tags` is a vector, one or more columns' names, or None.

    None stands for a folder's subfolders, or the column called `noun`. With `sample_tables`, only
    a sample of a table is held. Images that are in no subfolder are refused, or with `skip_loose`
    counted in the folder's notes.
    """
    opened = _open(x, encoding)
    columns = _tag_columns(opened, tags, noun)
    examples = _sample(opened, columns) if sample_tables else load(opened)
    if columns:
        if isinstance(examples, ImageFolder):
            examples = examples.grouped(strict=not skip_loose)
        return examples, join_key([examples.text(column) for column in columns])
    names = as_names(tags)
    if len(names) != len(examples):
        raise InputError(
            f"Expected a {noun} for each of the {len(examples):,} rows of {examples.source}. "
            f"Received {len(names):,}."
        )
    return examples, names


def load_tagged_chunks(
    x: Any, tags: Any, noun: str, encoding: str = Schema.encoding
) -> Iterator[tuple[Examples, pl.Series]]:
    """Like `load_tagged`, but a part at a time if `x` is on disk and holds the tags itself."""
    opened = _open(x, encoding)
    columns = _tag_columns(opened, tags, noun) if isinstance(x, str | os.PathLike) else []
    for chunk in load_chunks(opened) if columns else [opened]:
        yield load_tagged(chunk, tags, noun)


def columns_of(examples: Examples) -> list[str]:
    table = examples.sample if isinstance(examples, SampledTable) else examples
    if isinstance(table, Table):
        return table.frame.columns
    return list(examples.vectors) if isinstance(examples, Arrays) else []


def has_column(examples: Examples, name: str) -> bool:
    return header_key(name) in map(header_key, columns_of(examples))


def rows_where(examples: Examples, is_kept: np.ndarray) -> Examples:
    if isinstance(examples, ImageFolder):
        return dataclasses.replace(examples, paths=list(compress(examples.paths, is_kept)))
    if isinstance(examples, Arrays):
        x, vectors = examples.x[is_kept], {n: v[is_kept] for n, v in examples.vectors.items()}
        unrounded = x if examples.unrounded is examples.x else examples.unrounded[is_kept]
        return Arrays(x, examples.source, unrounded, vectors)
    return examples.where(is_kept)


def _open(x: Any, encoding: str) -> _Opened:
    """Tables on disk are not read yet."""
    if isinstance(x, _Opened):
        return x
    if isinstance(x, pd.DataFrame | pl.DataFrame):
        return as_table(x)
    if not isinstance(x, str | os.PathLike):
        return as_texts(x) or as_arrays(x)
    if not os.path.exists(x):  # noqa: PTH110  # `Path.exists` fails on a long name
        hint = " Pass a single text in a list." if " " in str(x) and not Path(x).suffix else ""
        raise InputError(f"Cannot read {str(x)[:300]}: there is no such file or folder.{hint}")
    if Path(x).is_dir():
        return open_folder(x)
    return read_arrays(x) if Path(x).suffix.lower() == ".npz" else TableFile(Path(x), encoding)


def _tag_columns(opened: _Opened, tags: Any, noun: str) -> list[str]:
    """The columns that `tags` names, as `a,b` or in a list. There are none if it is a vector."""
    if tags is None or (isinstance(tags, str) and "," not in tags):
        return [tags or noun]
    is_short = isinstance(tags, list | tuple) and 0 < len(tags) <= _MOST_KEY_COLUMNS
    if not (isinstance(tags, str) or (is_short and all(isinstance(tag, str) for tag in tags))):
        return []
    first = next(opened.chunks()) if isinstance(opened, TableFile | Shards) else opened
    if isinstance(tags, str):  # a column's own name may have a comma
        return (
            [tags] if has_column(first, tags) else next(csv.reader([tags], skipinitialspace=True))
        )
    is_vector = len(tags) == len(first) and not all(has_column(first, tag) for tag in tags)
    return [] if is_vector or not columns_of(first) else list(tags)


def _sample(opened: _Opened, columns: list[str]) -> Examples:
    if isinstance(opened, Shards):
        return SampledTable.of(opened.chunks, columns, str(opened.folder))
    return (
        SampledTable.of(opened.chunks, columns) if isinstance(opened, TableFile | Table) else opened
    )
