"""Cuts text into words and pieces of words, with only ops that every TensorFlow server has."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.encoders.hashing import hashed

_CHARACTERS = 0x32400  # the later ones are unassigned, private or invisible, and are dropped


@keras.saving.register_keras_serializable("mcmu_tf")
class Words(keras.Layer):
    """Respells each character by a table, which may add spaces, and splits at the spaces.

    TensorFlow cannot normalise Unicode itself, and the table does the same on every server.

    Args:
        size: the characters in all the spellings.
        most_characters: how much of a text is read.
    """

    def __init__(self, size: int, most_characters: int, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.supports_jit = False  # XLA has no strings
        self.size, self.most_characters = size, most_characters
        self.starts = fixed_weight(self, "starts", (_CHARACTERS + 2,), "int32")
        self.spellings = fixed_weight(self, "spellings", (size,), "int32")

    @classmethod
    def spelled(cls, respell: Callable[[str], str], most_characters: int) -> Self:
        starts, spellings = _table(respell)
        layer = cls(len(spellings), most_characters)
        layer.set_weights([starts, spellings])
        return layer

    def split(self, texts: tf.Tensor) -> tf.RaggedTensor:
        texts = tf.strings.substr(texts, 0, 4 * self.most_characters)  # in bytes, to save decoding
        given = tf.strings.unicode_decode(texts, "UTF-8")[:, : self.most_characters]
        codes = tf.minimum(given.values, _CHARACTERS)
        places = tf.ragged.range(*(tf.gather(self.starts.value, codes + end) for end in (0, 1)))
        respelled = given.with_values(tf.gather(self.spellings.value, places)).merge_dims(1, 2)
        return tf.strings.split(tf.strings.unicode_encode(respelled, "UTF-8"))

    def get_config(self) -> dict[str, Any]:
        own = {"size": self.size, "most_characters": self.most_characters}
        return {**super().get_config(), **own}


class Substrings(NamedTuple):
    """Of words laid end to end, in order of their starts. Places count characters."""

    starts: tf.Tensor
    lengths: tf.Tensor
    hashes: tf.Tensor
    word_of_place: tf.Tensor

    @classmethod
    def of(cls, words: tf.Tensor, shortest: int, longest: int) -> Self:
        joined, sizes = tf.strings.reduce_join(words), tf.strings.length(words, unit="UTF8_CHAR")
        offsets = tf.cast(tf.strings.unicode_decode_with_offsets(joined, "UTF-8")[1], tf.int32)
        offsets = tf.concat([offsets, [tf.strings.length(joined)]], axis=0)
        word_of_place = tf.repeat(tf.range(tf.size(words)), sizes)
        room = tf.gather(tf.cumsum(sizes), word_of_place) - tf.range(tf.size(word_of_place))
        each = tf.ragged.range(shortest, tf.minimum(room, longest) + 1, row_splits_dtype=tf.int32)
        starts, lengths = each.value_rowids(), each.values
        first, last = tf.gather(offsets, starts), tf.gather(offsets, starts + lengths)
        hashes = hashed(tf.strings.substr(joined, first, last - first))
        return cls(starts, lengths, hashes, word_of_place)


def fixed_weight(
    layer: keras.Layer, name: str, shape: tuple[int, ...], dtype: str = "float32"
) -> keras.Variable:
    layer.built = True  # its weights do not wait for the shape of an input
    return layer.add_weight(shape, "zeros", dtype, trainable=False, name=name)


def for_texts(function: Callable[[tf.Tensor], Any]) -> Callable[[tf.Tensor], Any]:
    """Compiles it once for any number of texts."""
    return tf.function(function, [tf.TensorSpec([None], tf.string)], autograph=False)


@functools.cache
def _table(respell: Callable[[str], str]) -> tuple[np.ndarray, np.ndarray]:
    """Where each character's spelling starts and ends, and all the spellings' code points."""
    spellings = [respell(chr(code)) for code in range(_CHARACTERS)]
    spellings[0xD800:0xE000] = [""] * 0x800  # surrogates are no characters
    starts = np.cumsum([0, *map(len, spellings), 0])
    return starts, np.frombuffer("".join(spellings).encode("utf-32-le"), "<i4")
