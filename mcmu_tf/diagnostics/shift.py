"""Tests the paper's assumption, that a class looks the same in every set.

If it holds, a set's mean features are its priors times the class means, up to sampling noise.
So the set means are regressed on θ, and what is left over is compared with that noise.
"""

import dataclasses
from typing import Self

import numpy as np
import scipy.sparse
import scipy.special
import tensorflow as tf

from mcmu_tf.problem import Problem

_MOST_VALUES = 2 * 10**7
_MOST_DIRECTIONS = 256
_IMAGE_SIDE = 8
_FALSE_ALARMS = 1e-4
_LEAST_OVERDISPERSION = 1.1  # features are not Gaussian, so a p-value alone is too eager
_HARMLESS_RATIO = 0.25


@dataclasses.dataclass(frozen=True)
class Shift:
    """
    Attributes:
        is_testable: whether there are more sets than classes, and rows to measure noise with.
        overdispersion: the leftover as a multiple of the noise; near 1 if the assumption holds.
        is_detected: whether the leftover is beyond chance.
        ratio: the leftover beyond noise, over what the class mix explains; free of set size.
        features: (name, overdispersion) of the features that shift, worst first.
        has_signal: whether any feature's mean follows the priors.
    """

    is_testable: bool = False
    overdispersion: float = 1.0
    is_detected: bool = False
    ratio: float = 0.0
    features: list[tuple[str, float]] = dataclasses.field(default_factory=list)
    has_signal: bool = True

    @property
    def matters(self) -> bool:
        """Whether a method that rests on the assumption would learn the sets, not the classes."""
        return self.is_detected and self.ratio > _HARMLESS_RATIO

    @classmethod
    def measure(cls, problem: Problem) -> Self:
        rng = np.random.default_rng(0)
        features, owners, set_ids = _sample(problem, rng)
        varies = features.std(axis=0) > 1e-6
        if not varies.any():
            return cls(has_signal=False)
        features, owners = features[:, varies], owners[varies]
        each = _Anova.of(features, set_ids, problem.priors.theta)
        if each.noise_df < 2:
            return cls()
        joint = _Anova.of(_whiten(features, rng), set_ids, problem.priors.theta)
        if joint.leftover_df < 1:
            return cls(has_signal=_has_signal(each, joint, beyond_shift=False))
        overdispersion = float(joint.leftover.sum() / joint.noise.sum())
        shifting = each.shifting_parts(owners, problem.preprocessing.parts.names)
        is_detected = bool(shifting) or (
            overdispersion > _LEAST_OVERDISPERSION and joint.chance_of_leftover() < _FALSE_ALARMS
        )
        has_signal = _has_signal(each, joint, beyond_shift=is_detected)
        return cls(True, overdispersion, is_detected, joint.ratio, shifting, has_signal)


