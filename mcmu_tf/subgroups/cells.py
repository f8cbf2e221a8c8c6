"""Sums over the rows of each *cell*, which is one subgroup within one set."""

import dataclasses
import math
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
import scipy.special

from mcmu_tf.storage.compact import CompactExamples
from mcmu_tf.supervision.weights import ids_within_sets

_MOST_DIRECTIONS = 128
_MOST_KEPT_VALUES = 5 * 10**7
_VALUES_AT_ONCE = 2**21


class SetTotals(NamedTuple):
    """What is known of each set, in the unit of the rows' weights.

    Attributes:
        shares: m×k.
        errors: m×k; their variances as a statement about the rows, from noise or from sampling.
        weights: m; of all the rows that the shares describe, of which only some may be in hand.
    """

    shares: np.ndarray
    errors: np.ndarray
    weights: np.ndarray


class PredictedRows(NamedTuple):
    """
    Attributes:
        features_of: from compact examples to features that have a mean of about 0.
        offsets: m×k; with these added to its rows' logits, a set adds up to its totals.
        repeats: how often each row's class is counted; for a count of people, once.
        columns: those of a table that the model uses.
        is_fitted_to_totals: whether `counts` trained it, which leaves nothing unexplained in them.
    """

    x: CompactExamples
    features_of: Callable[[np.ndarray], Any]
    logits: np.ndarray
    set_ids: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray
    repeats: np.ndarray
    columns: Collection[str]
    is_fitted_to_totals: bool


@dataclasses.dataclass(frozen=True)
class Cells:
    """Each array has a line for each cell that has any weight. A row has the weight w.

    Attributes:
        totals: of the sets that have cells, which `sets` indexes.
        counts, slopes: Σ w·p and Σ w·p(1 − p), for each class. The second is how fast the first
            moves with the class's logit.
        plain_counts, plain_slopes: the same, for the predictions without the set's offset.
        variances: of the counts, from the draw of the rows' classes.
        features: their means, in at most 128 directions, with a total variance of 1 between rows.
    """

    subgroups: np.ndarray
    sets: np.ndarray
    totals: SetTotals
    weights: np.ndarray
    features: np.ndarray
    counts: np.ndarray
    slopes: np.ndarray
    plain_counts: np.ndarray
    plain_slopes: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, rows: PredictedRows, subgroups: np.ndarray, totals: SetTotals) -> Self:
        """`subgroups` has each row's, or −1 for one with no weight."""
        used = np.flatnonzero(subgroups >= 0)
        keys = ids_within_sets(subgroups[used], rows.set_ids[used])
        _, first, cell_of_row = np.unique(keys, return_index=True, return_inverse=True)
        width, k = math.prod(np.shape(rows.features_of(rows.x[:1]))), rows.logits.shape[1]
        directions = sketch(width, np.clip(_MOST_KEPT_VALUES // len(first), 4, _MOST_DIRECTIONS))
        sums = np.zeros((len(first), 2 + 5 * k + directions.shape[1]))
        size = max(1, _VALUES_AT_ONCE // max(width, sums.shape[1]))
        for start in range(0, len(used), size):
            some = used[start : start + size]
            cells, place = np.unique(cell_of_row[start : start + size], return_inverse=True)
            members = scipy.sparse.csr_array((rows.weights[some], (place, np.arange(len(some)))))
            sums[cells] += members @ _summed_columns(rows, some, directions)
        weights, squares = sums[:, 0], sums[:, 1]
        by_class, features = np.hsplit(sums[:, 2 : 2 + 5 * k], 5), sums[:, 2 + 5 * k :]
        variance = squares.sum() / weights.sum() - np.sum((features.sum(0) / weights.sum()) ** 2)
        features = features / (weights[:, None] * np.sqrt(max(variance, 1e-6)))
        sets, set_of_cell = np.unique(rows.set_ids[used[first]], return_inverse=True)
        totals = SetTotals(*(values[sets] for values in totals))
        return cls(subgroups[used[first]], set_of_cell, totals, weights, features, *by_class)

    @cached_property
    def by_subgroup(self) -> scipy.sparse.csr_array:
        """Multiplying by this sums the cells of each subgroup."""
        return _summing(self.subgroups)

    @cached_property
    def by_set(self) -> scipy.sparse.csr_array:
        return _summing(self.sets)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each subgroup's weight."""
        return self.by_subgroup @ self.weights

    @cached_property
    def shares_in_hand(self) -> np.ndarray:
        """How much of each set is among the rows."""
        in_hand = self.by_set @ self.weights
        return in_hand / np.maximum(self.totals.weights, in_hand)

    def as_shares(self, counts: np.ndarray) -> np.ndarray:
        """From each cell's counts of the classes to each subgroup's shares."""
        return self.by_subgroup @ counts / self.sizes[:, None]


def sketch(width: int, most: int) -> Any:
    """A matrix that takes `width` numbers to at most `most`, and keeps lengths on average."""
    rng = np.random.default_rng(0)
    places = rng.permutation(width) % most
    return scipy.sparse.csr_array((rng.choice([-1.0, 1.0], width), (np.arange(width), places)))


def _summing(ids: np.ndarray) -> scipy.sparse.csr_array:
    return scipy.sparse.csr_array((np.ones(len(ids)), (ids, np.arange(len(ids)))))


def _summed_columns(rows: PredictedRows, some: np.ndarray, directions: Any) -> np.ndarray:
    features = np.reshape(rows.features_of(rows.x[some]), (len(some), -1)) @ directions
    logits = rows.logits[some].astype(np.float64)
    p = scipy.special.softmax(logits + rows.offsets[rows.set_ids[some]], axis=1)
    plain = scipy.special.softmax(logits, axis=1)
    by_class = p, p * (1 - p), plain, plain * (1 - plain), rows.repeats[some, None] * p * (1 - p)
    squares = np.einsum("ij,ij->i", features, features)
    return np.column_stack([np.ones(len(some)), squares, *by_class, features])
