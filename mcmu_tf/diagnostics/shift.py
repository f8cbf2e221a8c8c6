"""Tests the paper's assumption, that a class looks the same in every set.

If it holds, a set's mean features are its priors times the class means, up to sampling noise.
So the set means are regressed on θ, and what is left over is compared with that noise.
The test in `ceiling.py` looks for the differences that leave the means alone.
"""

import dataclasses
from typing import Self

import numpy as np
import scipy.sparse
import scipy.special

from mcmu_tf.diagnostics.ceiling import Ceiling
from mcmu_tf.diagnostics.sample import CheckSample

_MOST_DIRECTIONS = 256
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
        has_signal: whether any feature follows the priors.
        ceiling: the second test, if the sets were large enough for it. All else is of the first.
    """

    is_testable: bool = False
    overdispersion: float = 1.0
    is_detected: bool = False
    ratio: float = 0.0
    features: list[tuple[str, float]] = dataclasses.field(default_factory=list)
    has_signal: bool = True
    ceiling: Ceiling | None = None

    @property
    def matters(self) -> bool:
        """Whether a method that rests on the assumption would learn the sets, not the classes."""
        return self.matters_in_means or self.matters_by_ceiling

    @property
    def outweighs_the_classes(self) -> bool:
        """Whether the features say more of a row's set than its class mix accounts for."""
        by_ceiling = bool(self.ceiling and self.ceiling.is_exceeded and self.ceiling.ratio > 1)
        return by_ceiling or (self.is_detected and self.ratio > 1)

    @property
    def matters_in_means(self) -> bool:
        return self.is_detected and self.ratio > _HARMLESS_RATIO

    @property
    def matters_by_ceiling(self) -> bool:
        ceiling = self.ceiling
        return bool(ceiling and ceiling.is_exceeded and ceiling.ratio > _HARMLESS_RATIO)

    @classmethod
    def measure(cls, sample: CheckSample, rng: np.random.Generator, *, is_drawn: bool) -> Self:
        """Drawn sets meet the assumption, so they are spared the slower test."""
        ceiling = None if is_drawn else Ceiling.measure(sample)
        shift = dataclasses.replace(cls._of_means(sample, rng), ceiling=ceiling)
        # Without a shift, whatever tells the sets apart tells the classes apart.
        tells_sets = bool(ceiling and ceiling.has_gain and not ceiling.is_exceeded)
        is_seen_otherwise = sample.has_telling_bins or sample.has_further_signal
        is_seen_otherwise |= tells_sets and not shift.is_detected
        return dataclasses.replace(shift, has_signal=shift.has_signal or is_seen_otherwise)

    @classmethod
    def _of_means(cls, sample: CheckSample, rng: np.random.Generator) -> Self:
        features, owners, set_ids = sample.features, sample.part_of_feature, sample.set_ids
        varies = features.std(axis=0) > 1e-6
        if not varies.any():
            return cls(has_signal=False)
        features, owners = features[:, varies], owners[varies]
        each = _Anova.of(features, set_ids, sample.priors.theta)
        if each.noise_df < 2:
            return cls()
        joint = _Anova.of(_whiten(features, rng), set_ids, sample.priors.theta)
        if joint.leftover_df < 1:
            return cls(has_signal=_has_signal(each, joint, beyond_shift=False))
        overdispersion = float(joint.leftover.sum() / joint.noise.sum())
        shifting = each.shifting_parts(owners, sample.part_names)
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


def _whiten(centred: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if centred.shape[1] > _MOST_DIRECTIONS:
        shape = (centred.shape[1], _MOST_DIRECTIONS)
        centred = centred @ rng.standard_normal(shape, dtype=np.float32)
    centred = centred / centred.std(axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    is_real = variances > 1e-3
    return centred @ (directions[:, is_real] / np.sqrt(variances[is_real]))
