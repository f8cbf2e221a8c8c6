"""ResNet-20, the paper's network for colour images."""

import tensorflow as tf
from keras import layers

from mcmu_tf.networks.base import BuiltInNetwork, Size
from mcmu_tf.networks.blocks import Blocks


def _resnet20(x: tf.Tensor, blocks: Blocks, size: Size) -> tf.Tensor:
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


RESNET = BuiltInNetwork(name="resnet", body=_resnet20, is_convolutional=True)
