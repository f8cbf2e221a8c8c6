"""The eager outer loop: trains networks by one recipe, some epochs at a time."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from mcmu_tf.errors import DivergedError
from mcmu_tf.networks.head import in_batches
from mcmu_tf.storage.compact import CompactExamples
from mcmu_tf.training.batches import Batch, EpochShape, stacks_of_batches
from mcmu_tf.training.builder import NetworkBuilder
from mcmu_tf.training.cluster import Cluster
from mcmu_tf.training.labelled import LabelledTerm
from mcmu_tf.training.problem import Problem
from mcmu_tf.training.recipe import Recipe
from mcmu_tf.training.steps import Steps

_BAGS_IN_A_BATCH = 16
_FEWEST_BAGS = 8
_USUAL_BAG = 64
_PROBED_ROWS = 16


@dataclasses.dataclass(eq=False)
class NetworkInTraining:
    """`state` holds its variables while the trainer's own are busy with another network."""

    rows: np.ndarray
    seed: int
    state: list[tf.Tensor]
    losses: list[float] = dataclasses.field(default_factory=list)  # one for each epoch
    stack_losses: list[float] = dataclasses.field(default_factory=list)  # in the epoch under way
    is_finished: bool = False
    stacks: Iterator[Batch] | None = None


class Trainer:
    """Compiles once, then trains any number of networks in turn, on parts of the rows."""

    def __init__(
        self, problem: Problem, recipe: Recipe, rows_per_epoch: int, seed: int, cluster: Cluster
    ) -> None:
        self.problem, self.recipe = problem, recipe
        self.shape = EpochShape.covering(rows_per_epoch, recipe.batch_size, problem.x[0].size)
        self.stack_seconds: list[float] = []
        self.builder = NetworkBuilder(problem, recipe)
        with cluster.strategy.scope():
            self.loss = loss = recipe.build_loss(problem.supervision)
            self._network, trained, predictor = self.builder.for_training(seed)
            total_steps = recipe.epochs * self.shape.steps
            jit_compile = self.builder.suits_xla
            labelled = problem.supervision.labelled
            term = LabelledTerm(labelled, self.shape) if labelled else None
            self._steps = Steps(trained, loss, recipe, total_steps, term, jit_compile=jit_compile)
        self._predict = in_batches(
            lambda x: loss.log_probabilities(predictor(x)),
            problem.x.shape[1:],
            problem.x.dtype.name,
        )
        self._fresh_state = self._read_state()
        self._current: NetworkInTraining | None = None

    @property
    def examples_per_second(self) -> float:
        """In the steady state: without the first call, which compiles, if there was another."""
        seconds = np.mean(self.stack_seconds[1:] or self.stack_seconds)
        return float(self.shape.steps_per_stack * self.shape.batch_size / seconds)

    def start(self, rows: np.ndarray, seed: int) -> NetworkInTraining:
        """A fresh network, to be trained on `rows`."""
        run = NetworkInTraining(rows, seed, self._fresh_state)
        self._switch_to(run)
        self._network.set_weights(self.builder.first_weights(rows, seed))
        self.loss.restrict(rows)
        return run

    def train(
        self,
        run: NetworkInTraining,
        until_epoch: int,
        after_stack: Callable[[], None] = lambda: None,
    ) -> None:
        """Whenever `after_stack` is called, `snapshot` gives a state to go on from."""
        while len(run.losses) < until_epoch and not run.is_finished:
            self._switch_to(run)
            run.stacks = run.stacks or self._open_stacks(run)
            start = time.perf_counter()
            run.stack_losses.append(float(self._steps.run(next(run.stacks))))
            self.stack_seconds.append(time.perf_counter() - start)
            if len(run.stack_losses) == self.shape.stacks:
                self._end_epoch(run)
            after_stack()

    def snapshot(self, run: NetworkInTraining) -> dict[str, Any]:
        """The model, the optimizer, the loss's table, and the position in the data."""
        state = self._read_state() if run is self._current else run.state
        return {
            "variables": [np.asarray(value) for value in state],
            "losses": run.losses,
            "stack_losses": run.stack_losses,
            "is_finished": bool(run.is_finished),
        }

    def restore(self, run: NetworkInTraining, snapshot: dict[str, Any]) -> None:
        """Puts a newly started run where `snapshot` left it."""
        started, saved = self.snapshot(run)["variables"], snapshot["variables"]
        if run is self._current:
            self._current = None
        # Format 1 lacks the unbiased losses' last variable, which `start` has just worked out.
        run.state, run.is_finished = saved + started[len(saved) :], snapshot["is_finished"]
        run.losses, run.stack_losses = snapshot["losses"], snapshot["stack_losses"]

    def logits(self, run: NetworkInTraining, x: CompactExamples) -> np.ndarray:
        """What the network now predicts for compact examples."""
        self._switch_to(run)
        return self._predict(x)

    def weights(self, run: NetworkInTraining) -> list[np.ndarray]:
        self._switch_to(run)
        return self._network.get_weights()

    def _switch_to(self, run: NetworkInTraining) -> None:
        if run is not self._current:
            if self._current:
                self._current.state = self._read_state()
            for variable, value in zip(self._steps.variables, run.state, strict=True):
                variable.assign(value)
            self._current = run

    def _read_state(self) -> list[tf.Tensor]:
        return [variable.read_value() for variable in self._steps.variables]

    def _open_stacks(self, run: NetworkInTraining) -> Iterator[Batch]:
        bag_size = max(_USUAL_BAG, self.shape.batch_size // _BAGS_IN_A_BATCH)
        # In a batch of one or two sets, batch norm would remove what tells the sets apart.
        bag_size = min(bag_size, max(2, self.recipe.batch_size // _FEWEST_BAGS))
        weights = self.problem.supervision.weights
        has_bags = self.loss.needs_bags and self.recipe.bags
        if self.loss.is_likelihood_of_totals:
            # It takes each row for evidence, so an epoch must not count any twice.
            weights = np.ones(len(self.problem.x), np.float32) if weights is None else weights
            has_bags &= self.shape.steps > 1
        dataset = stacks_of_batches(
            self.problem.x,
            self.problem.set_ids,
            run.rows,
            self.shape,
            bag_size=bag_size if has_bags else 1,
            seed=run.seed,
            skip=len(run.losses) * self.shape.stacks + len(run.stack_losses),
            weights=None if weights is None else weights / weights.mean(),
        )
        return iter(dataset)

    def _end_epoch(self, run: NetworkInTraining) -> None:
        loss, run.stack_losses = float(np.mean(run.stack_losses)), []
        run.losses.append(loss)
        # Finite weights can still be large enough for the outputs to overflow.
        outputs = self.logits(run, self.problem.x[run.rows[:_PROBED_ROWS]])
        if not all(np.isfinite(v).all() for v in [np.array(loss), outputs, *self.weights(run)]):
            raise DivergedError(
                f"Training diverged by epoch {len(run.losses)}: its numbers are no longer "
                f"finite. Try a learning rate below {self.recipe.learning_rate:g}."
            )
        run.is_finished = not self.loss.end_epoch(loss)
