"""Tries the candidate recipes, picks a model, and says why."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmu_tf.diagnostics.shift import Shift
from mcmu_tf.losses.registry import loss_class
from mcmu_tf.options import SelectionOptions, TrainingOptions
from mcmu_tf.selection.candidates import candidates, default_folds, short_then_long
from mcmu_tf.selection.ensemble import Ensemble
from mcmu_tf.selection.folds import holds_out_sets, make_folds
from mcmu_tf.selection.scores import Gains, Scorer
from mcmu_tf.selection.solved import solve_trial
from mcmu_tf.selection.trial import Trial, TrialContext, run_trial
from mcmu_tf.supervision.supervision import Labelled
from mcmu_tf.training import device
from mcmu_tf.training.problem import Problem
from mcmu_tf.training.recipe import Recipe

_ENOUGH_SETS = 20  # to trust a lead of one standard error; fewer need a larger lead
_FAR_BETTER = 1.3  # times another's score
_LABEL_NOISE = 1.5  # standard errors
CLEAR_LEAD = 2.0  # standard errors, over a blind guess


@dataclasses.dataclass(frozen=True)
class Search:
    trials: list[Trial]
    chosen: Ensemble
    scorer: Scorer
    held_out: str  # "sets", "rows" or "nothing"
    held_out_rows: np.ndarray
    is_validated: bool
    is_confirmed_by_labels: bool
    reasons: list[str]

    def summary(self) -> dict[str, Any]:
        """The outcome, as JSON values. Of an average, the details are its last trial's."""
        chosen, trial = self.chosen, self.chosen.trials[-1]
        return {
            "method": chosen.method,
            "model": chosen.model_name,
            "networks": len(chosen.networks),
            "epochs": int(trial.recipe.epochs),
            "kept_epoch": int(trial.curve.kept_epoch),
            "batch_size": int(trial.recipe.batch_size),
            "learning_rate": float(trial.recipe.learning_rate),
            "precision": trial.recipe.precision,
            "train_seconds": sum(each.seconds for each in self.trials),
            "examples_per_second": trial.examples_per_second,
            "held_out": self.held_out,
            "score": "proportions" if self.scorer.by_proportions else "likelihood",
            "held_out_score": chosen.gains and chosen.gains.mean,
        }


def search(
    problem: Problem,
    options: TrainingOptions,
    selection: SelectionOptions,
    shift: Shift,
    labelled: Labelled | None,
    context: TrialContext,
) -> Search:
    recipes = candidates(problem, options, shift, can_compare=selection.folds != 0)
    count = default_folds(problem, recipes) if selection.folds is None else selection.folds
    by_set = holds_out_sets(problem.priors, shift, loss_class(recipes[0].method))
    folds = make_folds(problem, count, by_set=by_set, seed=selection.seed)
    rows = np.concatenate([fold.held_out for fold in folds])
    held_out = "nothing" if not len(rows) else "sets" if by_set else "rows"
    # With no unseen set, nothing would expose a method that has learned the sets.
    is_validated = held_out == "sets" or (held_out == "rows" and not shift.matters)
    if not is_validated and labelled is None:
        recipes = [recipe for recipe in recipes if recipe.method == recipes[0].method]

    by_proportions = (
        shift.matters if selection.score_by == "auto" else selection.score_by == "proportions"
    )
    supervision = problem.supervision
    scorer = Scorer(
        problem.priors,
        by_proportions,
        None if supervision.weights is None else supervision.weights[rows],
        has_counts=supervision.has_counts,
        is_partial=supervision.goes_beyond_sets,
    )
    if held_out == "sets" and not by_proportions:
        # Where sets are alike, the chance bias of a fold's network would swamp its score.
        fold_of_row = np.repeat(np.arange(len(folds)), [len(fold.held_out) for fold in folds])
        scorer = dataclasses.replace(scorer, folds=fold_of_row)
    _announce(recipes, context)
    rounds = [recipes]
    if options.method == "auto" and is_validated and by_proportions:
        # This score is too noisy to stop a slow decline, so a longer run has to prove itself.
        rounds = short_then_long(problem, options, recipes)
    trials, ensembles = [], []
    for round_ in rounds:
        finished = [
            solve_trial(problem, recipe, folds, scorer, context)
            if recipe.optimizer == "newton"
            else run_trial(problem, recipe, folds, scorer, context, selection.seed)
            for recipe in round_
        ]
        trials += finished
        ensembles += _ensembles(finished, scorer, problem.set_ids[rows], bool(supervision.labelled))
    chosen = ensembles[0]
    if is_validated:
        chosen = ensembles[_first_unbeaten([each.gains for each in ensembles], scorer.noise)]
    reasons = [
        _explain_method(options, shift, recipes[0].method),
        _explain_scores(ensembles, held_out),
    ]
    is_confirmed = False
    if labelled is not None:
        ensembles.sort(key=lambda each: each is not chosen)
        retuned, gains = zip(*(c.recalibrated(problem, labelled) for c in ensembles), strict=True)
        winner = _first_unbeaten(gains, _LABEL_NOISE)
        chosen, effect = retuned[winner], "overruled" if winner else "confirmed"
        is_confirmed = gains[winner].lead() > CLEAR_LEAD
        reasons.append(
            f"The {len(labelled.x):,} labelled rows {effect} that choice, and set its confidence."
        )
    reasons.insert(0, _explain_choice(chosen))
    return Search(trials, chosen, scorer, held_out, rows, is_validated, is_confirmed, reasons)


