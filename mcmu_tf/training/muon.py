"""Muon (Jordan et al., 2024) for hidden kernels, and Adam for the rest.

Keras has a Muon, but it leaves convolutions to Adam.
"""

import functools
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

_RATE_FACTOR = 2.5  # Muon's rate over Adam's
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_ROUNDS = 3


def orthogonalised(matrix: tf.Tensor) -> tf.Tensor:
    """The same singular vectors, with all but the tiniest singular values brought near 1."""
    matrix /= tf.norm(matrix) + 1e-12
    a, b, c = _NEWTON_SCHULZ
    # A kernel is tall, so the rounds work on its small Gram matrix, and their product on it once.
    gram = tf.matmul(matrix, matrix, transpose_a=True)
    factors: list[tf.Tensor] = []
    for _ in range(_ROUNDS):
        if factors:
            gram = factors[-1] @ gram @ factors[-1]
        factors.append(a * tf.eye(gram.shape[0]) + b * gram + c * gram @ gram)
    return matrix @ functools.reduce(tf.matmul, factors)


class Muon(keras.optimizers.Adam):
    """Turns each hidden kernel by an angle of about the rate, and keeps its norm.

    Batch norm makes a kernel's norm irrelevant, and holding it fixed keeps steps from shrinking.
    """

    # Keras has no public way for a subclass to find a variable's slots, so this uses the
    # underscored ones that Adam itself uses.
    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        # The effects of bins go straight to the logits, like the last kernel.
        kernels = [
            variable for variable in variables if variable.ndim > 1 and variable.name != "effects"
        ]
        self._hidden = {self._get_variable_index(kernel) for kernel in kernels[:-1]}

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        index = self._get_variable_index(variable)
        if index not in self._hidden:
            super().update_step(gradient, variable, learning_rate)
            return
        gradient, width = tf.convert_to_tensor(gradient), variable.shape[-1]
        momentum = self.beta_1 * self._momentums[index] + gradient
        direction = orthogonalised(tf.reshape(gradient + self.beta_1 * momentum, [-1, width]))
        norm = tf.norm(variable)
        step = _RATE_FACTOR * learning_rate * norm / width**0.5
        turned = variable - step * tf.reshape(direction, variable.shape)
        self.assign(self._momentums[index], momentum)
        self.assign(variable, turned * tf.math.divide_no_nan(norm, tf.norm(turned)))
