"""Divides the rows into subgroups by the values of some columns."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
import scipy.sparse

from mcmu_tf import limits
from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.names import fold, in_order, look_up
from mcmu_tf.io.tables.cells import as_text
from mcmu_tf.io.tables.columns import describe_column, parse_columns
from mcmu_tf.io.tables.reading import Table
from mcmu_tf.subgroups.cells import sketch
from mcmu_tf.supervision.weights import ids_within_sets

_MOST_VALUES_UNBANDED = 12
_MOST_LEVEL_DIRECTIONS = 64


class Levels(NamedTuple):
    """The values or bands of one column."""

    ids: np.ndarray  # each row's
    names: pl.Series  # in order, under the column's name; null stands for an empty cell

    @classmethod
    def of_column(cls, table: Table, name: str, weights: np.ndarray, bands: int) -> Self:
        """Numbers or dates with many different values are put in bands, unless `bands` is 0."""
        cells = table.cells(name)
        if bands and cells.n_unique() > _MOST_VALUES_UNBANDED:
            column = dataclasses.replace(describe_column(table, cells.name), needs_float64=True)
            if column.kind in ("number", "date"):
                values = parse_columns(table, [column])[:, 0]
                values = (
                    values.fill_nan(None) if column.kind == "number" else values.replace("", None)
                )
                if values.filter(weights > 0).n_unique() > _MOST_VALUES_UNBANDED:
                    return cls.of_bands(values.alias(cells.name), weights, bands)
        return cls.of_values(cells)

    @classmethod
    def of_values(cls, cells: pl.Series) -> Self:
        """Spellings that differ only in case and spaces are one value, as they are in training."""
        texts = as_text(cells)
        rarest_first = texts.drop_nulls().alias("text").value_counts().sort("count", "text")["text"]
        spellings = {fold(text): text for text in rarest_first}
        names = in_order(spellings.values())
        if isinstance(cells.dtype, pl.Enum):
            own = {name: place for place, name in enumerate(cells.dtype.categories)}
            names.sort(key=lambda name: own.get(name, len(own)))
        places = {fold(name): place for place, name in enumerate(names)}
        ids = texts.replace_strict(
            {text: places[fold(text)] for text in rarest_first}, default=len(names)
        ).to_numpy()
        if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:  # so that results can be joined
            values = cells.gather(np.unique(ids, return_index=True)[1])
            return cls(ids, values.fill_nan(None) if values.dtype.is_float() else values)
        return cls(ids, pl.Series(cells.name, [*names, None], pl.String))

    @classmethod
    def of_bands(cls, values: pl.Series, weights: np.ndarray, bands: int) -> Self:
        """Bands of equal weight, as nearly as ties allow. ISO dates sort as numbers do."""
        distinct, ranks = values.drop_nulls().unique().sort(), (values.rank("dense") - 1).to_numpy()
        is_known, shares = values.is_not_null().to_numpy(), np.arange(1, bands) / bands
        ends = np.quantile(
            ranks[is_known], shares, method="inverted_cdf", weights=weights[is_known]
        )
        ends = np.unique(np.minimum(ends, len(distinct) - 2)).astype(int)
        highs, lows = (list(map(_short, distinct.gather(each))) for each in (ends, ends + 1))
        # The outer bands are open, so that their names give no one person's extreme value away.
        names = [
            f"{highs[0]} or less",
            *(a if a == b else f"{a} to {b}" for a, b in zip(lows, highs[1:], strict=False)),
            f"{lows[-1]} or more",
        ]
        ids = np.where(is_known, ends.searchsorted(ranks), len(names))
        return cls(ids, pl.Series(values.name, [*names, None], pl.String))


def _short(value: float | str) -> str:
    if isinstance(value, str):
        return value
    return f"{value:.0f}" if abs(value) >= 1e6 else f"{value:.7g}"


@dataclasses.dataclass(frozen=True)
class Subgroups:
    """
    Attributes:
        ids: each row's subgroup, or −1 if the row has no weight.
        names: a line for each subgroup, with its value in each column.
        splitting: the columns that vary within a set. The others only gather sets together.
        marks: a sparse matrix with a line for each subgroup, and indicators of those columns.
        references: the subgroup that each is compared with, or itself if there is none.
    """

    ids: np.ndarray
    names: pl.DataFrame
    splitting: list[str]
    marks: Any
    references: np.ndarray

    @classmethod
    def of(
        cls, columns: Sequence[Levels], set_ids: np.ndarray, weights: np.ndarray, versus: Any = None
    ) -> Self:
        """A reference differs only in the last column. There it has `versus`, or the commonest."""
        used = np.flatnonzero(weights > 0)
        values = [column.ids[used] for column in columns]
        first, inner = _combinations(values)
        limits.SUBGROUPS.check(len(first), f"the rows by {quoted(c.names.name for c in columns)}")
        ids = np.full(len(weights), -1)
        ids[used] = inner
        own = [each[first] for each in values]
        names = pl.DataFrame([c.names.gather(i) for c, i in zip(columns, own, strict=True)])
        splitting = {
            name: each[first]
            for name, each in zip(names.columns, values, strict=True)
            if _varies_within_sets(each, set_ids[used])
        }
        is_reference = own[-1] == _reference_level(columns[-1], weights, versus)
        peers = _combinations([np.zeros_like(first), *own[:-1]])[1]
        of_peers = np.full(len(first), -1)
        of_peers[peers[is_reference]] = np.flatnonzero(is_reference)
        references = np.where(of_peers[peers] < 0, np.arange(len(first)), of_peers[peers])
        return cls(ids, names, [*splitting], _marks([*splitting.values()], len(first)), references)


def _combinations(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each combination of values, in their order, and each row's combination."""
    ids = np.zeros(len(columns[0]), np.int64)
    for values in columns:
        keys = ids_within_sets(ids, values)
        _, first, ids = np.unique(keys, return_index=True, return_inverse=True)
    return first, ids


def _varies_within_sets(values: np.ndarray, set_ids: np.ndarray) -> bool:
    of_set = np.zeros(set_ids.max() + 1, values.dtype)
    of_set[set_ids] = values
    return bool((of_set[set_ids] != values).any())


def _marks(columns: list[np.ndarray], count: int) -> Any:
    """An indicator for each column's value, and with several columns, for their combination."""
    columns = [*columns, _combinations(columns)[1]] if len(columns) > 1 else columns
    blocks = [scipy.sparse.csr_array((np.ones(count), (np.arange(count), ids))) for ids in columns]
    marks = scipy.sparse.hstack([scipy.sparse.csr_array((count, 1)), *blocks], "csr")
    return marks @ sketch(marks.shape[1], _MOST_LEVEL_DIRECTIONS)


def _reference_level(column: Levels, weights: np.ndarray, versus: Any) -> int:
    if versus is None:
        return int(np.bincount(column.ids, weights).argmax())
    names, (text,) = as_text(column.names).fill_null("").to_list(), as_text(pl.Series([versus]))
    if text not in (found := look_up([text or ""], names)):
        raise InputError(
            f"`versus` is {versus!r}, which is no value of {column.names.name!r}. "
            f"Give one of {quoted(filter(None, names), 20)}."
        )
    return found[text]
