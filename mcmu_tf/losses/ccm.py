"""The classifier-consistent method: predict each row's set, through its class."""

from functools import cached_property

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.losses.base import SetLoss


def set_evidence(log_p: tf.Tensor, log_ratio: tf.Tensor) -> tf.Tensor:
    """log p(set | x) − log ρ[set] = log Σ_j p_j · θ[set, j] / π_j (Eq. 2).

    Both arguments are b×k, and `log_ratio` is −inf where a prior is zero. Returns b values.
    """
    return tf.reduce_logsumexp(log_p + log_ratio, axis=-1)


@keras.saving.register_keras_serializable("mcmu_tf")
class CCMLoss(SetLoss):
    """−log p(set | x), Eq. 4 of the paper. Trains on `targets` or on plain set ids."""

    @cached_property
    def _log_rho(self) -> np.ndarray:
        # A set without training rows can still be validated on; it has no constant to add.
        return np.log(np.where(self.priors.rho > 0, self.priors.rho, 1)).astype(np.float32)

    def per_row(self, log_p: tf.Tensor, sets: tf.Tensor, rows: tf.Tensor | None) -> tf.Tensor:
        evidence = set_evidence(log_p, tf.gather(self.log_ratio, sets))
        return -tf.gather(self._log_rho, sets) - evidence
