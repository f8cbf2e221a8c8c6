"""Numbers that stand in for the rows' unknown classes.

Rows of a class are commoner in the sets that have more of it. So a group of rows whose sets have
unusual priors, on average, holds an unusual mix of classes.
"""

import dataclasses
from typing import Self

import numpy as np

from mcmu_tf.supervision.priors import Priors

_MOST_CONTRASTS = 8
_MOST_DEVIATIONS = 4.0  # or a few rows of one odd set would decide a test


@dataclasses.dataclass(frozen=True)
class SetContrasts:
    """Columns with a value for each set. Over the rows, each has mean 0 and variance 1.

    Attributes:
        of_priors: the main ways in which the sets' priors differ.
        decoys: random differences between sets that are unrelated to the priors. A feature that
            follows these too tells the sets apart, and not the classes. With as many sets as
            classes, there are none.
        set_ids: each row's set.
    """

    of_priors: np.ndarray
    decoys: np.ndarray
    set_ids: np.ndarray

    @classmethod
    def of(cls, priors: Priors, set_ids: np.ndarray) -> Self:
        weights = np.sqrt(priors.rho)[:, None]
        scaled = weights * priors.theta / np.sqrt(priors.pi)
        directions = np.linalg.svd(scaled - weights * np.sqrt(priors.pi), full_matrices=False)[0]
        directions = directions[:, : priors.num_classes - 1]
        count = min(int(np.count_nonzero(priors.sizes)) - priors.num_classes, _MOST_CONTRASTS)
        noise = weights * np.random.default_rng(0).normal(size=(priors.num_sets, max(count, 0)))
        noise -= directions @ (directions.T @ noise) + weights @ (weights.T @ noise)

        def by_set(columns: np.ndarray) -> np.ndarray:
            values = np.divide(columns, weights, out=np.zeros_like(columns), where=weights > 0)
            values = values.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
            values -= priors.rho @ values
            return values / np.sqrt(priors.rho @ values**2 + 1e-300)

        return cls(by_set(directions[:, :_MOST_CONTRASTS]), by_set(np.linalg.qr(noise)[0]), set_ids)

    def of_rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The contrasts of the priors, and the decoys, for each of these rows."""
        sets = self.set_ids[rows]
        return self.of_priors[sets], self.decoys[sets]
