"""Trains one recipe on all folds side by side, and stops by their pooled held-out score."""

import dataclasses
import math
import time
from typing import Any

import keras
import numpy as np

from mcmu_tf.estimation.solver import solve_bias
from mcmu_tf.selection.checkpoint_names import CheckpointNames
from mcmu_tf.selection.folds import Fold
from mcmu_tf.selection.scores import Scorer
from mcmu_tf.selection.stopping import KeptEpoch, Stopper, check_epochs
from mcmu_tf.storage.compact import CompactExamples, pieces
from mcmu_tf.training.builder import NetworkBuilder
from mcmu_tf.training.checkpoints import Checkpoints
from mcmu_tf.training.cluster import Cluster
from mcmu_tf.training.device import is_too_short_for_xla
from mcmu_tf.training.monitor import Monitor
from mcmu_tf.training.problem import Problem
from mcmu_tf.training.recipe import Recipe
from mcmu_tf.training.trainer import NetworkInTraining, Trainer

_ROWS_FOR_A_BIAS = 4000


@dataclasses.dataclass(frozen=True)
class TrialContext:
    """What all the trials of a run share.

    In each of its last `test_epochs`, a trial also predicts the examples `test_x`, for the report.
    """

    cluster: Cluster
    monitor: Monitor
    checkpoints: Checkpoints
    test_x: CompactExamples | None = None
    test_epochs: int = 0


@dataclasses.dataclass(frozen=True)
class Curve:
    """The training loss and the held-out score, by epoch."""

    losses: dict[int, float]
    scores: dict[int, float]
    kept_epoch: int


@dataclasses.dataclass(frozen=True)
class EpochPredictions:
    """The classes predicted for the test examples, after so many seconds of training."""

    epoch: int
    seconds: float
    classes: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """A recipe's networks, and their logits for the rows that each held out, fold after fold."""

    recipe: Recipe
    networks: list[keras.Model]
    logits: np.ndarray
    curve: Curve
    test_predictions: list[EpochPredictions]
    examples_per_second: float
    seconds: float  # across interruptions


def run_trial(
    problem: Problem,
    recipe: Recipe,
    folds: list[Fold],
    scorer: Scorer,
    context: TrialContext,
    seed: int,
) -> Trial:
    names = CheckpointNames(
        problem=problem,
        folds=folds,
        seed=seed,
        by_proportions=scorer.by_proportions,
        replicas=context.cluster.replicas,
        test_epochs=context.test_epochs,
        test_x=context.test_x,
    )
    recipe = _as_begun(recipe, names, context.checkpoints)
    recipe = _without_xla_if_short(recipe, problem, folds)
    training = _Training(problem, recipe, folds, scorer, context, seed, names)
    training.resume()
    with context.monitor.trial(recipe):
        return training.finish()


def _as_begun(recipe: Recipe, names: CheckpointNames, checkpoints: Checkpoints) -> Recipe:
    """Release 0.4.0 did not screen features. A run that it began is finished as it was begun."""
    if not recipe.screens_features:
        return recipe
    unscreened = dataclasses.replace(recipe, screens_features=False)
    builder = NetworkBuilder(names.problem, unscreened)
    weights = builder.first_weights(names.folds[0].train, names.seed)
    return unscreened if any(map(checkpoints.load, names.of(unscreened, weights))) else recipe


def _without_xla_if_short(recipe: Recipe, problem: Problem, folds: list[Fold]) -> Recipe:
    steps = recipe.epochs * sum(math.ceil(len(fold.train) / recipe.batch_size) for fold in folds)
    values = min(recipe.batch_size, len(problem.x)) * math.prod(problem.encoding.layout.shape)
    if recipe.network.is_light and is_too_short_for_xla(steps, values):
        return dataclasses.replace(recipe, xla=False)
    return recipe


