"""The kinds of input."""

import keras

from mcmu_tf.encoders.array import ArrayEncoder
from mcmu_tf.encoders.base import Encoder, Encoding, EncodingRequest
from mcmu_tf.encoders.image import ImageEncoder
from mcmu_tf.encoders.photo import PhotoEncoder
from mcmu_tf.encoders.pretrained.choice import is_named
from mcmu_tf.encoders.pretrained.embedder import Embedder
from mcmu_tf.encoders.profile import Profile
from mcmu_tf.encoders.sparse import SparseEncoder
from mcmu_tf.encoders.table import TableEncoder
from mcmu_tf.errors import InputError
from mcmu_tf.io.examples import Examples
from mcmu_tf.storage.compact import CompactExamples

#: The first one that fits is used, so the most general comes last.
ENCODERS: tuple[type[Encoder], ...] = (
    TableEncoder,
    SparseEncoder,
    PhotoEncoder,
    ImageEncoder,
    ArrayEncoder,
)


def learn_encoding(
    examples: Examples, request: EncodingRequest
) -> tuple[Encoding, CompactExamples]:
    encoding, x = next(kind for kind in ENCODERS if kind.accepts(examples)).learn(examples, request)
    layer = getattr(encoding.encoder.layer, "embedder", encoding.encoder.layer)
    if is_named(request.options.encoder) and not isinstance(layer, Embedder):
        raise InputError(
            f"A pretrained encoder takes images or text, and {examples.source} has neither. "
            "Leave `encoder` out, or name the column of text in `columns`."
        )
    return encoding, x


def restore_encoder(
    layer: keras.Layer, compact: keras.KerasTensor, profile: Profile | None
) -> Encoder:
    """The encoder of a saved model, from its encoder layer and that layer's output."""
    shape = tuple(compact.shape[1:])
    kind = next(kind for kind in ENCODERS if kind.recognises(layer, shape))
    return kind(layer, shape, compact.dtype, profile)
