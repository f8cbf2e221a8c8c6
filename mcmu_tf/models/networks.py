"""The networks: standardised features in, logits out."""

import functools
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from mcmu_tf.errors import InputError
from mcmu_tf.models.noise import PooledDropout


def is_convolutional(model: str | keras.Model) -> bool:
    return model in ("cnn", "resnet")


def build_network(
    name: str, shape: tuple[int, ...], num_classes: int, dropout: float, *, fast: bool = False
) -> keras.Model:
    """Builds a network under the global precision policy.

    `fast` swaps in layers that train faster on the same weights, but are not for saving.
    """
    if is_convolutional(name) and len(shape) != 3:
        raise InputError(f"The model {name!r} needs images. Use 'auto', 'linear' or 'mlp'.")
    norm = _FusedBatchNorm if fast else layers.BatchNormalization
    drop = functools.partial(PooledDropout if fast else layers.Dropout, dropout)
    x = inputs = keras.Input(shape)
    if name == "resnet":
        x = _resnet20(x, norm)
    elif name == "cnn":
        x = _dense_blocks(_convolutions(x, norm), [128], drop)
    else:
        small = 128 if num_classes <= 8 else 256
        widths = {"linear": [], "small_mlp": [small] * 2, "mlp": [300] * 4}[name]
        x = _dense_blocks(x, widths, drop)
    start = "zeros" if name == "linear" else "glorot_uniform"
    logits = layers.Dense(num_classes, kernel_initializer=start, dtype="float32")(x)
    return keras.Model(inputs, logits)


def copy_network(model: keras.Model, shape: tuple[int, ...]) -> keras.Model:
    """A user's network to train without touching theirs, starting from its weights if built."""
    try:
        network = keras.models.clone_model(model)
    except (ValueError, TypeError, NotImplementedError) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"Keras cannot copy the model ({cause}). Replace any Lambda layer, and give custom "
            "classes a `get_config`; or train it yourself with `RCMLoss`."
        ) from None
    try:
        network(np.zeros((1, *shape), np.float32))
    except (ValueError, tf.errors.InvalidArgumentError) as error:
        raise InputError(f"The model must take features of shape {shape}: {error}") from None
    if model.built:
        network.set_weights(model.get_weights())
        for layer in network._flatten_layers():
            if isinstance(layer, layers.Normalization):
                layer.finalize_state()  # it computes from a snapshot of its weights
    return network


def _normalise(x: tf.Tensor, norm: Callable[..., layers.Layer]) -> tf.Tensor:
    return norm(momentum=0.9, epsilon=1e-5)(x)  # PyTorch's constants, which the paper ran with


def _dense_blocks(x: tf.Tensor, widths: list[int], drop: Callable[[], layers.Layer]) -> tf.Tensor:
    x = layers.Flatten()(x)
    for width in widths:
        x = layers.Dense(width, use_bias=False)(x)
        x = layers.ReLU()(_normalise(x, layers.BatchNormalization))
        x = drop()(x)
    return x


def _convolve(x: tf.Tensor, filters: int, size: int = 3, stride: int = 1) -> tf.Tensor:
    return layers.Conv2D(
        filters, size, stride, "same", use_bias=False, kernel_initializer="he_uniform"
    )(x)


def _convolutions(x: tf.Tensor, norm: Callable[..., layers.Layer]) -> tf.Tensor:
    """Halves the image until it is about 4 pixels a side, widening as it goes."""
    x = layers.ReLU()(_normalise(_convolve(x, 24, size=5, stride=2), norm))
    filters = 48
    while max(x.shape[1:3]) > 5:
        # Pooling before the norm leaves it and the ReLU a quarter of the values.
        x = layers.MaxPooling2D(padding="same")(_convolve(x, filters))
        x = layers.ReLU()(_normalise(x, norm))
        filters = min(2 * filters, 128)
    return x


def _resnet20(x: tf.Tensor, norm: Callable[..., layers.Layer]) -> tf.Tensor:
    """He et al. (2016), with projection shortcuts where the size changes."""
    x = layers.ReLU()(_normalise(_convolve(x, 16), norm))
    for filters in (16, 16, 16, 32, 32, 32, 64, 64, 64):
        stride = 1 if filters == x.shape[-1] else 2
        branch = layers.ReLU()(_normalise(_convolve(x, filters, stride=stride), norm))
        branch = _normalise(_convolve(branch, filters), norm)
        if stride > 1:
            x = _normalise(_convolve(x, filters, size=1, stride=stride), norm)
        x = layers.ReLU()(x + branch)
    return layers.GlobalAveragePooling2D()(x)


class _FusedBatchNorm(layers.BatchNormalization):
    """Batch norm of images in one kernel, where Keras's layer takes a dozen."""

    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        if not training:
            return super().call(inputs, training=False)
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            inputs, self.gamma.value, self.beta.value, epsilon=self.epsilon
        )
        for moving, current in ((self.moving_mean, mean), (self.moving_variance, variance)):
            moving.assign(self.momentum * moving + (1 - self.momentum) * current)
        return outputs
