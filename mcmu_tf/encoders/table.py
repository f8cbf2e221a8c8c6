"""Examples that are rows of a table, with columns of numbers, categories, dates and text."""

from collections.abc import Sequence

import keras
import numpy as np
import polars as pl

from mcmu_tf.encoders.base import ENCODER_LAYER, Encoded, Encoder, Encoding, EncodingRequest
from mcmu_tf.encoders.bins import Bins, find_bins
from mcmu_tf.encoders.layout import Layout, Parts
from mcmu_tf.encoders.profile import Profile, rows_to_read
from mcmu_tf.encoders.table_features import MOST_INDICATORS, TableFeatures
from mcmu_tf.encoders.table_layers import MISSING, TableFields
from mcmu_tf.encoders.text import learn_embedder
from mcmu_tf.errors import InputError
from mcmu_tf.io.examples import Examples
from mcmu_tf.io.tables.columns import Column, choose_columns, parse_columns
from mcmu_tf.io.tables.reading import Table, as_table
from mcmu_tf.io.tables.sampled import SampledTable
from mcmu_tf.io.tables.texts import LIST_OF_TEXTS, non_latin_share
from mcmu_tf.storage.compact import CompactExamples, collect
from mcmu_tf.storage.copies import first_in_each_set

_RANK_ROUNDING = 1e-6  # another processor may round a rank differently
_MOST_BINNED_CELLS = 5 * 10**6


class TableEncoder(Encoder):
    """The compact form is a rank or a code for each cell. Features are curves and indicators."""

    @classmethod
    def accepts(cls, examples: Examples) -> bool:
        return isinstance(examples, SampledTable)

    @classmethod
    def recognises(cls, layer: keras.Layer, shape: tuple[int, ...]) -> bool:
        return isinstance(layer, TableFields)

    @classmethod
    def learn(
        cls, examples: SampledTable, request: EncodingRequest
    ) -> tuple[Encoding, CompactExamples]:
        columns, left_out = choose_columns(
            examples.sample,
            request.set_ids[examples.sampled_rows],
            keep=request.options.columns,
            drop=request.options.drop_columns,
            reserved=request.reserved,
            facts=request.facts,
            length=len(examples),
        )
        frame = parse_columns(examples.sample, columns)
        texts = frame.select(column.name for column in columns if column.kind == "text")
        embedder, notes = learn_embedder(texts, request.options.encoder)
        layer, fields, bins = _learn_fields(columns, frame, embedder, examples, request)
        features = TableFeatures.learn(layer, fields)
        names = [column.name for column in columns]
        profile = Profile.learn(_names_of_readings(columns), _readings(layer, frame, fields))
        x: CompactExamples = fields
        if len(fields) < len(examples):
            chunks = (layer.encode(parse_columns(chunk, columns)) for chunk in examples.chunks())
            x = collect(chunks, len(examples))
        encoding = Encoding(
            cls(layer, fields.shape[1:], "float32", profile),
            layer.keras_inputs(),
            features,
            Layout(features.owners.shape, has_embedding=embedder is not None),
            Parts(names, layer.owners, layer.owners[features.owners]),
            bins,
            notes
            + [f"Left out {name!r}: {why}." for name, why in left_out.items()]
            + [
                f"Using {name!r}, a fact about each set: it helps to predict unseen sets."
                for name in request.facts
            ],
            left_out,
            identifying=layer.identifying if embedder else None,
        )
        return encoding, x

    def encode(self, examples: Examples) -> Encoded:
        if not isinstance(examples, Table):
            raise InputError(f"This model takes a table, which {examples.source} is not.")
        if examples.source == LIST_OF_TEXTS and len(self.layer.columns) == 1:
            examples = as_table(pl.DataFrame({self.layer.columns[0].name: examples.frame[:, 0]}))
        frame = parse_columns(examples, self.layer.columns)
        fields = self.layer.encode(frame)
        if self.profile is None:
            return Encoded(fields, None)
        # A profile of format 3 lacks the last kind of reading.
        readings = _readings(self.layer, frame, fields)[:, : len(self.profile.names)]
        return Encoded(fields, self.profile.tally(readings, len(fields)))


