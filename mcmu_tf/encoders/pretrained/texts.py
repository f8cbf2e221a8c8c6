"""A pretrained text transformer, as a layer from raw text to a vector."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.encoders.pretrained.checkpoint import Checkpoint
from mcmu_tf.encoders.pretrained.embedder import Batch, Embedder, Job, has_gpu
from mcmu_tf.encoders.pretrained.subwords import Subwords
from mcmu_tf.encoders.words import for_texts

_MOST_TOKENS = 256  # unless the publisher gives fewer
_TEXTS_AT_ONCE = 2000
_TOKENS_IN_A_BATCH = 1024  # on a CPU, so that a batch stays in the cache
_GPU_FACTOR = 16


@keras.saving.register_keras_serializable("mcmu_tf")
class TextEmbedder(Embedder):
    """Gives the mean of a text's tokens, or its first token if the publisher says so."""

    noun = "text"

    def __init__(self, subwords: Subwords | dict, takes_first: bool, prefix: str, **kwargs: Any) -> None:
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
        return self._embed(self.backbone, self._tokens(texts).to_tensor(-1))

    def encode(self, texts: Sequence[str], to_come: int = 0) -> np.ndarray:
        """`call` for many texts. `to_come` is how many more later calls will bring."""

        def start(new: np.ndarray) -> Job:
            parts = np.array_split(new, len(new) // _TEXTS_AT_ONCE + 1)
            ids = tf.concat([self._tokenize(tf.constant([texts[i] for i in p])) for p in parts], 0)
            return Job(len(ids.values), self._batches(ids.values.numpy(), ids.row_splits.numpy()))

        return self._cached(map(str.encode, texts), start, to_come)

    def _batches(self, ids: np.ndarray, splits: np.ndarray) -> Iterator[Batch]:
        """Each holds texts of one length, so nothing is spent on padding."""
        lengths, tokens = np.diff(splits), _TOKENS_IN_A_BATCH * (_GPU_FACTOR if has_gpu() else 1)
        distinct, counts = np.unique(lengths, return_counts=True)
        for length in distinct[np.argsort(-counts)]:  # the commonest foretell the time best
            alike = np.flatnonzero(lengths == length)
            for places in np.array_split(alike, -(-len(alike) * length // tokens)):
                batch = ids[splits[places, None] + np.arange(length)]
                yield Batch(places, self._compiled(batch).numpy(), batch.size)

    def _tokens(self, texts: tf.Tensor) -> tf.RaggedTensor:
        return self.subwords.tokens(self.prefix + texts)

    @cached_property
    def _tokenize(self) -> Callable[[tf.Tensor], tf.RaggedTensor]:
        return for_texts(self._tokens)

    @cached_property
    def _compiled(self) -> Callable[[np.ndarray], tf.Tensor]:
        """Not by XLA, which would compile again for each length."""
        backbone, spec = self._fast_backbone(), tf.TensorSpec([None, None], tf.int32)
        return tf.function(lambda ids: self._embed(backbone, ids), [spec], autograph=False)

    def _embed(self, backbone: keras.Model, ids: tf.Tensor) -> tf.Tensor:
        """Padding has the id −1."""
        mask = tf.cast(ids >= 0, tf.int32)
        given = {"token_ids": ids * mask, "padding_mask": mask, "segment_ids": 0 * mask}
        output = backbone({name: given[name] for name in backbone.input})
        tokens = output["sequence_output"] if isinstance(output, dict) else output
        tokens = tf.cast(tokens, tf.float32) * tf.cast(mask[..., None], tf.float32)
        return tf.math.l2_normalize(tokens[:, 0] if self.takes_first else tf.reduce_sum(tokens, 1), 1)

    def _settings(self) -> dict[str, Any]:
        subwords = self.subwords.settings()
        return {"subwords": subwords, "takes_first": self.takes_first, "prefix": self.prefix}
