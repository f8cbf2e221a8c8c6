"""The eager outer loop: trains networks by one recipe, some epochs at a time."""

import contextlib
import dataclasses
import random
import time
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.data.pipeline import EpochShape, surrogate_batches
from mcmu_tf.data.spool import Compact
from mcmu_tf.errors import DivergedError
from mcmu_tf.models.augment import averaged_with_mirror, build_augmentation, can_shift
from mcmu_tf.models.blocks import Blocks
from mcmu_tf.models.cnn import initialise_cnn
from mcmu_tf.models.inference import in_batches
from mcmu_tf.models.networks import build_network, copy_network, is_convolutional
from mcmu_tf.problem import Problem
from mcmu_tf.training import device
from mcmu_tf.training.cluster import Cluster
from mcmu_tf.training.recipe import Recipe
from mcmu_tf.training.steps import Steps

_BAGS_IN_A_BATCH = 16
_SMALLEST_BAG = 64
_WHITENING_VALUES = 250_000


@dataclasses.dataclass(eq=False)
class Run:
    """One network in training. `state` holds its variables while another has the trainer."""

    rows: np.ndarray
    seed: int
    state: list[tf.Tensor]
    losses: list[float] = dataclasses.field(default_factory=list)  # one for each epoch
    stack_losses: list[float] = dataclasses.field(default_factory=list)  # in the epoch under way
    is_finished: bool = False
    stacks: Iterator[tuple[tf.Tensor, ...]] | None = None


