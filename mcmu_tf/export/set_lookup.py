"""Finds each row's set offsets inside a served graph."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from mcmu_tf.encoders.hashing import find, hashed


class SetLookup:
    """A name matches exactly, or else without its case and spaces. An empty one gets no offsets.

    Args:
        places: each name's line in `offsets`, which is m×k.
    """

    def __init__(self, places: Mapping[str, int], offsets: np.ndarray) -> None:
        names, lines = tf.constant([*places, ""]), np.array([*places.values(), len(offsets)])
        loose = hashed(_folded(names)).numpy()
        claims = Counter(key for key, _ in set(zip(loose.tolist(), lines.tolist(), strict=True)))
        loose_lines = np.where([claims[key] == 1 for key in loose.tolist()], lines, -1)
        self._exact, self._loose = (
            _sorted(hashed(names).numpy(), lines),
            _sorted(loose, loose_lines),
        )
        # As variables, they stay out of the graph's file, which can hold only 2 GB.
        self._offsets = tf.Variable(np.pad(offsets, [(0, 1), (0, 0)]), False, dtype=tf.float32)

    def __call__(self, names: tf.Tensor) -> tf.Tensor:
        exact, loose = _lines(*self._exact, names), _lines(*self._loose, _folded(names))
        lines = tf.where(exact >= 0, exact, loose)
        message = "Unknown set. Send one that the priors name, or an empty string. Received:"
        check = tf.Assert(tf.reduce_all(lines >= 0), [message, tf.boolean_mask(names, lines < 0)])
        with tf.control_dependencies([check]):
            return tf.gather(self._offsets, tf.identity(lines))


def _folded(names: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(tf.strings.lower(names, encoding="utf-8"), r"\s", "")


def _sorted(hashes: np.ndarray, lines: np.ndarray) -> tuple[tf.Variable, tf.Variable]:
    order = hashes.argsort()
    return tf.Variable(hashes[order], False), tf.Variable(lines[order].astype(np.int64), False)


def _lines(known: tf.Variable, lines: tf.Variable, names: tf.Tensor) -> tf.Tensor:
    places, is_known = find(tf.convert_to_tensor(known), hashed(names))
    return tf.where(is_known, tf.gather(lines, places), tf.constant(-1, tf.int64))
