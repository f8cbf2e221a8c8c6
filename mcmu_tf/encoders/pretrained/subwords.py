"""A pretrained encoder's tokenizer, as a graph of stock ops.

The libraries' own tokenizers run in Rust or in custom ops, which a server may not have.
"""

import functools
import string
import unicodedata
from collections.abc import Callable
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.encoders.hashing import find, hashed
from mcmu_tf.encoders.words import Substrings, Words, fixed_weight

_CHARACTERS_A_TOKEN = 16  # far more than is usual, so that the tokens run out first
_LONGEST_WORD = 100  # for WordPiece, to which a longer one is unknown
_UNKNOWN_PENALTY = 10  # for Unigram, below the score of its rarest piece
_CHINESE = ((0x3400, 0x4DBF), (0x4E00, 0x9FFF), (0xF900, 0xFAFF), (0x20000, 0x2FA1F))
_SENTENCEPIECE_SPACES = (
    "\t\n\f\r\x85\u1680\u200b\u200c\u200d\u200e\u200f\u2028\u2029\u2581\ufeff\ufffd"
)


@keras.saving.register_keras_serializable("mcmu_tf")
class Subwords(keras.Layer):
    """Texts → token ids. A piece that starts a word is known with a space before it.

    Args:
        is_greedy: whether to take the longest piece each time, as WordPiece does, and not the
            pieces of the best total score, as Unigram does.
        pieces, longest: how many pieces there are, and the characters of the longest.
        special: the ids of the first token, the last token, and an unknown piece.
    """

    def __init__(
        self,
        words: Words | dict,
        is_greedy: bool,
        pieces: int,
        longest: int,
        special: list[int],
        most_tokens: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.supports_jit = False  # XLA has no strings
        self.words = Words.from_config(words) if isinstance(words, dict) else words
        self.is_greedy, self.longest, self.most_tokens = is_greedy, longest, most_tokens
        self.first, self.last, self.unknown = special
        self.hashes = fixed_weight(self, "hashes", (pieces,), "int64")
        self.ids = fixed_weight(self, "ids", (pieces,), "int32")
        self.scores = fixed_weight(self, "scores", (pieces,))

    @classmethod
    def of(cls, tokenizer: dict[str, Any], most_tokens: int) -> Self:
        """From the contents of a `tokenizer.json`."""
        model, ids = tokenizer["model"], {t["content"]: t["id"] for t in tokenizer["added_tokens"]}
        if is_greedy := "continuing_subword_prefix" in model and "merges" not in model:
            rules = tokenizer["normalizer"]
            strips = (
                rules["lowercase"] if rules["strip_accents"] is None else rules["strip_accents"]
            )
            respell = _bert_speller(rules["lowercase"], strips, rules["handle_chinese_chars"])
            special = [ids[name] for name in ("[CLS]", "[SEP]", "[UNK]")]
            entries = [
                (piece[2:] if piece.startswith("##") else f" {piece}", index, 0.0)
                for piece, index in model["vocab"].items()
            ]
        elif "unk_id" in model:
            respell, special = _as_sentencepiece, [ids[name] for name in ("<s>", "</s>", "<unk>")]
            entries = [
                (piece.replace("\u2581", " "), index, score)
                for index, (piece, score) in enumerate(model["vocab"])
            ]
        else:
            raise ValueError("its tokenizer is neither WordPiece nor Unigram")
        reserved = set(ids.values())  # a text that spells "[SEP]" is still only text
        pieces, indices, scores = zip(*(e for e in entries if e[1] not in reserved), strict=True)
        words = Words.spelled(respell, _CHARACTERS_A_TOKEN * most_tokens)
        layer = cls(words, is_greedy, len(pieces), max(map(len, pieces)), special, most_tokens)
        hashes = hashed(tf.constant(pieces)).numpy()
        for weight, values in zip(layer._tables, (hashes, indices, scores), strict=True):
            weight.assign(np.asarray(values)[hashes.argsort()])
        return layer

    @property
    def _tables(self) -> tuple[keras.Variable, ...]:
        return self.hashes, self.ids, self.scores

    def tokens(self, texts: tf.Tensor) -> tf.RaggedTensor:
        words = self.words.split(texts)[:, : self.most_tokens]
        distinct, which = tf.unique(words.values)
        ids = words.with_values(tf.gather(self._cut(" " + distinct), which)).merge_dims(1, 2)
        ids = ids[:, : self.most_tokens - 2]
        # A ragged `concat` would do, but it makes oneDNN print an error that is none.
        padded = tf.pad(ids.to_tensor(self.last), [[0, 0], [0, 1]], constant_values=self.last)
        padded = tf.pad(padded, [[0, 0], [1, 0]], constant_values=self.first)
        return tf.RaggedTensor.from_tensor(padded, ids.row_lengths() + 2)

    def _cut(self, words: tf.Tensor) -> tf.RaggedTensor:
        """Each word's ids. The matrices have a row for each place, and a column for each length."""
        found = Substrings.of(words, 1, self.longest)
        sizes = tf.strings.length(words, unit="UTF8_CHAR")
        entries, is_known = find(self.hashes.value, found.hashes)
        cells = tf.stack([found.starts, found.lengths - 1], axis=1)[is_known]

        def matrix(table: keras.Variable, otherwise: tf.Tensor) -> tf.Tensor:
            blank = tf.broadcast_to(otherwise, [tf.size(found.word_of_place), self.longest])
            return tf.tensor_scatter_nd_update(
                blank, cells, tf.gather(table.value, entries[is_known])
            )

        ids = matrix(self.ids, self.unknown)
        if self.is_greedy:
            lengths = tf.where(ids != self.unknown, tf.range(1, self.longest + 1), 1)
            steps = tf.reduce_max(lengths, axis=1)
        else:
            unknown = tf.reduce_min(self.scores.value) - _UNKNOWN_PENALTY
            otherwise = tf.where(tf.range(self.longest) == 0, unknown, -np.inf)
            steps = _best_steps(matrix(self.scores, otherwise), sizes)
        is_start = _walk(steps, sizes)
        ids = tf.gather(ids, steps - 1, batch_dims=1)[is_start]
        return self._without_unknown_runs(ids, found.word_of_place[is_start], sizes)

    def _without_unknown_runs(
        self, ids: tf.Tensor, owners: tf.Tensor, sizes: tf.Tensor
    ) -> tf.RaggedTensor:
        """A run of unknown pieces is one token. WordPiece gives up on the whole word."""
        if self.is_greedy:
            faults = tf.math.segment_max(tf.cast(ids == self.unknown, tf.int32), owners)
            is_lost = (faults > 0) | (sizes > 1 + _LONGEST_WORD)
            ids = tf.where(tf.gather(is_lost, owners), self.unknown, ids)
        runs = tf.where(ids == self.unknown, owners, -1)
        is_kept = (runs < 0) | (runs != tf.concat([[-1], runs], axis=0)[:-1])
        rows, count = tf.cast(owners[is_kept], tf.int64), tf.size(sizes, tf.int64)
        return tf.RaggedTensor.from_value_rowids(ids[is_kept], rows, count, validate=False)

    def settings(self) -> dict[str, Any]:
        return {
            "words": {"size": self.words.size, "most_characters": self.words.most_characters},
            "is_greedy": self.is_greedy,
            "pieces": self.hashes.shape[0],
            "longest": self.longest,
            "special": [self.first, self.last, self.unknown],
            "most_tokens": self.most_tokens,
        }

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self.settings()}


