"""Trains one recipe on all folds side by side, and stops by their pooled held-out score."""

import dataclasses
import math

import keras
import numpy as np

from mcmu_tf.problem import Problem
from mcmu_tf.selection.folds import Fold
from mcmu_tf.selection.scores import Judge
from mcmu_tf.training.monitor import Monitor
from mcmu_tf.training.recipe import Recipe
from mcmu_tf.training.trainer import Trainer

_CHECKS = 15
_PATIENCE = 8  # checks


@dataclasses.dataclass(frozen=True)
class Curve:
    """The training loss and the held-out score, by epoch."""

    losses: dict[int, float]
    scores: dict[int, float]
    kept_epoch: int


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    """A recipe's networks, and their logits for the rows that each held out, fold after fold."""

    recipe: Recipe
    networks: list[keras.Model]
    logits: np.ndarray
    curve: Curve
    examples_per_second: float


def run_trial(
    problem: Problem, recipe: Recipe, folds: list[Fold], judge: Judge, monitor: Monitor, seed: int
) -> Trial:
    trainer = Trainer(problem, recipe, max(len(fold.train) for fold in folds), seed)
    with monitor.trial(recipe):
        curve, weights, logits = _train_together(trainer, folds, judge, monitor, seed)
    networks = [trainer.plain_network(of_fold) for of_fold in weights]
    return Trial(recipe, networks, logits, curve, trainer.examples_per_second)


def _train_together(
    trainer: Trainer, folds: list[Fold], judge: Judge, monitor: Monitor, seed: int
) -> tuple[Curve, list[list[np.ndarray]], np.ndarray]:
    """Returns the latest weights that score within noise of the best, and their held-out logits.

    The best alone would often be a lucky early epoch, from before the rate has decayed.
    """
    problem = trainer.problem
    seeds = np.random.default_rng(seed).integers(2**31, size=len(folds)).tolist()
    runs = [trainer.start(fold.train, s) for fold, s in zip(folds, seeds, strict=True)]
    set_ids = np.concatenate([problem.set_ids[fold.held_out] for fold in folds])
    losses, scores, best, misses = {}, {}, None, 0
    for epoch in _checks(trainer.recipe.epochs):
        weights, parts = [], [np.zeros((0, problem.priors.num_classes), np.float32)]
        for fold, run in zip(folds, runs, strict=True):
            trainer.train(run, until_epoch=epoch)
            weights.append(trainer.weights(run))
            if len(fold.held_out):
                parts.append(trainer.logits(run, problem.x[fold.held_out]))
        logits = np.concatenate(parts)
        losses[epoch] = float(np.mean([run.losses[-1] for run in runs]))
        if len(set_ids):
            _, gains = judge.best_scale(logits, set_ids)
            scores[epoch] = gains.mean
            best = gains if best is None or gains.mean > best.mean else best
            misses = misses + 1 if best.lead(gains) > judge.noise else 0
        if not misses:
            kept_epoch, kept_weights, kept_logits = epoch, weights, logits
        monitor.epoch(epoch, losses[epoch], scores.get(epoch))
        if misses >= _PATIENCE or all(run.is_finished for run in runs):
            break
    return Curve(losses, scores, kept_epoch), kept_weights, kept_logits


def _checks(epochs: int) -> list[int]:
    """The epochs to score. They thin out, but a long run is watched as closely at its start."""
    checks = [1]
    while checks[-1] < epochs:
        checks.append(min(epochs, checks[-1] + math.ceil(min(checks[-1] / 3, epochs / _CHECKS))))
    return checks
