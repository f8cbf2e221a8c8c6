"""Trains one recipe on all folds side by side, and stops by their pooled held-out score."""

import dataclasses
import time
from typing import Any

import keras
import numpy as np

from mcmu_tf.data.digest import digest_of
from mcmu_tf.data.spool import Compact, pieces
from mcmu_tf.problem import Problem
from mcmu_tf.selection.folds import Fold
from mcmu_tf.selection.scores import Judge
from mcmu_tf.selection.stopping import Kept, Stopper, check_epochs
from mcmu_tf.training.checkpoints import Checkpoints
from mcmu_tf.training.cluster import Cluster
from mcmu_tf.training.monitor import Monitor
from mcmu_tf.training.recipe import Recipe
from mcmu_tf.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class Harness:
    """What surrounds the trials. In each of its last `watched_epochs`, one classifies `watched`."""

    cluster: Cluster
    monitor: Monitor
    checkpoints: Checkpoints
    watched: Compact | None = None
    watched_epochs: int = 0


@dataclasses.dataclass(frozen=True)
class Curve:
    """The training loss and the held-out score, by epoch."""

    losses: dict[int, float]
    scores: dict[int, float]
    kept_epoch: int


@dataclasses.dataclass(frozen=True)
class Glimpse:
    """The classes predicted for the watched examples, after so many seconds of training."""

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
    glimpses: list[Glimpse]
    examples_per_second: float
    seconds: float  # across interruptions


def run_trial(
    problem: Problem, recipe: Recipe, folds: list[Fold], judge: Judge, harness: Harness, seed: int
) -> Trial:
    training = _Training(problem, recipe, folds, judge, harness, seed)
    training.resume()
    with harness.monitor.trial(recipe):
        return training.finish()


