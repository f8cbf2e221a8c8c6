"""The finished model: preprocessing, and a weighted sum of networks, in one graph."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.encoders.base import Encoding
from mcmu_tf.losses.base import log_probabilities
from mcmu_tf.storage.compact import CompactExamples

#: The name of the layer, in a finished model, that turns compact examples into logits.
HEAD = "mcmu_head"
#: From compact examples to their logits.
Predictor: TypeAlias = Callable[[CompactExamples], np.ndarray]

_FEW_BATCHES = 8
_VALUES_IN_A_BATCH = 2**17  # so that a batch's activations stay in the cache


def apply_network(network: keras.Model, features: Any, compact: Any) -> Any:
    """A network with bins also looks at the compact examples."""
    takes_both = isinstance(network, keras.Function) and len(network.inputs) == 2
    return network([features, compact] if takes_both else features)


def build_head(
    encoding: Encoding,
    networks: Sequence[keras.Model],
    weights: Sequence[float],
    bias: np.ndarray,
    *,
    returns_logits: bool,
) -> keras.Model:
    """Compact examples → the weighted sum of the networks' logits, plus `bias`."""
    compact = keras.Input(encoding.encoder.shape, dtype=encoding.encoder.dtype)
    features = encoding.features(compact)
    terms = []
    for index, (network, weight) in enumerate(zip(networks, weights, strict=True)):
        network.name = f"network_{index}"
        outputs = apply_network(network, features, compact)
        logits = outputs if returns_logits else AsLogits()(outputs)
        terms.append(keras.layers.Rescaling(weight, dtype="float32")(logits))
    logits = keras.layers.Rescaling(1.0, bias.tolist(), dtype="float32")(sum(terms[1:], terms[0]))
    return keras.Model(compact, logits, name=HEAD)


def assemble(encoding: Encoding, head: keras.Model) -> keras.Model:
    """Raw inputs → probabilities."""
    logits = head(encoding.encoder.layer(encoding.inputs))
    probabilities = keras.layers.Softmax(dtype="float32", name="mcmu_softmax")(logits)
    return keras.Model(encoding.inputs, probabilities, name="mcmu")


def in_batches(function: Callable, shape: tuple[int, ...], dtype: str) -> Predictor:
    """Compiles a function of compact examples once, to run on any number of them."""
    spec = tf.TensorSpec([None, *shape], dtype)
    compiled = tf.function(function, autograph=False).get_concrete_function(spec)
    return functools.partial(_by_batch, compiled)


def run_once(function: Callable, x: CompactExamples) -> np.ndarray:
    """Like `in_batches`, but does not compile for a few batches, which would take longer."""
    if len(x) <= _FEW_BATCHES * _batch_size(x):
        return _by_batch(function, x)
    return in_batches(lambda batch: function(batch), x.shape[1:], x.dtype.name)(x)


def _by_batch(function: Callable, x: CompactExamples) -> np.ndarray:
    size = _batch_size(x)
    return np.concatenate([function(tf.constant(x[i : i + size])) for i in range(0, len(x), size)])


def _batch_size(x: CompactExamples) -> int:
    return int(np.clip(_VALUES_IN_A_BATCH // math.prod(x.shape[1:]), 32, 8192))


def predictor_of(head: keras.Model) -> Predictor:
    return in_batches(lambda x: head(x), head.inputs[0].shape[1:], head.inputs[0].dtype)


@keras.saving.register_keras_serializable("mcmu_tf")
class AsLogits(keras.Layer):
    """Follows a user's network, which may end in logits or in probabilities."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})

    def call(self, outputs: tf.Tensor) -> tf.Tensor:
        return log_probabilities(outputs)
