"""The eager outer loop: trains networks by one recipe, some epochs at a time."""

import contextlib
import dataclasses
import random
import time
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.data.pipeline import EpochShape, surrogate_batches
from mcmu_tf.errors import DivergedError
from mcmu_tf.models.augment import build_augmentation
from mcmu_tf.models.inference import run_in_batches
from mcmu_tf.models.networks import build_network, copy_network, is_convolutional
from mcmu_tf.problem import Problem
from mcmu_tf.training import device
from mcmu_tf.training.recipe import Recipe
from mcmu_tf.training.steps import Steps

_BAGS_IN_A_BATCH = 16
_SMALLEST_BAG = 64


@dataclasses.dataclass(eq=False)
class Run:
    """One network in training. `state` holds its variables while another has the trainer."""

    stacks: Iterator[tuple[tf.Tensor, ...]]
    state: list[tf.Tensor]
    losses: list[float] = dataclasses.field(default_factory=list)  # one for each epoch
    is_finished: bool = False


class Trainer:
    """Compiles once, then trains any number of networks in turn, on parts of the rows."""

    def __init__(self, problem: Problem, recipe: Recipe, rows_per_epoch: int, seed: int) -> None:
        device.keep_freed_memory()
        self.problem, self.recipe = problem, recipe
        self.shape = EpochShape.covering(rows_per_epoch, recipe.batch_size, problem.x[0].size)
        self.loss = recipe.build_loss(problem.priors, problem.set_ids)
        with _seeded(seed):
            self._network = self._build_network(recipe.precision, fast=True)
            augment = build_augmentation(recipe.augment, problem.preprocessing.shape)
        inputs = keras.Input(problem.x.shape[1:], dtype=problem.x.dtype.name)
        features = augment(problem.preprocessing.features(inputs))
        self._model = keras.Model(inputs, self._network(features))
        self._steps = Steps(
            self._model,
            self.loss,
            recipe,
            total_steps=recipe.epochs * self.shape.steps,
            jit_compile=isinstance(recipe.model, str)  # a user's layers may not compile
            and device.xla_wins(is_convolutional(recipe.model)),
        )
        self._x = tf.constant(problem.x)
        self._fresh_state = self._read_state()
        self._current: Run | None = None
        self._stack_seconds: list[float] = []

    @property
    def examples_per_second(self) -> float:
        """In the steady state: without the first call, which compiles, if there was another."""
        seconds = np.mean(self._stack_seconds[1:] or self._stack_seconds)
        return float(self.shape.steps_per_stack * self.shape.batch_size / seconds)

    def start(self, rows: np.ndarray, seed: int) -> Run:
        """A fresh network, to be trained on `rows`."""
        bag_size = max(_SMALLEST_BAG, self.shape.batch_size // _BAGS_IN_A_BATCH)
        dataset = surrogate_batches(
            self._x,
            self.problem.set_ids,
            rows,
            self.shape,
            bag_size=bag_size if self.loss.needs_bags else 1,
            seed=seed,
        )
        run = Run(iter(dataset), self._fresh_state)
        self._switch_to(run)
        with _seeded(seed):
            self._network.set_weights(self._build_network("float32").get_weights())
        self.loss.restrict(rows)
        return run

    def train(self, run: Run, until_epoch: int) -> None:
        self._switch_to(run)
        while len(run.losses) < until_epoch and not run.is_finished:
            loss = float(np.mean([self._run_stack(run.stacks) for _ in range(self.shape.stacks)]))
            run.losses.append(loss)
            run.is_finished = not (np.isfinite(loss) and self.loss.end_epoch(loss))
        has_finite_weights = all(np.isfinite(weight).all() for weight in self.weights(run))
        if not (has_finite_weights and np.isfinite(run.losses).all()):
            raise DivergedError(
                f"Training diverged by epoch {len(run.losses)}: the loss or the weights are no "
                f"longer finite. Try a learning rate below {self.recipe.learning_rate:g}."
            )

    def logits(self, run: Run, x: np.ndarray) -> np.ndarray:
        """What the network now predicts for compact examples."""
        self._switch_to(run)
        return self.loss.log_probabilities(tf.constant(run_in_batches(self._model, x))).numpy()

    def weights(self, run: Run) -> list[np.ndarray]:
        self._switch_to(run)
        return self._network.get_weights()

    def plain_network(self, weights: list[np.ndarray]) -> keras.Model:
        """A network with these weights, in float32 and of stock layers, as serving needs."""
        network = self._build_network("float32")
        network.set_weights(weights)
        return network

    def _switch_to(self, run: Run) -> None:
        if run is not self._current:
            if self._current:
                self._current.state = self._read_state()
            for variable, value in zip(self._steps.variables, run.state, strict=True):
                variable.assign(value)
            self._current = run

    def _read_state(self) -> list[tf.Tensor]:
        return [variable.read_value() for variable in self._steps.variables]

    def _run_stack(self, stacks: Iterator[tuple[tf.Tensor, ...]]) -> float:
        start = time.perf_counter()
        loss = float(self._steps.run(*next(stacks)))
        self._stack_seconds.append(time.perf_counter() - start)
        return loss

    def _build_network(self, precision: str, *, fast: bool = False) -> keras.Model:
        recipe, shape = self.recipe, self.problem.preprocessing.shape
        if not isinstance(recipe.model, str):
            return copy_network(recipe.model, shape)
        with device.precision_policy(precision):
            num_classes = self.problem.priors.num_classes
            return build_network(recipe.model, shape, num_classes, recipe.dropout, fast=fast)


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Keras draws its layers' seeds from `random`. The caller's own sequence is put back."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