def _announce(recipes: list[Recipe], context: TrialContext) -> None:
    if not (precisions := [recipe.precision for recipe in recipes if recipe.optimizer != "newton"]):
        context.monitor.say("Solving on the CPU, in float32.")
        return
    context.monitor.say(device.describe_devices(context.cluster.replicas, precisions))
    if device.has_idle_gpu():
        context.monitor.warn(device.IDLE_GPU)


def _ensembles(
    trials: list[Trial], scorer: Scorer, held_out_sets: np.ndarray, has_labels: bool
) -> list[Ensemble]:
    """The models to choose from, in order of preference: trials alone, or their averages."""
    lone = [Ensemble.alone(trial, scorer, held_out_sets) for trial in trials]
    same = [each for each in lone if each.method == lone[0].method]
    if len(lone) == 1 or not (first := lone[0].gains):
        return lone
    if trials[0].recipe.has_prior:
        if len(same) == 1 and not (scorer.by_proportions or scorer.is_partial):
            # With no shift, the counts and the paper's methods are all valid, and err differently.
            mixed = Ensemble.mixed(lone, scorer, held_out_sets)
            if trials[0] not in mixed.trials:  # a lead must be clear to displace the first
                return lone
            return [mixed, *(each for each in lone if each.trials != mixed.trials)]
        # A hidden layer joins the linear model only if it has earned its place.
        least = max(1, _ENOUGH_SETS / len(np.unique(held_out_sets)))
        earned = [each for each in same[1:] if each.gains and each.gains.lead(first) > least]
        if has_labels:  # it may memorise them, and the sets' score would not show the harm
            earned = [e for e in earned if e.gains and e.gains.mean > _FAR_BETTER * first.mean]
        same = [lone[0], *earned]
    elif not scorer.by_proportions:
        return lone
    # Proportions are too noisy to pick one network by, so those of one method are averaged.
    others = [each for each in lone if each.method != lone[0].method]
    return [Ensemble.mixed(same, scorer, held_out_sets) if len(same) > 1 else lone[0], *others]


def _first_unbeaten(scores: Sequence[Gains | None], clear_lead: float) -> int:
    winner = 0
    for index, score in enumerate(scores):
        if score and score.lead(scores[winner]) > clear_lead:
            winner = index
    return winner


def _explain_choice(chosen: Ensemble) -> str:
    count = len(chosen.networks)
    networks = f"the average of {count} networks, " if count > 1 else ""
    endings = dict.fromkeys(
        f"solved in {trial.recipe.epochs} passes"
        if trial.recipe.optimizer == "newton"
        else f"kept at epoch {trial.curve.kept_epoch} of {trial.recipe.epochs}"
        for trial in chosen.trials
    )
    trial = chosen.trials[-1]
    has_warm_up = "warmup_epochs" in loss_class(trial.recipe.method).recipe_options
    is_ccm = has_warm_up and trial.curve.kept_epoch <= trial.recipe.warmup_epochs
    return (
        f"Chose the method {chosen.method} with the model {chosen.model_name}: "
        f"{networks}{' and '.join(endings)}."
        + (" That is within the warm-up, so it was trained by CCM alone." if is_ccm else "")
    )


def _explain_method(options: TrainingOptions, shift: Shift, first: str) -> str:
    if options.method != "auto":
        return f"The method {options.method} was asked for."
    if shift.matters:
        return (
            f"Because the sets differ by more than their class mix, fitting their totals ({first}) "
            "is preferred to the paper's methods."
        )
    if loss_class(first).is_likelihood_of_totals:
        return (
            "Because the sets are nearly random, the rows are of few kinds, or the totals are more "
            f"than exact proportions, the likelihood of the totals ({first}) comes first."
        )
    return (
        "Because nothing showed the sets to differ by much more than their class mix, the "
        "paper's methods apply, and they learn more from each row than proportion matching."
    )


def _explain_scores(ensembles: list[Ensemble], held_out: str) -> str:
    scores = [f"{c.name} {c.gains.mean:.4f}" for c in ensembles if c.gains]
    if not scores:
        return "Nothing was held out, so the model was not validated, stopped early or calibrated."
    rule = " A later one must be clearly better to be chosen." if len(scores) > 1 else ""
    return f"Scores on held-out {held_out} (0 is a blind guess): {', '.join(scores)}.{rule}"
