"""A learning problem, checked and ready: compact examples, and what is known of their classes."""

import dataclasses
from functools import cached_property

import numpy as np

from mcmu_tf.encoders.base import Encoding
from mcmu_tf.storage.compact import CompactExamples
from mcmu_tf.storage.copies import find_copies
from mcmu_tf.storage.digest import digest_of
from mcmu_tf.supervision.priors import Priors
from mcmu_tf.supervision.supervision import Supervision


@dataclasses.dataclass(frozen=True)
class Problem:
    x: CompactExamples
    supervision: Supervision
    encoding: Encoding

    @property
    def priors(self) -> Priors:
        return self.supervision.priors

    @property
    def set_ids(self) -> np.ndarray:
        return self.supervision.set_ids

    @cached_property
    def originals(self) -> np.ndarray:
        """For each row, the first row that it is a copy of, or else itself."""
        return find_copies(self.x)

    @cached_property
    def digest(self) -> str:
        """Of the examples, their sets and the priors."""
        return digest_of(None, [self.x, self.set_ids, self.priors.theta.astype(np.float32)])