class Trainer:
    """Compiles once, then trains any number of networks in turn, on parts of the rows."""

    def __init__(
        self, problem: Problem, recipe: Recipe, rows_per_epoch: int, seed: int, cluster: Cluster
    ) -> None:
        device.keep_freed_memory()
        self.problem, self.recipe = problem, recipe
        self.shape = EpochShape.covering(rows_per_epoch, recipe.batch_size, problem.x[0].size)
        self.stack_seconds: list[float] = []
        with cluster.strategy.scope(), _seeded(seed):
            self.loss = recipe.build_loss(problem.priors, problem.set_ids)
            self._network = self._build_network(recipe.precision, fast=True)
            inputs = keras.Input(problem.x.shape[1:], dtype=problem.x.dtype.name)
            augmented = features = problem.preprocessing.features(inputs)
            for layer in build_augmentation(recipe.augment, problem.preprocessing.shape):
                augmented = layer(augmented)
            self._steps = Steps(
                keras.Model(inputs, self._network(augmented)),
                self.loss,
                recipe,
                total_steps=recipe.epochs * self.shape.steps,
                jit_compile=cluster.replicas == 1 and _compiles(problem, recipe),
            )
        served, loss = keras.Model(inputs, self._as_served(self._network)(features)), self.loss
        predict = tf.function(lambda x: loss.log_probabilities(served(x)), autograph=False)
        self._predict = predict.get_concrete_function(tf.TensorSpec(inputs.shape, inputs.dtype))
        self._fresh_state = self._read_state()
        self._current: Run | None = None

    @property
    def examples_per_second(self) -> float:
        """In the steady state: without the first call, which compiles, if there was another."""
        seconds = np.mean(self.stack_seconds[1:] or self.stack_seconds)
        return float(self.shape.steps_per_stack * self.shape.batch_size / seconds)

    def start(self, rows: np.ndarray, seed: int) -> Run:
        """A fresh network, to be trained on `rows`."""
        run = Run(rows, seed, self._fresh_state)
        self._switch_to(run)
        with _seeded(seed):
            fresh = self._build_network("float32")
        if self.recipe.model == "cnn":
            step = len(rows) * self.problem.x[0].size // _WHITENING_VALUES + 1
            sample = self.problem.preprocessing.features(self.problem.x[rows[::step]])
            initialise_cnn(fresh, np.asarray(sample))
        self._network.set_weights(fresh.get_weights())
        self.loss.restrict(rows)
        return run

    def train(
        self, run: Run, until_epoch: int, after_stack: Callable[[], None] = lambda: None
    ) -> None:
        """Whenever `after_stack` is called, `snapshot` gives a state to go on from."""
        while len(run.losses) < until_epoch and not run.is_finished:
            self._switch_to(run)
            run.stacks = run.stacks or self._open_stacks(run)
            start = time.perf_counter()
            run.stack_losses.append(float(self._steps.run(*next(run.stacks))))
            self.stack_seconds.append(time.perf_counter() - start)
            if len(run.stack_losses) == self.shape.stacks:
                self._end_epoch(run)
            after_stack()

    def snapshot(self, run: Run) -> dict[str, Any]:
        """The model, the optimizer, the loss's table, and the position in the data."""
        state = self._read_state() if run is self._current else run.state
        return {
            "variables": [np.asarray(value) for value in state],
            "losses": run.losses,
            "stack_losses": run.stack_losses,
            "is_finished": bool(run.is_finished),
        }

    def restore(self, run: Run, snapshot: dict[str, Any]) -> None:
        """Puts a newly started run where `snapshot` left it."""
        if run is self._current:
            self._current = None
        run.state, run.is_finished = snapshot["variables"], snapshot["is_finished"]
        run.losses, run.stack_losses = snapshot["losses"], snapshot["stack_losses"]

    def logits(self, run: Run, x: Compact) -> np.ndarray:
        """What the network now predicts for compact examples."""
        self._switch_to(run)
        return np.concatenate([self._predict(tf.constant(batch)) for batch in in_batches(x)])

    def weights(self, run: Run) -> list[np.ndarray]:
        self._switch_to(run)
        return self._network.get_weights()

    def plain_network(self, weights: list[np.ndarray]) -> keras.Model:
        """A network with these weights, in float32 and of stock layers, as serving needs."""
        network = self._build_network("float32")
        network.set_weights(weights)
        return self._as_served(network)

    def _as_served(self, network: keras.Model) -> keras.Model:
        is_image = len(self.problem.preprocessing.shape) == 3
        is_mirrored = (
            is_image and self.recipe.augment == "flip" and isinstance(self.recipe.model, str)
        )
        return averaged_with_mirror(network) if is_mirrored else network

    def _switch_to(self, run: Run) -> None:
        if run is not self._current:
            if self._current:
                self._current.state = self._read_state()
            for variable, value in zip(self._steps.variables, run.state, strict=True):
                variable.assign(value)
            self._current = run

    def _read_state(self) -> list[tf.Tensor]:
        return [variable.read_value() for variable in self._steps.variables]

    def _open_stacks(self, run: Run) -> Iterator[tuple[tf.Tensor, ...]]:
        bag_size = max(_SMALLEST_BAG, self.shape.batch_size // _BAGS_IN_A_BATCH)
        dataset = surrogate_batches(
            self.problem.x,
            self.problem.set_ids,
            run.rows,
            self.shape,
            bag_size=bag_size if self.loss.needs_bags and self.recipe.bags else 1,
            seed=run.seed,
            skip=len(run.losses) * self.shape.stacks + len(run.stack_losses),
        )
        return iter(dataset)

    def _end_epoch(self, run: Run) -> None:
        loss, run.stack_losses = float(np.mean(run.stack_losses)), []
        run.losses.append(loss)
        if not all(np.isfinite(values).all() for values in [np.array(loss), *self.weights(run)]):
            raise DivergedError(
                f"Training diverged by epoch {len(run.losses)}: the loss or the weights are no "
                f"longer finite. Try a learning rate below {self.recipe.learning_rate:g}."
            )
        run.is_finished = not self.loss.end_epoch(loss)

    def _build_network(self, precision: str, *, fast: bool = False) -> keras.Model:
        recipe, shape = self.recipe, self.problem.preprocessing.shape
        if not isinstance(recipe.model, str):
            return copy_network(recipe.model, shape)
        with device.precision_policy(precision):
            num_classes = self.problem.priors.num_classes
            blocks = Blocks(recipe.dropout, fast)
            return build_network(recipe.model, shape, num_classes, blocks, recipe.width)


def _compiles(problem: Problem, recipe: Recipe) -> bool:
    """Whether to use XLA. It may lack a user's layers, and does lack the op that turns images."""
    turns = recipe.augment == "auto" and can_shift(problem.preprocessing.shape)
    is_ours = isinstance(recipe.model, str)
    return is_ours and not turns and device.xla_wins(is_convolutional(recipe.model))


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Keras draws its layers' seeds from `random`. The caller's own sequence is put back."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
