"""Text as a vector with nothing downloaded: the main directions of its n-grams' TF-IDF."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import keras
import numpy as np
import polars as pl
import scipy.sparse
import tensorflow as tf

from mcmu_tf.encoders.directions import commonest, count_directions, main_directions
from mcmu_tf.encoders.hashing import find, hashed
from mcmu_tf.encoders.words import Substrings, Words, fixed_weight, for_texts
from mcmu_tf.io.tables.texts import is_unspaced

_MOST_CHARACTERS = 10_000  # of a text
_LETTERS = (3, 5)  # the shortest and longest n-gram of characters
_CHARACTERS_TO_LEARN_FROM = 4 * 10**6
_CHARACTERS_AT_ONCE = 200_000


@keras.saving.register_keras_serializable("mcmu_tf")
class NGrams(keras.Layer):
    """Texts → `width` numbers each. Its terms are words, pairs of words, and runs of letters.

    It knows only terms that several different texts used, and those only by their hashes.
    """

    def __init__(self, words: Words | dict, terms: int, width: int, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.supports_jit = False  # XLA has no strings
        self.words = Words.from_config(words) if isinstance(words, dict) else words
        self.width = width
        self.hashes = fixed_weight(self, "hashes", (terms,), "int64")
        self.rarities = fixed_weight(self, "rarities", (terms,))
        self.directions = fixed_weight(self, "directions", (terms, width))

    @classmethod
    def learn(cls, distinct_texts: Sequence[str]) -> Self:
        texts = _sample(distinct_texts)
        words = Words.spelled(_respelled, _MOST_CHARACTERS)
        hashes, counts = _common_terms(words, texts)
        layer = cls(words, len(hashes), count_directions(len(texts), len(hashes)))
        layer.hashes.assign(hashes)
        layer.rarities.assign(1 + np.log(len(texts) / counts))
        parts = map(for_texts(layer._tf_idf), _parts(texts))
        matrix = scipy.sparse.vstack(
            [
                scipy.sparse.csr_array((p.values, p.indices.numpy().T), p.dense_shape.numpy())
                for p in parts
            ]
        )
        layer.directions.assign(main_directions(matrix))
        return layer

    def call(self, texts: tf.Tensor) -> tf.Tensor:
        vectors = tf.sparse.sparse_dense_matmul(self._tf_idf(texts), self.directions.value)
        return tf.math.l2_normalize(vectors, axis=1)

    def encode(self, texts: Sequence[str], to_come: int = 0) -> np.ndarray:
        return np.concatenate([self._call(part) for part in _parts(texts)])

    @cached_property
    def _call(self) -> Callable[[tf.Tensor], tf.Tensor]:
        return for_texts(self.call)

    def _tf_idf(self, texts: tf.Tensor) -> tf.SparseTensor:
        rows, hashes = _terms(self.words, texts)
        places, is_known = find(self.hashes.value, hashes)
        size, count = self.hashes.shape[0], tf.size(texts, tf.int64)
        cells, _, repeats = tf.unique_with_counts(
            (rows * size + tf.cast(places, tf.int64))[is_known]
        )
        rows, places = cells // size, cells % size
        frequencies = 1 + tf.math.log(tf.cast(repeats, tf.float32))
        weights = frequencies * tf.gather(self.rarities.value, places)
        norms = tf.sqrt(tf.math.unsorted_segment_sum(weights**2, rows, count))
        return tf.SparseTensor(
            tf.stack([rows, places], 1), weights / tf.gather(norms, rows), [count, size]
        )

    def compute_output_spec(self, texts: Any) -> keras.KerasTensor:
        return keras.KerasTensor((None, self.width))

    def get_config(self) -> dict[str, Any]:
        own = {"words": self.words.get_config(), "terms": self.hashes.shape[0], "width": self.width}
        return {**super().get_config(), **own}


def _respelled(character: str) -> str:
    """In lower case. A symbol is a word, and so is each letter of a script without spaces."""

    def spaced(letter: str) -> str:
        kind = unicodedata.category(letter)[0]
        if kind in "PS" or is_unspaced(letter):
            return f" {letter} "
        return " " if letter.isspace() else "" if kind == "C" else letter

    # Decomposed, an accented letter is the same however it was typed.
    return "".join(map(spaced, unicodedata.normalize("NFKD", character).casefold()))


def _terms(splitter: Words, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The text and the hash of each use of a term."""
    words = splitter.split(texts)
    pairs = tf.strings.ngrams(words, [1, 2])
    distinct, which = tf.unique(words.values)
    runs = Substrings.of("<" + distinct + ">", *_LETTERS)
    owners = tf.cast(tf.gather(runs.word_of_place, runs.starts), tf.int64)
    of_word = tf.RaggedTensor.from_value_rowids(
        runs.hashes, owners, tf.size(distinct, tf.int64), validate=False
    )
    letters = words.with_values(tf.gather(of_word, which)).merge_dims(1, 2)
    rows = tf.concat([pairs.value_rowids(), letters.value_rowids()], axis=0)
    # The space tells a word from the same letters inside another.
    return rows, tf.concat([hashed(" " + pairs.values), letters.values], axis=0)


def _common_terms(words: Words, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Their sorted hashes, and how many texts use each."""
    uses = [
        pl.DataFrame({"row": rows.numpy(), "hash": hashes.numpy()}).unique()["hash"].to_numpy()
        for rows, hashes in map(for_texts(lambda part: _terms(words, part)), _parts(texts))
    ]
    hashes, counts = np.unique(np.concatenate(uses), return_counts=True)
    kept = commonest(counts)
    # No hash is negative, so with no common term, every text gets the same vector.
    return (hashes[kept], counts[kept]) if len(kept) else (np.array([-1]), np.ones(1))


def _sample(texts: Sequence[str]) -> list[str]:
    order = np.random.default_rng(0).permutation(len(texts))
    return [texts[i] for i in order[_sizes(texts)[order].cumsum() <= _CHARACTERS_TO_LEARN_FROM]]


def _parts(texts: Sequence[str]) -> Iterator[tf.Tensor]:
    ends = np.flatnonzero(np.diff(_sizes(texts).cumsum() // _CHARACTERS_AT_ONCE)) + 1
    for start, end in zip([0, *ends], [*ends, len(texts)], strict=True):
        yield tf.constant(texts[start:end], tf.string)


def _sizes(texts: Sequence[str]) -> np.ndarray:
    return np.minimum([1 + len(text) for text in texts], _MOST_CHARACTERS)
