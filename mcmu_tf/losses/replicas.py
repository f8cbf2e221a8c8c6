"""Lets each tf.distribute replica compute a loss on the whole batch.

Losses that compare sets then see every row, and all replicas make the same writes to RCM's
table. Only b×k numbers travel, never the examples.
"""

from collections.abc import Callable

import tensorflow as tf

from mcmu_tf.losses.targets import Targets, map_targets

PerRow = Callable[[tf.Tensor, Targets], tf.Tensor]


def on_whole_batch(per_row: PerRow, log_p: tf.Tensor, targets: Targets) -> tf.Tensor:
    """Applies `per_row` to all replicas' rows together, and returns this replica's part."""
    context = tf.distribute.get_replica_context()
    if context is None or context.num_replicas_in_sync == 1:
        return per_row(log_p, targets)
    sizes = context.all_gather(tf.shape(targets.sets), axis=0)
    before, own = (
        tf.reduce_sum(sizes[: context.replica_id_in_sync_group]),
        tf.shape(targets.sets)[0],
    )
    # A sum of padded parts, because the gradient of `all_gather` takes the parts to be equal.
    padded = tf.pad(log_p, [[before, tf.reduce_sum(sizes) - before - own], [0, 0]])
    log_p = tf.ensure_shape(context.all_reduce("sum", padded), [None, log_p.shape[1]])
    targets = map_targets(lambda values: context.all_gather(values, axis=0), targets)
    return per_row(log_p, targets)[before : before + own]


def write_rows(table: tf.Variable, rows: tf.Tensor, values: tf.Tensor) -> None:
    """Writes to this replica's own copy. A mirrored variable has no scatter method for that."""
    tf.raw_ops.ResourceScatterNdUpdate(ref=table.handle, indices=rows[:, None], updates=values)
