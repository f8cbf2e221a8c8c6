"""The likelihood of each group's class counts, with a random effect for each group.

A row's class is drawn from softmax(logits + u), where u ~ N(0, τ²) is its group's own effect. To
first order in u, a group's count of a class then has

    mean      Σ p
    variance  Σ p(1 − p)  +  τ² · (Σ p(1 − p))² · k/(k − 1)  +  any error in the totals

The counts are taken to be Student's t around that mean, so that a few odd groups do no harm.
Covariances between classes are left out, which keeps a row's cost at O(k).
"""

from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.losses.base import SetLoss
from mcmu_tf.losses.targets import Targets
from mcmu_tf.newton.terms import DEGREES_OF_FREEDOM, GRAIN, USUAL_EFFECT
from mcmu_tf.supervision.grouping import Grouping
from mcmu_tf.supervision.supervision import Supervision


def counts_nll(errors: tf.Tensor, variances: tf.Tensor, visits: Any = 1.0) -> tf.Tensor:
    """Each group's negative log-likelihood, less a constant, from m×k errors and variances.

    A group that an epoch meets in several parts counts its log determinant once in all `visits`.
    """
    free = errors.shape[1] - 1  # the counts' sum is known, so k of them hold k − 1 numbers
    distance = free * tf.reduce_mean(errors**2 / variances, axis=1)
    misfit = (DEGREES_OF_FREEDOM + free) * tf.math.log1p(distance / DEGREES_OF_FREEDOM)
    return (misfit + free * tf.reduce_mean(tf.math.log(variances), axis=1) / visits) / 2


class CountsLoss(SetLoss):
    """It is best with whole groups in a batch. Part of a group counts as a sample of it."""

    needs_bags = True
    is_likelihood_of_totals = True

    _terms: list["_GroupingTerm"]
    _mean_weight: float
    _repeats: tf.Tensor | None

    @classmethod
    def for_supervision(cls, supervision: Supervision, **options: Any) -> Self:
        loss = super().for_supervision(supervision, **options)
        loss._terms = [_GroupingTerm(supervision, grouping) for grouping in supervision.groupings]
        # The terms count in rows' worth of evidence, where a batch's weights have a mean of 1.
        weights, unit = supervision.weights, supervision.weight_of_a_row
        loss._mean_weight = 1.0 if weights is None else float(weights.mean()) / unit
        repeats = supervision.repeats
        loss._repeats = None if repeats is None else tf.constant(repeats / unit, tf.float32)
        return loss

    @property
    def trainable_variables(self) -> list[keras.Variable]:
        return [term.log_effect for term in self._terms]

    @property
    def variables(self) -> list[tf.Variable]:
        own = [(term.log_effect.value, term.shares, term.trained_sizes) for term in self._terms]
        return [variable for each in own for variable in each]

    def restrict(self, rows: np.ndarray) -> None:
        for term in self._terms:
            term.restrict(rows)

    def per_row(self, log_p: tf.Tensor, targets: Targets) -> tf.Tensor:
        assert targets.weights is not None, "only the custom loop trains by this loss"
        p, weights = tf.exp(log_p), self._mean_weight * targets.weights[:, None]
        repeats = 1.0 if self._repeats is None else tf.gather(self._repeats, targets.rows)[:, None]
        total = tf.add_n([term.nll(p, targets.rows, weights, repeats) for term in self._terms])
        mean = tf.math.divide_no_nan(total, tf.reduce_sum(targets.weights))
        return tf.fill(tf.shape(targets.sets), mean)


class _GroupingTerm:
    """One grouping's part of the loss, with a τ of its own."""

    def __init__(self, supervision: Supervision, grouping: Grouping) -> None:
        self._supervision, self._grouping = supervision, grouping
        sizes, pi = supervision.sizes(grouping), supervision.priors.pi
        self._ids = tf.constant(grouping.ids, tf.int32)
        self._members = tf.constant((sizes / grouping.coverage)[:, None] + 1e-9, tf.float32)
        self._noise = tf.constant(grouping.noise, tf.float32)
        self._least_spread = tf.constant(pi * (1 - pi) / 4, tf.float32)
        self.shares = tf.Variable(grouping.shares, dtype=tf.float32, trainable=False)
        self.trained_sizes = tf.Variable(sizes[:, None], dtype=tf.float32, trainable=False)
        self.log_effect = keras.Variable(np.log(USUAL_EFFECT**2), dtype="float32")  # log τ²

    def restrict(self, rows: np.ndarray) -> None:
        sizes = self._supervision.sizes(self._grouping, rows)
        self.trained_sizes.assign(sizes[:, None].astype(np.float32))
        self.shares.assign(self._supervision.shares(self._grouping, rows).astype(np.float32))

    def nll(self, p: tf.Tensor, rows: tf.Tensor, weights: tf.Tensor, repeats: Any) -> tf.Tensor:
        """Summed over the groups in a batch. `weights` and `repeats` are b×1."""
        groups, k = tf.gather(self._ids, rows), p.shape[1]
        variances = p * (1 - p)
        # One sum of all the columns is faster than a sum of each.
        columns = [weights, weights * repeats, weights * p, weights * variances]
        columns += [] if isinstance(repeats, float) else [weights * repeats * variances]
        sums = tf.math.unsorted_segment_sum(tf.concat(columns, 1), groups, self.shares.shape[0])
        size, squared_weights, predicted, slope = tf.split(sums[:, : 2 + 2 * k], [1, 1, k, k], 1)
        by_chance, is_present = sums[:, -k:], size > 0
        safe_size, squared_weights = (tf.where(is_present, v, 1.0) for v in (size, squared_weights))
        errors = size * self.shares - predicted

        # The variance has three sources. First, the draw of the members' classes; those outside
        # the batch may also differ from those in it, as much as the batch's predictions vary.
        share_in_batch = tf.minimum(size / self._members, 1.0)
        spread = tf.reduce_sum(predicted - slope - predicted**2 / safe_size, axis=0)
        spread = tf.maximum(spread / (tf.reduce_sum(size) + 1e-9), self._least_spread)
        unseen = squared_weights * tf.stop_gradient(spread)
        from_draw = share_in_batch * by_chance + (1 - share_in_batch) * unseen
        from_draw += GRAIN * (squared_weights / safe_size) ** 2
        # Second, errors in the totals. Third, the group's effect, which moves a count by `slope`.
        from_totals = size**2 * self._noise
        per_effect, effect = slope**2 * k / (k - 1), tf.exp(self.log_effect.value)

        # The last two are the same in each part of a group that an epoch visits, so they are
        # scaled up until the parts together count for no more than the whole.
        visits = tf.maximum(self.trained_sizes / safe_size, 1.0)
        shared = visits * (tf.stop_gradient(effect) * per_effect + from_totals)
        for_network = counts_nll(errors, from_draw + shared, visits[:, 0])
        # τ is fitted to the variance before that scaling. Its term adds a gradient, but no value.
        errors, rest, per_effect = map(
            tf.stop_gradient, (errors, from_draw + from_totals, per_effect)
        )
        for_effect = counts_nll(errors, rest + effect * per_effect) / visits[:, 0]
        nll = for_network + for_effect - tf.stop_gradient(for_effect)
        return tf.reduce_sum(tf.where(is_present[:, 0], nll, 0.0))
