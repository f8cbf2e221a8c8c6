"""A learning problem, checked and ready: compact examples, and what is known of their classes."""

import dataclasses
from functools import cached_property

import numpy as np

from mcmu_tf.encoders.base import Encoding
from mcmu_tf.storage.compact import CompactExamples
from mcmu_tf.storage.digest import digest_of
from mcmu_tf.supervision.priors import Priors
from mcmu_tf.supervision.supervision import Supervision
from mcmu_tf.training.prior import WeightPrior

_MOST_KINDS = 200


@dataclasses.dataclass(frozen=True)
class Problem:
    x: CompactExamples
    supervision: Supervision
    encoding: Encoding
    originals: np.ndarray  # for each row, the first row that it is a copy of, or else itself
    equals: np.ndarray  # the first row with the same values, be it a copy or another person

    @property
    def priors(self) -> Priors:
        return self.supervision.priors

    @property
    def set_ids(self) -> np.ndarray:
        return self.supervision.set_ids

    @property
    def num_kinds(self) -> int:
        """How many different rows there are."""
        return int(np.count_nonzero(self.equals == np.arange(len(self.x))))

    @property
    def is_cross_table(self) -> bool:
        """Whether a linear model can give each kind of row its own answer, as with one category."""
        width, *other_axes = self.encoding.layout.shape
        return not other_axes and width <= _MOST_KINDS and self.num_kinds <= width

    @cached_property
    def weight_prior(self) -> WeightPrior:
        return WeightPrior(self.x, self.supervision, self.encoding)

    @cached_property
    def digest(self) -> str:
        """Of the examples, and all that is known of their classes."""
        theta = self.priors.theta.astype(np.float32)
        others = self.supervision.arrays_beyond_priors()
        return digest_of(None, [self.x, self.set_ids, theta, *others])
