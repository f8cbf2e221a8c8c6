"""The networks: standardised features in, logits out."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from mcmu_tf.encoders.layout import Layout
from mcmu_tf.errors import InputError, cause_of
from mcmu_tf.models.blocks import Blocks
from mcmu_tf.models.cnn import CNNS, cnn_body


def is_convolutional(model: str | keras.Model) -> bool:
    return model in (*CNNS, "resnet")


def build_network(
    name: str, layout: Layout, num_classes: int, blocks: Blocks, width: int
) -> keras.Model:
    """Builds a network under the global precision policy. Only `CNNS` have a `width`."""
    if is_convolutional(name) and not layout.is_image:
        raise InputError(f"The model {name!r} needs images. Use 'auto', 'linear' or 'mlp'.")
    x = inputs = keras.Input(layout.shape)
    if name == "resnet":
        x = _resnet20(x, blocks)
    elif name in CNNS:
        x = cnn_body(x, blocks, width, CNNS[name])
    else:
        small = 128 if num_classes <= 8 else 256
        x = blocks.dense(x, {"linear": [], "small_mlp": [small] * 2, "mlp": [300] * 4}[name])
    start = "zeros" if name in ("linear", *CNNS) else "glorot_uniform"
    logits = layers.Dense(num_classes, kernel_initializer=start, dtype="float32")(x)
    return keras.Model(inputs, logits)


def copy_network(model: keras.Model, shape: tuple[int, ...]) -> keras.Model:
    """A user's network to train without touching theirs, starting from its weights if built."""
    try:
        network = keras.models.clone_model(model)
    except (ValueError, TypeError, NotImplementedError) as error:
        cause = cause_of(error)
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


def _resnet20(x: tf.Tensor, blocks: Blocks) -> tf.Tensor:
    """He et al. (2016), with projection shortcuts where the size changes."""
    x = blocks.activate(blocks.convolve(x, 16))
    for filters in (16, 16, 16, 32, 32, 32, 64, 64, 64):
        stride = 1 if filters == x.shape[-1] else 2
        branch = blocks.activate(blocks.convolve(x, filters, stride=stride))
        branch = blocks.normalise(blocks.convolve(branch, filters))
        if stride > 1:
            x = blocks.normalise(blocks.convolve(x, filters, size=1, stride=stride))
        x = layers.ReLU()(x + branch)
    return layers.GlobalAveragePooling2D()(x)
