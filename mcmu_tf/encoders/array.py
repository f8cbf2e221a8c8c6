"""Examples that are arrays of numbers, in no particular arrangement."""

import dataclasses
import math
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.encoders.base import ENCODER_LAYER, Encoded, Encoder, Encoding, EncodingRequest
from mcmu_tf.encoders.bins import Bins, find_bins
from mcmu_tf.encoders.layout import Layout, Parts
from mcmu_tf.encoders.profile import Profile, rows_to_read
from mcmu_tf.encoders.scaling import SquashFarValues, standardising_layers
from mcmu_tf.errors import InputError
from mcmu_tf.io.arrays import Arrays
from mcmu_tf.io.examples import Examples
from mcmu_tf.io.tables.cells import needs_float64
from mcmu_tf.storage.compact import CompactExamples
from mcmu_tf.storage.copies import first_in_each_set

_CLIP = 6.0  # standard deviations
_MOST_PARTS = 64
_MOST_PROFILED_ENTRIES = 2000  # a longer example is profiled by four summaries
_MOST_BINNED_ENTRIES = 256
_MOST_BINNED_VALUES = 2 * 10**6
_FEWEST_PIXELS = 16


@keras.saving.register_keras_serializable("mcmu_tf")
class FromOrigin(keras.Layer):
    """Subtracts `origin` in float64, so that float32 can tell large, close values apart."""

    def __init__(self, origin: list, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float64"})
        self.origin = np.array(origin, np.float64)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.cast(x - self.origin, tf.float32)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "origin": self.origin.tolist()}


class ArrayEncoder(Encoder):
    """An array is its own compact form. Its features are its entries, standardised."""

    @classmethod
    def accepts(cls, examples: Examples) -> bool:
        return isinstance(examples, Arrays)

    @classmethod
    def recognises(cls, layer: keras.Layer, shape: tuple[int, ...]) -> bool:
        return isinstance(layer, keras.layers.Identity | FromOrigin)

    @classmethod
    def learn(cls, examples: Arrays, request: EncodingRequest) -> tuple[Encoding, CompactExamples]:
        x, shape = examples.x, examples.x.shape[1:]
        layer, dtype = keras.layers.Identity(name=ENCODER_LAYER, dtype="float32"), x.dtype.name
        if request.standardise and (origin := _origin(examples)).any():
            layer, dtype = FromOrigin(origin.tolist(), name=ENCODER_LAYER), "float64"
            x = (examples.unrounded - origin).astype(np.float32)
        inputs = keras.Input(shape, dtype=dtype, name="inputs")
        return cls._with_profile(layer, x)._as_vectors(inputs, x, request), x

    def encode(self, examples: Examples) -> Encoded:
        x = self._compact(examples)
        if self.profile is None:
            return Encoded(x, None)
        readings = self._readings(x)[1]
        self._refuse_other_pixel_scale(self.profile, readings, examples.source)
        return Encoded(x, self.profile.tally(readings, len(x)))

    def _compact(self, examples: Examples) -> CompactExamples:
        x = self._values(examples)
        if [n for n in x.shape[1:] if n > 1] != [n for n in self.shape if n > 1]:
            raise InputError(
                f"This model takes examples of shape {self.shape}, but {examples.source} has "
                f"{x.shape[1:]}."
            )
        x = x.reshape(-1, *self.shape)
        return self.layer(x).numpy() if isinstance(self.layer, FromOrigin) else x

    def _values(self, examples: Examples) -> np.ndarray:
        """The examples' numbers, of the type that the model takes."""
        if not isinstance(examples, Arrays):
            raise InputError(
                f"This model takes arrays of shape {self.shape}, unlike {examples.source}."
            )
        examples = examples.dense()
        if isinstance(self.layer, FromOrigin):
            return examples.unrounded.astype(np.float64)
        if self.dtype == "uint8":
            return examples.as_bytes()
        return examples.x.astype(self.dtype, copy=False)

    @classmethod
    def _with_profile(cls, layer: keras.Layer, x: CompactExamples) -> Self:
        encoder = cls(layer, x.shape[1:], x.dtype.name)
        return dataclasses.replace(encoder, profile=Profile.learn(*encoder._readings(x)))

    @property
    def _is_profiled_by_entry(self) -> bool:
        return math.prod(self.shape) <= _MOST_PROFILED_ENTRIES

    def _readings(self, x: CompactExamples) -> tuple[list[str], np.ndarray]:
        """The names and values of what the profile describes."""
        size = math.prod(self.shape)
        flat = x[rows_to_read(len(x), size)].reshape(-1, size)
        if self._is_profiled_by_entry:
            return [f"feature {index}" for index in range(size)], flat
        names = [f"an example's {name}" for name in ("mean", "spread", "minimum", "maximum")]
        return names, np.transpose([flat.mean(1), flat.std(1), flat.min(1), flat.max(1)])

    def _refuse_other_pixel_scale(
        self, profile: Profile, readings: np.ndarray, source: str
    ) -> None:
        """Pixels come as 0 to 1 or as 0 to 255, and the wrong kind gives confident nonsense."""
        if math.prod(self.shape) < _FEWEST_PIXELS or readings.min() < 0:
            return
        low, high, top = profile.extremes.min(), profile.extremes.max(), readings.max()
        is_too_large = max(-low, high) < 1.5 and np.median(readings.max(axis=1)) > 4 and top <= 255
        is_too_small = low >= 0 and 200 < high <= 255 and top <= 1 and (readings % 1).any()
        if is_too_large or (is_too_small and self.dtype != "uint8"):
            raise InputError(
                f"This model was trained on values from {low:.3g} to {high:.3g}, but {source} has "
                f"values up to {top:.3g}. Scale them as the training examples were: for pixels, "
                f"{'divide' if is_too_large else 'multiply'} by 255."
            )

    def _as_vectors(
        self, inputs: keras.KerasTensor, x: CompactExamples, request: EncodingRequest
    ) -> Encoding:
        names, owners = _runs(self.shape)
        if not request.standardise:
            return self._as_they_are(inputs, Parts(names, owners, owners))
        layers = standardising_layers(x, (owners.size,))
        features = self._feature_model(layers, clip=_CLIP)
        parts = Parts(names, owners, owners.ravel())
        bins = _find_bins(x, request)
        variant = self._variant(layers)
        return Encoding(
            self, inputs, features, Layout((owners.size,)), parts, bins, variant=variant
        )

    def _as_they_are(self, inputs: keras.KerasTensor, parts: Parts) -> Encoding:
        """For a user's own network, to which three axes are height, width and channels."""
        layout = Layout.of_image(self.shape) if len(self.shape) == 3 else Layout(self.shape)
        return Encoding(self, inputs, self._feature_model([]), layout, parts)

    def _feature_model(self, layers: list[keras.Layer], clip: float | None = None) -> keras.Model:
        compact = keras.Input(self.shape, dtype=self.dtype)
        features = keras.ops.cast(compact, "float32")
        for layer in layers:
            features = layer(features)
        features = features if clip is None else keras.ops.clip(features, -clip, clip)
        return keras.Model(compact, features, name="features")

    @staticmethod
    def _variant(layers: list[keras.Layer]) -> str:
        return "squashed" if any(isinstance(layer, SquashFarValues) for layer in layers) else ""


