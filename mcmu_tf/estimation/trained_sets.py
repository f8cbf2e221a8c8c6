"""What a model remembers of its training rows' sets, beyond their priors."""

import dataclasses
from typing import Self

import numpy as np

from mcmu_tf.supervision.grouping import Grouping
from mcmu_tf.supervision.supervision import Supervision


@dataclasses.dataclass(frozen=True)
class SetNaming:
    """
    Attributes:
        set_columns, weight_column: of the training rows, if they were named.
        is_weighted: whether those rows had weights.
        other_names: the index of each set that the rows and the priors spelled differently.
        columns: all those of a table, in its order.
    """

    set_columns: list[str]
    weight_column: str | None
    is_weighted: bool
    other_names: dict[str, int]
    columns: list[str]


@dataclasses.dataclass(frozen=True)
class TrainedSets:
    """
    Attributes:
        weights: m; the sum of each set's rows' weights.
        errors: the variances of its priors, as a statement about those rows; m×k, or else 0.
    """

    naming: SetNaming
    weights: np.ndarray
    errors: np.ndarray

    @classmethod
    def of(cls, naming: SetNaming, supervision: Supervision) -> Self:
        sets, priors = supervision.sets, supervision.priors
        weights = np.bincount(sets.ids, supervision.weights, priors.num_sets).astype(float)
        return cls(
            naming, weights, np.zeros(()) if sets.is_exact else errors_of(sets, priors.sizes)
        )


def errors_of(sets: Grouping, sizes: np.ndarray) -> np.ndarray:
    """From noise in the totals, and from the rows being a sample. `sizes` is in rows' worth."""
    shares, sizes = sets.totals.theta, np.maximum(sizes, 1)
    return sets.noise + ((1 - sets.coverage) / sizes)[:, None] * shares * (1 - shares)