def _best_steps(scores: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    """For each place, the length of the first piece on the best way to its word's end (Viterbi)."""
    scores, ends = tf.cast(scores, tf.float64), tf.cumsum(sizes)
    count, lengths = tf.shape(scores)[0], tf.range(1, scores.shape[1] + 1)

    def go_back(room: tf.Tensor, best: tf.Tensor, steps: tf.Tensor) -> tuple[tf.Tensor, ...]:
        places = (ends[sizes >= room] - room)[:, None]
        rest = tf.gather(best, tf.minimum(places + lengths, count - 1))
        totals = tf.gather_nd(scores, places) + rest * tf.cast(lengths < room, tf.float64)
        return (
            room + 1,
            tf.tensor_scatter_nd_update(best, places, tf.reduce_max(totals, axis=1)),
            tf.tensor_scatter_nd_update(steps, places, 1 + tf.argmax(totals, 1, tf.int32)),
        )

    start = (1, tf.zeros([count], tf.float64), tf.ones([count], tf.int32))
    return tf.while_loop(lambda room, *_: tf.reduce_any(sizes >= room), go_back, start)[2]


def _walk(steps: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    """Which places are reached from the words' starts by these steps."""
    ends = tf.cumsum(sizes)

    def step(places: tf.Tensor, reached: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        here = places[places < ends]
        reached = tf.tensor_scatter_nd_update(reached, here[:, None], tf.ones_like(here))
        onward = places + tf.gather(steps, tf.minimum(places, ends - 1))
        return tf.ensure_shape(onward, places.shape), reached

    start = (ends - sizes, tf.zeros_like(steps))
    return tf.while_loop(lambda places, _: tf.reduce_any(places < ends), step, start)[1] > 0


@functools.cache
def _bert_speller(lowers: bool, strips_accents: bool, splits_chinese: bool) -> Callable[[str], str]:
    def spaced(letter: str) -> str:
        is_chinese = splits_chinese and any(low <= ord(letter) <= high for low, high in _CHINESE)
        is_mark = letter in string.punctuation or unicodedata.category(letter)[0] == "P"
        return f" {letter} " if is_chinese or is_mark else letter

    def respell(character: str) -> str:
        kind = unicodedata.category(character)
        if kind[0] == "Z" or character in "\t\n\r":
            return " "
        if kind in ("Cc", "Cf", "Co") or character == "\ufffd":
            return ""
        if strips_accents:
            parts = unicodedata.normalize("NFD", character)
            character = "".join(part for part in parts if unicodedata.category(part) != "Mn")
        return "".join(map(spaced, character.lower() if lowers else character))

    return respell


def _as_sentencepiece(character: str) -> str:
    """Its rule "nmt_nfkc"."""
    if character in _SENTENCEPIECE_SPACES:
        return " "
    if "\0" < character < " " or character in "\x7f\x8f\x9f":
        return ""
    return character if character == "\uff5e" else unicodedata.normalize("NFKC", character)