class _Training:
    """A trial under way. `_state` and `resume` cover all that changes as it goes."""

    def __init__(
        self,
        problem: Problem,
        recipe: Recipe,
        folds: list[Fold],
        scorer: Scorer,
        context: TrialContext,
        seed: int,
        names: CheckpointNames,
    ) -> None:
        self.problem, self.recipe, self.folds = problem, recipe, folds
        self.scorer, self.context = scorer, context
        self.start_time = time.perf_counter()
        rows_per_epoch = max(len(fold.train) for fold in folds)
        self.trainer = Trainer(problem, recipe, rows_per_epoch, seed, context.cluster)
        seeds = np.random.default_rng(seed).integers(2**31, size=len(folds)).tolist()
        self.runs = [self.trainer.start(f.train, s) for f, s in zip(folds, seeds, strict=True)]
        self.name, *self.other_names = names.of(recipe, self.trainer.weights(self.runs[-1]))
        self.stopper, self.epochs_to_check = Stopper(), check_epochs(recipe.epochs)
        self.checks: list[tuple[int, float, float | None]] = []  # epoch, loss, score
        self.test_predictions: list[EpochPredictions] = []
        self.epoch, self.is_over = 0, False

    def resume(self) -> None:
        self.context.cluster.check_same(self.name)
        names = [self.name, *self.other_names]
        state = next(filter(None, map(self.context.checkpoints.load, names)), None)
        if state is None:
            return
        self.epoch, self.is_over, self.checks = state["epoch"], state["is_over"], state["checks"]
        self.stopper = Stopper.from_state(state["stopper"])
        self.test_predictions = [EpochPredictions(**each) for each in state["glimpses"]]
        self.start_time -= state["seconds"]
        self.trainer.stack_seconds = state["stack_seconds"]
        for run, saved in zip(self.runs, state["runs"], strict=not self.is_over):
            self.trainer.restore(run, saved)
        self.context.monitor.say(f"Resuming {self.recipe.name} from its checkpoint.")

    def finish(self) -> Trial:
        for check in self.checks:
            self.context.monitor.epoch(*check)
        while not self.is_over:
            self._train_an_epoch()
        self.context.checkpoints.save(self.name, self._state)
        kept = self.stopper.kept
        assert kept, "the first check always keeps its epoch"
        losses = {epoch: loss for epoch, loss, _ in self.checks}
        scores = {epoch: score for epoch, _, score in self.checks if score is not None}
        networks = [self.trainer.builder.for_serving(of_fold) for of_fold in kept.weights]
        curve, speed = Curve(losses, scores, kept.epoch), self.trainer.examples_per_second
        return Trial(
            self.recipe, networks, kept.logits, curve, self.test_predictions, speed, self._seconds
        )

    @property
    def _seconds(self) -> float:
        return time.perf_counter() - self.start_time

    def _train_an_epoch(self) -> None:
        epoch, epochs = self.epoch + 1, self.recipe.epochs
        for run in self.runs:
            self.trainer.train(run, until_epoch=epoch, after_stack=self._save_if_due)
        has_stopped = all(run.is_finished for run in self.runs)
        if epoch > epochs - self.context.test_epochs:
            self._predict_test_rows(epoch)
        if has_stopped or epoch in self.epochs_to_check:
            self._check(epoch)
        self.epoch = epoch
        self.is_over = has_stopped or epoch == epochs or self.stopper.has_given_up

    def _check(self, epoch: int) -> None:
        weights, parts = [], [np.zeros((0, self.problem.priors.num_classes), np.float32)]
        for fold, run in zip(self.folds, self.runs, strict=True):
            weights.append(self.trainer.weights(run))
            bias = self._bias(run) if self.scorer.by_proportions and fold.holds_out_sets else 0
            held_out = pieces(self.problem.x, fold.held_out)
            parts += [self.trainer.logits(run, x) + bias for x in held_out]
        logits = self.context.cluster.agreed(np.concatenate(parts))
        set_ids = np.concatenate([self.problem.set_ids[fold.held_out] for fold in self.folds])
        gains = self.scorer.best_scale(logits, set_ids)[1] if len(set_ids) else None
        # A model with a prior needs no stopping, least of all by a score that sees only part of
        # what it learns.
        may_stop = not (self.recipe.scales_features and self.problem.supervision.goes_beyond_sets)
        self.stopper.consider(
            KeptEpoch(epoch, weights, logits), gains if may_stop else None, self.scorer.noise
        )
        loss = float(np.mean([run.losses[-1] for run in self.runs]))
        self.checks.append((epoch, loss, gains.mean if gains else None))
        self.context.monitor.epoch(*self.checks[-1])

    def _bias(self, run: NetworkInTraining) -> np.ndarray:
        """Makes a network's mean prediction π, as the finished model's will be.

        Without sets rich in a class, a fold predicts too little of it for just those sets. With
        few sets, that alone would make it score below the blind guess, which knows π.
        """
        problem, weights = self.problem, self.problem.supervision.weights
        size = min(len(problem.x), _ROWS_FOR_A_BIAS)
        rows = np.random.default_rng(0).choice(len(problem.x), size, replace=False)
        logits = np.concatenate([self.trainer.logits(run, x) for x in pieces(problem.x, rows)])
        weights = None if weights is None else weights[rows] + 1e-12
        return solve_bias(logits, problem.priors.pi, weights).astype(np.float32)

    def _predict_test_rows(self, epoch: int) -> None:
        if (test_x := self.context.test_x) is not None:
            seconds = self._seconds
            logits = np.sum([self.trainer.logits(run, test_x) for run in self.runs], axis=0)
            self.test_predictions.append(
                EpochPredictions(epoch, seconds, logits.argmax(axis=1).astype(np.int16))
            )
            self.start_time = time.perf_counter() - seconds  # looking is not training

    def _save_if_due(self) -> None:
        if self.context.checkpoints.is_due:
            self.context.checkpoints.save(self.name, self._state)

    def _state(self) -> dict[str, Any]:
        return {
            "epoch": self.epoch,
            "is_over": self.is_over,
            "checks": self.checks,
            "stopper": self.stopper.to_state(),
            "glimpses": [vars(each) for each in self.test_predictions],
            "seconds": self._seconds,
            "stack_seconds": self.trainer.stack_seconds,
            "runs": [] if self.is_over else [self.trainer.snapshot(run) for run in self.runs],
        }
