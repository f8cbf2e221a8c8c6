"""A model's predictions for the rows of an estimate, and the totals that they must add up to."""

import warnings

import numpy as np

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.estimation.adjust import Adjuster
from mcmu_tf.estimation.fitted import FittedModel
from mcmu_tf.estimation.solver import mean_predictions, solve_offsets
from mcmu_tf.estimation.trained_sets import errors_of
from mcmu_tf.storage.compact import CompactExamples
from mcmu_tf.subgroups.cells import PredictedRows, SetTotals
from mcmu_tf.supervision.grouping import Grouping
from mcmu_tf.supervision.totals import Totals

_ROUNDING = 0.005  # another processor may predict a little differently


def predicted_rows(
    fitted: FittedModel,
    x: CompactExamples,
    logits: np.ndarray,
    set_ids: np.ndarray,
    weights: np.ndarray,
    repeats: np.ndarray,
) -> PredictedRows:
    """With the offsets of the sets that the model was trained on."""
    return PredictedRows(
        x=x,
        features_of=fitted.features,
        logits=logits,
        set_ids=set_ids,
        offsets=fitted.set_offsets,
        weights=weights,
        repeats=repeats,
        columns=fitted.columns,
        is_fitted_to_totals=fitted.metrics["method"] == "counts",
    )


def trained_totals(fitted: FittedModel) -> SetTotals:
    theta, sets = fitted.priors.theta, fitted.sets
    if sets is None:
        return SetTotals(theta, 0 * theta, fitted.priors.sizes)
    return SetTotals(theta, np.broadcast_to(sets.errors, theta.shape), sets.weights)


def with_totals(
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
