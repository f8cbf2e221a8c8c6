"""Expands a table's fields inside every step, so the wide matrix never exists for all rows."""

from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.encoders.table_layers import MISSING, TableFields
from mcmu_tf.encoders.vectors import vector_factors

MOST_INDICATORS = 200  # for one column's categories

_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 2 * 10**6


@keras.saving.register_keras_serializable("mcmu_tf")
class TableFeatures(keras.Layer):
    """Fields → centred features: curves of each rank, an indicator for each code, texts' vectors.

    The curves let even a linear model fit any smooth effect of one column. The higher ones are
    scaled down, so that weight decay prefers simple effects.

    Args:
        ranked: the fields that are ranks.
        indicators: [field, code] pairs; a missing number is a code too.
        mean: what to subtract from the features.
        passed, factors: the fields that are entries of vectors, and what to multiply each by.
    """

    def __init__(
        self,
        ranked: list[int],
        indicators: list[list[int]],
        mean: list[float],
        passed: Sequence[int] = (),
        factors: Sequence[float] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.ranked = np.array(ranked, np.int32)
        self.indicators = np.array(indicators, np.int32).reshape(-1, 2)
        self.mean = np.array(mean, np.float32)
        self.passed, self.factors = np.array(passed, np.int32), np.array(factors, np.float32)

    @classmethod
    def learn(cls, layer: TableFields, fields: np.ndarray) -> Self:
        vocabulary_sizes, is_of_text = layer.vocabulary_sizes, layer.is_of_text
        has_missing = (fields == MISSING).any(axis=0) & ~is_of_text
        is_ranked = np.array([size is None for size in vocabulary_sizes]) & ~is_of_text
        ranked, passed = np.flatnonzero(is_ranked).tolist(), np.flatnonzero(is_of_text).tolist()
        indicators = [
            [field, code]
            for field, size in enumerate(vocabulary_sizes)
            for code in range(
                int(MISSING) if has_missing[field] else 0, min(size or 0, MOST_INDICATORS)
            )
        ]
        sample = fields[:: max(len(fields) // _SAMPLE_ROWS, fields.size // _SAMPLE_CELLS) + 1]
        factors = []
        for column in np.unique(layer.owners[is_of_text]):
            vectors = sample[:, layer.owners == column]
            factors += vector_factors(vectors, is_alone=bool(is_of_text.all())).tolist()
        mean = tf.reduce_mean(cls(ranked, indicators, [0.0], passed, factors)(sample), axis=0)
        return cls(ranked, indicators, mean.numpy().tolist(), passed, factors, name="features")

    @property
    def owners(self) -> np.ndarray:
        """The field of each feature."""
        return np.concatenate([np.tile(self.ranked, 4), self.indicators[:, 0], self.passed])

    def call(self, fields: tf.Tensor) -> tf.Tensor:
        ranks = _columns(fields, self.ranked)
        u, is_present = 2 * ranks - 1, tf.cast(ranks != MISSING, tf.float32)
        square = u * u  # a power takes many times as long
        legendre = [u, 1.5 * square - 0.5, (2.5 * square - 1.5) * u]
        legendre.append((4.375 * square - 3.75) * square + 0.375)
        curves = [is_present * p * ((2 * n + 1) ** 0.5 / n) for n, p in enumerate(legendre, 1)]
        codes = tf.gather(fields, self.indicators[:, 0], axis=1)
        # An even split of the rows then has unit variance, as a rank has.
        indicators = 2 * tf.cast(codes == self.indicators[:, 1].astype(np.float32), tf.float32)
        vectors = [_columns(fields, self.passed) * self.factors] if self.passed.size else []
        return tf.concat([*curves, indicators, *vectors], axis=1) - self.mean

    def compute_output_spec(self, fields: Any) -> keras.KerasTensor:
        return keras.KerasTensor((None, len(self.owners)))

    def get_config(self) -> dict[str, Any]:
        names = ("ranked", "indicators", "mean", "passed", "factors")
        return {**super().get_config(), **{name: getattr(self, name).tolist() for name in names}}


def _columns(fields: tf.Tensor, rising: np.ndarray) -> tf.Tensor:
    """Neighbours are taken as a slice, because a gather copies one value at a time."""
    if rising.size and rising[-1] - rising[0] == rising.size - 1:
        return fields[:, rising[0] : rising[-1] + 1]
    return tf.gather(fields, rising, axis=1)
