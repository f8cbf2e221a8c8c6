"""The prior on a network's weights, for a method that is a likelihood of the totals."""

import numpy as np
import scipy.sparse

from mcmu_tf.encoders.base import Encoding
from mcmu_tf.networks.head import run_once
from mcmu_tf.storage.compact import CompactExamples
from mcmu_tf.supervision.regression import SetRegression
from mcmu_tf.supervision.supervision import Supervision

MOST_REGRESSED_FEATURES = 1000  # more are all taken to be equally relevant
_MOST_VALUES = 2 * 10**7
_CLEAR_GAIN = 10.0  # in squared errors over their variances; about three standard errors
_CURVED_GAIN = 2.0  # the softmax flattens, so weights must be larger than a regression finds
_MOST_SHARES = 5 * 10**6
# On real groups, the totals overstate what the features do, since places differ in other ways
# too. So the prior's variance of a logit is never above this, which suits most kinds of data.
_MOST_LOGIT_VARIANCE = 1.5


class WeightPrior:
    """Chooses it from the groups' mean features, measured once on a sample of the rows."""

    def __init__(self, x: CompactExamples, supervision: Supervision, encoding: Encoding) -> None:
        self._supervision, self._encoding = supervision, encoding
        self._columns = encoding.parts.of_features.ravel()
        most = min(
            _MOST_VALUES // len(self._columns), _MOST_SHARES // supervision.priors.num_classes
        )
        self._rows = _sample_by_set(supervision.set_ids, max(most, 1000))
        features = self._features(x[self._rows])
        weights = supervision.weights
        self._weights = np.ones(len(self._rows)) if weights is None else weights[self._rows]
        self._mean = np.average(features, axis=0, weights=self._weights).astype(np.float32)
        self._centred = features - self._mean
        variance = np.average(np.sum(self._centred**2, axis=1), weights=self._weights)
        #: The precision that `feature_scales` are relative to.
        self.least_precision = max(float(variance), 1e-3) / _MOST_LOGIT_VARIANCE

    def feature_scales(self, rows: np.ndarray) -> np.ndarray:
        """What to multiply each feature by, so that one weight decay is the right prior for all.

        It looks only at these training rows, so that held-out sets stay a fair test.
        """
        if len(self._columns) > MOST_REGRESSED_FEATURES:
            return np.ones(len(self._columns), np.float32)
        regression = self.regression(np.isin(self._rows, rows))
        precision, effect = regression.best_prior()
        precision = max(precision / _CURVED_GAIN**2, min(precision, self.least_precision))
        variances = regression.relevance(self._columns, precision, effect)
        return np.sqrt(variances * min(self.least_precision / precision, 1)).astype(np.float32)

    def learns_beyond_sets(self) -> bool:
        """Whether the margins' groups and the labelled rows can be predicted from the rest."""
        if len(self._columns) > MOST_REGRESSED_FEATURES:
            return False
        regression = self.regression()
        precision, effect = regression.best_prior()
        blind, fitted = (regression.left_out_errors(p, effect) for p in (1e30, precision))
        return bool(np.sum((blind - fitted)[len(self.sets) :]) > _CLEAR_GAIN)

    def regression(self, is_used: np.ndarray | bool = True) -> SetRegression:
        """Of the sets that have rows, then the margins' groups, then the labelled rows."""
        supervision, weights = self._supervision, self._weights * is_used
        parts = []
        for grouping in supervision.groupings:
            groups = grouping.ids[self._rows]
            sums = np.bincount(groups, weights, len(grouping.shares))
            membership = scipy.sparse.csr_array(
                (weights, (groups, np.arange(len(groups)))), (len(sums), len(groups))
            )
            used = np.flatnonzero(sums)
            means = membership[used] @ self._centred / sums[used, None]
            sizes = sums[used] / supervision.weight_of_a_row
            parts.append((means, grouping.shares[used], sizes, grouping.noise[used]))
        pi = np.average(parts[0][1], axis=0, weights=parts[0][2])
        centre = np.average(parts[0][0], axis=0, weights=parts[0][2])
        if labelled := supervision.labelled:
            some = slice(_MOST_VALUES // len(self._columns))
            classes = np.eye(len(pi))[labelled.labels[some]]
            features = self._features(labelled.x[some]) - self._mean
            parts.append((features, classes, np.ones(len(classes)), 0 * classes))
        means, shares, sizes, noise = map(np.concatenate, zip(*parts, strict=True))
        return SetRegression.of(means - centre, shares, sizes, noise, pi.clip(1e-6))

    @property
    def sets(self) -> np.ndarray:
        """The sets that `regression` starts with."""
        return np.unique(self._supervision.set_ids[self._rows][self._weights > 0])

    def _features(self, x: np.ndarray) -> np.ndarray:
        return run_once(self._encoding.features, x).reshape(len(x), -1)


def _sample_by_set(set_ids: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` rows. Small sets stay whole, since a few of their rows would say little."""
    if len(set_ids) <= most:
        return np.arange(len(set_ids))
    rng, sizes = np.random.default_rng(0), np.bincount(set_ids)
    kept = np.minimum(sizes, max(most // int(np.count_nonzero(sizes)), most // 100))
    order = rng.permutation(len(sizes))
    kept[order[kept[order].cumsum() > most]] = 0
    return np.flatnonzero(rng.random(len(set_ids)) * sizes[set_ids] < kept[set_ids])
