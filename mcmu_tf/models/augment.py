"""Batched augmentation, in the graph. It acts in training only, and is never exported."""

import keras
import tensorflow as tf

from mcmu_tf.models.noise import PooledGaussianNoise

_NOISE = 0.15  # in standard deviations of a feature


def shift_for(shape: tuple[int, ...]) -> int:
    """How many pixels an example of this shape may be moved without changing what it shows."""
    return min(shape[:2]) // 14 if len(shape) == 3 else 0


def build_augmentation(name: str, shape: tuple[int, ...]) -> keras.Layer:
    """Shifts (and for "flip", mirrors) images; adds noise to what is too small to shift."""
    if name == "none":
        return keras.layers.Identity(dtype="float32")
    if shift_for(shape) or (name == "flip" and len(shape) == 3):
        return RandomShift(shift_for(shape), flip=name == "flip")
    return PooledGaussianNoise(_NOISE)


class RandomShift(keras.Layer):
    """Moves each image by its own whole number of pixels, repeating the edge."""

    def __init__(self, shift: int, flip: bool) -> None:
        super().__init__(dtype="float32")
        self.shift, self.flip = shift, flip
        self.seeds = keras.random.SeedGenerator()

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training:
            return images
        count, (height, width, channels) = tf.shape(images)[0], images.shape[1:]
        rows, columns = self._shifted_range(count, height), self._shifted_range(count, width)
        if self.flip:
            is_mirrored = keras.random.uniform((count, 1), seed=self.seeds) < 0.5
            columns = tf.where(is_mirrored, width - 1 - columns, columns)
        rows += height * tf.range(count)[:, None]
        pixels = rows[:, :, None] * width + columns[:, None, :]
        return tf.gather(tf.reshape(images, [-1, channels]), pixels)

    def _shifted_range(self, count: tf.Tensor, size: int) -> tf.Tensor:
        offsets = keras.random.randint((count, 1), -self.shift, self.shift + 1, seed=self.seeds)
        return tf.clip_by_value(tf.range(size) + offsets, 0, size - 1)
