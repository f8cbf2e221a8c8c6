"""A trial of a recipe that Newton's method can solve. It is too quick to need checkpoints."""

import dataclasses
import time

import numpy as np

from mcmu_tf.estimation.solver import solve_bias
from mcmu_tf.selection.folds import Fold
from mcmu_tf.selection.scores import Scorer
from mcmu_tf.selection.trial import Curve, Trial, TrialContext
from mcmu_tf.training.builder import NetworkBuilder
from mcmu_tf.training.problem import Problem
from mcmu_tf.training.recipe import Recipe
from mcmu_tf.training.tabulated import Tabulated


def solve_trial(
    problem: Problem, recipe: Recipe, folds: list[Fold], scorer: Scorer, context: TrialContext
) -> Trial:
    """The folds only give the score. Its one network is fitted to all the rows."""
    context.cluster.check_same(problem.digest)
    start, table, all_rows = time.perf_counter(), Tabulated(problem), np.arange(len(problem.x))
    solution, weights = table.solve(all_rows), table.weights_of(all_rows)
    passes = len(solution.losses)
    speed = passes * len(all_rows) / (time.perf_counter() - start)

    def centred(model: np.ndarray) -> np.ndarray:
        """The sets' effects are left behind, so the bias is moved to give π without them."""
        model[-1] += solve_bias(table.x @ model.astype(np.float32), problem.priors.pi, weights)
        return model.astype(np.float32)

    parts = [np.zeros((0, problem.priors.num_classes), np.float32)] + [
        table.x[table.line_of_row[fold.held_out]] @ centred(table.solve(fold.train).weights)
        for fold in folds
        if len(fold.held_out)
    ]
    logits = context.cluster.agreed(np.concatenate(parts))
    set_ids = np.concatenate([problem.set_ids[fold.held_out] for fold in folds])
    scores = {passes: scorer.best_scale(logits, set_ids)[1].mean} if len(set_ids) else {}
    curve = Curve(dict(enumerate(solution.losses, 1)), scores, passes)
    recipe = dataclasses.replace(recipe, epochs=passes, batch_size=len(all_rows))
    with context.monitor.trial(recipe):
        for number, loss in curve.losses.items():
            context.monitor.epoch(number, loss, scores.get(number))
    network = table.as_network(centred(solution.weights), NetworkBuilder(problem, recipe))
    return Trial(recipe, [network], logits, curve, [], speed, time.perf_counter() - start)
