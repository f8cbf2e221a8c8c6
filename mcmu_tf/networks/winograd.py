"""Convolution of small, wide feature maps in fewer multiplications (Toom, Cook, Winograd).

A convolution is a product of polynomials. Evaluated at enough points, the image and the kernel
multiply point by point, and the result is interpolated. All of it is matrix products, so the
gradient gets the same saving.
"""

import functools

import keras
import numpy as np
import tensorflow as tf
from keras import layers

_LONGEST_SIDE = 8  # rounding errors more than double with each pixel, to about 4e-5 here
_LEAST_SAVING = 2  # a smaller one is lost in the extra passes over memory


def winograd_wins(shape: tuple[int, ...], filters: int) -> bool:
    """Whether to use it for a 3×3 convolution of maps of this height, width and depth."""
    # Half precision is too coarse for it, and a GPU's library makes this choice itself.
    if keras.config.dtype_policy().name != "float32" or tf.config.get_visible_devices("GPU"):
        return False
    height, width, channels = shape
    pixels, points = height * width, (height + 2) * (width + 2)
    products = points * (channels * filters + pixels * (channels + filters))
    saving = 9 * pixels * channels * filters / products
    return max(height, width) <= _LONGEST_SIDE and saving >= _LEAST_SAVING


class WinogradConv2D(layers.Conv2D):
    """The stock layer's weights and result, for a 3×3 kernel, stride 1 and "same" padding."""

    def convolution_op(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        height, width, channels = inputs.shape[1:]
        of_image, of_kernel, back = map(np.kron, _transforms(height), _transforms(width))
        points = len(of_image)
        pixels = tf.reshape(tf.transpose(inputs, [1, 2, 0, 3]), [height * width, -1])
        image = tf.reshape(tf.matmul(of_image, pixels), [points, -1, channels])
        kernel = tf.matmul(of_kernel, tf.reshape(kernel, [9, -1]))
        product = image @ tf.reshape(kernel, [points, channels, self.filters])
        pixels = tf.matmul(back, tf.reshape(product, [points, -1]))
        return tf.transpose(tf.reshape(pixels, [height, width, -1, self.filters]), [2, 0, 1, 3])


@functools.cache
def _transforms(side: int) -> list[np.ndarray]:
    """Along one axis: pixels to points, the kernel to points, and points back to pixels."""
    # Points spread round a half circle keep the interpolation well conditioned.
    angles = np.linspace(0, np.pi, side + 2, endpoint=False)[:, None]

    def evaluation(terms: int) -> np.ndarray:
        powers = np.arange(terms)
        return np.cos(angles) ** powers * np.sin(angles) ** powers[::-1]

    back = np.linalg.inv(evaluation(side + 2))[1:-1]
    return [m.astype(np.float32) for m in (evaluation(side), evaluation(3)[:, ::-1], back)]
