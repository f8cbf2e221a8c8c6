"""Estimates subgroups' class shares: reads the rows, and makes them add up to their totals."""

import dataclasses
import warnings
from typing import Any

import numpy as np
import polars as pl

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.estimation.adjust import Adjuster
from mcmu_tf.estimation.fitted import FittedModel
from mcmu_tf.estimation.solver import mean_predictions, solve_offsets
from mcmu_tf.estimation.trained_sets import errors_of
from mcmu_tf.io.examples import Examples
from mcmu_tf.io.schema import Schema
from mcmu_tf.io.totals.forms import describe_unmatched, match_sets
from mcmu_tf.options import EstimateOptions, check_options
from mcmu_tf.storage.compact import CompactExamples, collect, pieces
from mcmu_tf.storage.copies import find_equals
from mcmu_tf.subgroups.cells import PredictedRows, SetTotals
from mcmu_tf.subgroups.definition import Subgroups
from mcmu_tf.subgroups.table import estimate_table
from mcmu_tf.supervision.grouping import Grouping
from mcmu_tf.supervision.totals import Totals
from mcmu_tf.supervision.weights import are_counts
from mcmu_tf.workflow.by_columns import ByColumns

_ROUNDING = 0.005  # another processor may predict a little differently


@dataclasses.dataclass(frozen=True)
class Question:
    """The arguments of `MCMUClassifier.estimate`, and the option `weight_kind`."""

    x: Any
    by: Any
    set_ids: Any
    sample_weight: Any
    priors: Any
    versus: Any
    bands: int
    weight_kind: str


def estimate(fitted: FittedModel, question: Question, schema: Schema) -> pl.DataFrame:
    check_options(EstimateOptions(bands=question.bands))
    if question.bands == 1:
        raise InputError("`bands` must be 2 or more, or 0 to keep every value.")
    question, by = _as_in_training(question, fitted), ByColumns(question.by)
    chunks: list[np.ndarray] = []

    def keep(chunk: Examples, compact: CompactExamples) -> None:
        by.take(chunk)
        chunks.extend(pieces(compact))

    logits, sets, given, source = fitted.read_all(
        question.x, question.set_ids, question.sample_weight, schema.encoding, keep
    )
    x, adjuster = collect(chunks, len(logits)), Adjuster(fitted.priors, fitted.offsets, schema)
    if question.priors is None:
        new, set_ids = None, match_sets(sets, fitted.priors.set_names, source, schema)
    else:
        new, set_ids = adjuster.read(question.priors, sets, source)
    weights = (set_ids >= 0) * (1.0 if given is None else given)
    if (set_ids < 0).any():
        note = describe_unmatched(sets, set_ids, source)
        if not weights.any():
            raise InputError(f"{note}. Give rows from the sets of the priors.")
        warnings.warn(f"{note}, and are left out.", stacklevel=3)
    set_ids, kind = np.maximum(set_ids, 0), question.weight_kind
    if given is not None and kind == "auto":
        kind = "counts" if are_counts(given, find_equals(x), set_ids) else "survey"
    repeats = np.ones(len(x)) if kind == "counts" else weights
    rows = PredictedRows(
        x,
        fitted.features,
        logits,
        set_ids,
        fitted.set_offsets,
        weights,
        repeats,
        fitted.columns,
        fitted.metrics["method"] == "counts",
    )
    rows, totals = _with_totals(rows, new, fitted, source)
    columns = by.levels(weights, set_ids, question.bands)
    subgroups = Subgroups.of(columns, set_ids, weights, question.versus)
    return estimate_table(rows, subgroups, totals, fitted.priors.class_names)


def trained_totals(fitted: FittedModel) -> SetTotals:
    theta, sets = fitted.priors.theta, fitted.sets
    if sets is None:
        return SetTotals(theta, 0 * theta, fitted.priors.sizes)
    return SetTotals(theta, np.broadcast_to(sets.errors, theta.shape), sets.weights)


