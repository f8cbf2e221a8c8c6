"""Gives each bin of values its own effect on the logits, beside what the network says."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.encoders.bins import Bins

_INDICATOR_SIZE = 2.0  # as in a table's features, so that weight decay treats both alike


@keras.saving.register_keras_serializable("mcmu_tf")
class BinEffects(keras.Layer):
    """Compact examples → the sum of the effects of the bins that they fall in.

    It equals a dense layer on an indicator for each bin, without making those indicators.

    Args:
        fields: the entries of a compact example that have bins.
        lows, highs: for each of them, the ends of its bins, in order.
    """

    def __init__(
        self, fields: list[int], lows: list[list], highs: list[list], classes: int, **kwargs: Any
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.fields, self.classes = np.array(fields, np.int32), classes
        self.sizes = np.array([len(each) for each in lows], np.int32)
        self.lows, self.highs = (np.concatenate(ends, dtype=np.float32) for ends in (lows, highs))
        self.effects = self.add_weight((len(self.lows), classes), "zeros", name="effects")

    @classmethod
    def of(cls, bins: Sequence[Bins], classes: int) -> "BinEffects":
        lows, highs = [list(b.lows) for b in bins], [list(b.highs) for b in bins]
        return cls([b.field for b in bins], lows, highs, classes)

    def call(self, compact: tf.Tensor) -> tf.Tensor:
        flat = tf.reshape(tf.cast(compact, tf.float32), [-1, int(np.prod(compact.shape[1:]))])
        values, places = tf.gather(flat, self.fields, axis=1), []
        for index, end in enumerate(self.sizes.cumsum()):
            start = int(end - self.sizes[index])
            passed = tf.searchsorted(self.lows[start:end], values[:, index], side="right")
            places.append(start + tf.maximum(passed - 1, 0))
        bins = tf.stack(places, axis=1)
        is_inside = (tf.gather(self.lows, bins) <= values) & (values <= tf.gather(self.highs, bins))
        # Scaling before the look-up also makes the gradient dense, which weight decay needs.
        effects = tf.gather(_INDICATOR_SIZE * self.effects.value, bins)
        return tf.reduce_sum(tf.where(is_inside[..., None], effects, 0.0), axis=1)

    def compute_output_spec(self, compact: Any) -> keras.KerasTensor:
        return keras.KerasTensor((None, self.classes))

    def get_config(self) -> dict[str, Any]:
        lows, highs = (
            [part.tolist() for part in np.split(ends, self.sizes.cumsum()[:-1])]
            for ends in (self.lows, self.highs)
        )
        own = {"fields": self.fields.tolist(), "lows": lows, "highs": highs}
        return {**super().get_config(), **own, "classes": self.classes}


def bin_indicators(bins: Sequence[Bins], compact: np.ndarray) -> list[np.ndarray]:
    """For each binned field, the n × bins matrix that `BinEffects` does without."""
    values = compact.reshape(len(compact), -1)[:, [each.field for each in bins]].astype(np.float32)
    ends = (np.array([each.lows, each.highs], np.float32) for each in bins)
    return [
        _INDICATOR_SIZE * ((lows <= field) & (field <= highs))
        for (lows, highs), field in zip(ends, values.T[..., None], strict=True)
    ]
