"""The finished model: preprocessing, and a weighted sum of networks, in one graph."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.data.sources import Examples
from mcmu_tf.data.spool import Compact
from mcmu_tf.losses.base import log_probabilities
from mcmu_tf.models.preprocessing import ENCODER, Preprocessing, encode_like

HEAD = "mcmu_head"

_VALUES_IN_A_BATCH = 2**17  # so that a batch's activations stay in the cache


def assemble(
    preprocessing: Preprocessing,
    networks: Sequence[keras.Model],
    weights: Sequence[float],
    *,
    returns_logits: bool,
) -> keras.Model:
    """Raw inputs → probabilities, through the layers ENCODER and HEAD, which gives logits."""
    encoded = preprocessing.encoder(preprocessing.inputs)
    compact = keras.Input(encoded.shape[1:], dtype=encoded.dtype)
    features = preprocessing.features(compact)
    terms = []
    for index, (network, weight) in enumerate(zip(networks, weights, strict=True)):
        network.name = f"network_{index}"
        logits = network(features) if returns_logits else AsLogits()(network(features))
        terms.append(keras.layers.Rescaling(weight, dtype="float32")(logits))
    head = keras.Model(compact, sum(terms[1:], terms[0]), name=HEAD)
    probabilities = keras.layers.Softmax(dtype="float32", name="mcmu_softmax")(head(encoded))
    return keras.Model(preprocessing.inputs, probabilities, name="mcmu")


def compact_examples(model: keras.Model, examples: Examples) -> Compact:
    """What an assembled model's head takes."""
    return encode_like(model.get_layer(ENCODER), model.get_layer(HEAD).inputs[0], examples)


def run_in_batches(model: keras.Model, x: Compact) -> np.ndarray:
    return np.concatenate([model.predict_on_batch(batch) for batch in in_batches(x)])


def in_batches(x: Compact) -> Iterator[np.ndarray]:
    size = int(np.clip(_VALUES_IN_A_BATCH // x[0].size, 32, 8192))
    return (x[start : start + size] for start in range(0, len(x), size))


@keras.saving.register_keras_serializable("mcmu_tf")
class AsLogits(keras.Layer):
    """Follows a user's network, which may end in logits or in probabilities."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})

    def call(self, outputs: tf.Tensor) -> tf.Tensor:
        return log_probabilities(outputs)
