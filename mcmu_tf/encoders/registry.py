"""The kinds of input."""

import keras

from mcmu_tf.encoders.array import ArrayEncoder
from mcmu_tf.encoders.base import Encoder, Encoding, EncodingRequest
from mcmu_tf.encoders.image import ImageEncoder
from mcmu_tf.encoders.profile import Profile
from mcmu_tf.encoders.table import TableEncoder
from mcmu_tf.io.examples import Examples
from mcmu_tf.storage.compact import CompactExamples

#: The first one that fits is used, so the most general comes last.
ENCODERS: tuple[type[Encoder], ...] = (TableEncoder, ImageEncoder, ArrayEncoder)


def learn_encoding(
    examples: Examples, request: EncodingRequest
) -> tuple[Encoding, CompactExamples]:
    return next(kind for kind in ENCODERS if kind.accepts(examples)).learn(examples, request)


def restore_encoder(
    layer: keras.Layer, compact: keras.KerasTensor, profile: Profile | None
) -> Encoder:
    """The encoder of a saved model, from its encoder layer and that layer's output."""
    shape = tuple(compact.shape[1:])
    kind = next(kind for kind in ENCODERS if kind.recognises(layer, shape))
    return kind(layer, shape, compact.dtype, profile)
