"""All that training is told of the rows' classes, as one object."""

import dataclasses
from typing import Self

import numpy as np

from mcmu_tf.supervision.priors import Priors
from mcmu_tf.supervision.totals import Totals


@dataclasses.dataclass(frozen=True)
class Supervision:
    """
    Attributes:
        totals: as the user gave them, with their counts.
        set_ids: each row's index into their sets.
        priors: the same proportions, weighted by the rows.
    """

    totals: Totals
    set_ids: np.ndarray
    priors: Priors

    @classmethod
    def of(cls, totals: Totals, set_ids: np.ndarray) -> Self:
        priors = Priors.from_set_ids(totals.theta, set_ids, totals.set_names, totals.class_names)
        return cls(totals, set_ids, priors)

    def with_labels(self, labels: np.ndarray) -> Self:
        """Full supervision in the same form: each class is a set of its own."""
        classes = self.totals.class_names
        sizes = np.bincount(labels, minlength=len(classes))
        return self.of(Totals(np.eye(len(classes)), classes, classes, sizes), labels)
