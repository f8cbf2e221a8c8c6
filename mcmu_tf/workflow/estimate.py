"""Estimates subgroups' class shares: reads the rows, and makes them add up to their totals."""

import dataclasses
import warnings
from typing import Any

import numpy as np
import polars as pl

from mcmu_tf.errors import InputError
from mcmu_tf.estimation.adjust import Adjuster
from mcmu_tf.estimation.fitted import FittedModel
from mcmu_tf.estimation.solver import solve_offsets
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

_NEARLY_ALL = 0.999  # of a set's weight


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
        fitted.fitted_columns,
    )
    totals = trained_totals(fitted) if new is None else _new_totals(new, rows)
    if new is not None:
        rows = rows._replace(offsets=adjuster.fit(logits, set_ids, weights, new))
    subgroups = Subgroups.of(
        by.levels(weights, sets, question.bands), set_ids, weights, question.versus
    )
    return estimate_table(_adding_up(rows, totals), subgroups, totals, fitted.priors.class_names)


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


def _new_totals(totals: Totals, rows: PredictedRows) -> SetTotals:
    """Rows that are fewer than a set's members are taken for a random sample of it."""
    sets = Grouping.of(totals, rows.set_ids, rows.weights)
    weights = np.bincount(rows.set_ids, rows.weights, len(totals.theta))
    sizes = weights / np.average(rows.repeats, weights=rows.weights)
    return SetTotals(sets.expected_shares(sizes), errors_of(sets, sizes), weights)


def _adding_up(rows: PredictedRows, totals: SetTotals) -> PredictedRows:
    """Refits the offset of each set that is here whole, and whose totals are exact.

    That changes nothing for the rows that the offset was fitted to, but these may be others.
    """
    in_hand = np.bincount(rows.set_ids, rows.weights, len(totals.shares))
    is_bound = (in_hand >= _NEARLY_ALL * totals.weights) & ~totals.errors.any(axis=1)
    if not (some := is_bound[rows.set_ids] & (rows.weights > 0)).any():
        return rows
    offsets = solve_offsets(
        rows.logits[some],
        rows.set_ids[some],
        totals.shares,
        rows.offsets,
        weights=rows.weights[some],
    )
    return rows._replace(offsets=offsets)
