"""Examples as one numeric array, from memory or from an `.npz` file."""

import dataclasses
import math
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse
from numpy.typing import ArrayLike

from mcmu_tf import limits
from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.tables.cells import as_text
from mcmu_tf.io.tables.reading import as_table

_EXACT_ENOUGH = 2**12  # below this, float32 keeps three decimal places


@dataclasses.dataclass(frozen=True)
class Arrays:
    """An array with an example in each row, and any named vectors that came with it."""

    x: np.ndarray  # bytes or float32; or, if `is_sparse`, a CSR array that stands in for one
    source: str
    unrounded: np.ndarray  # as given, if float32 may have lost digits that matter; else `x`
    vectors: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return self.x.shape[0]

    @property
    def is_sparse(self) -> bool:
        return scipy.sparse.issparse(self.x)

    def dense(self) -> "Arrays":
        if not self.is_sparse:
            return self
        limits.DENSE_VALUES.check(math.prod(self.x.shape), self.source)
        return as_arrays(scipy.sparse.csr_array(self.unrounded).toarray(), self.source)

    def as_bytes(self) -> np.ndarray:
        if self.x.dtype != np.uint8 and (self.x != self.x.clip(0, 255).round()).any():
            raise InputError(
                f"This model takes bytes, but {self.source} has values that are not whole "
                "numbers from 0 to 255. Pass the values as stored, without scaling them."
            )
        return self.x.astype(np.uint8, copy=False)

    def text(self, name: str) -> pl.Series:
        """The vector `name`, as names of sets, labels or ids."""
        if name not in self.vectors:
            raise InputError(
                f"{self.source} has no array {name!r} with a value for each of its {len(self):,} "
                f"rows. It has {quoted(self.vectors) or 'none'}."
            )
        return as_names(self.vectors[name]).alias(name)


def as_names(values: ArrayLike | pl.Series) -> pl.Series:
    """A vector of numbers or text, as text."""
    if isinstance(values, pl.Series):
        return as_text(values)
    if isinstance(values, pd.Series):
        table = as_table(values.to_frame("values"))
        return table.text("values").alias(values.name if isinstance(values.name, str) else "")
    array = np.asarray(values)
    if array.ndim == 0 or array.size != len(array):
        raise InputError(f"Expected one name for each row. Received shape {array.shape}.")
    array = array.ravel()
    if array.dtype.kind == "O":
        return as_names(pd.Series(array))
    return as_text(pl.Series(array.astype(str) if array.dtype.kind == "S" else array))


def as_arrays(values: ArrayLike, source: str = "the array") -> Arrays:
    """Checks that `values` are finite numbers. Bytes stay bytes; all else becomes float32."""
    if scipy.sparse.issparse(values):
        return _as_sparse(values, source)
    try:
        x = np.asarray(values)
        x = given = x.astype(np.float64) if x.dtype == object else x
        limits.VALUES.check(math.prod(x.shape[1:]), source)
        with np.errstate(over="ignore"):
            x = x if x.dtype == np.uint8 else x.astype(np.float32, casting="same_kind", copy=False)
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(
            f"Expected only numbers, in equal rows, in {source}. For text, pass a table."
        ) from None
    if x.ndim < 2 or not x.size:
        raise InputError(f"Expected an example in each row, but {source} has shape {x.shape}.")
    if x.dtype != np.uint8:
        is_finite = np.isfinite(x).reshape(len(x), -1).all(axis=1)
        if not is_finite.all():
            raise _not_finite(int(is_finite.argmin()), source)
    is_large = given.itemsize >= 4 and max(x.max(), -float(x.min())) > _EXACT_ENOUGH
    return Arrays(x, source, given if is_large else x)


def _as_sparse(values: Any, source: str) -> Arrays:
    if values.ndim != 2 or 0 in values.shape:
        raise InputError(f"Expected an example in each row, but {source} has shape {values.shape}.")
    limits.VALUES.check(values.shape[1], source)
    given = scipy.sparse.csr_array(values)
    with np.errstate(over="ignore"):
        x = given.astype(np.float32, copy=False)
    if not (is_finite := np.isfinite(x.data)).all():
        raise _not_finite(x.indptr.searchsorted(is_finite.argmin(), "right") - 1, source)
    return Arrays(x, source, given)


def _not_finite(row: int, source: str) -> InputError:
    return InputError(
        f"Row {row} (counting from 0) of {source} holds NaN or infinity. "
        "Fill it in, or pass a table, which may have missing values."
    )


def read_arrays(path: str | os.PathLike[str]) -> Arrays:
    """Takes the array `x`, or else the only one with several values in a row."""
    arrays = read_npz(path)
    names = [name for name, array in arrays.items() if array.ndim > 1]
    if "x" not in names and len(names) != 1:
        raise InputError(f"{path} holds the arrays {quoted(arrays)}. Name the examples 'x'.")
    examples = as_arrays(arrays.pop("x" if "x" in names else names[0]), str(path))
    count = len(examples)
    vectors = {name: a for name, a in arrays.items() if a.shape in ((count,), (count, 1))}
    return dataclasses.replace(examples, vectors=vectors)


def read_npz(path: str | os.PathLike[str]) -> dict[str, np.ndarray]:
    try:
        with Path(path).open("rb") as file:
            return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {path}: {error}. Save it with `np.savez`, and any text as "
            "`array.astype(str)`, because arrays of objects could run code."
        ) from None
