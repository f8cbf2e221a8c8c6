"""Sums over rows, for class probabilities.

Counts add up to a known size, so k of them hold only f = k − 1 numbers. `basis` is f×k, and its
orthonormal rows take any vector over the classes to those f numbers.
"""

import numpy as np
import scipy.sparse


def softmax(logits: np.ndarray) -> np.ndarray:
    by_class = np.ascontiguousarray(logits.T)  # NumPy is slow to reduce a short last axis
    by_class = np.exp(by_class - by_class.max(axis=0))
    return np.ascontiguousarray((by_class / by_class.sum(axis=0)).T)


def class_covariances(p: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """H = diag p − ppᵀ for each row, as n×f×f. It is also the slope of p in its logits."""
    first, second = np.triu_indices(p.shape[1], 1)
    gaps = (basis[:, first] - basis[:, second]).T
    products = (gaps[:, :, None] * gaps[:, None]).reshape(len(gaps), -1)
    return ((p[:, first] * p[:, second]) @ products).reshape(len(p), len(basis), -1)


def slopes_of_counts(
    members: scipy.sparse.csr_array, covariances: np.ndarray, x: np.ndarray
) -> np.ndarray:
    """How each group's counts move with the d×f weights: Σ w·x ⊗ H, as m × d·f × f.

    `members` is m×n, and holds each row's weight w in the line of its group.
    """
    free = covariances.shape[1]
    sums = np.empty((members.shape[0], x.shape[1], free, free))
    for a, b in zip(*np.triu_indices(free), strict=True):
        scaled = members.data * covariances[:, a, b][members.indices]
        weighted = scipy.sparse.csr_array((scaled, members.indices, members.indptr), members.shape)
        sums[:, :, a, b] = sums[:, :, b, a] = weighted @ x
    return sums.reshape(len(sums), -1, free)
