"""Finds, without labels, which of many features follow the priors.

Among thousands, the few that matter are lost in the noise of the rest unless they weigh more.
"""

from collections.abc import Iterable

import numpy as np
import scipy.special
from numpy.typing import ArrayLike

_STRENGTHS = np.r_[0, np.geomspace(0.5, 4096, 14)]  # of a signal, over the variance of its noise
_ROUNDS = 100


def relevance(batches: Iterable[ArrayLike], contrasts: np.ndarray) -> np.ndarray:
    """A factor from 0 to 1 for each feature: the likely size of its signal.

    `batches` has the rows' centred features, and `contrasts` their `SetContrasts.of_priors`.
    How common each strength of signal is comes from all the features together (empirical Bayes).
    """
    basis = np.linalg.qr(contrasts - contrasts.mean(axis=0))[0].astype(np.float32)
    along, total, done = np.zeros(()), np.zeros(()), 0
    for features in map(np.asarray, batches):
        along = along + basis[done : done + len(features)].T @ features
        total, done = total + np.einsum("ij,ij->j", features, features), done + len(features)
    squares = (np.sum(along**2, axis=0) / np.maximum(total / done, 1e-9))[:, None]
    free = basis.shape[1]
    likelihoods = scipy.special.softmax(
        -(squares / (1 + _STRENGTHS) + free * np.log1p(_STRENGTHS)) / 2, axis=1
    )
    chances = likelihoods
    for _ in range(_ROUNDS):
        chances = likelihoods * chances.mean(axis=0) + 1e-300
        chances /= chances.sum(axis=1, keepdims=True)
    kept = _STRENGTHS / (1 + _STRENGTHS)
    signals = np.sum(chances * (kept**2 * squares + kept * free), axis=1)
    return np.sqrt(signals / signals.max()).astype(np.float32)