@dataclasses.dataclass(frozen=True)
class _Anova:
    """Each feature's mean squares: by class mix, left over between sets, and within sets."""

    mix: np.ndarray
    leftover: np.ndarray
    noise: np.ndarray
    mix_df: int
    leftover_df: int
    noise_df: int
    tails: np.ndarray  # how much each leftover's variance exceeds a Gaussian feature's
    joint_tails: float  # the same for their sum, if they are uncorrelated

    @classmethod
    def of(cls, centred: np.ndarray, set_ids: np.ndarray, theta: np.ndarray) -> Self:
        used, index, sizes = np.unique(set_ids, return_inverse=True, return_counts=True)
        rows, weights = len(set_ids), np.sqrt(sizes)[:, None]
        membership = scipy.sparse.csr_array((np.ones(rows, np.float32), (index, np.arange(rows))))
        means, design = membership @ centred / weights, theta[used] * weights
        class_means, _, rank, _ = np.linalg.lstsq(design, means)
        mix, between = np.sum((design @ class_means) ** 2, axis=0), np.sum(means**2, axis=0)
        within = np.einsum("ij,ij->j", centred, centred, dtype=np.float64) - between
        degrees = int(rank) - 1, len(used) - int(rank), rows - len(used)
        squares = mix, between - mix, np.maximum(within, 1e-6 * between)
        mix, leftover, noise = (s / max(df, 1) for s, df in zip(squares, degrees, strict=True))
        # The mean of a few rows is far from Gaussian when a feature is rare or heavy-tailed.
        powers, smallness = centred**2 / centred.var(axis=0), np.mean(1 / sizes)
        kurtoses = np.append(powers.var(axis=0), powers.sum(axis=1).var() / len(mix)) - 2
        tails = 1 + np.maximum(kurtoses, 0) * smallness / 2
        return cls(mix, leftover, noise, *degrees, tails[:-1], tails[-1])

    @property
    def ratio(self) -> float:
        shift = max(self.leftover.sum() - self.noise.sum(), 0) * self.leftover_df
        explained = (self.mix.sum() - self.noise.sum()) * self.mix_df
        return float(shift / max(explained, shift / 100, 1e-12))

    def chance_of_leftover(self) -> float:
        """An F test of all the features together, which must be uncorrelated."""
        count = len(self.noise)
        df = count * self.leftover_df / self.joint_tails
        return _chance(self.leftover.sum() / self.noise.sum(), df, count * self.noise_df)

    def shifting_parts(self, owners: np.ndarray, names: list[str]) -> list[tuple[str, float]]:
        found = []
        for part in np.unique(owners):
            own = owners == part
            excess = float(self.leftover[own].sum() / self.noise[own].sum())
            df = self.leftover_df / np.average(self.tails[own], weights=self.noise[own])
            if excess > 1.5 and _chance(excess, df, self.noise_df) < _FALSE_ALARMS / len(names):
                found.append((names[part], excess))
        return sorted(found, key=lambda pair: -pair[1])


def _has_signal(each: _Anova, joint: _Anova, *, beyond_shift: bool) -> bool:
    """Whether the class mix explains more than chance would, of all features or of any one."""
    if beyond_shift:
        scatter, joint_scatter = np.maximum(each.leftover, each.noise), joint.leftover.sum()
        df = each.leftover_df
    else:
        scatter, joint_scatter, df = each.noise, joint.noise.sum(), each.noise_df
    count = len(joint.mix)
    together = _chance(joint.mix.sum() / joint_scatter, count * joint.mix_df, count * df)
    alone = _chance(np.max(each.mix / scatter), each.mix_df, df) * len(scatter)
    return min(together, alone) < 0.01


def _chance(f: float, df: float, noise_df: float) -> float:
    return float(scipy.special.fdtrc(df, noise_df, f))


def _sample(
    problem: Problem, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Centred feature vectors, the part that each feature belongs to, and the rows' sets."""
    owners = problem.preprocessing.parts.of_features
    # A row that is repeated in its set is no fresh draw, and would pass for a shift.
    pairs = problem.sources * problem.priors.num_sets + problem.set_ids
    rows = np.unique(pairs, return_index=True)[1]
    rows = np.sort(rng.permutation(rows)[: max(2000, _MOST_VALUES // owners.size)])
    features = problem.preprocessing.features(problem.x[rows])
    if owners.ndim == 3 and min(owners.shape[:2]) >= _IMAGE_SIDE:
        size = (_IMAGE_SIDE, _IMAGE_SIDE)
        features = tf.image.resize(features, size, "area")
        owners = tf.image.resize(owners, size, "nearest").numpy()
    features = np.reshape(features, (len(rows), -1))
    return features - features.mean(axis=0), owners.ravel(), problem.set_ids[rows]


def _whiten(centred: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if centred.shape[1] > _MOST_DIRECTIONS:
        shape = (centred.shape[1], _MOST_DIRECTIONS)
        centred = centred @ rng.standard_normal(shape, dtype=np.float32)
    centred = centred / centred.std(axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    is_real = variances > 1e-3
    return centred @ (directions[:, is_real] / np.sqrt(variances[is_real]))
