"""The pieces that the networks are made of."""

import dataclasses

import tensorflow as tf
from keras import layers

from mcmu_tf.networks.half_dense import HalfDense
from mcmu_tf.networks.noise import PooledDropout
from mcmu_tf.networks.winograd import WinogradConv2D, winograd_wins


@dataclasses.dataclass(frozen=True)
class Blocks:
    """`fast` swaps in layers that train faster on the same weights, but are not for saving.

    `is_half_on_cpu` says that XLA will compile them for a CPU, in bfloat16.
    """

    dropout: float
    fast: bool
    is_half_on_cpu: bool = False

    def convolve(self, x: tf.Tensor, filters: int, size: int = 3, stride: int = 1) -> tf.Tensor:
        suits = self.fast and (size, stride) == (3, 1) and winograd_wins(x.shape[1:], filters)
        layer = WinogradConv2D if suits else layers.Conv2D
        return layer(
            filters, size, stride, "same", use_bias=False, kernel_initializer="he_uniform"
        )(x)

    def normalise(self, x: tf.Tensor) -> tf.Tensor:
        is_replicated = tf.distribute.get_strategy().num_replicas_in_sync > 1
        can_fuse = self.fast and len(x.shape) == 4 and not is_replicated
        norm = _FusedBatchNorm if can_fuse else layers.BatchNormalization
        # The constants are PyTorch's, which the paper ran with.
        return norm(momentum=0.9, epsilon=1e-5, synchronized=is_replicated)(x)

    def activate(self, x: tf.Tensor) -> tf.Tensor:
        return layers.ReLU()(self.normalise(x))

    def dense(self, x: tf.Tensor, widths: list[int]) -> tf.Tensor:
        dense = HalfDense if self.is_half_on_cpu else layers.Dense
        dropout = PooledDropout if self.fast else layers.Dropout
        x = layers.Flatten()(x)
        for width in widths:
            x = self.activate(dense(width, use_bias=False)(x))
            x = dropout(self.dropout)(x)
        return x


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
