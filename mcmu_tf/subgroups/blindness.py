"""How far a model is blind to the subgroups, because its features do not tell them apart."""

import numpy as np

from mcmu_tf.subgroups.cells import PredictedRows, sketch
from mcmu_tf.subgroups.definition import Subgroups

_MOST_ROWS = 4000
_MOST_DIRECTIONS = 256
_PLAINLY_SEEN = 0.6  # of the variance of a subgroup's indicator, that the features explain


def blindness(rows: PredictedRows, subgroups: Subgroups) -> float:
    """0 if the subgroups are features, or follow from them; 1 if the features say nothing."""
    if set(subgroups.splitting) <= set(rows.columns):
        return 0.0
    chances = rows.weights / rows.weights.sum()
    some = np.unique(np.random.default_rng(0).choice(len(chances), _MOST_ROWS, p=chances))
    features = np.reshape(rows.features_of(rows.x[some]), (len(some), -1))
    features = features @ sketch(features.shape[1], _MOST_DIRECTIONS)
    marks = subgroups.marks[subgroups.ids[some]].toarray()
    features, marks = features - features.mean(axis=0), marks - marks.mean(axis=0)
    effects, _, rank, _ = np.linalg.lstsq(features, marks, rcond=1e-4)
    freedom = max(len(some) - 1 - rank, 0)
    if not (freedom and marks.any()):
        return 1.0
    unexplained = np.sum((marks - features @ effects) ** 2) / freedom / marks.var(axis=0).sum()
    return float(np.clip(1 - (1 - unexplained) / _PLAINLY_SEEN, 0, 1))
