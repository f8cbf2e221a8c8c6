"""The training rows as tf.data.

A *stack* is many batches in one tensor, which one call of the compiled loop trains on in turn.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from mcmu_tf.losses.targets import Targets, map_targets
from mcmu_tf.storage.compact import CompactExamples, DiskArray, rows_in

_MOST_STEPS = 256  # in a stack: enough to hide the cost of a call
_MOST_VALUES = 2**24  # in a stack: bounds its memory
_WINDOW_BYTES = 2**28
_BLOCK_BYTES = 2**16


class Batch(NamedTuple):
    """Compact examples and their targets. In a stack, each tensor has a first axis of steps."""

    x: tf.Tensor
    targets: Targets

    def select(self, index: Any) -> "Batch":
        """Indexes the first axis of every tensor."""
        return Batch(self.x[index], map_targets(lambda values: values[index], self.targets))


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


def stacks_of_batches(
    x: CompactExamples,
    set_ids: np.ndarray,
    rows: np.ndarray,
    shape: EpochShape,
    *,
    bag_size: int,
    seed: int,
    skip: int = 0,
    weights: np.ndarray | None = None,
) -> tf.data.Dataset:
    """Endless epochs over `rows`, as stacks in the form of a `Batch`. Iterate over it once.

    Indices are shuffled and then gathered, which is faster than shuffling the examples. An
    epoch holds every row, and fills its last batches with the rows that it began with.
    With `weights`, those repeats get the weight 0.
    The first `skip` stacks are passed over without being read.
    """

    def index_stacks() -> Iterator[np.ndarray]:
        rng = np.random.default_rng(seed)
        while True:
            windows = _windows(x, rows, set_ids, bag_size, rng)
            order = np.concatenate([shuffle_in_bags(w, set_ids, bag_size, rng) for w in windows])
            yield from np.resize(order, dataclasses.astuple(shape))

    indices = itertools.islice(enumerate(index_stacks()), skip, None)
    axes = [shape.steps_per_stack, shape.batch_size]
    dtypes = [x.dtype, tf.int32, tf.int32] + ([] if weights is None else [tf.float32])

    def gather() -> tuple[np.ndarray, ...]:
        number, index = next(indices)
        arrays = x[index], set_ids[index].astype(np.int32), index.astype(np.int32)
        if weights is None:
            return arrays
        places = number % shape.stacks * index.size + np.arange(index.size).reshape(axes)
        return *arrays, (weights[index] * (places < len(rows))).astype(np.float32)

    @tf.autograph.experimental.do_not_convert
    def next_stack(_: tf.Tensor) -> Batch:
        examples, *targets = tf.numpy_function(gather, [], dtypes)
        return Batch(
            tf.ensure_shape(examples, [*axes, *x.shape[1:]]),
            Targets(*(tf.ensure_shape(values, axes) for values in targets)),
        )

    options = tf.data.Options()
    options.autotune.enabled = False  # closing an iterator can wait a minute for the tuner to wake
    # `from_generator` would do, but it changes the whole process's allocator to a slower setting.
    dataset = tf.data.Dataset.from_tensors(0).repeat().map(next_stack)
    return dataset.prefetch(1).with_options(options)


def _windows(
    x: CompactExamples,
    rows: np.ndarray,
    set_ids: np.ndarray,
    bag_size: int,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Parts of `rows` to shuffle and train on in turn, each few enough for the disk's cache.

    A window is thousands of short blocks from all over the file, so it is read quickly, and is
    a fair sample even if the file is sorted by set (CorgiPile; Xu et al., 2022).
    """
    count = math.ceil(x.nbytes / _WINDOW_BYTES) if isinstance(x, DiskArray) else 1
    if count > 1 and bag_size > 1:  # a set that is spread too thinly would leave no whole bag
        count = min(count, int(np.median(np.bincount(set_ids)[set_ids])) // bag_size)
    if count <= 1:
        return [rows]
    blocks = rows // rows_in(x, _BLOCK_BYTES)
    windows = (rng.permutation(blocks.max() + 1) % count).astype(np.uint16)[blocks]
    ends = np.cumsum(np.bincount(windows))[:-1]
    return np.split(rows[np.argsort(windows, kind="stable")], ends)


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
