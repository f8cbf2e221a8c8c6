"""Reads the rows' weights."""

from typing import Any

import numpy as np

from mcmu_tf.errors import InputError
from mcmu_tf.io.arrays import Arrays
from mcmu_tf.io.examples import Examples
from mcmu_tf.io.tables.columns import Column, parse_columns
from mcmu_tf.io.tables.reading import Table
from mcmu_tf.io.tables.sampled import SampledTable

_REMEDY = "Give every row a number that is 0 or more."


def read_weights(examples: Examples, weights: Any) -> np.ndarray:
    """`weights` is a vector, or the name of a column."""
    if isinstance(weights, str) and isinstance(examples, Table | SampledTable):
        return np.concatenate([_from_table(chunk, weights) for chunk in examples.chunks()])
    if isinstance(weights, str):
        if not isinstance(examples, Arrays):
            raise InputError(f"{examples.source} has no columns. Give the weights as a vector.")
        examples.text(weights)  # refuses a name that it lacks
        weights = examples.vectors[weights].ravel()
    try:
        values = np.asarray(weights, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"The weights of {examples.source} are not numbers. {_REMEDY}") from None
    if values.shape != (len(examples),):
        raise InputError(
            f"Expected a weight for each of the {len(examples):,} rows of {examples.source}. "
            f"Received shape {values.shape}."
        )
    for row in _faulty(values):
        place = f"Row {row} (counting from 0) of {examples.source}"
        raise InputError(f"{place} has the weight {values[row]:g}. {_REMEDY}")
    return values


def some_positive(weights: np.ndarray, source: str) -> np.ndarray:
    if not weights.any():
        raise InputError(f"Every weight of {source} is 0. Give some rows a weight above 0.")
    return weights


def _from_table(table: Table, name: str) -> np.ndarray:
    values = parse_columns(table, [Column(name, "number", needs_float64=True)])[name].to_numpy()
    for row in _faulty(values):
        fault = "is empty" if np.isnan(values[row]) else "is negative"
        raise InputError(f"{table.place(row)}, column {name!r}: the weight {fault}. {_REMEDY}")
    return values


def _faulty(values: np.ndarray) -> list[int]:
    return np.flatnonzero(~np.isfinite(values) | (values < 0))[:1].tolist()
