"""Images that go through a pretrained encoder."""

import keras
import numpy as np

from mcmu_tf.encoders.base import ENCODER_LAYER, Encoded, Encoder, Encoding, EncodingRequest
from mcmu_tf.encoders.image import USUAL_SIDE, ImageEncoder, has_image_shape
from mcmu_tf.encoders.pretrained.choice import FOR_PHOTOGRAPHS, choose, is_named
from mcmu_tf.encoders.pretrained.images import ImageEmbedder
from mcmu_tf.encoders.vectors import vector_encoding
from mcmu_tf.errors import InputError
from mcmu_tf.io.arrays import Arrays
from mcmu_tf.io.examples import Examples
from mcmu_tf.io.images import ImageFolder
from mcmu_tf.storage.compact import CompactExamples

_JUDGED_IMAGES = 32
_LEAST_COLOUR_SIDE = 32
_LEAST_GREY_SIDE = 96  # smaller grey images are mostly digits and the like
_LEAST_SMOOTHNESS = 0.5  # the correlation of neighbouring pixels


class PhotoEncoder(Encoder):
    """The compact form is an image's vector. The features are that, centred and scaled."""

    @classmethod
    def accepts(cls, examples: Examples) -> bool:
        return ImageEncoder.accepts(examples)

    @classmethod
    def recognises(cls, layer: keras.Layer, shape: tuple[int, ...]) -> bool:
        return isinstance(layer, ImageEmbedder)

    @classmethod
    def learn(
        cls, examples: Arrays | ImageFolder, request: EncodingRequest
    ) -> tuple[Encoding, CompactExamples]:
        """Leaves the images to `ImageEncoder` if no pretrained encoder is wanted or at hand."""
        options, is_wanted = request.options, _is_wanted(examples, request)
        checkpoint = is_wanted and choose(options.encoder, "images", FOR_PHOTOGRAPHS)
        if not checkpoint:
            return ImageEncoder.learn(examples, request)
        layer = ImageEmbedder.load(checkpoint, options.image_size, ENCODER_LAYER)
        encoder = cls(layer, (layer.width,), "float32")
        x = encoder.encode(examples).x
        notes = [f"Reading the images by {checkpoint.name}, at {layer.fit.shape[0]} pixels a side."]
        notes += examples.notes if isinstance(examples, ImageFolder) else []
        inputs = keras.Input((None, None, None), dtype="uint8", name="inputs")
        return vector_encoding(encoder, inputs, x, "the image", notes), x

    def encode(self, examples: Examples) -> Encoded:
        return Encoded(self.layer.encode(_images(examples)), None)


def _is_wanted(examples: Arrays | ImageFolder, request: EncodingRequest) -> bool:
    is_for_pixels = request.needs_images or request.is_moved_on_request
    if is_named(request.options.encoder):
        if is_for_pixels:
            raise InputError(
                "A pretrained encoder gives vectors, which cannot be convolved, shifted or "
                "mirrored. Leave out `model` and `augment`, or set `encoder` to none."
            )
        return True
    is_open = request.options.encoder == "auto" and request.standardise and not is_for_pixels
    # Flag files from before the encoders hold this size, at which one would do badly.
    is_for_scratch = request.options.image_size == USUAL_SIDE
    return is_open and not is_for_scratch and _are_photographs(examples)


def _images(examples: Examples) -> ImageFolder | np.ndarray:
    if isinstance(examples, ImageFolder):
        return examples
    if not (isinstance(examples, Arrays) and has_image_shape(examples.x.shape[1:])):
        raise InputError(
            f"This model takes a folder of images, or an array of them, unlike {examples.source}."
        )
    return examples.as_bytes().reshape(*examples.x.shape[:3], -1)


def _are_photographs(examples: Arrays | ImageFolder) -> bool:
    # An array's second or fourth channel may be infrared, say, and not opacity.
    if isinstance(examples, Arrays) and (
        examples.x.dtype != np.uint8 or examples.x.shape[3:] not in [(), (1,), (3,)]
    ):
        return False
    pixels = examples.pixels if isinstance(examples, ImageFolder) else examples.x.__getitem__
    rows = range(0, len(examples), len(examples) // _JUDGED_IMAGES + 1)
    return 2 * sum(_is_photograph(np.atleast_3d(pixels(row))) for row in rows) > len(rows)


def _is_photograph(pixels: np.ndarray) -> bool:
    """Whether it is large enough, and smooth both ways, as readings by time and sensor are not."""
    has_colour = pixels.shape[2] >= 3 and (pixels[..., 0] != pixels[..., 2]).any()
    if min(pixels.shape[:2]) < (_LEAST_COLOUR_SIDE if has_colour else _LEAST_GREY_SIDE):
        return False
    plane = pixels[..., 0].astype(np.float32)
    steps = max(np.mean(np.diff(plane, axis=axis) ** 2) for axis in (0, 1))
    return bool(steps < 2 * (1 - _LEAST_SMOOTHNESS) * plane.var())
