"""Tries the candidate recipes, picks one, and says why."""

import dataclasses
from typing import Any

import keras
import numpy as np
import scipy.optimize

from mcmu_tf.diagnostics.shift import Shift
from mcmu_tf.models.inference import HEAD, assemble, run_in_batches
from mcmu_tf.problem import Problem
from mcmu_tf.selection.candidates import candidates, default_folds
from mcmu_tf.selection.folds import holds_out_sets, make_folds
from mcmu_tf.selection.scores import Gains, Judge, label_gains
from mcmu_tf.selection.trial import Trial, run_trial
from mcmu_tf.settings import Settings
from mcmu_tf.training.monitor import Monitor
from mcmu_tf.training.recipe import loss_class

_CLEAR_LEAD = 2.0  # standard errors
_SCALE_DOUBT = 0.35  # how far off, as a log, a scale found without labels tends to be


@dataclasses.dataclass(frozen=True)
class Labelled:
    """A few compact examples whose classes the user knows."""

    x: np.ndarray
    labels: np.ndarray


@dataclasses.dataclass(frozen=True)
class Search:
    trials: list[Trial]
    chosen: Trial
    judge: Judge
    held_out: str  # "sets", "rows" or "nothing"
    reasons: list[str]

    def summary(self) -> dict[str, Any]:
        """The outcome, as JSON values."""
        trial, recipe = self.chosen, self.chosen.recipe
        return {
            "method": recipe.method,
            "model": recipe.model_name,
            "networks": len(trial.networks),
            "epochs": int(recipe.epochs),
            "kept_epoch": int(trial.curve.kept_epoch),
            "batch_size": int(recipe.batch_size),
            "learning_rate": float(recipe.learning_rate),
            "precision": recipe.precision,
            "examples_per_second": trial.examples_per_second,
            "held_out": self.held_out,
            "score": "proportions" if self.judge.by_proportions else "likelihood",
            "held_out_score": trial.gains and trial.gains.mean,
        }


def search(
    problem: Problem, settings: Settings, shift: Shift, labelled: Labelled | None, monitor: Monitor
) -> Search:
    recipes = candidates(problem, settings, shift)
    count = default_folds(problem, recipes) if settings.folds is None else settings.folds
    by_set = holds_out_sets(problem, shift, needs_bags=loss_class(recipes[0].method).needs_bags)
    folds = make_folds(problem, count, by_set=by_set, seed=settings.seed)
    held_out = "nothing" if not len(folds[0].held_out) else "sets" if by_set else "rows"
    if labelled is None and (held_out == "nothing" or (shift.matters and not by_set)):
        # With no unseen set, nothing would expose a model that has learned the sets.
        recipes = recipes[:1]
    judge = Judge(problem.priors, by_proportions=shift.matters)
    trials = [run_trial(problem, r, folds, judge, monitor, settings.seed) for r in recipes]
    chosen = _first_unbeaten(trials, [trial.gains for trial in trials])
    reasons = [_explain_method(settings, shift), _explain_scores(trials, chosen, held_out)]
    if labelled is not None:
        chosen, reason = _consult_labels(problem, trials, chosen, labelled)
        reasons.append(reason)
    return Search(trials, chosen, judge, held_out, [_explain_choice(chosen), *reasons])


def build_model(problem: Problem, trial: Trial) -> keras.Model:
    return assemble(
        problem.preprocessing,
        trial.networks,
        trial.scale,
        trial.offset,
        returns_logits=isinstance(trial.recipe.model, str),
    )


def _first_unbeaten(trials: list[Trial], scores: list[Gains | None]) -> Trial:
    """A larger model must lead by one standard error; another kind of objective, by two."""
    chosen, to_beat = trials[0], scores[0]
    for trial, score in zip(trials[1:], scores[1:], strict=True):
        kinds = {loss_class(t.recipe.method).needs_bags for t in (trial, chosen)}
        if score and score.lead(to_beat) > (_CLEAR_LEAD if len(kinds) > 1 else 1):
            chosen, to_beat = trial, score
    return chosen


def _consult_labels(
    problem: Problem, trials: list[Trial], chosen: Trial, labelled: Labelled
) -> tuple[Trial, str]:
    """Lets labels overrule the choice and the temperature, as far as their number warrants."""
    ordered = sorted(trials, key=lambda trial: trial is not chosen)
    retuned = [_retune(problem, trial, labelled) for trial in ordered]
    best = _first_unbeaten([trial for trial, _ in retuned], [gains for _, gains in retuned])
    effect = "confirmed" if best is retuned[0][0] else "overruled"
    return best, f"The {len(labelled.labels):,} labelled rows {effect} that, and recalibrated it."


def _retune(problem: Problem, trial: Trial, labelled: Labelled) -> tuple[Trial, Gains]:
    logits = run_in_batches(build_model(problem, trial).get_layer(HEAD), labelled.x)
    centre = np.log(problem.priors.pi)

    def rescaled(values: np.ndarray, log_scale: float) -> np.ndarray:
        return np.exp(log_scale) * (values - centre) + centre

    def gains(log_scale: float) -> Gains:
        return label_gains(rescaled(logits, log_scale), labelled.labels, problem.priors.pi)

    change = scipy.optimize.minimize_scalar(
        lambda t: (t / _SCALE_DOUBT) ** 2 / 2 - gains(t).values.sum(), bounds=(-3, 3)
    ).x
    return dataclasses.replace(
        trial,
        scale=trial.scale * float(np.exp(change)),
        offset=rescaled(trial.offset, change),
        logits=rescaled(trial.logits, change),
    ), gains(change)


def _explain_choice(trial: Trial) -> str:
    recipe, count = trial.recipe, len(trial.networks)
    networks = f"the average of {count} networks, " if count > 1 else ""
    return (
        f"Chose the method {recipe.method} with the model {recipe.model_name}: "
        f"{networks}kept at epoch {trial.curve.kept_epoch} of {recipe.epochs}."
    )


def _explain_method(settings: Settings, shift: Shift) -> str:
    if settings.method != "auto":
        return f"The method {settings.method} was asked for."
    if shift.matters:
        return (
            "Because the sets differ by more than their class mix, proportion matching (blend) "
            "is preferred unless another method clearly predicts unseen sets better."
        )
    return (
        "Because nothing showed the sets to differ by much more than their class mix, the "
        "paper's methods apply, and they learn more from each row than proportion matching."
    )


def _explain_scores(trials: list[Trial], chosen: Trial, held_out: str) -> str:
    if chosen.gains is None:
        return "Nothing was held out, so the model was not validated, stopped early or calibrated."
    scores = ", ".join(f"{t.recipe.name} {t.gains.mean:.4f}" for t in trials if t.gains)
    rule = " A later one must be clearly better to be chosen." if len(trials) > 1 else ""
    return f"Scores on held-out {held_out} (0 is a blind guess): {scores}.{rule}"
