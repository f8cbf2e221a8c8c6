"""Whatever a user passes as examples, as one of three kinds: a table, arrays or images."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import polars as pl
import tensorflow as tf

from mcmu_tf.data.arrays import Arrays, as_arrays, as_names, read_arrays
from mcmu_tf.data.folders import open_folder
from mcmu_tf.data.images import ImageFolder
from mcmu_tf.data.shards import Shards
from mcmu_tf.data.survey import Survey
from mcmu_tf.data.tables import Table, TableFile, as_table
from mcmu_tf.errors import InputError

Examples: TypeAlias = Table | Survey | Arrays | ImageFolder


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
    x: Any, tags: Any, noun: str, *, survey: bool = False, skip_loose: bool = False
) -> tuple[Examples, pl.Series]:
    """Examples with a set or label each. `tags` is a vector, a column's name, or None.

    None stands for a folder's subfolders, the second part of a dataset's elements, or the
    column called `noun`. With `survey`, a table is sampled and not held. Images that are in no
    subfolder are refused, or with `skip_loose` counted in the folder's notes.
    """
    if isinstance(x, tf.data.Dataset):
        x, paired = unzip(x)
        tags = paired if tags is None else tags
    column = (tags or noun) if tags is None or isinstance(tags, str) else None
    examples = _survey(x, column) if survey else load(x)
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


def _open(x: Any) -> Examples | TableFile | Shards:
    """Tables on disk are not read yet."""
    if isinstance(x, Examples):
        return x
    if isinstance(x, pd.DataFrame | pl.DataFrame):
        return as_table(x)
    if isinstance(x, tf.data.Dataset):
        return _open(unzip(x)[0])
    if not isinstance(x, str | os.PathLike):
        return as_arrays(x)
    if not Path(x).exists():
        raise InputError(f"Cannot read {x}: there is no such file or folder.")
    if Path(x).is_dir():
        return open_folder(x)
    return read_arrays(x) if Path(x).suffix.lower() == ".npz" else TableFile(Path(x))


def _survey(x: Any, column: str | None) -> Examples:
    opened = _open(x)
    if isinstance(opened, Shards):
        return Survey.of(opened.chunks, column, str(opened.folder))
    return Survey.of(opened.chunks, column) if isinstance(opened, TableFile | Table) else opened


def unzip(dataset: tf.data.Dataset) -> tuple[np.ndarray | pd.DataFrame, np.ndarray | None]:
    """Reads a finite dataset of x or (x, set), batched or not. A dict of columns is a table."""
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise InputError("The dataset repeats for ever. Pass it without `repeat()`.")
    is_paired = isinstance(dataset.element_spec, tuple)
    if not _is_batched(dataset.element_spec):
        dataset = dataset.batch(1024)
    batches = list(dataset.as_numpy_iterator())
    if not batches:
        raise InputError("The dataset is empty.")
    joined = tf.nest.map_structure(lambda *parts: _decoded(np.concatenate(parts)), *batches)
    x, tags = joined[:2] if is_paired else (joined, None)
    return pd.DataFrame(x) if isinstance(x, dict) else x, tags


def _is_batched(spec: Any) -> bool:
    """A set id or a column has an axis only in a batch. An array shows it by its unknown length."""
    if isinstance(spec, tuple | dict):
        return tf.nest.flatten(spec[1] if isinstance(spec, tuple) else spec)[0].shape.rank > 0
    return bool(spec.shape.rank) and spec.shape[0] is None


def _decoded(values: np.ndarray) -> np.ndarray:
    return np.char.decode(values.astype(bytes), "utf-8") if values.dtype == object else values
