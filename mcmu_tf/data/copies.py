"""Finds rows that are copies of one another, so that validation never scores a trained-on row."""

import numpy as np
import polars as pl

_CHANCE = 1e-4
_WIDE = 64  # values in a row; with more, equal rows are never chance


def find_copies(x: np.ndarray) -> np.ndarray:
    """For each row, the index of the first row that it is a copy of, or else its own.

    Equal rows are not copies when their values are so common that different people, say,
    would be expected to share them.
    """
    flat = np.ascontiguousarray(x.reshape(len(x), -1))
    as_bytes = flat.view(f"S{flat.shape[1] * flat.itemsize}").ravel()
    hashes = pl.Series(as_bytes).hash().to_numpy()
    _, first, group = np.unique(hashes, return_index=True, return_inverse=True)
    sources = first[group]
    repeats = np.flatnonzero(sources != np.arange(len(x)))
    if flat.shape[1] <= _WIDE and len(repeats):
        expected_twins = np.full(len(repeats), float(len(x)))
        for column in flat.T:
            values, counts = np.unique(column, return_counts=True)
            expected_twins *= counts[values.searchsorted(column[repeats])] / len(x)
        by_chance = repeats[expected_twins > _CHANCE]
        sources[by_chance] = by_chance
    return sources
