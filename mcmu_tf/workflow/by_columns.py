"""Reads the columns that divide the rows into subgroups."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.examples import Examples
from mcmu_tf.io.tables.reading import Table, as_table
from mcmu_tf.subgroups.definition import Levels

_MOST_COLUMNS = 10  # a longer list of words is a value for each row


class ByColumns:
    """`by` is a name, a list of names, or a vector or a DataFrame of the rows' values."""

    def __init__(self, by: Any) -> None:
        by = [by] if isinstance(by, str) else by
        is_flat = not isinstance(by, list | tuple) or not any(map(np.ndim, by[:_MOST_COLUMNS]))
        if not (is_flat and np.size(by) and (hasattr(by, "columns") or np.ndim(by) == 1)):
            raise InputError(
                "Give `by` a column's name, a list of names, or the rows' values as one vector or "
                "DataFrame."
            )
        is_short = isinstance(by, list | tuple) and len(by) <= _MOST_COLUMNS
        self._names = list(by) if is_short and all(isinstance(n, str) for n in by) else []
        self._parts = [] if self._names else [_as_table(by)]

    def take(self, chunk: Examples) -> None:
        """Keeps the named columns of the next rows."""
        if not self._names:
            return
        read = chunk.cells if isinstance(chunk, Table) else chunk.text
        columns = [read(name) for name in self._names]
        if len({column.name for column in columns}) < len(columns):
            raise InputError(f"`by` names a column twice: {quoted(self._names)}. Remove one.")
        if isinstance(chunk, Table):  # which knows its file's decimal mark
            self._parts.append(dataclasses.replace(chunk, frame=pl.DataFrame(columns)))
        else:
            self._parts.append(as_table(pl.DataFrame(columns)))

    def levels(self, weights: np.ndarray, set_ids: np.ndarray, bands: int) -> list[Levels]:
        """Numbers that name the sets are never put in bands."""
        frame = pl.concat([part.frame for part in self._parts], how="vertical_relaxed")
        if len(frame) != len(weights):
            raise InputError(
                f"Expected a value of `by` for each of the {len(weights):,} rows. "
                f"Received {len(frame):,}."
            )
        table, num_sets = dataclasses.replace(self._parts[0], frame=frame), len(np.unique(set_ids))

        def names_the_sets(cells: pl.Series) -> bool:
            pairs = pl.DataFrame({"set": set_ids, "value": cells})
            return cells.n_unique() == num_sets == pairs.n_unique()

        return [
            Levels.of_column(table, cells.name, weights, 0 if names_the_sets(cells) else bands)
            for cells in frame
        ]


def _as_table(values: Any) -> Table:
    if isinstance(values, pl.DataFrame):
        return as_table(values)
    if not isinstance(values, pd.DataFrame):
        values = pd.Series(values).to_frame(str(getattr(values, "name", None) or "by"))
    return as_table(values.reset_index(drop=True))
