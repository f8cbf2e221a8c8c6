"""Decides which facts about a set, such as its density, are worth using as features.

Such a column could simply name the set, so it is used only if it helps to predict unseen sets.
"""

import dataclasses

import numpy as np
import scipy.stats

from mcmu_tf.io.examples import Examples
from mcmu_tf.io.tables.columns import RESTATES_THE_SET, choose_columns, parse_columns
from mcmu_tf.io.tables.sampled import SampledTable
from mcmu_tf.selection.folds import has_spare_sets
from mcmu_tf.supervision.regression import SetRegression, share_per_logit
from mcmu_tf.training.prior import MOST_REGRESSED_FEATURES
from mcmu_tf.training.problem import Problem

_CLEAR_LEAD = 2.0  # standard errors
_MOST_TRIED = 30
_FEWEST_SETS_A_LEVEL = 4


def useful_facts(table: Examples, problem: Problem) -> list[str]:
    if not isinstance(table, SampledTable):
        return []
    reasons = problem.encoding.left_out
    names = [name for name, why in reasons.items() if why == RESTATES_THE_SET][:_MOST_TRIED]
    is_small = problem.encoding.layout.shape[0] <= MOST_REGRESSED_FEATURES
    if not (names and is_small and has_spare_sets(problem.priors)):
        return []
    sets, without = problem.weight_prior.sets, problem.weight_prior.regression()
    precision, effect = without.best_prior()
    precision = max(precision, problem.weight_prior.least_precision)
    errors = without.left_out_errors(precision, effect)[: len(sets)]
    sample_sets = problem.set_ids[table.sampled_rows]
    row_of_set = np.full(problem.priors.num_sets, -1)
    row_of_set[sample_sets] = np.arange(len(sample_sets))
    useful = []
    for name in names:
        features = _features(table, name, sample_sets, row_of_set[sets])
        with_it = _extended(without, features, problem.priors.pi)
        gains = errors - with_it.left_out_errors(precision, effect)[: len(sets)]
        if gains.mean() > _CLEAR_LEAD * scipy.stats.sem(gains) + 1e-9:
            useful.append(name)
    return useful


def _features(table: SampledTable, name: str, set_ids: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each set, from one of its sampled `rows`, or −1: two curves of a rank, or indicators."""
    columns, _ = choose_columns(table.sample, set_ids, keep=[name])
    values = parse_columns(table.sample, columns)[name].gather(np.maximum(rows, 0))
    if columns[0].kind in ("category", "text"):
        levels = values.to_dummies().to_numpy().astype(float)
        features = 2 * levels[:, levels.sum(axis=0) >= _FEWEST_SETS_A_LEVEL]
    else:
        known = values.fill_nan(None) if values.dtype.is_float() else values
        ranks = np.nan_to_num(2 * known.rank().to_numpy() / (known.count() + 1) - 1)
        features = np.c_[3**0.5 * ranks, 5**0.5 / 4 * (3 * ranks**2 - 1)]
    return (features - features.mean(axis=0)) * (rows >= 0)[:, None]


def _extended(regression: SetRegression, features: np.ndarray, pi: np.ndarray) -> SetRegression:
    """The groups after the sets get no value: they mix many sets."""
    padded = np.pad(features, [(0, len(regression.x) - len(features)), (0, 0)])
    return dataclasses.replace(regression, x=np.c_[regression.x, share_per_logit(pi) * padded])
