"""The paper's prior matrices (Section 4.1), and unlabeled sets drawn by them."""

import math

import numpy as np

from mcmu_tf.errors import InputError


def prior_matrix(
    kind: str, num_sets: int, num_classes: int, rng: np.random.Generator
) -> np.ndarray:
    """An m×k matrix of that kind: as many square ones as it takes, one below another."""
    if num_sets < num_classes:
        raise InputError(
            f"{num_sets} sets cannot tell {num_classes} classes apart. "
            f"Use --num_sets={num_classes} or more."
        )
    square = {"symmetric": _symmetric, "asymmetric": _asymmetric, "random": _random}[kind]
    blocks = [square(num_classes, rng) for _ in range(math.ceil(num_sets / num_classes))]
    return np.concatenate(blocks)[:num_sets]


def draw_sets(
    labels: np.ndarray, theta: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draws equal sets that together are as large as the pool, each from the whole pool.

    No set holds an example twice, so a set that needs more of a class than exists is smaller.

    Returns:
        Indices into `labels`, their set ids, and the class proportions that the sets came to have.
    """
    num_sets, num_classes = theta.shape
    pools = [np.flatnonzero(labels == label) for label in range(num_classes)]
    available = np.array([len(pool) for pool in pools])
    counts = np.zeros(theta.shape, dtype=int)
    for set_id, shares in enumerate(theta):
        size = min(len(labels) // num_sets, int(1 / np.max(shares / available)))
        counts[set_id] = np.minimum(_apportion(shares, size), available)
    rows = [
        rng.choice(pool, count, replace=False)
        for set_counts in counts
        for pool, count in zip(pools, set_counts, strict=True)
    ]
    sizes = counts.sum(axis=1)
    order = rng.permutation(sizes.sum())  # or a row's position would give its class away
    set_ids = np.repeat(np.arange(num_sets), sizes)
    return np.concatenate(rows)[order], set_ids[order], counts / sizes[:, None]


def part_of_each_set(set_ids: np.ndarray, share: float) -> np.ndarray:
    """The first `share` of each set's rows, and at least one. Drawn rows are in random order."""
    order, sizes = np.argsort(set_ids, kind="stable"), np.bincount(set_ids)
    rank = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.sort(order[rank < np.repeat(np.maximum(1, np.round(share * sizes)), sizes)])


def _apportion(shares: np.ndarray, total: int) -> np.ndarray:
    """Whole numbers that sum to `total`, by largest remainder."""
    remainders, counts = np.modf(shares * total)
    counts[np.argsort(-remainders)[: total - int(counts.sum())]] += 1
    return counts


def _symmetric(k: int, rng: np.random.Generator) -> np.ndarray:
    diagonal = rng.uniform(1 / k, 1, size=(k, 1))
    return np.where(np.eye(k, dtype=bool), diagonal, (1 - diagonal) / (k - 1))


def _asymmetric(k: int, rng: np.random.Generator) -> np.ndarray:
    others = rng.uniform(0, 1 / k, size=(k, k)) * (1 - np.eye(k))
    return others + np.diag(1 - others.sum(axis=1))


def _random(k: int, rng: np.random.Generator) -> np.ndarray:
    weights = rng.uniform(size=(k, k))
    return weights / weights.sum(axis=1, keepdims=True)
