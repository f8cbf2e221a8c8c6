"""The compiled inner loop: many optimizer steps in one call."""

import contextlib
import functools
from collections.abc import Iterator

import keras
import tensorflow as tf
from tensorflow.python.framework import ops

from mcmu_tf.losses.base import SetLoss
from mcmu_tf.losses.replicas import on_whole_batch
from mcmu_tf.training.batches import Batch
from mcmu_tf.training.labelled import LabelledTerm
from mcmu_tf.training.muon import Muon
from mcmu_tf.training.recipe import Recipe

_RAMP_SHARE = 0.05  # of the steps, while the rate rises to its peak


class Steps:
    """Trains `model` on stacks of batches, under the current tf.distribute strategy."""

    def __init__(
        self,
        model: keras.Model,
        loss: SetLoss,
        recipe: Recipe,
        total_steps: int,
        labelled: LabelledTerm | None = None,
        *,
        jit_compile: bool,
    ) -> None:
        self.model, self.loss, self.weight_decay = model, loss, recipe.weight_decay
        self._labelled = labelled
        self._trained = [*model.trainable_variables, *loss.trainable_variables]
        self.strategy = tf.distribute.get_strategy()
        optimizer = Muon if recipe.optimizer == "muon" else keras.optimizers.Adam
        self.optimizer = optimizer(_learning_rate(recipe, total_steps), epsilon=1e-8)
        if recipe.precision == "mixed_float16":
            self.optimizer = keras.optimizers.LossScaleOptimizer(self.optimizer)
        self.optimizer.build(self._trained)  # else the first loss scale is a constant
        # With the bare method, TensorFlow takes each new trainer for a retrace, and warns.
        self._compiled = tf.function(
            functools.partial(self._run), jit_compile=jit_compile, autograph=False
        )

    @property
    def variables(self) -> list[tf.Variable]:
        """Everything that a step changes."""
        tracked = [*self.model.variables, *self.optimizer.variables]
        return [variable.value for variable in tracked] + self.loss.variables

    def run(self, stack: Batch) -> tf.Tensor:
        if self._compiled.experimental_get_tracing_count():
            return self._compiled(stack)
        with _custom_gradients_forgotten():
            return self._compiled(stack)

    def _run(self, stack: Batch) -> tf.Tensor:
        """Takes a step for each entry of the first axis, and returns their mean finite loss."""

        def body(index: tf.Tensor, total: tf.Tensor, count: tf.Tensor) -> list[tf.Tensor]:
            losses = self.strategy.run(self._step, (stack.select(index),))
            loss = self.strategy.reduce("sum", losses, axis=None)
            is_finite = tf.math.is_finite(loss)
            return [
                index + 1,
                total + tf.where(is_finite, loss, 0.0),
                count + tf.cast(is_finite, tf.float32),
            ]

        _, total, count = tf.while_loop(
            lambda index, *_: index < stack.x.shape[0], body, [0, 0.0, 0.0], parallel_iterations=1
        )
        return total / count

    def _step(self, batch: Batch) -> tf.Tensor:
        """A replica gets the whole batch, trains on its share, and returns its part of the loss."""
        variables, batch_size = self._trained, batch.x.shape[0]
        replicas = self.strategy.num_replicas_in_sync
        if replicas > 1:
            own = tf.distribute.get_replica_context().replica_id_in_sync_group
            batch = batch.select(slice(own, None, replicas))
        x, weights = batch.x, batch.targets.weights
        if self._labelled:  # in the same pass, so that batch norm treats all rows alike
            labelled_x, labels = self._labelled.rows_for(self.optimizer.iterations.value)
            x = tf.concat([x, labelled_x], axis=0)
        with tf.GradientTape() as tape:
            log_p, loss = self.loss.log_probabilities(self.model(x, training=True)), 0.0
            if self._labelled:
                log_p, of_labelled = log_p[: -self._labelled.size], log_p[-self._labelled.size :]
                loss = self._labelled.loss(of_labelled, labels) / replicas
            losses = on_whole_batch(self.loss.per_row, log_p, batch.targets)
            loss += tf.reduce_sum(losses if weights is None else weights * losses) / batch_size
            scaled = self.optimizer.scale_loss(loss + sum(self.model.losses) / replicas)
        # Decay joins the gradient, as in the paper's Adam, so it takes the loss scale too.
        decay = self.optimizer.scale_loss(tf.constant(self.weight_decay / replicas, tf.float32))
        gradients = [
            gradient + decay * variable.value
            if self.weight_decay and variable.ndim > 1 and isinstance(gradient, tf.Tensor)
            else gradient
            for gradient, variable in zip(tape.gradient(scaled, variables), variables, strict=True)
        ]
        if replicas > 1 and isinstance(self.optimizer, keras.optimizers.LossScaleOptimizer):
            gradients = _overflowing_together(gradients)
        self.optimizer.apply(gradients, variables)
        return loss


@contextlib.contextmanager
def _custom_gradients_forgotten() -> Iterator[None]:
    """TensorFlow lists each one for good, with its graph and variables. Only tracing needs it."""
    registry = ops.gradient_registry._registry
    before = set(registry)
    try:
        yield
    finally:
        for name in registry.keys() - before:
            if name.startswith("CustomGradient-"):
                del registry[name]


def _overflowing_together(gradients: list[tf.Tensor]) -> list[tf.Tensor]:
    """NaN on all replicas if any overflowed, since Keras skips a step by the first one alone."""
    context = tf.distribute.get_replica_context()
    zero_or_nan = context.all_reduce("sum", 0 * tf.linalg.global_norm(gradients))
    return [g + zero_or_nan if isinstance(g, tf.Tensor) else g for g in gradients]


def _learning_rate(
    recipe: Recipe, total_steps: int
) -> float | keras.optimizers.schedules.LearningRateSchedule:
    if recipe.schedule == "constant":
        return float(recipe.learning_rate)
    ramp = max(1, round(_RAMP_SHARE * total_steps))
    return keras.optimizers.schedules.CosineDecay(
        initial_learning_rate=recipe.learning_rate / ramp,
        decay_steps=max(1, total_steps - ramp),
        warmup_target=recipe.learning_rate,
        warmup_steps=ramp,
    )