def _learn_fields(
    columns: Sequence[Column],
    frame: pl.DataFrame,
    embedder: keras.Layer | None,
    table: SampledTable,
    request: EncodingRequest,
) -> tuple[TableFields, np.ndarray, list[Bins]]:
    """The layer, the fields of `frame`, which holds the table's sample, and their bins."""
    layer, rows = TableFields.learn(columns, frame, ENCODER_LAYER, embedder), table.sampled_rows
    fields = layer.encode(frame, rows_to_come=len(table) - len(frame))
    numeric = [index for index, column in enumerate(columns) if column.kind == "number"]
    fresh = first_in_each_set(
        fields[:, layer.identifying] if embedder else fields, request.set_ids[rows]
    )
    tested = np.random.default_rng(0).permutation(fresh)
    tested = tested[: _MOST_BINNED_CELLS // max(len(numeric), 1)]
    values = {index: frame[columns[index].name].to_numpy()[tested] for index in numeric}
    found = find_bins(values, rows[tested], request.contrasts)
    if found:
        edges = {columns[each.field].name: [*each.lows, *each.highs] for each in found}
        layer = TableFields.learn(columns, frame, ENCODER_LAYER, embedder, edges)
        fields = layer.encode(frame)
    return layer, fields, [_in_ranks(each, layer) for each in found] + _rarer_categories(layer)


def _in_ranks(bins: Bins, layer: TableFields) -> Bins:
    """Turns bins of a column's values into bins of its field's ranks."""
    lows, highs = (layer.ranks_of(bins.field, values) for values in (bins.lows, bins.highs))
    field = int(layer.owners.searchsorted(bins.field))
    return Bins(field, (lows - _RANK_ROUNDING).tolist(), (highs + _RANK_ROUNDING).tolist())


def _rarer_categories(layer: TableFields) -> list[Bins]:
    """A bin for each category that has no indicator, which would make the features too wide."""
    return [
        Bins(field, codes, codes, follows_priors=False)
        for field, size in enumerate(layer.vocabulary_sizes)
        if (codes := list(range(MOST_INDICATORS, size or 0)))
    ]


def _names_of_readings(columns: Sequence[Column]) -> list[str]:
    texts = [column.name for column in columns if column.kind == "text"]
    return [
        *(f"{c.name!r} (by length)" if c.kind == "text" else repr(c.name) for c in columns),
        *(f"the script of {name!r}" for name in texts),
        *(f"the part of {name!r} that the model knows" for name in texts),
    ]


def _readings(layer: TableFields, frame: pl.DataFrame, fields: np.ndarray) -> np.ndarray:
    """For the profile: a number as it is, a date as its rank, and a category as its code.

    A text gives its length, and after all the columns, whether it is mostly not in Latin letters.
    Last comes a reading that is empty if the text is not, but has no n-gram that the model knows.
    """
    rows = rows_to_read(*frame.shape)
    first_fields = layer.owners.searchsorted(np.arange(frame.width))
    readings = fields[rows][:, first_fields].astype(np.float64)
    readings[readings == MISSING] = np.inf
    scripts, known_parts = [], []
    for index, cells in enumerate(frame if len(rows) == len(frame) else frame[rows]):
        if layer.columns[index].kind == "text":
            readings[:, index] = cells.str.len_chars().to_numpy()
            scripts.append(non_latin_share(cells).to_numpy().round())
            has_vector = fields[np.ix_(rows, layer.owners == index)].any(axis=1)
            known_parts.append(np.where(has_vector | (cells == "").to_numpy(), 0, np.nan))
        if cells.dtype == pl.String:
            readings[(cells == "").to_numpy(), index] = np.nan
        else:
            readings[:, index] = cells.to_numpy()
    return np.column_stack([readings, *scripts, *known_parts])
