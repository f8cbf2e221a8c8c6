"""Which rows each network is trained on, and which it is judged by."""

import dataclasses

import numpy as np

from mcmu_tf.diagnostics.shift import Shift
from mcmu_tf.losses.base import SetLoss
from mcmu_tf.supervision.priors import Priors
from mcmu_tf.training.problem import Problem

_TINY_SET = 50  # rows
_MOST_HELD_OUT = 50_000  # rows, when there is a single fold


@dataclasses.dataclass(frozen=True)
class Fold:
    train: np.ndarray
    held_out: np.ndarray
    holds_out_sets: bool = False


def has_spare_sets(priors: Priors) -> bool:
    return bool(np.count_nonzero(priors.sizes) >= 2 * priors.num_classes + 2)


def holds_out_sets(priors: Priors, shift: Shift, loss: type[SetLoss]) -> bool:
    """Whether to hold out whole sets, rather than some rows of each.

    Only an unseen set exposes a model that has learned the sets instead of the classes. And a part
    of a set no longer has its stated counts; if the set is tiny, not even its proportions.
    """
    is_tiny = bool(np.median(priors.sizes[priors.sizes > 0]) < _TINY_SET)
    needs_whole_sets = loss.is_likelihood_of_totals or (is_tiny and loss.needs_bags)
    return has_spare_sets(priors) and (shift.matters or needs_whole_sets)


def make_folds(problem: Problem, count: int, *, by_set: bool, seed: int) -> list[Fold]:
    """`count` folds that hold each row out once; 1 holds out a small part, and 0 nothing."""
    rows = np.arange(len(problem.x), dtype=np.int32)
    unguarded = [Fold(rows, rows[:0])]
    if count == 0:
        return unguarded
    # A unit is held out whole: a set, or else a row with its copies.
    _, units = np.unique(problem.set_ids if by_set else problem.originals, return_inverse=True)
    num_units = int(units.max()) + 1
    if count > 1:
        parts = count
    elif by_set and num_units < 100:
        parts = 5  # a tenth of so few sets would be too few to judge by
    else:
        parts = _single_parts(len(rows))
    parts = min(parts, num_units)
    part_of_row = np.random.default_rng(seed).permutation(num_units)[units] % parts
    weights, folds = problem.supervision.weights, []
    has_weight = True if weights is None else weights > 0
    for part in range(min(count, parts)):
        held_out = rows[(part_of_row == part) & has_weight]
        # A copy of a held-out row may sit in another set.
        train = rows[~np.isin(problem.originals, problem.originals[held_out])]
        folds.append(Fold(train, held_out, by_set))
    return [fold for fold in folds if len(fold.train) >= 2] or unguarded


def _single_parts(num_rows: int) -> int:
    """A tenth of the rows, falling to a twentieth once that is enough to judge by."""
    return max(int(np.clip(num_rows // 2500, 10, 20)), num_rows // _MOST_HELD_OUT)
