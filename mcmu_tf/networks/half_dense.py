"""A dense layer that trains in bfloat16 throughout, when XLA compiles it for a CPU."""

from collections.abc import Callable

import keras
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla


class HalfDense(keras.layers.Dense):
    """It has no bias. XLA would compute its kernel's gradient in float32, at half the speed."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return _product(inputs, tf.convert_to_tensor(self.kernel))


@tf.custom_gradient
def _product(x: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    def backward(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # The fast kernel takes no transposed left side, so xᵀ is laid out in memory first.
        # Without the barrier, XLA would fold that back into the product.
        (flat,) = xla.optimization_barrier(tf.reshape(tf.transpose(x), [-1]))
        of_kernel = tf.reshape(flat, [x.shape[1], -1]) @ upstream
        return tf.matmul(upstream, kernel, transpose_b=True), of_kernel

    return x @ kernel, backward
