"""Finds, without labels, which of many features follow the priors.

Among thousands, the few that matter are lost in the noise of the rest unless they weigh more.
"""

from collections.abc import Iterable

import numpy as np
import scipy.special
from numpy.typing import ArrayLike

_STRENGTHS = np.r_[0, np.geomspace(0.5, 4096, 14)]  # of a signal, over the variance of its noise
_PSEUDO_FEATURES = 0.1  # of each strength, so that none is ruled out
_ROUNDS = 200
_MOST_VARIANCE = 10.0  # of all the scaled features; with more, one epoch would memorise the sets


def relevance(batches: Iterable[ArrayLike], contrasts: np.ndarray) -> np.ndarray:
    """A factor from 0 to 1 for each feature: how far to trust its slope.

    `batches` has the rows' centred features, and `contrasts` their `SetContrasts.of_priors`.
    How common each strength of signal is comes from all the features together (empirical Bayes).
    """
    basis = np.linalg.qr(contrasts - contrasts.mean(axis=0))[0].astype(np.float32)
    along, total, done = np.zeros(()), np.zeros(()), 0
    for features in map(np.asarray, batches):
        along = along + basis[done : done + len(features)].T @ features
        total, done = total + np.einsum("ij,ij->j", features, features), done + len(features)
    variances = np.maximum(total / done, 1e-9)
    squares, signals = np.sum(along**2, axis=0) / variances, np.empty(len(variances))
    # A table's straight lines and each kind of curve differ in variance, and in how much they tell.
    kinds = np.round(np.log2(variances)).clip(min=-4)
    for kind in np.unique(kinds):
        signals[kinds == kind] = _likely_signals(squares[kinds == kind, None], basis.shape[1])
    unit = max(signals.max(), np.sqrt(signals**2 @ variances / _MOST_VARIANCE))
    return (signals / unit).astype(np.float32)


def _likely_signals(squares: np.ndarray, freedom: int) -> np.ndarray:
    """The likely share of signal in sums of squares that chance would put near `freedom`.

    Training will find each slope's size. To count that here too would favour the lucky features.
    """
    likelihoods = scipy.special.softmax(
        -(squares / (1 + _STRENGTHS) + freedom * np.log1p(_STRENGTHS)) / 2, axis=1
    )
    chances = likelihoods
    for _ in range(_ROUNDS):
        chances = likelihoods * (chances.sum(axis=0) + _PSEUDO_FEATURES)
        chances /= chances.sum(axis=1, keepdims=True)
    return chances @ (_STRENGTHS / (1 + _STRENGTHS))
