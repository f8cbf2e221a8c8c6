"""What every loss over unlabeled sets shares: priors, targets, input checks and saving."""

import base64
import zlib
from typing import Any, ClassVar, Self

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from mcmu_tf.errors import InputError
from mcmu_tf.io.arrays import as_names
from mcmu_tf.io.names import match_names
from mcmu_tf.io.totals.forms import read_totals
from mcmu_tf.io.totals.grid import TotalsRequest
from mcmu_tf.io.totals.table import PriorsSource
from mcmu_tf.losses.replicas import on_whole_batch
from mcmu_tf.losses.targets import Targets
from mcmu_tf.supervision.priors import Priors, as_set_ids
from mcmu_tf.supervision.supervision import Supervision

# Keras casts targets to float32, which is exact to 2**24, so a row index travels as two digits.
_INDEX_BASE = 2**16
_SUM_TOLERANCE = 0.02  # a bfloat16 softmax sums to 1 only this closely


class SetLoss(keras.losses.Loss):
    """A loss that needs only each row's set, and the sets' class priors.

    A subclass supplies one formula, `per_row`, and is listed in `registry.METHODS`.
    `CCMLoss` documents the arguments.
    """

    #: Whether the loss compares whole sets, so that a batch needs many rows from each set in it.
    needs_bags: ClassVar[bool] = False
    #: Whether it is the likelihood of all the totals. Then it uses margins and the totals' errors,
    #: its weight decay is a prior that the data can choose, and it is calibrated as trained.
    is_likelihood_of_totals: ClassVar[bool] = False
    #: The constructor's arguments that a training recipe fills in.
    recipe_options: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        priors: Any,
        set_ids: ArrayLike,
        *,
        from_logits: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.priors, self.set_ids = _matched(priors, set_ids)
        self.from_logits = from_logits
        self.row_weights: np.ndarray | None = None  # `model.fit` applies its own sample weights
        self.theta = tf.constant(self.priors.theta, tf.float32)
        self.log_ratio = tf.Variable(self.priors.log_ratio, dtype=tf.float32, trainable=False)

    @classmethod
    def for_supervision(cls, supervision: Supervision, **options: Any) -> Self:
        """For the custom loop."""
        loss = cls(supervision.priors, supervision.set_ids, **options)
        loss.row_weights = supervision.weights
        return loss

    @property
    def trainable_variables(self) -> list[keras.Variable]:
        """What the custom loop fits beside the network."""
        return []

    @property
    def targets(self) -> np.ndarray:
        """What to pass as `y`: n×3 integers that pack each row's set and index."""
        high, low = np.divmod(np.arange(len(self.set_ids), dtype=np.int32), _INDEX_BASE)
        return np.stack([self.set_ids, high, low], axis=1)

    @property
    def variables(self) -> list[tf.Variable]:
        """The state that belongs to one training run."""
        return [self.log_ratio]

    def per_row(self, log_p: tf.Tensor, targets: Targets) -> tf.Tensor:
        """Each row's loss, from the b×k log-probabilities of a batch of b rows."""
        raise NotImplementedError

    def restrict(self, rows: np.ndarray) -> None:
        """Prepares to train on just these rows, whose π may differ from that of all."""
        sizes = self._sizes(rows)
        pi = np.maximum(sizes @ self.priors.theta / sizes.sum(), 1e-12)
        self.log_ratio.assign(self.priors.log_ratio + np.log(self.priors.pi / pi))

    def _sizes(self, rows: np.ndarray) -> np.ndarray:
        """Each set's weight among these rows."""
        weights = None if self.row_weights is None else self.row_weights[rows]
        return np.bincount(self.set_ids[rows], weights, minlength=self.priors.num_sets)

    def end_epoch(self, mean_loss: float) -> bool:
        """Called by the custom loop between epochs. Returns whether training should go on."""
        return True

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        strategy = tf.distribute.get_strategy()
        is_replicated = strategy.num_replicas_in_sync > 1
        if is_replicated and not strategy.extended.variable_created_in_scope(self.log_ratio):
            raise InputError("Make the loss inside `strategy.scope()`, as you do the model.")
        log_p = self.log_probabilities(y_pred)
        sets, rows = _unpack(y_true)
        is_known = self._knows(sets, rows)
        message = (
            f"Unknown set or row. Pass set ids from 0 to {self.priors.num_sets - 1}, "
            "or the `targets` of this same loss."
        )
        with tf.control_dependencies([tf.Assert(tf.reduce_all(is_known), [message])]):
            losses = on_whole_batch(self.per_row, log_p, Targets(tf.identity(sets), rows))
        # XLA drops assertions and clamps indices, so there the NaN is what shows.
        return losses * tf.where(is_known, 1.0, np.nan)

    def _knows(self, sets: tf.Tensor, rows: tf.Tensor | None) -> tf.Tensor:
        return (sets >= 0) & (sets < self.priors.num_sets)

    def log_probabilities(self, outputs: tf.Tensor) -> tf.Tensor:
        """The model's b×k outputs as float32 log-probabilities."""
        if outputs.shape.rank != 2 or outputs.shape[1] not in (None, self.priors.num_classes):
            raise InputError(
                f"The priors have {self.priors.num_classes} classes, but the model's output has "
                f"shape {outputs.shape}. End it with `Dense({self.priors.num_classes})`."
            )
        return log_probabilities(outputs, self.from_logits)

    def get_config(self) -> dict[str, Any]:
        packed_ids = base64.b64encode(zlib.compress(self.set_ids.astype("<i4").tobytes(), 1))
        return {
            **super().get_config(),
            **{option: getattr(self, option) for option in self.recipe_options},
            "priors": self.priors.to_config(),
            "set_ids": packed_ids.decode(),
            "from_logits": self.from_logits,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        set_ids = np.frombuffer(zlib.decompress(base64.b64decode(config["set_ids"])), "<i4")
        return cls(**{**config, "priors": Priors(**config["priors"]), "set_ids": set_ids})


def log_probabilities(outputs: tf.Tensor, from_logits: bool | None = None) -> tf.Tensor:
    """Float32 log-probabilities from logits, from probabilities, or (None) from either."""
    outputs = tf.cast(outputs, tf.float32)
    if from_logits:
        return tf.nn.log_softmax(outputs)
    logs = tf.math.log(tf.maximum(outputs, 1e-20))
    if from_logits is None:
        sums_to_one = tf.abs(tf.reduce_sum(outputs, axis=1) - 1) < _SUM_TOLERANCE
        logs = tf.where(tf.reduce_all(sums_to_one) & tf.reduce_all(outputs >= 0), logs, outputs)
    return tf.nn.log_softmax(logs)


def _matched(priors: Any, set_ids: Any) -> tuple[Priors, np.ndarray]:
    """Checked priors, and each row's index among their sets."""
    if isinstance(priors, PriorsSource):
        sets = as_names(set_ids)
        totals = read_totals(priors, sets, TotalsRequest("`set_ids`"))
        # The user's model has its outputs in the order of a DataFrame's columns.
        columns = [str(name) for name in getattr(priors, "columns", ())]
        if set(totals.class_names) <= set(columns):
            totals = totals.with_classes(np.argsort([*map(columns.index, totals.class_names)]))
        ids = match_names(sets, totals.set_names, noun="set", source="`set_ids`")
        return Priors.from_set_ids(totals.theta, ids, totals.set_names, totals.class_names), ids
    if not isinstance(priors, Priors):
        priors = Priors.from_set_ids(priors, set_ids)
    elif np.asarray(set_ids).dtype.kind in "OUS":
        set_ids = match_names(as_names(set_ids), priors.set_names, noun="set", source="`set_ids`")
    return priors, as_set_ids(set_ids, priors.num_sets)


def _unpack(y_true: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None]:
    """Set ids and row indices from `targets`; set ids and None from plain set ids."""
    y_true = tf.cast(y_true, tf.int32)
    width = 1 if y_true.shape.rank == 1 else y_true.shape[-1]
    if width == 1:
        return tf.reshape(y_true, [-1]), None
    if width != 3:
        raise InputError(
            f"Expected `loss.targets` or one set id for each row. Received shape {y_true.shape}."
        )
    return y_true[:, 0], y_true[:, 1] * _INDEX_BASE + y_true[:, 2]
