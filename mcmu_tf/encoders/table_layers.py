"""Turns each cell of a table into one compact number, in a layer that a served model includes."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import polars as pl
import tensorflow as tf

from mcmu_tf.encoders.bins import FEWEST_ROWS
from mcmu_tf.encoders.hashing import find, hashed
from mcmu_tf.io.tables.columns import Column

MISSING = -1.0  # as a rank; also the code of a category that was not learned

_KNOTS = 65
_DATE_FIELDS = 4
_CELLS_AT_ONCE = 10**6


@keras.saving.register_keras_serializable("mcmu_tf", "TableEncoder")  # its name in saved models
class TableFields(keras.Layer):
    """Named raw columns → a matrix of fields: ranks from 0 to 1, and category codes.

    Ranks make a number's scale, skew and outliers harmless. A date gives four ranked fields,
    and a text the entries of its vector.

    Args:
        columns: each a `Column` as a dict.
        scales: for each column, its vocabulary, or for each of its fields [values, their ranks].
        embedder: the layer from texts to vectors, if there are columns of text.
    """

    def __init__(
        self, columns: Sequence[dict], scales: Sequence[list], embedder: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32", "autocast": False})
        self.columns = tuple(Column(**column) for column in columns)
        is_saved = isinstance(embedder, dict)
        self.embedder = keras.saving.deserialize_keras_object(embedder) if is_saved else embedder
        widths = {"date": _DATE_FIELDS, "text": self.embedder and self.embedder.width}
        #: The column of each field.
        self.owners: np.ndarray = np.repeat(
            np.arange(len(self.columns)), [widths.get(c.kind, 1) for c in self.columns]
        )
        self._rules = _Rules(self.columns, scales, self.owners)
        self.built, self.supports_jit = True, False  # XLA has no strings

    @classmethod
    def learn(
        cls,
        columns: Sequence[Column],
        frame: pl.DataFrame,
        name: str,
        embedder: keras.Layer | None,
        edges: Mapping[str, Sequence[float]] = {},
    ) -> Self:
        """`edges` has, by column, values whose ranks must stay apart from their neighbours'."""
        scales = [_learn_scale(c, frame[c.name], edges.get(c.name, ())) for c in columns]
        return cls([dataclasses.asdict(column) for column in columns], scales, embedder, name=name)

    @property
    def vocabulary_sizes(self) -> list[int | None]:
        """For each field, its number of categories, or None if it is not a code."""
        return [
            len(self._rules.scales[owner]) if self.columns[owner].kind == "category" else None
            for owner in self.owners
        ]

    @property
    def is_of_text(self) -> np.ndarray:
        """For each field, whether it is an entry of a text's vector."""
        return np.array([column.kind == "text" for column in self.columns])[self.owners]

    @property
    def identifying(self) -> np.ndarray:
        """The fields that say how common a row is. Of a text's, the first few are enough."""
        places = np.arange(len(self.owners)) - self.owners.searchsorted(self.owners)
        return np.flatnonzero(places < _DATE_FIELDS)

    def ranks_of(self, column: int, values: Sequence[float]) -> np.ndarray:
        """The ranks that these values get in a column of numbers."""
        return np.interp(values, *self._rules.scales[column][0])

    def keras_inputs(self) -> dict[str, keras.KerasTensor]:
        dtypes = {input_name(column): _dtype(column) for column in self.columns}
        return {name: keras.Input((), dtype=dtype, name=name) for name, dtype in dtypes.items()}

    def encode(self, frame: pl.DataFrame, rows_to_come: int = 0) -> np.ndarray:
        """`call` for many rows: a string goes through TensorFlow once for each distinct value."""
        encoded, rules = np.empty((len(frame), len(self.owners)), np.float32), self._rules
        if names := [column.name for column in self.columns if column.kind == "text"]:
            texts = frame.select(pl.concat_list(names))[:, 0].explode().to_list()
            vectors = self.embedder.encode(texts, rows_to_come * len(names))
            encoded[:, self.is_of_text] = vectors.reshape(len(frame), -1)
        size = max(_CELLS_AT_ONCE // len(self.columns), 1)
        for start in range(0, len(frame) if rules.blocks else 0, size):
            part = frame.slice(start, size)
            distinct, indices = zip(*(block.values_in(part) for block in rules.blocks), strict=True)
            for block, fields, index in zip(
                rules.blocks, rules.compiled(distinct), indices, strict=True
            ):
                encoded[start : start + size, block.fields] = fields.numpy()[index]
        return encoded

    def call(self, cells: Mapping[str, tf.Tensor]) -> tf.Tensor:
        blocks, texts = self._rules.blocks, [c for c in self.columns if c.kind == "text"]
        parts = [block.apply(block.joined(cells)) for block in blocks]
        parts += [self.embedder(cells[input_name(column)]) for column in texts]
        order = np.concatenate(
            [*(block.fields for block in blocks), np.flatnonzero(self.is_of_text)]
        )
        return tf.gather(tf.concat(parts, axis=1), order.argsort(), axis=1)

    def compute_output_spec(self, cells: Any) -> keras.KerasTensor:
        return keras.KerasTensor((None, len(self.owners)))

    def get_config(self) -> dict[str, Any]:
        columns = [dataclasses.asdict(column) for column in self.columns]
        embedder = keras.saving.serialize_keras_object(self.embedder)
        own = {"columns": columns, "scales": self._rules.scales, "embedder": embedder}
        return {**super().get_config(), **own}


class _Block(NamedTuple):
    """Columns that are encoded together: all the numbers of one type, or else one column.

    A few ops for each of thousands of columns would take minutes and gigabytes to trace.
    """

    columns: list[Column]
    scales: list[list]
    fields: np.ndarray

    @property
    def spec(self) -> tf.TensorSpec:
        is_matrix = self.columns[0].kind == "number"
        return tf.TensorSpec(
            [len(self.columns), None] if is_matrix else [None], _dtype(self.columns[0])
        )

    def values_in(self, frame: pl.DataFrame) -> tuple[tf.Tensor, np.ndarray | slice]:
        """What to `apply` to, and the index that expands the result to all the rows."""
        if self.columns[0].kind != "number":
            return _distinct(frame[self.columns[0].name])
        return tf.constant(np.stack([frame[c.name].to_numpy() for c in self.columns])), slice(None)

    def joined(self, cells: Mapping[str, tf.Tensor]) -> tf.Tensor:
        own = [cells[input_name(column)] for column in self.columns]
        return tf.stack(own) if self.columns[0].kind == "number" else own[0]

    def apply(self, values: tf.Tensor) -> tf.Tensor:
        """b × the block's fields."""
        if (kind := self.columns[0].kind) == "category":
            return _code(values, self.scales[0])[:, None]
        numbers = values if kind == "number" else tf.transpose(_date_parts(values))
        return tf.transpose(_ranks(numbers, [field for scale in self.scales for field in scale]))


class _Rules:
    """How to encode each column. Kept apart because Keras would wrap and walk every list."""

    def __init__(
        self, columns: Sequence[Column], scales: Sequence[list], owners: np.ndarray
    ) -> None:
        together: dict[str | int, list[int]] = {}
        for index, column in enumerate(columns):
            if column.kind != "text":
                block = _dtype(column) if column.kind == "number" else index
                together.setdefault(block, []).append(index)
        self.scales = scales
        self.blocks = [
            _Block(
                [columns[i] for i in own],
                [scales[i] for i in own],
                np.flatnonzero(np.isin(owners, own)),
            )
            for own in together.values()
        ]

    @cached_property
    def compiled(self) -> Callable[[Sequence[tf.Tensor]], list[tf.Tensor]]:
        specs = tuple(block.spec for block in self.blocks)
        return tf.function(self._apply, autograph=False).get_concrete_function(specs)

    def _apply(self, values: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        return [block.apply(each) for block, each in zip(self.blocks, values, strict=True)]


def _dtype(column: Column) -> str:
    if column.kind != "number":
        return "string"
    return "float64" if column.needs_float64 else "float32"


def input_name(column: Column) -> str:
    """The column's name in a Keras model, which allows no slash."""
    return column.name.replace("/", "%2F")


def _distinct(cells: pl.Series) -> tuple[tf.Tensor, np.ndarray]:
    """Values, and the index that expands them to `cells`."""
    encoded = cells.to_arrow().dictionary_encode()
    return tf.constant(encoded.dictionary.to_pylist(), tf.string), encoded.indices.to_numpy()


def _learn_scale(column: Column, cells: pl.Series, edges: Sequence[float]) -> list:
    if column.kind == "text":
        return []
    if column.kind == "number":
        return [_learn_ranks(cells.to_numpy(), edges)]
    distinct, index = _distinct(cells)
    if column.kind == "date":
        fields = _date_parts(distinct).numpy()[index].T
        return [_learn_ranks(field, edges) for field in fields]
    words, spelling = np.unique(_folded(distinct).numpy(), return_inverse=True)
    counts = np.bincount(spelling[index])
    common = np.argsort(-counts, kind="stable")
    return [words[i].decode() for i in common if counts[i] >= FEWEST_ROWS]


def _learn_ranks(values: np.ndarray, edges: Sequence[float]) -> list[list[float]]:
    values = np.sort(values[np.isfinite(values)])
    places = np.linspace(0, len(values) - 1, min(_KNOTS, len(values)), dtype=int)
    starts, ends = (values.searchsorted(edges, side) for side in ("left", "right"))
    places = np.concatenate([places, starts - 1, starts, ends]).clip(0, len(values) - 1)
    knots = np.unique(values[places])
    if len(knots) < 2:
        return [[0.0, 1.0], [0.5, 0.5]]
    middles = (values.searchsorted(knots, "left") + values.searchsorted(knots, "right")) / 2
    return [knots.tolist(), (middles / len(values)).tolist()]


def _folded(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.lower(tf.strings.strip(texts), encoding="utf-8")


def _code(cells: tf.Tensor, vocabulary: list[str]) -> tf.Tensor:
    """Each cell's place in the vocabulary."""
    if not vocabulary:
        return tf.fill(tf.shape(cells), MISSING)
    with tf.init_scope():
        known = hashed(tf.constant(vocabulary)).numpy()
    codes = known.argsort()
    place, is_known = find(known[codes], hashed(_folded(cells)))
    return tf.where(is_known, tf.gather(codes.astype(np.float32), place), MISSING)


def _ranks(values: tf.Tensor, scales: Sequence[list]) -> tf.Tensor:
    """Each of f fields × b values, interpolated between its knots, and flat beyond them."""
    dtype, width = values.dtype.as_numpy_dtype, max(len(knots) for knots, _ in scales)
    # For each stretch between two knots: where it starts, its length, its first rank, and its rise.
    table = np.full((len(scales), width - 1, 4), np.inf)
    for own, (knots, ranks) in zip(table, scales, strict=True):
        own[: len(knots) - 1] = np.transpose(
            [knots[:-1], np.diff(knots), ranks[:-1], np.diff(ranks)]
        )
    lows, highs = (np.array([[knots[end]] for knots, _ in scales], dtype) for end in (0, -1))
    is_missing, table = tf.math.is_nan(values), table.astype(dtype)
    values = tf.clip_by_value(tf.where(is_missing, lows, values), lows, highs)
    stretches = tf.searchsorted(table[..., 0], values, side="right") - 1
    stretches += (width - 1) * np.arange(len(scales), dtype=np.int32)[:, None]
    start, length, rank, rise = tf.unstack(tf.gather(table.reshape(-1, 4), stretches), axis=2)
    return tf.where(
        is_missing, MISSING, tf.cast(rank + (values - start) / length * rise, tf.float32)
    )


def _date_parts(cells: tf.Tensor) -> tf.Tensor:
    """b ISO dates as b×4: days since 2000, month, weekday and hour."""

    def part(start: int, length: int = 2) -> tf.Tensor:
        # The padding completes a date that has no time, and stands in for a missing one.
        text = tf.where(cells == "", "2000-01-01", cells) + "T00:00"
        return tf.strings.to_number(tf.strings.substr(text, start, length), tf.int32)

    year, month, day = part(0, 4), part(5), part(8)
    year -= tf.cast(month < 3, tf.int32)  # a year that starts in March ends with its leap day
    leap_days = year // 4 - year // 100 + year // 400
    days = 365 * year + leap_days + (153 * ((month + 9) % 12) + 2) // 5 + day - 730_426
    hour = tf.cast(60 * part(11) + part(14), tf.float32) / 60
    whole = tf.cast(tf.stack([days, month, (days + 5) % 7], axis=1), tf.float32)
    fields = tf.concat([whole + hour[:, None] * [1 / 24, 0, 0], hour[:, None]], axis=1)
    return tf.where((cells == "")[:, None], np.nan, fields)
