"""A convolutional network designed for accuracy per CPU second, and sized to its input.

It starts as the fastest CIFAR-10 recipes (airbench) do. The first layer whitens patches and
is never trained, so no gradient is computed at the highest resolution.
"""

import functools

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from mcmu_tf.networks.base import BuiltInNetwork, Size
from mcmu_tf.networks.blocks import Blocks

_PATCH = 4


def _body(x: tf.Tensor, blocks: Blocks, size: Size, last_side: int) -> tf.Tensor:
    """Halves the image until it is at most `last_side` pixels a side, widening as it goes."""
    width, filters = size.width, 24 if x.shape[-1] == 1 else 32
    x = layers.Conv2D(filters, _PATCH, 2, "same", use_bias=False, trainable=False)(x)
    x, filters = _halve(layers.ReLU()(x), blocks, width), 2 * width
    while max(x.shape[1:3]) > last_side:
        x = _halve(blocks.activate(blocks.convolve(x, filters)), blocks, filters)
        filters = 4 * width
    return blocks.dense(x, [4 * width])


def initialise_cnn(network: keras.Model, images: np.ndarray) -> None:
    """Fits the first layer to some standardised images, and starts the others near identities."""
    first, *others = (layer.kernel for layer in network.layers if isinstance(layer, layers.Conv2D))
    first.assign(_whitening(images, first.shape[-1] // 2).reshape(first.shape))
    for kernel in others:
        values, passed = kernel.numpy(), np.arange(min(kernel.shape[2:]))
        strength = np.linalg.norm(values[..., 0])
        values[..., passed] = 0
        values[1, 1, passed, passed] = strength
        kernel.assign(values)


def _halve(x: tf.Tensor, blocks: Blocks, filters: int) -> tf.Tensor:
    # Pooling before the norm leaves it and the ReLU a quarter of the values.
    return blocks.activate(layers.MaxPooling2D(padding="same")(blocks.convolve(x, filters)))


def _whitening(images: np.ndarray, count: int) -> np.ndarray:
    """The patches' `count` main directions at unit variance, with each sign, for the ReLU."""
    windows = np.lib.stride_tricks.sliding_window_view(images, (_PATCH, _PATCH), axis=(1, 2))
    patches = np.moveaxis(windows, 3, -1).reshape(-1, _PATCH**2 * images.shape[-1]).astype(float)
    variances, directions = np.linalg.eigh(patches.T @ patches / len(patches))
    strongest = (directions / np.sqrt(variances + 5e-4))[:, -count:]
    return np.concatenate([strongest, -strongest], axis=1)


def _cnn(name: str, last_side: int) -> BuiltInNetwork:
    return BuiltInNetwork(
        name=name,
        body=functools.partial(_body, last_side=last_side),
        is_convolutional=True,
        prefers_muon=True,
        starts_at_zero=True,
        initialise=initialise_cnn,
    )


CNN = _cnn("cnn", last_side=5)
DEEP_CNN = _cnn("deep_cnn", last_side=3)
