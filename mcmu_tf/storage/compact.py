"""Compact examples that are too many for memory, in a temporary file that reads like an array."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from mcmu_tf.errors import InputError

_MOST_BYTES_IN_MEMORY = 2**30 // 4
_PIECE_BYTES = 2**25


class DiskArray:
    """Takes an index, a slice or an array of indices, as an array does, and returns a copy.

    The file has no name, so nothing is left of it however the process ends.
    """

    def __init__(self, parts: Iterable[np.ndarray], shape: tuple[int, ...], dtype: np.dtype):
        self.shape, self.dtype, self.size = shape, dtype, math.prod(shape)
        self.nbytes = self.size * dtype.itemsize
        folder = tempfile.gettempdir()
        no_room = InputError(
            f"The examples need {self.nbytes / 1e9:,.1f} GB of temporary space, which {folder} "
            "lacks. Set TMPDIR to a folder with more room."
        )
        if self.nbytes > shutil.disk_usage(folder).free:
            raise no_room
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        try:
            for part in parts:
                self._file.write(np.ascontiguousarray(part).data)
            self._file.flush()
        except OSError:
            raise no_room from None

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        rows = np.arange(*index.indices(len(self))) if isinstance(index, slice) else np.array(index)
        flat = rows.ravel()
        order = np.argsort(flat)
        found = np.empty((len(flat), *self.shape[1:]), self.dtype)
        piece_of_row = flat[order] // rows_in(self, _PIECE_BYTES)
        for part in np.split(order, np.flatnonzero(np.diff(piece_of_row)) + 1):
            # A fresh map for each piece, or every page ever read would count as our memory.
            found[part] = np.memmap(self._file, self.dtype, "r", shape=self.shape)[flat[part]]
        return found.reshape(rows.shape + self.shape[1:])


CompactExamples: TypeAlias = np.ndarray | DiskArray


def collect(parts: Iterable[np.ndarray], count: int) -> CompactExamples:
    """Joins parts that have `count` rows in all: in memory if they are few, else on disk."""
    parts = iter(parts)
    first = next(parts)
    shape, parts = (count, *first.shape[1:]), chain([first], parts)
    if count * first[0].nbytes > _MOST_BYTES_IN_MEMORY:
        return DiskArray(parts, shape, first.dtype)
    joined, start = np.empty(shape, first.dtype), 0
    for part in parts:
        joined[start : start + len(part)] = part
        start += len(part)
    return joined


def rows_in(x: CompactExamples, num_bytes: int) -> int:
    """How many examples fit in that space, and at least one."""
    return max(1, num_bytes * len(x) // x.nbytes)


def pieces(x: CompactExamples, rows: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """The examples `rows`, or else all, a few megabytes at a time."""
    step = rows_in(x, _PIECE_BYTES)
    for start in range(0, len(x if rows is None else rows), step):
        part = slice(start, start + step)
        yield x[part if rows is None else rows[part]]
