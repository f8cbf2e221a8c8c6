"""Tests the paper's assumption in a way that needs no spare sets, and sees any kind of difference.

If a class looks the same in every set, a row's features can say no more about its set than its
class does. The priors give that ceiling. A random forest is trained to tell the sets apart, and
if it does better on held-out rows, the sets differ by more than their class mix.
"""

import dataclasses
from typing import Self

import numpy as np
import scipy.special
from sklearn.ensemble import RandomForestClassifier

from mcmu_tf.diagnostics.sample import CheckSample

_MOST_SETS = 32
_MOST_ROWS = 8_000
_FEWEST_ROWS = 20  # in a set
_CLEAR_LEAD = 4.0  # standard errors
_PROJECTION_ROUNDS = 100
_SEED = 7_919  # not a common one: data simulated with the same seed would line up with the split


@dataclasses.dataclass(frozen=True)
class Ceiling:
    """Gains are in nats a row, over guessing a row's set from the sets' sizes alone.

    Attributes:
        limit: the most that knowing a row's class could gain.
        gain: what the forest gained.
        class_gain: the part of `gain` that some class probabilities could account for.
        is_exceeded: whether `gain` is clearly above `class_gain`.
        has_gain: whether `gain` is clearly above 0.
    """

    limit: float
    gain: float
    class_gain: float
    is_exceeded: bool
    has_gain: bool

    @property
    def ratio(self) -> float:
        """The gain that the classes cannot account for, over that which they can."""
        excess = max(self.gain - self.class_gain, 0)
        return excess / max(self.class_gain, excess / 100, 1e-12)

    @classmethod
    def measure(cls, sample: CheckSample) -> Self | None:
        """Tests the largest sets. None if fewer than two are large enough."""
        rng, sizes = np.random.default_rng(_SEED), np.bincount(sample.set_ids)
        largest = np.argsort(-sizes, kind="stable")[:_MOST_SETS]
        rows = np.flatnonzero(np.isin(sample.set_ids, largest[sizes[largest] >= _FEWEST_ROWS]))
        rows = rng.permutation(rows)[:_MOST_ROWS]
        # Copies of a row stay on one side, or the forest would be tested on rows that it knows.
        originals = np.unique(sample.originals[rows], return_inverse=True)[1]
        is_held_out = rng.random(len(rows))[originals] < 0.4
        train, test = rows[~is_held_out], rows[is_held_out]
        sets, counts = np.unique(sample.set_ids[train], return_counts=True)
        test = test[np.isin(sample.set_ids[test], sets)]
        if len(sets) < 2 or len(test) < _FEWEST_ROWS:
            return None

        rho, theta = counts / counts.sum(), sample.priors.theta[sets]
        theta = theta[:, theta.any(axis=0)]
        set_given_class = (rho[:, None] * theta / (rho @ theta)).T
        limit = np.sum(rho[:, None] * scipy.special.rel_entr(theta, rho @ theta))
        forest = RandomForestClassifier(32, min_samples_leaf=20, n_jobs=-1, random_state=0)
        forest.fit(sample.values[train], sample.set_ids[train])
        free = 0.9 * forest.predict_proba(sample.values[test]) + 0.1 * rho  # never quite sure
        by_class = 0.99 * _through_classes(free, set_given_class) + 0.01 * rho
        truth = sets.searchsorted(sample.set_ids[test])
        gains, class_gains = (
            np.log(each[np.arange(len(test)), truth] / rho[truth]) for each in (free, by_class)
        )
        class_gain = min(class_gains.mean(), limit)
        is_exceeded = any(_is_clearly_positive(gains - most) for most in (class_gains, limit))
        has_gain = _is_clearly_positive(gains)
        return cls(float(limit), float(gains.mean()), float(class_gain), is_exceeded, has_gain)


def _through_classes(set_probabilities: np.ndarray, set_given_class: np.ndarray) -> np.ndarray:
    """The nearest set probabilities that any class probabilities would give (Eq. 2), by EM."""
    classes = np.full((len(set_probabilities), len(set_given_class)), 1 / len(set_given_class))
    for _ in range(_PROJECTION_ROUNDS):
        classes *= (set_probabilities / (classes @ set_given_class)) @ set_given_class.T
    return classes @ set_given_class


def _is_clearly_positive(values: np.ndarray) -> bool:
    return bool(values.mean() > _CLEAR_LEAD * values.std() / np.sqrt(len(values)))
