"""Labelled rows as one more term of any method's loss."""

import math

import numpy as np
import tensorflow as tf

from mcmu_tf.supervision.supervision import Labelled
from mcmu_tf.training.batches import EpochShape


class LabelledTerm:
    """Their cross entropy, in which each counts as much in an epoch as one unlabeled row."""

    def __init__(self, labelled: Labelled, shape: EpochShape) -> None:
        self._count = len(labelled.labels)
        order = np.random.default_rng(0).permutation(self._count)  # a file may be sorted by class
        self._x, self._labels = tf.constant(labelled.x[order]), tf.constant(labelled.labels[order])
        self.size = min(
            self._count, max(math.ceil(self._count / shape.steps), shape.batch_size // 4)
        )
        self._weight = self._count / self.size / (shape.steps * shape.batch_size)

    def rows_for(self, step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The examples and labels that join this step's batch."""
        rows = (tf.cast(step, tf.int64) * self.size + np.arange(self.size)) % self._count
        return tf.gather(self._x, rows), tf.gather(self._labels, rows)

    def loss(self, log_p: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return -self._weight * tf.reduce_sum(tf.gather(log_p, labels, batch_dims=1))
