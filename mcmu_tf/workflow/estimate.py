"""Estimates subgroups' class shares: reads the rows, and makes them add up to their totals."""

import dataclasses
from typing import Any

import numpy as np
import polars as pl

from mcmu_tf.errors import InputError
from mcmu_tf.estimation.adjust import Adjuster
from mcmu_tf.estimation.fitted import FittedModel
from mcmu_tf.io.examples import Examples
from mcmu_tf.io.schema import Schema
from mcmu_tf.io.totals.forms import match_sets, matched_rows
from mcmu_tf.options import EstimateOptions, check_options
from mcmu_tf.storage.compact import CompactExamples, collect, pieces
from mcmu_tf.storage.copies import find_equals
from mcmu_tf.subgroups.definition import Subgroups
from mcmu_tf.subgroups.table import estimate_table
from mcmu_tf.supervision.weights import are_counts
from mcmu_tf.workflow.by_columns import ByColumns
from mcmu_tf.workflow.predicted import predicted_rows, with_totals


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
    is_kept = matched_rows(sets, set_ids, given, source)
    has_counts = given is not None and are_counts(
        given[is_kept], question.weight_kind, find_equals(x)[is_kept], set_ids[is_kept]
    )
    # A row that is left out stays in line with its values of `by`, in set 0 and with no weight.
    set_ids, weights = np.maximum(set_ids, 0), is_kept * (1.0 if given is None else given)
    repeats = np.ones(len(x)) if has_counts else weights
    rows = predicted_rows(fitted, x, logits, set_ids, weights, repeats)
    rows, totals = with_totals(rows, new, fitted, source)
    columns = by.levels(weights, set_ids, question.bands)
    subgroups = Subgroups.of(columns, set_ids, weights, question.versus)
    return estimate_table(rows, subgroups, totals, fitted.priors.class_names)


def _as_in_training(question: Question, fitted: FittedModel) -> Question:
    """Fills in the columns that were left out. To forget the weights would give a wrong answer."""
    if fitted.sets is None:
        return question
    naming, set_ids, weights = fitted.sets.naming, question.set_ids, question.sample_weight
    if weights is None and naming.is_weighted:
        if not naming.weight_column:
            raise InputError(
                "This model was trained on rows with weights. Give those weights here too, or a "
                "weight of 1 for each row."
            )
        weights = naming.weight_column
    set_ids = (naming.set_columns or None) if set_ids is None else set_ids
    return dataclasses.replace(question, set_ids=set_ids, sample_weight=weights)
