"""Whatever a user passes as examples, as one of three kinds: a table, arrays or images."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import polars as pl
import tensorflow as tf

from mcmu_tf.data.arrays import Arrays, as_arrays, as_names, read_arrays
from mcmu_tf.data.images import ImageFolder, read_folder
from mcmu_tf.data.shards import is_sharded, read_all_shards, read_shards
from mcmu_tf.data.survey import Survey
from mcmu_tf.data.tables import TABLE_SUFFIXES, Table, as_table, read_chunks, read_table
from mcmu_tf.errors import InputError

Examples: TypeAlias = Table | Survey | Arrays | ImageFolder

_IMAGES_IN_A_CHUNK = 2048


def load(x: Any) -> Examples:
    """Reads a path, a DataFrame or an array."""
    if isinstance(x, Examples):
        return x
    if isinstance(x, pd.DataFrame | pl.DataFrame):
        return as_table(x)
    if isinstance(x, tf.data.Dataset):
        return load(unzip(x)[0])
    if not isinstance(x, str | os.PathLike):
        return as_arrays(x)
    if not Path(x).exists():
        raise InputError(f"Cannot read {x}: there is no such file or folder.")
    if Path(x).is_dir():
        return read_all_shards(Path(x)) if is_sharded(Path(x)) else read_folder(x)
    return read_arrays(x) if Path(x).suffix.lower() == ".npz" else read_table(x)


def load_chunks(x: Any) -> Iterator[Examples]:
    """Like `load`, but reads table files and image folders a part at a time."""
    if chunks := _table_reader(x):
        yield from chunks()
    elif isinstance(examples := load(x), ImageFolder):
        for start in range(0, len(examples), _IMAGES_IN_A_CHUNK):
            paths = examples.paths[start : start + _IMAGES_IN_A_CHUNK]
            yield dataclasses.replace(examples, paths=paths)
    else:
        yield examples


def load_tagged(
    x: Any, tags: Any, noun: str, *, survey: bool = False
) -> tuple[Examples, pl.Series]:
    """Examples with a set or label each. `tags` is a vector, a column's name, or None.

    None stands for a folder's subfolders, the second part of a dataset's elements, or the
    column called `noun`. With `survey`, a table is sampled and not held.
    """
    if isinstance(x, tf.data.Dataset):
        x, paired = unzip(x)
        tags = paired if tags is None else tags
    column = (tags or noun) if tags is None or isinstance(tags, str) else None
    examples = _survey(x, column) if survey else load(x)
    if column:
        examples = examples.grouped() if isinstance(examples, ImageFolder) else examples
        return examples, examples.text(column)
    names = as_names(tags)
    if len(names) != len(examples):
        raise InputError(
            f"Expected a {noun} for each of the {len(examples):,} rows of {examples.source}. "
            f"Received {len(names):,}."
        )
    return examples, names


def _table_reader(x: Any) -> Callable[[], Iterator[Table]] | None:
    if not isinstance(x, str | os.PathLike):
        return None
    if is_sharded(Path(x)):
        return functools.partial(read_shards, Path(x))
    is_table = Path(x).suffix.lower() in TABLE_SUFFIXES and Path(x).is_file()
    return functools.partial(read_chunks, x) if is_table else None


def _survey(x: Any, column: str | None) -> Examples:
    if chunks := _table_reader(x):
        return Survey.of(chunks, column, str(Path(x)) if Path(x).is_dir() else "")
    examples = load(x)
    if isinstance(examples, Table):
        return Survey.of(examples.chunks, column)
    return examples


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
