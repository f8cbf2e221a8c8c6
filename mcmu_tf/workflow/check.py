"""Runs the check on a problem. The diagnostics themselves see only plain arrays."""

import numpy as np
import tensorflow as tf

from mcmu_tf.diagnostics.sample import CheckSample
from mcmu_tf.diagnostics.verdict import Diagnosis
from mcmu_tf.supervision.weights import ids_within_sets
from mcmu_tf.training.problem import Problem

_MOST_CHECKED_VALUES = 2 * 10**7
_CHECKED_IMAGE_SIDE = 8


def check_problem(problem: Problem, *, is_drawn: bool) -> Diagnosis:
    rng = np.random.default_rng(0)
    return Diagnosis.of(_sample_for_check(problem, rng), rng, is_drawn=is_drawn)


def _sample_for_check(problem: Problem, rng: np.random.Generator) -> CheckSample:
    encoding, owners = problem.encoding, problem.encoding.parts.of_features
    supervision = problem.supervision
    rows = supervision.typical_rows(rng)
    originals = np.arange(len(rows)) if supervision.has_counts else problem.originals[rows]
    # A row that is repeated in its set is no fresh draw, and would pass for a shift.
    fresh = np.unique(ids_within_sets(originals, problem.set_ids[rows]), return_index=True)[1]
    fresh = np.sort(rng.permutation(fresh)[: max(2000, _MOST_CHECKED_VALUES // owners.size)])
    rows, originals = rows[fresh], originals[fresh]
    values = problem.x[rows]
    features = encoding.features(values)
    if encoding.layout.is_image and min(owners.shape[:2]) >= _CHECKED_IMAGE_SIDE:
        size = (_CHECKED_IMAGE_SIDE, _CHECKED_IMAGE_SIDE)
        values = features = tf.image.resize(features, size, "area")
        owners = tf.image.resize(owners, size, "nearest").numpy()
    features = np.reshape(features, (len(rows), -1))
    return CheckSample(
        features - features.mean(axis=0),
        np.reshape(values, (len(rows), -1)),
        owners.ravel(),
        encoding.parts.names,
        problem.set_ids[rows],
        originals,
        problem.priors,
        supervision.all_groups(),
        any(bins.follows_priors for bins in encoding.bins),
        supervision.goes_beyond_sets and problem.weight_prior.learns_beyond_sets(),
    )