class _Training:
    """A trial under way. `_state` and `resume` cover all that changes as it goes."""

    def __init__(
        self,
        problem: Problem,
        recipe: Recipe,
        folds: list[Fold],
        judge: Judge,
        harness: Harness,
        seed: int,
    ) -> None:
        self.problem, self.recipe, self.folds = problem, recipe, folds
        self.judge, self.harness = judge, harness
        self.start_time = time.perf_counter()
        rows_per_epoch = max(len(fold.train) for fold in folds)
        self.trainer = Trainer(problem, recipe, rows_per_epoch, seed, harness.cluster)
        seeds = np.random.default_rng(seed).integers(2**31, size=len(folds)).tolist()
        self.runs = [self.trainer.start(f.train, s) for f, s in zip(folds, seeds, strict=True)]
        self.name = self._checkpoint_name(seed, judge.by_proportions)
        # With nothing held out the kind of score is never used, so a checkpoint of either will do.
        is_scored = any(len(fold.held_out) for fold in folds)
        self.other_name = (
            None if is_scored else self._checkpoint_name(seed, not judge.by_proportions)
        )
        self.stopper, self.epochs_to_check = Stopper(), check_epochs(recipe.epochs)
        self.checks: list[tuple[int, float, float | None]] = []  # epoch, loss, score
        self.glimpses: list[Glimpse] = []
        self.epoch, self.is_over = 0, False

    def resume(self) -> None:
        self.harness.cluster.check_same(self.name)
        state = self.harness.checkpoints.load(self.name)
        if state is None and self.other_name:
            state = self.harness.checkpoints.load(self.other_name)
        if state is None:
            return
        self.epoch, self.is_over, self.checks = state["epoch"], state["is_over"], state["checks"]
        self.stopper = Stopper.from_state(state["stopper"])
        self.glimpses = [Glimpse(**glimpse) for glimpse in state["glimpses"]]
        self.start_time -= state["seconds"]
        self.trainer.stack_seconds = state["stack_seconds"]
        for run, saved in zip(self.runs, state["runs"], strict=not self.is_over):
            self.trainer.restore(run, saved)
        self.harness.monitor.say(f"Resuming {self.recipe.name} from its checkpoint.")

    def finish(self) -> Trial:
        for check in self.checks:
            self.harness.monitor.epoch(*check)
        while not self.is_over:
            self._train_an_epoch()
        self.harness.checkpoints.save(self.name, self._state)
        kept = self.stopper.kept
        assert kept, "the first check always keeps its epoch"
        losses = {epoch: loss for epoch, loss, _ in self.checks}
        scores = {epoch: score for epoch, _, score in self.checks if score is not None}
        networks = [self.trainer.builder.for_serving(of_fold) for of_fold in kept.weights]
        curve, speed = Curve(losses, scores, kept.epoch), self.trainer.examples_per_second
        return Trial(self.recipe, networks, kept.logits, curve, self.glimpses, speed, self._seconds)

    @property
    def _seconds(self) -> float:
        return time.perf_counter() - self.start_time

    def _train_an_epoch(self) -> None:
        epoch, epochs = self.epoch + 1, self.recipe.epochs
        for run in self.runs:
            self.trainer.train(run, until_epoch=epoch, after_stack=self._save_if_due)
        has_stopped = all(run.is_finished for run in self.runs)
        if epoch > epochs - self.harness.watched_epochs:
            self._glimpse(epoch)
        if has_stopped or epoch in self.epochs_to_check:
            self._check(epoch)
        self.epoch = epoch
        self.is_over = has_stopped or epoch == epochs or self.stopper.has_given_up

    def _check(self, epoch: int) -> None:
        weights, parts = [], [np.zeros((0, self.problem.priors.num_classes), np.float32)]
        for fold, run in zip(self.folds, self.runs, strict=True):
            weights.append(self.trainer.weights(run))
            parts += [self.trainer.logits(run, x) for x in pieces(self.problem.x, fold.held_out)]
        logits = self.harness.cluster.agreed(np.concatenate(parts))
        set_ids = np.concatenate([self.problem.set_ids[fold.held_out] for fold in self.folds])
        gains = self.judge.best_scale(logits, set_ids)[1] if len(set_ids) else None
        self.stopper.consider(Kept(epoch, weights, logits), gains, self.judge.noise)
        loss = float(np.mean([run.losses[-1] for run in self.runs]))
        self.checks.append((epoch, loss, gains.mean if gains else None))
        self.harness.monitor.epoch(*self.checks[-1])

    def _glimpse(self, epoch: int) -> None:
        if (watched := self.harness.watched) is not None:
            seconds = self._seconds
            logits = np.sum([self.trainer.logits(run, watched) for run in self.runs], axis=0)
            self.glimpses.append(Glimpse(epoch, seconds, logits.argmax(axis=1).astype(np.int16)))
            self.start_time = time.perf_counter() - seconds  # looking is not training

    def _save_if_due(self) -> None:
        if self.harness.checkpoints.is_due:
            self.harness.checkpoints.save(self.name, self._state)

    def _state(self) -> dict[str, Any]:
        return {
            "epoch": self.epoch,
            "is_over": self.is_over,
            "checks": self.checks,
            "stopper": self.stopper.to_state(),
            "glimpses": [vars(glimpse) for glimpse in self.glimpses],
            "seconds": self._seconds,
            "stack_seconds": self.trainer.stack_seconds,
            "runs": [] if self.is_over else [self.trainer.snapshot(run) for run in self.runs],
        }

    def _checkpoint_name(self, seed: int, by_proportions: bool) -> str:
        """It holds a digest of all that the result depends on."""
        harness, weights = self.harness, self.trainer.weights(self.runs[-1])
        facts = {
            "data": self.problem.digest,
            "recipe": self.recipe.description(),
            "seed": int(seed),
            "shapes": [weight.shape for weight in weights],
            "by_proportions": bool(by_proportions),
            "replicas": harness.cluster.replicas,
            "watched_epochs": int(harness.watched_epochs),
        }
        if self.problem.encoding.variant:
            facts["features"] = self.problem.encoding.variant
        arrays: list[Compact] = [fold.held_out for fold in self.folds]
        if not isinstance(self.recipe.model, str):  # it may come with weights
            arrays += weights
        if harness.watched_epochs and harness.watched is not None:
            arrays.append(harness.watched)
        return f".checkpoint-{self.recipe.name}-{digest_of(facts, arrays)}"
