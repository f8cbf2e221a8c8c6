"""Reads a `tf.data.Dataset` into memory, as a table or an array."""

from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from mcmu_tf.errors import InputError


def without_dataset(x: Any, tags: Any) -> tuple[Any, Any]:
    """Examples and their sets or labels, which a dataset of pairs supplies if `tags` is None."""
    if not isinstance(x, tf.data.Dataset):
        return x, tags
    x, paired = _unzip(x)
    return x, paired if tags is None else tags


def _unzip(dataset: tf.data.Dataset) -> tuple[np.ndarray | pd.DataFrame, np.ndarray | None]:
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
