"""Proportion matching: each set's mean prediction should equal its priors."""

from typing import Any

import keras
import tensorflow as tf

from mcmu_tf.losses.base import SetLoss
from mcmu_tf.losses.ccm import set_evidence
from mcmu_tf.losses.targets import Targets

_CCM_SHARE = 0.1


def proportion_gap(
    p: tf.Tensor, sets: tf.Tensor, theta: tf.Tensor, weights: Any = None
) -> tf.Tensor:
    """KL(θ[set] ‖ the mean of p over that set's rows), for each of the b rows of p (b×k)."""
    p = p if weights is None else p * (weights[:, None] + 1e-12)  # even if all in a set are 0
    sums = tf.gather(tf.math.unsorted_segment_sum(p, sets, theta.shape[0]), sets)
    mean = sums / tf.reduce_sum(sums, axis=-1, keepdims=True)
    stated = tf.gather(theta, sets)
    return tf.reduce_sum(tf.math.xlogy(stated, stated) - stated * tf.math.log(mean + 1e-12), -1)


@keras.saving.register_keras_serializable("mcmu_tf")
class PropLoss(SetLoss):
    """The gap between stated and predicted proportions, with each set weighted by its rows."""

    needs_bags = True

    def per_row(self, log_p: tf.Tensor, targets: Targets) -> tf.Tensor:
        return proportion_gap(tf.exp(log_p), targets.sets, self.theta, targets.weights)


@keras.saving.register_keras_serializable("mcmu_tf")
class BlendLoss(PropLoss):
    """Proportion matching with a little CCM.

    Matching keeps out features that tell the sets apart but do not track their priors. A few
    large sets leave it many solutions, and CCM's term picks among them.
    """

    def per_row(self, log_p: tf.Tensor, targets: Targets) -> tf.Tensor:
        evidence = set_evidence(log_p, tf.gather(self.log_ratio, targets.sets))
        return (1 - _CCM_SHARE) * super().per_row(log_p, targets) - _CCM_SHARE * evidence
