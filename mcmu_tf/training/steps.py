"""The compiled inner loop: many optimizer steps in one call."""

import keras
import tensorflow as tf

from mcmu_tf.losses.base import SetLoss
from mcmu_tf.training.recipe import Recipe

_RAMP_SHARE = 0.05  # of the steps, while the rate rises to its peak


class Steps:
    """Trains `model` on stacks of batches, by `loss` and Adam."""

    def __init__(
        self,
        model: keras.Model,
        loss: SetLoss,
        recipe: Recipe,
        total_steps: int,
        *,
        jit_compile: bool,
    ) -> None:
        self.model, self.loss, self.weight_decay = model, loss, recipe.weight_decay
        self.optimizer = keras.optimizers.Adam(_learning_rate(recipe, total_steps), epsilon=1e-8)
        if recipe.precision == "mixed_float16":
            self.optimizer = keras.optimizers.LossScaleOptimizer(self.optimizer)
        self.optimizer.build(model.trainable_variables)  # else the first loss scale is a constant
        self.run = tf.function(self._run, jit_compile=jit_compile, autograph=False)

    @property
    def variables(self) -> list[tf.Variable]:
        """Everything that a step changes."""
        tracked = [*self.model.variables, *self.optimizer.variables]
        return [variable.value for variable in tracked] + self.loss.variables

    def _run(self, x: tf.Tensor, sets: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        """Takes a step for each entry of the first axis, and returns their mean finite loss."""

        def body(index: tf.Tensor, total: tf.Tensor, count: tf.Tensor) -> list[tf.Tensor]:
            loss = self._step(x[index], sets[index], rows[index])
            is_finite = tf.math.is_finite(loss)
            return [
                index + 1,
                total + tf.where(is_finite, loss, 0.0),
                count + tf.cast(is_finite, tf.float32),
            ]

        _, total, count = tf.while_loop(
            lambda index, *_: index < x.shape[0], body, [0, 0.0, 0.0], parallel_iterations=1
        )
        return total / count

    def _step(self, x: tf.Tensor, sets: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        variables = self.model.trainable_variables
        with tf.GradientTape() as tape:
            log_p = self.loss.log_probabilities(self.model(x, training=True))
            loss = tf.reduce_mean(self.loss.per_row(log_p, sets, rows))
            scaled = self.optimizer.scale_loss(loss + sum(self.model.losses))
        # Decay joins the gradient, as in the paper's Adam, so it takes the loss scale too.
        decay = self.optimizer.scale_loss(tf.constant(self.weight_decay, tf.float32))
        gradients = [
            gradient + decay * variable.value
            if self.weight_decay and variable.ndim > 1 and isinstance(gradient, tf.Tensor)
            else gradient
            for gradient, variable in zip(tape.gradient(scaled, variables), variables, strict=True)
        ]
        self.optimizer.apply(gradients, variables)
        return loss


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
