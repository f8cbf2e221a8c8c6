"""Surrogate-labelled rows as tf.data: stacks of batches, each row with its set and its index."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

_MOST_STEPS = 256  # in a stack: enough to hide the cost of a call
_MOST_VALUES = 2**24  # in a stack: bounds its memory


@dataclasses.dataclass(frozen=True)
class EpochShape:
    """An epoch as equal stacks of equal batches, so that one compiled graph serves them all."""

    stacks: int
    steps_per_stack: int
    batch_size: int

    @classmethod
    def covering(cls, num_rows: int, batch_size: int, values_per_row: int) -> "EpochShape":
        batch_size = min(batch_size, num_rows)
        steps = math.ceil(num_rows / batch_size)
        most = int(np.clip(_MOST_VALUES // (batch_size * values_per_row), 1, _MOST_STEPS))
        stacks = math.ceil(steps / most)
        return cls(stacks, math.ceil(steps / stacks), batch_size)

    @property
    def steps(self) -> int:
        return self.stacks * self.steps_per_stack


def surrogate_batches(
    x: tf.Tensor,
    set_ids: np.ndarray,
    rows: np.ndarray,
    shape: EpochShape,
    *,
    bag_size: int,
    seed: int,
) -> tf.data.Dataset:
    """Endless epochs over `rows`, as (x, set ids, row indices), each steps × batch × ….

    Indices are shuffled and then gathered, which is faster than shuffling the examples. An
    epoch holds every row, and fills its last batches with the rows that it began with.
    """

    def index_stacks() -> Iterator[np.ndarray]:
        rng = np.random.default_rng(seed)
        while True:
            order = shuffle_in_bags(rows, set_ids, bag_size, rng)
            yield from np.resize(order, dataclasses.astuple(shape))

    sets = tf.constant(set_ids)
    spec = tf.TensorSpec([shape.steps_per_stack, shape.batch_size], tf.int32)
    options = tf.data.Options()
    options.autotune.enabled = False  # closing an iterator can wait a minute for the tuner to wake
    return (
        tf.data.Dataset.from_generator(index_stacks, output_signature=spec)
        .map(lambda index: (tf.gather(x, index), tf.gather(sets, index), index))
        .prefetch(1)
        .with_options(options)
    )


def shuffle_in_bags(
    rows: np.ndarray, set_ids: np.ndarray, bag_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Shuffles `rows`, keeping together random bags of up to `bag_size` rows from one set."""
    rows = rng.permutation(rows)
    if bag_size == 1:
        return rows
    rows = rows[np.argsort(set_ids[rows], kind="stable")]
    _, starts, sizes = np.unique(set_ids[rows], return_index=True, return_counts=True)
    bags = -(-sizes // bag_size)
    # A set is cut into equal bags: a small remainder would say little of its proportions.
    position = np.arange(len(rows)) - np.repeat(starts, sizes)
    bag = np.repeat(np.cumsum(bags) - bags, sizes) + position % np.repeat(bags, sizes)
    return rows[np.argsort(rng.permutation(bags.sum())[bag], kind="stable")]
