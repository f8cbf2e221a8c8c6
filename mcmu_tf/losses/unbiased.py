"""The unbiased risk estimator of Tang et al. (2022), and the baselines that repair it.

Each is a function of a whole batch. With i a set and j a class:

    W[i, j] = π[j] · pinv(θ)[j, i]
    R[i, j] = the mean cross entropy of set i's rows against class j
    U = Σ W · R
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.errors import InputError
from mcmu_tf.losses.base import SetLoss
from mcmu_tf.losses.targets import Targets

_FLOOD_LEVEL = 0.05
_PRR_SHARE = 0.5  # c and s, as their authors set them
_PRR_ASCENT = 5.0


@keras.saving.register_keras_serializable("mcmu_tf")
class UnbiasedLoss(SetLoss):
    """U. Its expectation is the true risk, but a flexible model drives it below zero."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.coefficients = tf.Variable(self._coefficients(self.priors.sizes), trainable=False)

    @property
    def variables(self) -> list[tf.Variable]:
        return [*super().variables, self.coefficients]

    def restrict(self, rows: np.ndarray) -> None:
        super().restrict(rows)
        self.coefficients.assign(self._coefficients(self._sizes(rows)))

    def _coefficients(self, sizes: np.ndarray) -> np.ndarray:
        """W, for sets with these numbers of rows. A set without rows must not be counted on."""
        theta = self.priors.theta * (sizes > 0)[:, None]
        return (sizes @ theta / sizes.sum() * np.linalg.pinv(theta).T).astype(np.float32)

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tf.Tensor:
        if sample_weight is not None:
            raise InputError(f"{type(self).__name__} scores whole batches, and takes no weights.")
        return super().__call__(y_true, y_pred)

    def per_row(self, log_p: tf.Tensor, targets: Targets) -> tf.Tensor:
        return tf.fill(tf.shape(targets.sets), self._of_batch(log_p, targets))

    def _of_batch(self, log_p: tf.Tensor, targets: Targets) -> tf.Tensor:
        return tf.reduce_sum(self._class_risks(log_p, targets))

    def _class_risks(self, log_p: tf.Tensor, targets: Targets) -> tf.Tensor:
        return tf.reduce_sum(self.coefficients * self._by_set(-log_p, targets), axis=0)

    def _by_set(self, values: tf.Tensor, targets: Targets) -> tf.Tensor:
        """m×k means of b×k values, and 0 for a set that the batch lacks."""
        sets, count = targets.sets, self.priors.num_sets
        if targets.weights is None:
            return tf.math.unsorted_segment_mean(values, sets, count)
        weights = targets.weights[:, None]
        sums = tf.math.unsorted_segment_sum(weights * values, sets, count)
        return tf.math.divide_no_nan(sums, tf.math.unsorted_segment_sum(weights, sets, count))


@keras.saving.register_keras_serializable("mcmu_tf")
class UStopLoss(UnbiasedLoss):
    """U, until an epoch's risk is negative. In `model.fit`, stopping is left to a callback."""

    def end_epoch(self, mean_loss: float) -> bool:
        return mean_loss >= 0


@keras.saving.register_keras_serializable("mcmu_tf")
class UCorrectLoss(UnbiasedLoss):
    """Σ_j |Σ_i W · R|: no class's risk can be negative."""

    def _of_batch(self, log_p: tf.Tensor, targets: Targets) -> tf.Tensor:
        return tf.reduce_sum(tf.abs(self._class_risks(log_p, targets)))


@keras.saving.register_keras_serializable("mcmu_tf")
class UFloodLoss(UnbiasedLoss):
    """|U − level| + level: below the level, training climbs back."""

    def _of_batch(self, log_p: tf.Tensor, targets: Targets) -> tf.Tensor:
        return tf.abs(super()._of_batch(log_p, targets) - _FLOOD_LEVEL) + _FLOOD_LEVEL


@keras.saving.register_keras_serializable("mcmu_tf")
class UPRRLoss(UnbiasedLoss):
    """(1 − c) · U + c · Σ |W| · λ · (R − b), with b = 1 − θ.

    λ is −s where fewer than b of a set's rows are predicted to be another class, and else 1.
    """

    def _of_batch(self, log_p: tf.Tensor, targets: Targets) -> tf.Tensor:
        predicted = tf.one_hot(tf.argmax(log_p, axis=1), self.priors.num_classes)
        level = 1 - self.theta
        direction = tf.where(self._by_set(1 - predicted, targets) < level, -_PRR_ASCENT, 1.0)
        is_present = self._by_set(tf.ones_like(log_p), targets)
        excess = is_present * (self._by_set(-log_p, targets) - level)
        penalty = tf.reduce_sum(tf.abs(self.coefficients) * direction * excess)
        return (1 - _PRR_SHARE) * super()._of_batch(log_p, targets) + _PRR_SHARE * penalty
