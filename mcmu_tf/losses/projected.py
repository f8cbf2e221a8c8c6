"""RCM with weights that are averaged over epochs, sharpened, and held to each set's priors."""

import keras
import tensorflow as tf

from mcmu_tf.losses.rcm import RCMLoss

_TEMPERATURE = 0.7
_SINKHORN_ROUNDS = 5
_SLACK = 1.0  # rows; a tiny set cannot be expected to match its priors exactly


@keras.saving.register_keras_serializable("mcmu_tf")
class ProjectedRCMLoss(RCMLoss):
    """RCM that resists memorising the sets.

    Averaging keeps what the network believed before it could memorise a row, and sharpening
    commits to it. Alone, the two drift to the largest classes, so `end_epoch` rescales each
    set's weights until they add up to its priors.
    """

    momentum = 0.7

    def _read(self, stored: tf.Tensor) -> tf.Tensor:
        return _normalised(stored ** (1 / _TEMPERATURE))

    def _write(self, stored: tf.Tensor, fresh: tf.Tensor) -> tf.Tensor:
        return self.momentum * stored + (1 - self.momentum) * fresh

    def end_epoch(self, mean_loss: float) -> bool:
        self._project()
        return True

    @tf.function
    def _project(self) -> None:
        is_active = self.visits[:, None] >= max(self.warmup_epochs, 1)
        sharp = self._read(self.weights)
        weights = self.row_weights
        counts = 1.0 if weights is None else tf.cast(weights[:, None] / weights.mean(), tf.float32)
        for _ in range(_SINKHORN_ROUNDS):
            counted = tf.where(is_active, counts * sharp, 0.0)
            found = tf.math.unsorted_segment_sum(counted, self.set_ids, self.priors.num_sets)
            stated = self.theta * tf.reduce_sum(found, axis=1, keepdims=True)
            correction = (stated + _SLACK) / (found + _SLACK)
            sharp = _normalised(sharp * tf.gather(correction, self.set_ids))
        self.weights.assign(tf.where(is_active, _normalised(sharp**_TEMPERATURE), self.weights))


def _normalised(weights: tf.Tensor) -> tf.Tensor:
    return weights / tf.reduce_sum(weights, axis=-1, keepdims=True)
