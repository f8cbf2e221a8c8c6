"""Standardises the entries of a vector or the channels of an image, whatever their outliers."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.storage.compact import CompactExamples

_MOST_SAMPLED_VALUES = 10**7
_FAR = 20  # typical deviations from the median
_NEARLY_LINEAR = 3  # typical deviations


@keras.saving.register_keras_serializable("mcmu_tf")
class SquashFarValues(keras.Layer):
    """asinh((x − centre) / width) along the last axis, except where the width is 0.

    That is nearly linear near the centre, and logarithmic far from it.
    """

    def __init__(self, centres: list[float], widths: list[float], **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.centres, self.widths = np.array([centres, widths], np.float32)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        scaled = tf.math.divide_no_nan(x - self.centres, self.widths)
        return tf.where(self.widths > 0, tf.asinh(tf.clip_by_value(scaled, -1e18, 1e18)), x)

    def get_config(self) -> dict[str, Any]:
        arrays = {"centres": self.centres.tolist(), "widths": self.widths.tolist()}
        return {**super().get_config(), **arrays}


def standardising_layers(x: CompactExamples, shape: tuple[int, ...]) -> list[keras.Layer]:
    """Layers that give an example this shape, with mean 0 and variance 1 along the last axis."""
    sample = x[:: x.size // _MOST_SAMPLED_VALUES + 1].reshape(-1, shape[-1])
    layers = [keras.layers.Reshape(shape, dtype="float32")]
    if x.dtype != np.uint8:
        centres, widths = zip(*map(_centre_and_width, sample.T), strict=True)
        if any(widths):
            layers.append(SquashFarValues(list(centres), list(widths)))
            sample = layers[-1](sample).numpy()
    sample = sample.astype(np.float64)
    spread = sample.std(axis=0)
    scale = 1 / np.where(spread > 0, spread, 1)
    offset = -sample.mean(axis=0) * scale
    return [*layers, keras.layers.Rescaling(scale.tolist(), offset.tolist(), dtype="float32")]


def _centre_and_width(values: np.ndarray) -> tuple[float, float]:
    """The width is 0 unless far values would set the scale, and flatten all the others."""
    some = values[:: len(values) // 100_000 + 1].astype(np.float64)
    centre = float(np.median(some))
    deviations = np.abs(some[some != centre] - centre)  # a sparse column is mostly its median
    typical = float(np.median(deviations)) if len(deviations) else np.inf
    farthest = max(float(values.max()) - centre, centre - float(values.min()))
    return centre, _NEARLY_LINEAR * typical if farthest > _FAR * typical else 0.0
