"""The risk-consistent method: cross entropy against stored per-row class weights."""

import zlib
from collections.abc import Callable, MutableMapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from mcmu_tf.errors import InputError
from mcmu_tf.losses.ccm import CCMLoss
from mcmu_tf.losses.replicas import write_rows
from mcmu_tf.losses.targets import Targets


def posterior(log_p: tf.Tensor, log_ratio: tf.Tensor) -> tf.Tensor:
    """p(y | x, set) ∝ p(y | x) · θ[set] / π (Eq. 6). All three are b×k."""
    return tf.nn.softmax(log_p + log_ratio)


@keras.saving.register_keras_serializable("mcmu_tf")
class RCMLoss(CCMLoss):
    """The risk-consistent loss (Algorithm 2): a CCM warm-up, then Eq. 7 with stored weights.

    A training step reads its rows' weights, then rewrites them by Eq. 6 from that step's
    predictions. Train on `targets`. Plain set ids serve for validation, and give CCM's value.

    Args:
        priors: the sets' class proportions, in any form that `MCMUClassifier.fit` takes.
        set_ids: each training example's set: its row of a matrix, or its name in a table.
        warmup_epochs: how many times a row is trained with CCM before its weights take over.
        **kwargs: `from_logits` and the others of `CCMLoss`.

    Attributes:
        weights: the n×k table, which starts at each row's set priors.
        visits: how many times each row has been trained on.

    Example:
        >>> priors = {"north": {"owns": 80, "rents": 20}, "south": {"owns": 30, "rents": 70}}
        >>> loss = RCMLoss(priors, set_ids=["north", "north", "south", "south"])
        >>> loss.priors.class_names  # the order of the model's outputs
        ('owns', 'rents')
        >>> model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(2)])
        >>> model.compile("adam", loss)
        >>> history = model.fit(np.array([[0.0], [0.1], [0.9], [1.0]]), loss.targets, verbose=0)
    """

    recipe_options = ("warmup_epochs",)

    def __init__(
        self,
        priors: Any,
        set_ids: ArrayLike,
        *,
        warmup_epochs: int = 5,
        **kwargs: Any,
    ) -> None:
        super().__init__(priors, set_ids, **kwargs)
        self.warmup_epochs = warmup_epochs
        self._set_of_row = tf.constant(self.set_ids)
        self.weights = tf.Variable(tf.gather(self.theta, self.set_ids), trainable=False)
        # Counting by row keeps the warm-up exact whatever part of the rows an epoch covers.
        self.visits = tf.Variable(tf.zeros(len(self.set_ids)), trainable=False)

    @property
    def variables(self) -> list[tf.Variable]:
        return [*super().variables, self.weights, self.visits]

    def per_row(self, log_p: tf.Tensor, targets: Targets) -> tf.Tensor:
        ccm, sets, rows = super().per_row(log_p, targets), targets.sets, targets.rows
        if rows is None:
            return _when_trained(ccm, _refuse_plain_set_ids)
        stored, visits = tf.gather(self.weights, rows), tf.gather(self.visits, rows)
        rcm = -tf.reduce_sum(self._read(stored) * log_p, axis=-1)

        def rewrite() -> None:
            fresh = self._write(stored, posterior(log_p, tf.gather(self.log_ratio, sets)))
            # A float16 step that overflows is skipped, and must not poison the table.
            is_finite = tf.reduce_all(tf.math.is_finite(fresh), axis=-1, keepdims=True)
            write_rows(self.weights, rows, tf.where(is_finite, fresh, stored))
            write_rows(self.visits, rows, visits + 1)

        losses = tf.where(visits < self.warmup_epochs, ccm, self._after_warm_up(ccm, rcm))
        return _when_trained(losses, rewrite)

    def reset(self) -> None:
        """Forgets all training, so that the loss can serve a new model."""
        self.weights.assign(tf.gather(self.theta, self.set_ids))
        self.visits.assign(tf.zeros_like(self.visits))

    def save_own_variables(self, store: MutableMapping[str, Any]) -> None:
        store["weights"], store["visits"] = self.weights.numpy(), self.visits.numpy()
        store["checksum"] = self._checksum()

    def load_own_variables(self, store: MutableMapping[str, Any]) -> None:
        # `load_weights` also brings a model that was trained by another loss, or on other rows.
        if "checksum" in list(store.keys()) and np.array_equal(store["checksum"], self._checksum()):
            self.weights.assign(np.asarray(store["weights"]))
            self.visits.assign(np.asarray(store["visits"]))

    def _checksum(self) -> np.ndarray:
        return np.array([zlib.crc32(a.tobytes()) for a in (self.set_ids, self.theta.numpy())])

    def _knows(self, sets: tf.Tensor, rows: tf.Tensor | None) -> tf.Tensor:
        if rows is None:
            return super()._knows(sets, rows)
        nearest = tf.clip_by_value(rows, 0, len(self.set_ids) - 1)
        return (rows == nearest) & (sets == tf.gather(self._set_of_row, nearest))

    def _after_warm_up(self, ccm: tf.Tensor, rcm: tf.Tensor) -> tf.Tensor:
        return rcm

    def _read(self, stored: tf.Tensor) -> tf.Tensor:
        """The weights to train with."""
        return stored

    def _write(self, stored: tf.Tensor, fresh: tf.Tensor) -> tf.Tensor:
        """The weights to keep for the next epoch."""
        return fresh


def _when_trained(losses: tf.Tensor, action: Callable[[], None]) -> tf.Tensor:
    """Returns `losses`, and runs `action` when their gradient is taken.

    Keras tells a loss nothing of whether it trains or evaluates, but only training goes backward.
    """

    @tf.custom_gradient
    def identity(values: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        def backward(upstream: tf.Tensor) -> tf.Tensor:
            action()
            return upstream

        return tf.identity(values), backward

    return identity(losses)


def _refuse_plain_set_ids() -> None:
    raise InputError(
        "RCMLoss cannot train on plain set ids: it needs each row's index to find its stored "
        "weights. Call `model.fit(x, loss.targets)`, or use CCMLoss."
    )
