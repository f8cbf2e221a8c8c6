"""Scores predictions on held-out rows without labels, and calibrates by that score."""

import dataclasses
from collections.abc import Callable
from typing import Self

import numpy as np
import scipy.optimize
import scipy.sparse
import scipy.special
import tensorflow as tf

from mcmu_tf.estimation.solver import solve_offsets
from mcmu_tf.losses.ccm import set_evidence
from mcmu_tf.losses.proportion import proportion_gap
from mcmu_tf.losses.rcm import posterior
from mcmu_tf.supervision.priors import Priors

# How much of a set's departure from π is put down to the set itself, not to its rows' features.
# Priors cannot reveal it, and taking it as 0 makes a model overconfident on most real groups.
_CONTEXT = 0.2
_CONTEXT_PSEUDO_ROWS = 50  # a smaller set's departure is mostly the luck of its draw
_SCALES = (0.05, 3.0)


@dataclasses.dataclass(frozen=True)
class Gains:
    """Each row's gain in nats over always answering π. Rows of one unit rise and fall together."""

    values: np.ndarray
    units: np.ndarray
    people: np.ndarray | None = None  # how many, each a unit, a row's value is the sum for

    @property
    def mean(self) -> float:
        return float(self.values.mean())

    def lead(self, other: Self | None = None) -> float:
        """How far this is above `other` on the same rows (or above 0), in standard errors."""
        differences = self.values - (other.values if other else 0)
        if self.people is not None:
            deviations = differences - self.people * differences.sum() / self.people.sum()
            return float(differences.sum() / (np.sqrt(np.sum(deviations**2 / self.people)) + 1e-12))
        sums = np.bincount(self.units, differences - differences.mean())
        count = np.count_nonzero(np.bincount(self.units))
        error = np.sqrt(sums @ sums * count / max(count - 1, 1))
        return float(differences.sum() / (error + 1e-12))


@dataclasses.dataclass(frozen=True)
class Scorer:
    """Scores by how well predictions give each set's proportions, or else each row's set.

    The second is a proper likelihood and far less noisy, but rests on the paper's assumption.

    Attributes:
        weights: of the rows that it will be given.
        folds: each of those rows' fold, if every fold's network is to get a bias of its own.
        has_counts: whether the weights count people, each of whom is evidence.
        is_partial: whether models also learn from margins or labels, which it does not see.
    """

    priors: Priors
    by_proportions: bool
    weights: np.ndarray | None = None
    folds: np.ndarray | None = None
    has_counts: bool = False
    is_partial: bool = False

    @property
    def noise(self) -> float:
        """The lead, in standard errors, that is taken for real. A score by a few sets is noisy."""
        return 2.5 if self.by_proportions else 1.0

    def gains(self, logits: np.ndarray, set_ids: np.ndarray) -> Gains:
        return self._gains_of(set_ids)(logits)

    def best_scale(self, logits: np.ndarray, set_ids: np.ndarray) -> tuple[float, Gains]:
        """The inverse temperature that scores best, and that score."""
        score = self._gains_of(set_ids)
        scale = maximise_over_scale(lambda scale: score(scale * logits).mean)
        return scale, score(scale * logits)

    def calibrate(
        self, logits: np.ndarray, set_ids: np.ndarray, doubt: float = np.inf
    ) -> tuple[float, np.ndarray, Gains]:
        """Like `best_scale`, with a bias that keeps the mean prediction at the rows' class mix.

        `doubt` is how far, as a log, the likelihood's scale is expected to be from 1.
        """
        score = self._gains_of(set_ids)
        groups = np.zeros(len(set_ids), np.int8) if self.folds is None else self.folds
        weights = np.ones(len(set_ids)) if self.weights is None else self.weights
        sizes = scipy.sparse.csr_array(
            (weights, (groups, set_ids)), (groups.max() + 1, self.priors.num_sets)
        )
        mixes = (sizes @ self.priors.theta + 1e-9) / (sizes.sum(axis=1)[:, None] + 1e-9)

        def biases(scale: float) -> np.ndarray:
            return solve_offsets(scale * logits, groups, mixes, weights=self.weights)

        def gains(scale: float) -> Gains:
            return score(scale * logits + biases(scale)[groups])

        if self.by_proportions:
            # With a free bias, a few sets' proportions would hardly limit the scale.
            scale = self.best_scale(logits, set_ids)[0]
        else:
            pull = 1 / (2 * doubt**2 * len(set_ids))
            scale = maximise_over_scale(lambda s: gains(s).mean - pull * np.log(s) ** 2)
        # The bias alone would beat π on a few sets, so the blind guess is told their mix too.
        best, blind = gains(scale), gains(0.0)
        lead = dataclasses.replace(best, values=best.values - blind.values)
        return scale, biases(scale).mean(axis=0), lead

    def _gains_of(self, set_ids: np.ndarray) -> Callable[[np.ndarray], Gains]:
        priors, weights = self.priors, self.weights
        weights = None if weights is None else (weights / weights.mean()).astype(np.float32)

        def weighted(values: np.ndarray) -> np.ndarray:
            return values if weights is None else weights * values

        def log_p(logits: np.ndarray) -> tf.Tensor:
            return tf.nn.log_softmax(logits.astype(np.float32))

        if not self.by_proportions:
            log_ratio = tf.constant(priors.log_ratio[set_ids], tf.float32)
            rows, people = np.arange(len(set_ids)), self.weights if self.has_counts else None
            return lambda logits: Gains(
                weighted(set_evidence(log_p(logits), log_ratio).numpy()), rows, people
            )

        members = self.weights if self.has_counts else weights
        sizes = np.bincount(set_ids, members, priors.num_sets)[:, None]
        trust = sizes / (sizes + _CONTEXT_PSEUDO_ROWS)
        ratio = trust * priors.theta / priors.pi + 1 - trust
        context = tf.constant(_CONTEXT * np.log(ratio)[set_ids], tf.float32)
        theta = tf.constant(priors.theta, tf.float32)

        def gap(logits: np.ndarray) -> np.ndarray:
            p = posterior(log_p(logits), context)
            return weighted(proportion_gap(p, set_ids, theta, weights).numpy())

        blind_gap = gap(np.log(priors.pi)[None])
        return lambda logits: Gains(blind_gap - gap(logits), set_ids)


def maximise_over_scale(objective: Callable[[float], float]) -> float:
    best = scipy.optimize.minimize_scalar(
        lambda log_scale: -objective(np.exp(log_scale)),
        bounds=np.log(_SCALES),
        options={"xatol": 0.03},
    )
    return float(np.exp(best.x))


def label_gains(logits: np.ndarray, labels: np.ndarray, pi: np.ndarray) -> Gains:
    """The same gain, for rows whose classes are known."""
    rows = np.arange(len(labels))
    return Gains(scipy.special.log_softmax(logits, axis=1)[rows, labels] - np.log(pi[labels]), rows)
