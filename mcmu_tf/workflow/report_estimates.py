"""The estimates that a run's report shows: by the columns that matter most to its model."""

import numpy as np
import polars as pl

from mcmu_tf.estimation.fitted import FittedModel
from mcmu_tf.options import EstimateOptions
from mcmu_tf.subgroups.definition import Levels, Subgroups
from mcmu_tf.subgroups.table import estimate_table
from mcmu_tf.workflow.predicted import predicted_rows, trained_totals
from mcmu_tf.workflow.prepare import Prepared

_MOST_COLUMNS = 3
_MOST_CLASSES = 50
_FEWEST_PEOPLE = 30  # a smaller subgroup's shares say little, and could single someone out


def estimates_for_report(
    prepared: Prepared, fitted: FittedModel, logits: np.ndarray, names: list[str]
) -> list[pl.DataFrame]:
    """`logits` are the training rows', and `names` their columns in order of importance."""
    stated, classes = prepared.stated, fitted.priors.class_names
    _, table, sampled = prepared.given
    if table is None or len(classes) > _MOST_CLASSES:
        return []
    weights = np.ones(len(sampled)) if stated.weights is None else stated.weights[sampled]
    repeats = np.ones(len(sampled)) if stated.repeats is None else stated.repeats[sampled]
    x, set_ids = prepared.problem.x[sampled], stated.set_ids[sampled]
    rows = predicted_rows(fitted, x, logits[sampled], set_ids, weights, repeats)
    # The sample of a long table stands for all of it.
    totals = trained_totals(fitted)
    if len(sampled) < len(logits):
        in_hand = np.bincount(rows.set_ids, weights, len(totals.shares))
        of_sampling = stated.weight_of_a_row / np.maximum(in_hand, 1e-9)[:, None]
        errors = totals.errors + of_sampling * totals.shares * (1 - totals.shares)
        totals = totals._replace(errors=errors, weights=in_hand)
    columns = prepared.problem.encoding.encoder.layer.columns
    plain = {column.name for column in columns if column.kind in ("number", "category")}
    estimates = []
    for name in [name for name in names if name in plain][:_MOST_COLUMNS]:
        levels = Levels.of_column(table, name, weights, EstimateOptions.bands)
        subgroups = Subgroups.of([levels], rows.set_ids, weights)
        people = np.bincount(subgroups.ids + 1, weights if stated.has_counts else None)[1:]
        is_shown = np.repeat(people >= _FEWEST_PEOPLE, len(classes))
        if is_shown.sum() > len(classes):
            estimates.append(estimate_table(rows, subgroups, totals, classes).filter(is_shown))
    return estimates
