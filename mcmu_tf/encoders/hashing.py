"""Looks strings up by their sorted hashes. A lookup table would need a server to initialise it."""

import tensorflow as tf


def hashed(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(texts, 2**62)


def find(known: tf.Tensor, hashes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """For each hash, a place in the sorted `known`, and whether that is its own."""
    places = tf.minimum(tf.searchsorted(known, hashes), known.shape[0] - 1)
    return places, tf.gather(known, places) == hashes
