"""How far off each subgroup's share may be, worked out for one class at a time.

The sets' totals are fixed, so one subgroup's count is wrong only if another's is wrong the other
way. The variance adds up five causes:

1. The totals do not pin down the effects of the features and of the subgroups.
2. What holds between sets may not hold within them. No number of sets shows this ecological bias.
3. The model may have missed an effect that the totals do show.
4. A subgroup behaves a little differently in each set, and each member's class is partly chance.
5. The totals may be noisy, or describe more people than the rows.
"""

from typing import NamedTuple

import numpy as np
import scipy.special

from mcmu_tf.newton.terms import USUAL_EFFECT
from mcmu_tf.subgroups.cells import Cells
from mcmu_tf.subgroups.definition import Subgroups

# Standard deviations of errors in a logit. They were set on data whose true shares are known, so
# that 90% of the intervals held them. The first four are a prior, which the totals narrow.
_OF_FEATURES = 0.4
_OF_SUBGROUP = 0.45
_OF_UNSEEN_SUBGROUP = 1.2  # no feature carries any of its effect
_OF_CONFIDENCE = 0.3  # as a share of the logit
_BIAS_OF_SUBGROUP = 0.25
_BIAS_OF_CONFIDENCE = 0.2
_IN_ONE_SET = 0.3

_ROUNDS = 4
_TINY = 1e-12


class ModelDoubts(NamedTuple):
    blindness: float  # how little its features tell the subgroups apart, from 0 to 1
    may_have_missed: bool  # an effect of its features that the totals show


class Variances(NamedTuple):
    """Both are subgroups × classes."""

    of_shares: np.ndarray
    of_differences: np.ndarray  # from each subgroup's reference


def variances(cells: Cells, subgroups: Subgroups, doubts: ModelDoubts) -> Variances:
    references, marks, found = subgroups.references, subgroups.marks[cells.subgroups].toarray(), []
    for index in range(cells.counts.shape[1]):
        shared = _shared_errors(cells, index, marks, doubts)
        own, with_reference = _local_covariances(cells, index, references)
        of_share = np.sum(shared**2, axis=1) + own
        of_difference = np.sum((shared - shared[references]) ** 2, axis=1)
        of_difference += np.maximum(own + own[references] - 2 * with_reference, 0)
        found.append((of_share, of_difference))
    return Variances(*np.transpose(found, (1, 2, 0)))


def _shared_errors(cells: Cells, index: int, marks: np.ndarray, doubts: ModelDoubts) -> np.ndarray:
    """Causes 1 to 3. A column is one unknown: how far a typical value of it moves each share."""
    logits = scipy.special.logit((cells.plain_counts[:, index] / cells.weights).clip(1e-3, 0.999))
    logits -= np.average(logits, weights=cells.weights)
    unknowns = np.column_stack([logits, marks, cells.features])
    widths = [1, marks.shape[1], cells.features.shape[1]]
    of_subgroup = _OF_SUBGROUP + doubts.blindness * (_OF_UNSEEN_SUBGROUP - _OF_SUBGROUP)
    priors = np.repeat([_OF_CONFIDENCE, of_subgroup, _OF_FEATURES], widths)
    biases = np.repeat([_BIAS_OF_CONFIDENCE, _BIAS_OF_SUBGROUP, 0], widths)

    slopes = cells.slopes[:, [index]] + _TINY
    set_means = cells.by_set @ (slopes * unknowns) / (cells.by_set @ slopes)
    # A set's offset absorbs whatever moves all of its rows alike.
    within = unknowns - (cells.shares_in_hand[:, None] * set_means)[cells.sets]
    moves = cells.as_shares(slopes * within)
    mean, real_share, root = _posterior(cells, index, set_means * priors)
    missed = max(doubts.may_have_missed * real_share, doubts.blindness) * mean
    return np.column_stack([moves * priors @ root, moves * biases, moves * priors @ missed])


def _posterior(
    cells: Cells, index: int, set_means: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """Regresses the sets' offsets on their means, whose coefficients have the prior N(0, I).

    Returns their mean, the share of it that is beyond chance, and a root of their covariance.
    """
    moved = cells.by_set @ (cells.counts - cells.plain_counts)[:, index]
    slopes = cells.by_set @ (cells.slopes + cells.plain_slopes)[:, index] / 2 + _TINY
    repeats = (cells.variances[:, index].sum() + _TINY) / (cells.slopes[:, index].sum() + _TINY)
    of_totals = cells.totals.errors[:, index] * (cells.by_set @ cells.weights / slopes) ** 2
    offsets, noise, effect = moved / slopes, repeats / slopes + of_totals, USUAL_EFFECT**2
    for _ in range(_ROUNDS):  # `effect`, the variance of a set's own effect, is learned in turn
        precisions = 1 / (noise + effect)
        x = set_means - np.average(set_means, axis=0, weights=precisions)
        y = offsets - np.average(offsets, weights=precisions)
        strengths, directions = np.linalg.eigh(x.T * precisions @ x)
        root = directions / np.sqrt(1 + np.maximum(strengths, 0))
        seen = root.T @ (x.T @ (precisions * y))
        squares = np.sum((effect * precisions * (y - x @ (root @ seen))) ** 2)
        freedom = effect * precisions @ (1 - precisions * np.sum((x @ root) ** 2, axis=1))
        effect = (squares + USUAL_EFFECT**2) / (freedom + 1)
    by_chance = np.sum(strengths / (1 + strengths))
    return root @ seen, max(1 - 2 * by_chance / (seen @ seen + _TINY), 0), root


def _local_covariances(
    cells: Cells, index: int, references: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Causes 4 and 5: each share's variance, and its covariance with that of its reference."""
    free = cells.variances[:, index] + (_IN_ONE_SET * cells.slopes[:, index]) ** 2
    of_set = cells.by_set @ free / cells.shares_in_hand + _TINY
    members = cells.by_set @ cells.weights / cells.shares_in_hand
    # Knowing a set's count takes away its variance, and leaves only the doubt in the count.
    change = (members**2 * cells.totals.errors[:, index] - of_set) / of_set**2
    table = (cells.by_subgroup * free) @ cells.by_set.T  # subgroups × sets
    own = cells.by_subgroup @ free + (table * table) @ change
    with_reference, sizes = (table * table[references]) @ change, cells.sizes
    return np.maximum(own, 0) / sizes**2, with_reference / (sizes * sizes[references])