def _origin(examples: Arrays) -> np.ndarray:
    """The median of each entry whose values float32 would merge, and 0 for the others."""
    origin = np.zeros(examples.x.shape[1:])
    if examples.unrounded.dtype != examples.x.dtype and origin.size <= _MOST_PROFILED_ENTRIES:
        sample = examples.unrounded[rows_to_read(len(examples), origin.size)]
        for index, values in enumerate(sample.reshape(len(sample), -1).T):
            origin.flat[index] = np.median(values) if needs_float64(values) else 0
    return origin


def _find_bins(x: CompactExamples, request: EncodingRequest) -> list[Bins]:
    if (size := x[0].size) > _MOST_BINNED_ENTRIES:
        return []
    rows = np.sort(np.random.default_rng(0).permutation(len(x))[: _MOST_BINNED_VALUES // size])
    rows = rows[first_in_each_set(x[rows], request.set_ids[rows])]
    columns = x[rows].reshape(len(rows), size).T.astype(np.float32)
    return find_bins(dict(enumerate(columns)), rows, request.contrasts)


def _runs(shape: tuple[int, ...]) -> tuple[list[str], np.ndarray]:
    """Cuts an example into runs of entries. Returns their names, and each entry's run."""
    size = math.prod(shape)
    runs = np.array_split(np.arange(size), min(size, _MOST_PARTS))
    names = [f"feature {r[0]}" if len(r) == 1 else f"features {r[0]}–{r[-1]}" for r in runs]
    return names, np.repeat(np.arange(len(runs)), [len(run) for run in runs]).reshape(shape)
