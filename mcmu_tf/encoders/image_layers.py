"""Brings images of any size and colour mode to one shape, in training and in serving alike."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.io.images import ImageFolder
from mcmu_tf.storage.compact import CompactExamples, collect

_AT_ONCE = 128


@keras.saving.register_keras_serializable("mcmu_tf", "ImageEncoder")  # its name in saved models
class FitImages(keras.Layer):
    """Bytes, b × any height × any width × 1 to 4 channels → b × `shape`, grey or RGB.

    Transparent pixels are laid on white.
    """

    def __init__(self, shape: tuple[int, ...], method: str = "bilinear", **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.supports_jit = False  # XLA has no resize of this kind
        self.shape, self.method = tuple(shape), method

    def read(self, folder: ImageFolder) -> CompactExamples:
        return collect(self.each(folder.pixels, np.arange(len(folder))), len(folder))

    def each(self, pixels: Callable[[int], np.ndarray], rows: np.ndarray) -> Iterator[np.ndarray]:
        """The images `rows`, each as a batch of one."""
        spec = tf.TensorSpec([1, None, None, None], tf.uint8)
        fit = tf.function(self.call, autograph=False).get_concrete_function(spec)

        def fitted(index: int) -> np.ndarray:
            return fit(tf.constant(pixels(index)[None])).numpy()

        with ThreadPoolExecutor(4) as pool:
            # A few at a time, or the pool would run ahead and hold them all.
            for some in np.array_split(rows, len(rows) // _AT_ONCE + 1):
                yield from pool.map(fitted, some)

    def call(self, images: tf.Tensor) -> tf.Tensor:
        pixels, channels = tf.cast(images, tf.float32), tf.shape(images)[-1]
        opacity = tf.where(channels % 2 == 0, pixels[..., -1:] / 255, 1.0)
        colours = pixels[..., : channels - 1 + channels % 2]
        pixels = 255 + opacity * (colours - 255)
        pixels = tf.image.resize(pixels, self.shape[:2], self.method, antialias=True)
        pixels = tf.ensure_shape(pixels * tf.ones(3), [None, *self.shape[:2], 3])
        if self.shape[2:] != (3,):
            pixels = tf.reshape(tf.image.rgb_to_grayscale(pixels), [-1, *self.shape])
        return tf.saturate_cast(tf.round(pixels), tf.uint8)

    def compute_output_spec(self, images: Any) -> keras.KerasTensor:
        return keras.KerasTensor((None, *self.shape), "uint8")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "shape": self.shape, "method": self.method}
