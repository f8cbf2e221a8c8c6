"""Everything that a report shows. It holds summaries only, never a row of the data."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
import polars as pl
import scipy.special

from mcmu_tf.diagnostics.evaluation import Evaluation
from mcmu_tf.diagnostics.verdict import Diagnosis
from mcmu_tf.estimation.solver import mean_predictions
from mcmu_tf.networks.head import Predictor
from mcmu_tf.selection.search import CLEAR_LEAD, Search
from mcmu_tf.selection.trial import Curve
from mcmu_tf.supervision.priors import Priors
from mcmu_tf.supervision.supervision import Supervision
from mcmu_tf.training.problem import Problem

_SAMPLE_VALUES = 200_000
_CONFIDENCE_BINS = 20


@dataclasses.dataclass(frozen=True)
class Facts:
    """
    Attributes:
        level, headline: the verdict after training; the level is "good", "caution" or "poor".
        findings: the check's sentences.
        reasons: sentences on what was chosen, and why.
        notes: sentences on how the input was read.
        curves: each candidate's learning curve by its name; the first `num_chosen` were chosen.
        held_out: "sets", "rows" (some of each set's) or "nothing".
        predicted: m×k mean held-out probabilities, NaN for a set with no held-out row.
        held_out_sizes: m; the held-out rows of each set.
        confidence: the share of rows whose top probability is in each twentieth of 0 to 1.
        importance: (feature, mean probability that moves when it is shuffled), largest first.
        evaluation: on labelled test rows, if there were any.
        estimates: the class shares of subgroups, by each of a table's most important columns.
    """

    level: str
    headline: str
    findings: list[str]
    reasons: list[str]
    notes: list[str]
    priors: Priors
    curves: dict[str, Curve]
    num_chosen: int
    held_out: str
    predicted: np.ndarray
    held_out_sizes: np.ndarray
    confidence: np.ndarray
    importance: list[tuple[str, float]]
    evaluation: Evaluation | None
    estimates: Sequence[pl.DataFrame] = ()

    @classmethod
    def gather(
        cls,
        problem: Problem,
        stated: Supervision,
        notes: list[str],
        diagnosis: Diagnosis,
        search: Search,
        predict: Predictor,
        evaluation: Evaluation | None,
    ) -> Self:
        rng, chosen = np.random.default_rng(0), search.chosen
        size = int(np.clip(_SAMPLE_VALUES // problem.x[0].size, 100, 2000))
        sample = problem.x[rng.permutation(stated.typical_rows(rng))[:size]]
        logits = chosen.logits if len(chosen.logits) else predict(sample)
        top = scipy.special.softmax(logits, axis=1).max(axis=1)
        priors, held_out_sets = stated.priors, stated.set_ids[search.held_out_rows]
        weights = search.scorer.weights if len(chosen.logits) else None
        density, _ = np.histogram(top, _CONFIDENCE_BINS, (0, 1), density=True, weights=weights)
        trials = sorted(search.trials, key=lambda trial: trial not in chosen.trials)
        level, headline = _verdict(diagnosis, search)
        return cls(
            level=level,
            headline=headline,
            findings=diagnosis.findings,
            reasons=search.reasons,
            notes=notes,
            priors=priors,
            curves={trial.recipe.name: trial.curve for trial in trials},
            num_chosen=len(chosen.trials),
            held_out=search.held_out,
            predicted=mean_predictions(chosen.logits, held_out_sets, priors.num_sets, weights)[0],
            held_out_sizes=stated.sizes(stated.sets, search.held_out_rows),
            confidence=density / _CONFIDENCE_BINS,
            importance=_importance(problem, predict, sample, rng),
            evaluation=evaluation,
        )


def _verdict(diagnosis: Diagnosis, search: Search) -> tuple[str, str]:
    """The check's verdict, in the light of training."""
    gains, unseen = search.chosen.gains, f"held-out {search.held_out}"
    has_failed = gains is not None and not gains.lead() >= CLEAR_LEAD  # a NaN fails too
    if (has_failed or not search.is_validated) and diagnosis.has_further_signal:
        return "caution", (
            "The features predict the margins or the labelled rows, but the sets cannot validate "
            "this model. Check it on other labelled rows."
        )
    if has_failed:
        return "poor", (
            f"Do not rely on this model: on {unseen} it did not clearly beat always answering "
            "the overall class proportions."
        )
    if not search.is_validated:
        return _unvalidated_verdict(diagnosis, search)
    if diagnosis.level == "poor":
        return "caution", f"{diagnosis.headline} Yet the model beats a blind guess on {unseen}."
    return diagnosis.level, f"{diagnosis.headline} The model beats a blind guess on {unseen}."


def _unvalidated_verdict(diagnosis: Diagnosis, search: Search) -> tuple[str, str]:
    if search.is_confirmed_by_labels:
        return "caution", f"{diagnosis.headline} The model beats a blind guess on labelled rows."
    gains = search.chosen.gains
    cause = "there are too few sets to hold any out" if gains else "nothing was held out"
    if diagnosis.shift.matters:
        doubt = "The sets differ by more than their class mix, so it may have learned the sets."
    elif diagnosis.level == "poor":
        doubt = diagnosis.headline
    else:
        return "caution", f"Not validated, because {cause}. {diagnosis.headline}"
    return "poor", f"Do not rely on this model. Not validated, because {cause}. {doubt}"


def _importance(
    problem: Problem, predict: Predictor, sample: np.ndarray, rng: np.random.Generator
) -> list[tuple[str, float]]:
    def probabilities(x: np.ndarray) -> np.ndarray:
        return scipy.special.softmax(predict(x), axis=1)

    parts = problem.encoding.parts
    original, shuffled = probabilities(sample), rng.permutation(sample)
    moved = []
    for index, name in enumerate(parts.names):
        changed = probabilities(np.where(parts.of_compact == index, shuffled, sample))
        moved.append((name, float(np.abs(changed - original).sum(axis=1).mean() / 2)))
    return sorted(moved, key=lambda pair: -pair[1])
