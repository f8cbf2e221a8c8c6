"""Batched augmentation, in the graph. The random layers are never exported."""

import keras
import tensorflow as tf

from mcmu_tf.encoders.layout import Layout
from mcmu_tf.networks.noise import PooledGaussianNoise

_NOISE = 0.15  # in standard deviations of a feature
_TURN = 0.18  # radians
_STRETCH = 0.11
_BLANK = 0.3  # of each side
_LIGHT = 0.2

#: What each name does to an image beside shifting it. "offset" adds views to predict from.
_CHANGES: dict[str, set[str]] = {
    "none": set(),
    "shift": set(),
    "auto": {"turn"},
    "flip": {"mirror"},
    "strong": {"mirror", "turn", "blemish", "offset"},
}


def changes_of(name: str, layout: Layout) -> set[str]:
    """Those of the name's changes that these features can take."""
    if layout.can_shift:
        return _CHANGES[name]
    return _CHANGES[name] & {"mirror", "blemish"} if layout.is_image else set()


def build_augmentation(name: str, layout: Layout) -> list[keras.Layer]:
    """Images are shifted, and changed further as `name` says. All else gets noise."""
    if name == "none":
        return []
    changes = changes_of(name, layout)
    if not (layout.can_shift or changes):
        return [PooledGaussianNoise(_NOISE)]
    steps: list[keras.Layer] = [RandomShift(layout.shift_pixels, flip="mirror" in changes)]
    if "turn" in changes:
        steps.append(RandomTurn())
    if "blemish" in changes:
        steps.append(RandomBlemish())
    return steps


def averaged_over_views(network: keras.Model, name: str, layout: Layout) -> keras.Model:
    """A network trained on mirrored images predicts better from several views of each."""
    changes = changes_of(name, layout)
    if "mirror" not in changes:
        return network
    images = keras.Input(layout.shape)
    views = [images, keras.ops.flip(images, axis=2)]
    if "offset" in changes:
        # One pixel down and right, a network with strides sees an image anew.
        border = [[0, 0], [1, 0], [1, 0], [0, 0]]
        views += [keras.ops.pad(view, border, "symmetric")[:, :-1, :-1] for view in views]
    logits = [network(view) for view in views]
    return keras.Model(images, keras.layers.Average(dtype="float32")(logits))


class _RandomChange(keras.Layer):
    """Does nothing outside training."""

    def __init__(self) -> None:
        super().__init__(dtype="float32")
        self.seeds = keras.random.SeedGenerator()

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self._change(images) if training else images

    def _change(self, images: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError


class RandomBlemish(_RandomChange):
    """Blanks a patch of each standardised image, and changes its contrast and brightness."""

    def _change(self, images: tf.Tensor) -> tf.Tensor:
        draws = keras.random.uniform((4, tf.shape(images)[0], 1, 1, 1), -1, 1, seed=self.seeds)
        height, width = images.shape[1:3]
        in_rows = tf.abs(tf.linspace(-1.0, 1.0, height)[:, None, None] - draws[0]) < _BLANK
        in_columns = tf.abs(tf.linspace(-1.0, 1.0, width)[:, None] - draws[1]) < _BLANK
        contrast = tf.where(in_rows & in_columns, 0.0, 1 + _LIGHT * draws[2])
        return images * contrast + _LIGHT * draws[3]


class RandomTurn(_RandomChange):
    """Turns and stretches every other image a little about its centre, repeating the edge."""

    def _change(self, images: tf.Tensor) -> tf.Tensor:
        draws = keras.random.uniform((3, tf.shape(images)[0]), -1, 1, seed=self.seeds)
        # Interpolation blurs, so half stay as sharp as the images to be classified will be.
        draws *= tf.cast(tf.range(tf.shape(images)[0]) % 2, tf.float32)
        cos, sin = tf.cos(_TURN * draws[0]), tf.sin(_TURN * draws[0])
        across, down = 1 + _STRETCH * draws[1], 1 + _STRETCH * draws[2]
        a, b, c, d = across * cos, -across * sin, down * sin, down * cos
        y, x = ((side - 1) / 2 for side in images.shape[1:3])
        transforms = [a, b, x - a * x - b * y, c, d, y - c * x - d * y, 0 * a, 0 * a]
        return keras.ops.image.affine_transform(
            images, tf.stack(transforms, axis=1), fill_mode="nearest"
        )


class RandomShift(_RandomChange):
    """Moves each image by its own whole number of pixels, repeating the edge."""

    def __init__(self, shift: int, flip: bool) -> None:
        super().__init__()
        self.shift, self.flip = shift, flip

    def _change(self, images: tf.Tensor) -> tf.Tensor:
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
