"""A problem as a matrix of features, with equal rows merged, for Newton's method to fit."""

import math

import keras
import numpy as np

from mcmu_tf.networks.bin_effects import bin_indicators
from mcmu_tf.newton.solve import Solution, solve_counts
from mcmu_tf.newton.terms import Groups, Rows
from mcmu_tf.supervision.weights import ids_within_sets
from mcmu_tf.training.builder import NetworkBuilder
from mcmu_tf.training.problem import Problem

_MOST_WEIGHTS = 600
_MOST_VALUES = 3 * 10**7  # in any one matrix
_MOST_PRODUCTS = 10**9  # in a pass


def suits_newton(problem: Problem) -> bool:
    """A pass grows with the square of the classes, so larger problems are left to Adam."""
    encoding, free = problem.encoding, problem.priors.num_classes - 1
    width = math.prod(encoding.layout.shape) + sum(len(bins.lows) for bins in encoding.bins) + 1
    groups = sum(len(grouping.shares) for grouping in problem.supervision.groupings)
    if width * free > _MOST_WEIGHTS or len(problem.x) > _MOST_VALUES:
        return False
    rows = min(len(problem.x), problem.num_kinds * groups)
    values = max(rows * (width + (free + 1) ** 2), groups * width * free**2)
    products = rows * width * free**2 + groups * width**2 * free**3
    return values <= _MOST_VALUES and products <= _MOST_PRODUCTS


class Tabulated:
    """
    Attributes:
        x: a line for each kind of row in each group: its features, its bins' indicators, and 1.
        line_of_row: where each of the problem's rows is in `x`.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, supervision, keys = problem, problem.supervision, problem.equals
        for grouping in supervision.groupings:
            _, self._first_rows, keys = np.unique(
                ids_within_sets(keys, grouping.ids), return_index=True, return_inverse=True
            )
        self.line_of_row, self.x = keys, self._features(problem.x[self._first_rows])
        labelled = supervision.labelled
        self._labelled = (self._features(labelled.x), labelled.labels) if labelled else None

    def weights_of(self, rows: np.ndarray, factors: np.ndarray | float = 1.0) -> np.ndarray:
        """How many rows' worth of these rows each line holds."""
        supervision = self._problem.supervision
        weights = np.ones(len(rows)) if supervision.weights is None else supervision.weights[rows]
        sums = np.bincount(self.line_of_row[rows], weights * factors, len(self.x))
        return sums / supervision.weight_of_a_row

    def solve(self, rows: np.ndarray) -> Solution:
        """Fits the model, and its prior, to these rows alone."""
        supervision, prior = self._problem.supervision, self._problem.weight_prior
        weights = self.weights_of(rows)
        lines, repeats = np.flatnonzero(weights), np.ones(len(weights))
        if supervision.repeats is not None:
            repeats = self.weights_of(rows, supervision.repeats[rows] / supervision.weight_of_a_row)
            repeats[lines] /= weights[lines]
        groupings = [
            Groups(
                grouping.ids[self._first_rows[lines]],
                supervision.shares(grouping, rows),
                grouping.noise,
                supervision.sizes(grouping) / grouping.coverage,
            )
            for grouping in supervision.groupings
        ]
        scales = prior.feature_scales(rows)
        scales = np.pad(scales, (0, self.x.shape[1] - 1 - len(scales)), constant_values=1)
        used = Rows(self.x[lines], *np.array([weights[lines], repeats[lines]], np.float32))
        variances, is_cross_table = scales**2 / prior.least_precision, self._problem.is_cross_table
        return solve_counts(
            used, groupings, variances, self._labelled, is_cross_table=is_cross_table
        )

    def as_network(self, weights: np.ndarray, builder: NetworkBuilder) -> keras.Model:
        width = math.prod(self._problem.encoding.layout.shape)
        effects = [weights[width:-1]] if self._problem.encoding.bins else []
        return builder.for_serving([weights[:width], weights[-1], *effects])

    def _features(self, compact: np.ndarray) -> np.ndarray:
        encoding = self._problem.encoding
        features = np.reshape(encoding.features(compact), (len(compact), -1))
        parts = [features, *bin_indicators(encoding.bins, compact), np.ones((len(compact), 1))]
        return np.hstack(parts, dtype=np.float32)
