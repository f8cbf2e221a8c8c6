"""Finds rows that are copies of one another, so that validation never scores a trained-on row."""

import numpy as np
import polars as pl

from mcmu_tf.storage.compact import CompactExamples, collect, pieces
from mcmu_tf.supervision.weights import ids_within_sets

_CHANCE = 1e-4
_WIDE = 64  # values in a row; with more, equal rows are never chance
_SAMPLE_ROWS = 250_000


def find_copies(
    x: CompactExamples, entries: np.ndarray | None = None, equals: np.ndarray | None = None
) -> np.ndarray:
    """For each row, the index of the first row that it is a copy of, or else its own.

    Equal rows are not copies when their values are so common that different people, say,
    would be expected to share them. If `entries` are given, only those are judged for that.
    `equals` is the result of `find_equals`, if that is at hand.
    """
    originals = find_equals(x) if equals is None else equals.copy()
    repeats = np.flatnonzero(originals != np.arange(len(x)))
    if entries is not None and len(repeats):
        x = collect((piece[:, entries] for piece in pieces(x)), len(x))
    if x[0].size <= _WIDE and len(repeats):
        by_chance = repeats[_expected_twins(x, repeats) > _CHANCE]
        originals[by_chance] = by_chance
    return originals


def find_equals(x: CompactExamples) -> np.ndarray:
    """For each row, the index of the first row with the same values."""
    hashes = np.concatenate([_hashes(piece) for piece in pieces(x)])
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    return first[group]


def first_in_each_set(x: CompactExamples, set_ids: np.ndarray) -> np.ndarray:
    """The rows that are not repeats within their set. A repeat is no fresh evidence for a test."""
    return np.unique(ids_within_sets(find_copies(x), set_ids), return_index=True)[1]


def _hashes(x: np.ndarray) -> np.ndarray:
    flat = np.ascontiguousarray(_flat(x))
    return pl.Series(flat.view(f"S{flat[0].nbytes}").ravel()).hash().to_numpy()


def _expected_twins(x: CompactExamples, rows: np.ndarray) -> np.ndarray:
    """How many equals each of `rows` would have if the columns were independent."""
    sample = _flat(x[:: len(x) // _SAMPLE_ROWS + 1])
    tallies = [np.unique(column, return_counts=True) for column in sample.T]
    expected = []
    for piece in pieces(x, rows):
        twins = np.full(len(piece), float(len(x)))
        for column, (values, counts) in zip(_flat(piece).T, tallies, strict=True):
            nearest = values.searchsorted(column).clip(max=len(values) - 1)
            twins *= np.where(values[nearest] == column, counts[nearest], 0) / len(sample)
        expected.append(twins)
    return np.concatenate(expected)


def _flat(x: np.ndarray) -> np.ndarray:
    return x.reshape(len(x), -1)
