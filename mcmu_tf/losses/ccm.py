"""The classifier-consistent method: predict each row's set, through its class."""

from functools import cached_property

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.losses.base import SetLoss
from mcmu_tf.losses.targets import Targets


def set_evidence(log_p: tf.Tensor, log_ratio: tf.Tensor) -> tf.Tensor:
    """log p(set | x) − log ρ[set] = log Σ_j p_j · θ[set, j] / π_j (Eq. 2).

    Both arguments are b×k, and `log_ratio` is −inf where a prior is zero. Returns b values.
    """
    return tf.reduce_logsumexp(log_p + log_ratio, axis=-1)


@keras.saving.register_keras_serializable("mcmu_tf")
class CCMLoss(SetLoss):
    """The classifier-consistent loss: −log p(set | x), Eq. 4 of the paper.

    Train on `targets`, or on each row's index among the sets.

    Args:
        priors: the sets' class proportions, in any form that `MCMUClassifier.fit` takes.
        set_ids: each training example's set: its row of a matrix, or its name in a table.
        from_logits: whether the model returns logits or probabilities. By default, a batch
            whose rows are all non-negative and sum to 1 is taken for probabilities.
        **kwargs: as for `keras.losses.Loss`. The loss is float32 under every policy.

    Example:
        >>> loss = CCMLoss([[0.8, 0.2], [0.3, 0.7]], set_ids=[0, 0, 1, 1])
        >>> model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(2)])
        >>> model.compile("adam", loss)
        >>> history = model.fit(np.array([[0.0], [0.1], [0.9], [1.0]]), loss.targets, verbose=0)
    """

    @cached_property
    def _log_rho(self) -> np.ndarray:
        # A set without training rows can still be validated on; it has no constant to add.
        return np.log(np.where(self.priors.rho > 0, self.priors.rho, 1)).astype(np.float32)

    def per_row(self, log_p: tf.Tensor, targets: Targets) -> tf.Tensor:
        evidence = set_evidence(log_p, tf.gather(self.log_ratio, targets.sets))
        return -tf.gather(self._log_rho, targets.sets) - evidence
