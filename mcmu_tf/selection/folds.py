"""Which rows each network is trained on, and which it is judged by."""

import dataclasses

import numpy as np

from mcmu_tf.diagnostics.shift import Shift
from mcmu_tf.training.problem import Problem

_TINY_SET = 50  # rows
_MOST_HELD_OUT = 50_000  # rows, when there is a single fold


@dataclasses.dataclass(frozen=True)
class Fold:
    train: np.ndarray
    held_out: np.ndarray


def holds_out_sets(problem: Problem, shift: Shift, *, needs_bags: bool) -> bool:
    """Whether to hold out whole sets, rather than some rows of each.

    Only an unseen set shows that a model has learned the sets and not the classes; and a part
    of a tiny set no longer has its stated proportions.
    """
    sizes = problem.priors.sizes[problem.priors.sizes > 0]
    has_spare_sets = len(sizes) >= 2 * problem.priors.num_classes + 2
    is_tiny = bool(np.median(sizes) < _TINY_SET)
    return has_spare_sets and (shift.matters or (is_tiny and needs_bags))


def make_folds(problem: Problem, count: int, *, by_set: bool, seed: int) -> list[Fold]:
    """`count` folds that hold each row out once; 1 holds out a small part, and 0 nothing."""
    rows = np.arange(len(problem.x), dtype=np.int32)
    unguarded = [Fold(rows, rows[:0])]
    if count == 0:
        return unguarded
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
    folds = []
    for part in range(min(count, parts)):
        held_out = rows[part_of_row == part]
        # A copy of a held-out row may sit in another set.
        train = rows[~np.isin(problem.originals, problem.originals[held_out])]
        folds.append(Fold(train, held_out))
    return [fold for fold in folds if len(fold.train) >= 2] or unguarded


def _single_parts(num_rows: int) -> int:
    """A tenth of the rows, falling to a twentieth once that is enough to judge by."""
    return max(int(np.clip(num_rows // 2500, 10, 20)), num_rows // _MOST_HELD_OUT)
