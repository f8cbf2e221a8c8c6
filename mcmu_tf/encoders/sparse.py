"""Examples that are the rows of a sparse matrix, such as a `TfidfVectorizer` gives."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.encoders.array import ArrayEncoder
from mcmu_tf.encoders.base import ENCODER_LAYER, Encoded, Encoder, Encoding, EncodingRequest
from mcmu_tf.encoders.bins import FEWEST_ROWS
from mcmu_tf.encoders.directions import commonest, main_directions
from mcmu_tf.encoders.vectors import vector_encoding
from mcmu_tf.encoders.words import fixed_weight
from mcmu_tf.errors import InputError
from mcmu_tf.io.arrays import Arrays
from mcmu_tf.io.examples import Examples
from mcmu_tf.storage.compact import CompactExamples, collect

_MOST_DENSE_COLUMNS = 1000
_MOST_ROWS_TO_LEARN_FROM = 50_000
_ROWS_AT_ONCE = 8192


@keras.saving.register_keras_serializable("mcmu_tf")
class Projection(keras.Layer):
    """Long vectors → short ones, from only the `used` of their `length` entries."""

    def __init__(self, length: int, used: int, width: int, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.length = length
        self.columns = fixed_weight(self, "columns", (used,), "int64")
        self.directions = fixed_weight(self, "directions", (used, width))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.gather(x, self.columns.value, axis=1) @ self.directions.value

    def get_config(self) -> dict[str, Any]:
        used, width = self.directions.shape
        return {**super().get_config(), "length": self.length, "used": used, "width": width}


class SparseEncoder(Encoder):
    """A narrow matrix is an array. A wide one is first projected onto its main directions."""

    @classmethod
    def accepts(cls, examples: Examples) -> bool:
        return isinstance(examples, Arrays) and examples.is_sparse

    @classmethod
    def recognises(cls, layer: keras.Layer, shape: tuple[int, ...]) -> bool:
        return isinstance(layer, Projection)

    @classmethod
    def learn(cls, examples: Arrays, request: EncodingRequest) -> tuple[Encoding, CompactExamples]:
        length = examples.x.shape[1]
        if length <= _MOST_DENSE_COLUMNS or not request.standardise:
            return ArrayEncoder.learn(examples.dense(), request)
        layer = _learn_projection(examples)
        encoder = cls(layer, layer.directions.shape[1:], "float32")
        x, inputs = encoder.encode(examples).x, keras.Input((length,), name="inputs")
        note = (
            f"Reading {layer.columns.shape[0]:,} common columns of the sparse matrix by their "
            f"{x.shape[1]} main directions."
        )
        return vector_encoding(encoder, inputs, x, "the matrix", [note]), x

    def encode(self, examples: Examples) -> Encoded:
        if not (isinstance(examples, Arrays) and examples.x.shape[1:] == (self.layer.length,)):
            raise InputError(
                f"This model takes a matrix of {self.layer.length:,} columns, unlike "
                f"{examples.source}. Make it as the training matrix was made."
            )
        columns, directions = self.layer.get_weights()
        starts = range(0, len(examples), _ROWS_AT_ONCE)
        parts = (examples.x[i : i + _ROWS_AT_ONCE][:, columns] @ directions for i in starts)
        return Encoded(collect(parts, len(examples)), None)


def _learn_projection(examples: Arrays) -> Projection:
    rows = np.random.default_rng(0).permutation(len(examples))[:_MOST_ROWS_TO_LEARN_FROM]
    sample = examples.x[rows]
    columns, counts = np.unique(sample.nonzero()[1], return_counts=True)
    columns = columns[commonest(counts)]
    if not len(columns):
        raise InputError(
            f"No column of {examples.source} has a value in {FEWEST_ROWS} rows or more, so there "
            "is nothing to learn from. Add rows, or use coarser features."
        )
    directions = main_directions(sample[:, columns])
    layer = Projection(examples.x.shape[1], *directions.shape, name=ENCODER_LAYER)
    layer.set_weights([columns, directions])
    return layer
