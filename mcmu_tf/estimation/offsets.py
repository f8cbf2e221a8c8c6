"""Offsets for the logits of rows whose set is known.

The paper's Eq. 6 adds log θ − log π. That is right only if the features say nothing of the set;
where they do, it counts the set twice. So each set's offset is fitted to its totals instead.
"""

import dataclasses
from typing import Self

import numpy as np
import scipy.optimize
import scipy.special

from mcmu_tf.estimation.solver import mean_predictions, solve_offsets
from mcmu_tf.supervision.grouping import Grouping
from mcmu_tf.supervision.supervision import Supervision
from mcmu_tf.supervision.totals import Totals

_OFFSET_SPREAD = 0.5  # how far a set's offset tends to be from what its priors suggest
_MOST_SAMPLED_VALUES = 10**6


@dataclasses.dataclass(frozen=True)
class SetOffsets:
    """
    Attributes:
        of_sets: m×k; the offsets of the sets that the model was trained with.
        mean_prediction: k; over the training rows.
        strength: the share of Eq. 6 that suits these data, from 0 to 1. A set without rows gets
            that share of it.
        row_noise: the variance of the predictions between rows, over that of a row's class given
            its prediction. The higher it is, the less a few rows say of their whole set.
        count_noise: the option of that name, which holds for new totals too.
    """

    of_sets: np.ndarray
    mean_prediction: np.ndarray
    strength: float
    row_noise: float
    count_noise: float = 0.0

    @classmethod
    def fit(cls, logits: np.ndarray, supervision: Supervision, count_noise: float = 0.0) -> Self:
        """From the logits of all the training rows."""
        priors, set_ids, weights = supervision.priors, supervision.set_ids, supervision.weights
        pi = mean_predictions(logits, np.zeros(len(logits), np.int8), 1, weights)[0][0].clip(1e-9)
        size = min(max(1000, _MOST_SAMPLED_VALUES // priors.num_classes), len(logits))
        chances = None if weights is None else weights / weights.sum()
        rows = np.random.default_rng(0).choice(len(logits), size, weights is not None, chances)
        strength = _best_strength(logits[rows], priors.theta[set_ids[rows]], pi)
        p = scipy.special.softmax(logits[rows].astype(np.float64), axis=1)
        row_noise = float(p.var(axis=0).sum() / max(np.mean(p * (1 - p), axis=0).sum(), 1e-6))
        shares = _believed_shares(logits, supervision, row_noise)
        start = _by_priors(shares, pi, strength)
        of_sets = solve_offsets(logits, set_ids, shares, start, weights=weights)
        return cls(of_sets.astype(np.float32), pi, strength, row_noise, count_noise)

    def for_given_sets(
        self,
        logits: np.ndarray,
        set_ids: np.ndarray,
        weights: np.ndarray | None,
        totals: Totals,
        trained_as: np.ndarray,
    ) -> np.ndarray:
        """Offsets fitted to these rows, as far as they can speak for their sets.

        `trained_as` has, for each set of `totals`, the index of the same set in training, or −1.
        """
        theta, members, sets = totals.theta, totals.members, Grouping.of(totals, set_ids, weights)
        given = np.bincount(set_ids, weights, len(theta))
        start = _by_priors(sets.expected_shares(given), self.mean_prediction, self.strength)
        start[trained_as >= 0] = self.of_sets[trained_as[trained_as >= 0]]
        # Totals far below the number of rows are ratios, such as 5:3:2, and not counts.
        with np.errstate(invalid="ignore", divide="ignore"):
            coverage = np.where(members >= 0.9 * given, np.minimum(given / members, 1), 0)
        # Doubt in the totals holds an offset back too. It is measured in a row's own variance.
        num_rows, pi = np.bincount(set_ids, minlength=len(theta)), self.mean_prediction
        noise = sets.noise.sum(axis=1) * num_rows / (pi @ (1 - pi))
        stiffness = ((1 - coverage) * self.row_noise + noise) / _OFFSET_SPREAD**2
        return solve_offsets(logits, set_ids, theta, start, stiffness, weights)


def _believed_shares(logits: np.ndarray, supervision: Supervision, row_noise: float) -> np.ndarray:
    """What each set's rows should add up to: its totals, unless those may be off for these rows.

    Then it lies between them and the model's own mean, nearer to the surer of the two.
    """
    sets, priors = supervision.sets, supervision.priors
    if sets.is_exact:
        return priors.theta
    predicted, slopes = mean_predictions(logits, sets.ids, priors.num_sets, supervision.weights)
    sizes = np.maximum(priors.sizes, 1e-9)[:, None]
    of_sampling = (1 - sets.coverage[:, None]) * slopes * (1 + row_noise) / sizes
    spread = _offset_spread(
        sets.shares - predicted, slopes, slopes / sizes + sets.noise + of_sampling
    )
    of_model = slopes / sizes + (spread * slopes) ** 2 + 1e-12
    doubt = (sets.noise + of_sampling) / (sets.noise + of_sampling + of_model)
    shares = np.maximum(sets.shares + doubt * (predicted - sets.shares), doubt * predicted / 10)
    return np.where(priors.sizes[:, None] > 0, shares / shares.sum(axis=1)[:, None], priors.theta)


def _offset_spread(errors: np.ndarray, slopes: np.ndarray, variances: np.ndarray) -> float:
    """From how much further off the sets' shares are than `variances` account for.

    Each share counts by how well it could show that, beside one imagined at the usual spread.
    """
    usual = (_OFFSET_SPREAD * slopes) ** 2
    weights = usual / (variances + usual + 1e-12) ** 2
    excess = np.nansum(weights * (errors**2 - variances))
    return _OFFSET_SPREAD * float(np.sqrt((max(excess, 0) + 1) / (np.nansum(weights * usual) + 1)))


def _by_priors(theta: np.ndarray, pi: np.ndarray, strength: float) -> np.ndarray:
    return np.where(theta > 0, strength * np.log(np.where(theta > 0, theta / pi, 1)), -np.inf)


def _best_strength(logits: np.ndarray, theta: np.ndarray, pi: np.ndarray) -> float:
    """Maximises the likelihood of the rows' classes, of which it needs only each set's shares."""

    def loss(strength: float) -> float:
        offsets = _by_priors(theta, pi, strength)
        expected = np.sum(theta * np.where(theta > 0, offsets, 0))
        return float(scipy.special.logsumexp(logits + offsets, axis=1).sum() - expected)

    return float(scipy.optimize.minimize_scalar(loss, bounds=(0, 1), options={"xatol": 0.01}).x)
