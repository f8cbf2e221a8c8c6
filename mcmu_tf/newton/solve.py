"""The passes of Newton's method. Ten to thirty are usual."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from mcmu_tf.newton.algebra import class_covariances, softmax
from mcmu_tf.newton.terms import USUAL_EFFECT, GroupingTerm, Groups, Rows, labelled_term

_LEAST_PASSES, _MOST_PASSES = 5, 60
_TOLERANCE = 0.01  # for the typical move of a logit
_FEW_SETS = 15
_BIAS_VARIANCE = 100.0
_MARGIN_EFFECT = 0.05  # small, because the features usually name a margin's groups


class Solution(NamedTuple):
    weights: np.ndarray  # d×k
    losses: list[float]  # of the sets, after each pass


def solve_counts(
    rows: Rows,
    groupings: Sequence[Groups],
    variances: np.ndarray,
    labelled: tuple[np.ndarray, np.ndarray] | None = None,
    *,
    is_cross_table: bool = False,
) -> Solution:
    """
    Args:
        groupings: the sets, and then any margins.
        variances: of the prior on each feature's weights, but for the last feature's.
        labelled: further features, with their classes.
        is_cross_table: whether the features give each kind of row a weight of its own.
    """
    basis = scipy.linalg.helmert(groupings[0].shares.shape[1]).astype(np.float32)
    part = _part_of_effects(len(np.unique(groupings[0].ids)), is_cross_table)
    sets = GroupingTerm(rows, groupings[0], basis, USUAL_EFFECT, part)
    margins = [GroupingTerm(rows, groups, basis, _MARGIN_EFFECT) for groups in groupings[1:]]
    precisions = np.repeat(1 / np.append(variances, _BIAS_VARIANCE), len(basis))
    weights = np.zeros((rows.x.shape[1], len(basis)))
    weights[-1] = basis @ np.log(np.maximum(sets.counts.sum(axis=0), 0.5))
    stride, last_step, losses = 0.5, None, []
    for number in range(1, _MOST_PASSES + 1):
        effects = (sets.effects @ basis).astype(np.float32)[sets.ids]
        p = softmax(rows.x @ (weights @ basis).astype(np.float32) + effects)
        covariances = class_covariances(p, basis)
        parts = [term.linearise(p, covariances) for term in (sets, *margins)]
        parts += [labelled_term(*labelled, weights, basis)] if labelled else []
        curvature = sum((part.curvature for part in parts), np.diag(precisions))
        uncertainty = np.linalg.inv(curvature)
        step = uncertainty @ sum((part.gradient for part in parts), -precisions * weights.ravel())

        if last_step is not None:  # the share of the last step that remains shows how far to go
            remaining = step @ curvature @ last_step / (last_step @ curvature @ last_step + 1e-300)
            stride = float(np.clip(stride / max(1 - remaining, 1e-3), 0.2, 1))
        moves = rows.x @ step.reshape(weights.shape).astype(np.float32)
        reach = np.sqrt(np.average(np.einsum("ij,ij->i", moves, moves), weights=rows.weights))
        taken, last_step = step * stride / max(stride * reach, 1), step
        weights += taken.reshape(weights.shape)
        for term in (sets, *margins):
            term.learn(taken, uncertainty, stride)
        losses.append(float(sets.loss))
        if number >= _LEAST_PASSES and reach < _TOLERANCE:
            break
    return Solution(weights @ basis, losses)


def _part_of_effects(num_sets: int, is_cross_table: bool) -> float:
    """How much of each set's effect a pass starts from.

    A large effect hides what the features could explain, and the model ends up too unsure, above
    all with few sets. But the rows of a cross table have no other way to differ between sets.
    """
    return 1.0 if is_cross_table else 0.5 if num_sets > _FEW_SETS else 0.0
