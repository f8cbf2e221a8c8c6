"""A pretrained text transformer, as a layer from raw text to a vector."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.encoders.pretrained.checkpoint import Checkpoint
from mcmu_tf.encoders.pretrained.embedder import Batch, Embedder, Job, batch_factor, fast_dtype
from mcmu_tf.encoders.pretrained.fused import backbone_inputs, fused
from mcmu_tf.encoders.pretrained.subwords import Subwords
from mcmu_tf.encoders.words import for_texts

_MOST_TOKENS = 256  # unless the publisher gives fewer
_TEXTS_AT_ONCE = 2000
_TEXTS_IN_A_SERVED_BATCH = 8
_TOKENS_IN_A_BATCH = 1536  # on a CPU, so that a batch stays in the cache


@keras.saving.register_keras_serializable("mcmu_tf")
class TextEmbedder(Embedder):
    """Gives the mean of a text's tokens, or its first token if the publisher says so."""

    noun = "text"

    def __init__(
        self, subwords: Subwords | dict, takes_first: bool, prefix: str, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.subwords = Subwords(**subwords) if isinstance(subwords, dict) else subwords
        self.takes_first, self.prefix = takes_first, prefix

    @classmethod
    def load(cls, checkpoint: Checkpoint) -> Self:
        with checkpoint.faults_explained():
            reading = checkpoint.settings("sentence_bert_config.json", is_optional=True)
            pooling = checkpoint.settings("1_Pooling/config.json", is_optional=True)
            backbone = checkpoint.backbone()
            most = min(_MOST_TOKENS, backbone.max_sequence_length)
            most = min(most, reading.get("max_seq_length") or most)
            return cls(
                Subwords.of(checkpoint.settings("tokenizer.json"), most),
                pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls",
                # The E5 models were trained with it, which only their description says.
                "query: " if re.search(r"\be5-", checkpoint.name) else "",
                source=checkpoint.name,
                family=checkpoint.family,
                design=backbone.get_config(),
                backbone=backbone,
            )

    def call(self, texts: tf.Tensor) -> tf.Tensor:
        """Takes a few texts of like length at a time, which saves padding and bounds memory."""
        tokens = self._tokens(texts)
        order = tf.argsort(tokens.row_lengths())

        def with_more(done: tf.Tensor) -> list[tf.Tensor]:
            places = order[tf.shape(done)[0] :][:_TEXTS_IN_A_SERVED_BATCH]
            ids = tf.gather(tokens, places).to_tensor(-1)
            output = self.backbone(backbone_inputs(self.backbone, ids))
            output = output["sequence_output"] if isinstance(output, dict) else output
            return [tf.concat([done, self._pooled(output, ids)], axis=0)]

        (vectors,) = tf.while_loop(
            lambda done: tf.shape(done)[0] < tf.size(order),
            with_more,
            [tf.zeros([0, self.width])],
            shape_invariants=[tf.TensorShape([None, self.width])],
        )
        return tf.gather(vectors, tf.math.invert_permutation(order))

    def encode(self, texts: Sequence[str], to_come: int = 0) -> np.ndarray:
        """`call` for many texts. `to_come` is how many more later calls will bring."""

        def start(new: np.ndarray) -> Job:
            parts = np.array_split(new, len(new) // _TEXTS_AT_ONCE + 1)
            ids = tf.concat([self._tokenize(tf.constant([texts[i] for i in p])) for p in parts], 0)
            return Job(len(ids.values), self._batches(ids.values.numpy(), ids.row_splits.numpy()))

        return self._cached(map(str.encode, texts), start, to_come)

    def _batches(self, ids: np.ndarray, splits: np.ndarray) -> Iterator[Batch]:
        """Each holds texts of nearly one length, so that little is spent on padding."""
        lengths, room = np.diff(splits), _TOKENS_IN_A_BATCH * batch_factor()
        left = np.argsort(-lengths, kind="stable")
        while len(left):
            longest = lengths[left[0]]
            places, left = np.split(left, [room // longest])
            is_token = np.arange(longest) < lengths[places, None]
            batch = ids.take(splits[places, None] + np.arange(longest), mode="clip")
            yield Batch(places, self._compiled(np.where(is_token, batch, -1)).numpy(), batch.size)

    def _tokens(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self.subwords.tokens(self.prefix + texts)

    @cached_property
    def _tokenize(self) -> Callable[[tf.Tensor], tf.RaggedTensor]:
        return for_texts(self._tokens)

    @cached_property
    def _compiled(self) -> Callable[[np.ndarray], tf.Tensor]:
        """Not by XLA, which would compile again for each length."""
        forward, spec = fused(self.backbone, fast_dtype()), tf.TensorSpec([None, None], tf.int32)
        return tf.function(lambda ids: self._pooled(forward(ids), ids), [spec], autograph=False)

    def _pooled(self, tokens: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
        tokens = tf.cast(tokens, tf.float32) * tf.cast(ids >= 0, tf.float32)[..., None]
        pooled = tokens[:, 0] if self.takes_first else tf.reduce_sum(tokens, axis=1)
        return tf.math.l2_normalize(pooled, axis=1)

    def _settings(self) -> dict[str, Any]:
        subwords = self.subwords.settings()
        return {"subwords": subwords, "takes_first": self.takes_first, "prefix": self.prefix}