def _as_in_training(question: Question, fitted: FittedModel) -> Question:
    """Fills in the columns that were left out. To forget the weights would give a wrong answer."""
    if fitted.sets is None:
        return question
    naming, set_ids, weights = fitted.sets.naming, question.set_ids, question.sample_weight
    if weights is None and naming.is_weighted and not (weights := naming.weight_column):
        raise InputError(
            "This model was trained on rows with weights. Give those weights here too, or a "
            "weight of 1 for each row."
        )
    set_ids = (naming.set_columns or None) if set_ids is None else set_ids
    return dataclasses.replace(question, set_ids=set_ids, sample_weight=weights)


def _with_totals(
    rows: PredictedRows, new: Totals | None, fitted: FittedModel, source: str
) -> tuple[PredictedRows, SetTotals]:
    """The totals that describe these rows, and the offsets that go with them."""
    adjuster, totals = Adjuster(fitted.priors, fitted.offsets), trained_totals(fitted)
    set_ids = rows.set_ids if new is None else adjuster.trained_as(new)[rows.set_ids]
    if fitted.sets is None and new is None:  # an older format knows too little to check the rows
        return _adding_up(rows, totals), totals
    if fitted.sets and (set_ids >= 0).all():
        as_trained = rows._replace(set_ids=set_ids)
        if not len(strangers := _sets_with_other_rows(as_trained, totals)):
            return as_trained, totals
    if new is None:
        names = quoted(fitted.priors.set_names[index] for index in strangers)
        raise InputError(
            f"In set {names}, {source} has other rows or weights than the model was trained on, so "
            "its totals may not describe them. Give totals that do, as `priors`."
        )
    # Rows that are fewer than a set's members are taken for a random sample of it.
    sets = Grouping.of(new, rows.set_ids, rows.weights)
    weights = np.bincount(rows.set_ids, rows.weights, len(new.theta))
    sizes = weights / np.average(rows.repeats, weights=rows.weights)
    totals = SetTotals(sets.expected_shares(sizes), errors_of(sets, sizes), weights)
    if (sets.coverage < 1).any():
        warnings.warn(
            f"The totals count more people than {source} holds, so its rows are taken for a random "
            "sample. If they were picked by any column, the estimate is wrong: give all the rows.",
            stacklevel=4,
        )
    offsets = adjuster.fit(rows.logits, rows.set_ids, rows.weights, new)
    return _adding_up(rows._replace(offsets=offsets), totals), totals


def _sets_with_other_rows(rows: PredictedRows, totals: SetTotals) -> np.ndarray:
    """Those with more weight than in training, or with as much and yet other predictions."""
    in_hand = np.bincount(rows.set_ids, rows.weights, len(totals.shares))
    logits = rows.logits + rows.offsets[rows.set_ids]
    predicted = mean_predictions(logits, rows.set_ids, len(in_hand), rows.weights)[0]
    is_off = (np.abs(predicted - totals.shares) > _ROUNDING).any(axis=1)
    is_heavier = in_hand > (1 + _ROUNDING) * totals.weights
    return np.flatnonzero(is_heavier | (is_off & _must_add_up(in_hand, totals)))


def _must_add_up(in_hand: np.ndarray, totals: SetTotals) -> np.ndarray:
    """For each set, whether it is here whole, and its totals are exact."""
    return (in_hand >= (1 - 1e-6) * totals.weights) & ~totals.errors.any(axis=1)


def _adding_up(rows: PredictedRows, totals: SetTotals) -> PredictedRows:
    in_hand = np.bincount(rows.set_ids, rows.weights, len(totals.shares))
    if not (some := _must_add_up(in_hand, totals)[rows.set_ids] & (rows.weights > 0)).any():
        return rows
    logits, set_ids, weights = rows.logits[some], rows.set_ids[some], rows.weights[some]
    return rows._replace(
        offsets=solve_offsets(logits, set_ids, totals.shares, rows.offsets, 0, weights)
    )
