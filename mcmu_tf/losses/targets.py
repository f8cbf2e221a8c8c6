"""What a loss is told of each row, in place of its class."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf


class Targets(NamedTuple):
    """A vector for each field, with an entry for each row of a batch."""

    sets: tf.Tensor
    rows: tf.Tensor | None  # indices among the training rows; None for rows that are not
    weights: tf.Tensor | None = None  # with a mean of 1 over the training rows


def map_targets(function: Callable[[tf.Tensor], tf.Tensor], targets: Targets) -> Targets:
    return Targets(*(None if values is None else function(values) for values in targets))
