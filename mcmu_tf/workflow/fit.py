"""Trains on prepared input, and finishes the chosen model."""

import dataclasses
from typing import Any

import numpy as np

from mcmu_tf.diagnostics.evaluation import Evaluation
from mcmu_tf.errors import DivergedError
from mcmu_tf.estimation.fitted import FittedModel
from mcmu_tf.estimation.offsets import SetOffsets
from mcmu_tf.estimation.trained_sets import TrainedSets
from mcmu_tf.networks.head import assemble, run_once
from mcmu_tf.options import Options, SelectionOptions, TrainingOptions
from mcmu_tf.report.facts import Facts
from mcmu_tf.selection.search import Search, search
from mcmu_tf.selection.trial import Trial, TrialContext
from mcmu_tf.training.checkpoints import discard
from mcmu_tf.training.device import lack_of_memory_explained
from mcmu_tf.workflow.prepare import Prepared
from mcmu_tf.workflow.report_estimates import estimates_for_report


def fit(prepared: Prepared, options: Options, context: TrialContext) -> tuple[FittedModel, Facts]:
    """The model, and what its report shows."""
    problem, diagnosis, test = prepared.problem, prepared.diagnosis, prepared.test
    parts = options.part(TrainingOptions), options.part(SelectionOptions)
    try:
        with context.cluster.lost_workers_explained(), lack_of_memory_explained():
            found = search(problem, *parts, diagnosis.shift, prepared.validation, context)
    except DivergedError:
        discard(context.checkpoints.used)  # going on would only diverge again
        raise
    fitted, logits = _finish(prepared, found, options.count_noise)
    evaluation = None
    if test:
        evaluation = Evaluation.of(fitted.predictor(test.x), test.labels, test.weights)
        fitted.metrics.update(evaluation.to_metrics(fitted.priors.class_names))
        if options.test_epochs:
            fitted.metrics.update(_by_epoch(found.chosen.trials, test.labels, evaluation.accuracy))
    facts = Facts.gather(
        problem, prepared.stated, prepared.notes, diagnosis, found, fitted.predictor, evaluation
    )
    fitted.metrics.update(verdict=facts.level, verdict_text=facts.headline)
    columns = [name for name, _ in facts.importance]
    estimates = estimates_for_report(prepared, fitted, logits, columns)
    return fitted, dataclasses.replace(facts, estimates=estimates)


def _finish(
    prepared: Prepared, found: Search, count_noise: float
) -> tuple[FittedModel, np.ndarray]:
    """The chosen model, agreeing with the totals overall and in each set; and the rows' logits."""
    problem, stated, chosen = prepared.problem, prepared.stated, found.chosen
    if found.held_out == "nothing":  # the user asked for the network exactly as it was trained
        logits = run_once(chosen.build_head(problem), problem.x)
    else:
        chosen, logits = chosen.centred(problem)
    offsets = SetOffsets.fit(logits, stated, count_noise)
    model = assemble(problem.encoding, chosen.build_head(problem))
    profile = problem.encoding.encoder.profile
    sets = TrainedSets.of(prepared.given.naming, stated)
    return FittedModel(model, stated.priors, found.summary(), offsets, profile, sets), logits


def _by_epoch(trials: list[Trial], labels: np.ndarray, final: float) -> dict[str, Any]:
    """The paper's measure, the mean over the last epochs, if those end in the chosen model."""
    trial = trials[-1]
    curve = [
        {"epoch": g.epoch, "seconds": g.seconds, "accuracy": float(np.mean(g.classes == labels))}
        for g in trial.test_predictions
    ]
    ends_in_model = len(trials) == 1 and curve and trial.curve.kept_epoch == trial.recipe.epochs
    mean = float(np.mean([point["accuracy"] for point in curve])) if ends_in_model else final
    return {"mean_test_accuracy": mean, "test_curve": curve}
