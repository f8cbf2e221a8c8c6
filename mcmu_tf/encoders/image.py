"""Examples that are images: a folder of files, or an array with the shape of images."""

import dataclasses

import keras
import numpy as np

from mcmu_tf.encoders.array import ArrayEncoder
from mcmu_tf.encoders.base import ENCODER_LAYER, Encoding, EncodingRequest
from mcmu_tf.encoders.image_layers import FitImages
from mcmu_tf.encoders.layout import Layout, Parts
from mcmu_tf.encoders.position import depends_on_position
from mcmu_tf.encoders.scaling import standardising_layers
from mcmu_tf.io.arrays import Arrays
from mcmu_tf.io.examples import Examples
from mcmu_tf.io.images import ImageFolder
from mcmu_tf.storage.compact import CompactExamples

USUAL_SIDE = 64  # for a network that is trained from nothing

_REGIONS_A_SIDE = 4
_POSITION_NOTE = (
    "The examples have the shape of images, but their classes depend on exact rows or columns, "
    "so they are never moved or turned."
)


class ImageEncoder(ArrayEncoder):
    """The compact form is pixels of one size. The features are those, standardised by channel."""

    @classmethod
    def accepts(cls, examples: Examples) -> bool:
        if isinstance(examples, Arrays):
            return has_image_shape(examples.x.shape[1:])
        return isinstance(examples, ImageFolder)

    @classmethod
    def recognises(cls, layer: keras.Layer, shape: tuple[int, ...]) -> bool:
        return isinstance(layer, FitImages | keras.layers.Identity) and has_image_shape(shape)

    @classmethod
    def learn(
        cls, examples: Arrays | ImageFolder, request: EncodingRequest
    ) -> tuple[Encoding, CompactExamples]:
        if isinstance(examples, ImageFolder):
            layer = FitImages(
                _usual_shape(examples, request.options.image_size or USUAL_SIDE), name=ENCODER_LAYER
            )
            x, notes = layer.read(examples), examples.notes
            inputs = keras.Input((None, None, None), dtype="uint8", name="inputs")
        else:
            layer = keras.layers.Identity(name=ENCODER_LAYER, dtype="float32")
            x, notes = examples.x, []
            inputs = keras.Input(x.shape[1:], dtype=x.dtype.name, name="inputs")
        encoder = cls._with_profile(layer, x)
        encoding = encoder._as_images(inputs, x, request)
        # Readings by time and sensor, say, have the shape of images without being any.
        is_in_doubt = isinstance(examples, Arrays) and not request.is_moved_on_request
        would_move = request.standardise and encoding.layout.can_shift
        if is_in_doubt and would_move and depends_on_position(x, encoding, request.contrasts):
            notes = [_POSITION_NOTE]
            if request.needs_images:
                unmoved = dataclasses.replace(encoding.layout, can_shift=False)
                encoding = dataclasses.replace(encoding, layout=unmoved, variant="unmoved")
            else:
                encoding = encoder._as_vectors(inputs, x, request)
        return dataclasses.replace(encoding, notes=notes), x

    def _compact(self, examples: Examples) -> CompactExamples:
        if isinstance(examples, ImageFolder) and self.dtype == "uint8":
            return FitImages(self.shape).read(examples)
        if isinstance(self.layer, FitImages):
            x = self._values(examples)
            if has_image_shape(x.shape[1:]):
                batches = np.array_split(x.reshape(*x.shape[:3], -1), len(x) // 64 + 1)
                return np.concatenate([self.layer(batch) for batch in batches])
        return super()._compact(examples)

    @property
    def _is_profiled_by_entry(self) -> bool:
        return False

    def _as_images(
        self, inputs: keras.KerasTensor, x: CompactExamples, request: EncodingRequest
    ) -> Encoding:
        names, owners = _regions(self.shape)
        if not request.standardise:
            return self._as_they_are(inputs, Parts(names, owners, owners))
        shape = np.atleast_3d(owners).shape
        layers = standardising_layers(x, shape)
        parts = Parts(names, owners, owners.reshape(shape))
        features, variant = self._feature_model(layers), self._variant(layers)
        return Encoding(self, inputs, features, Layout.of_image(shape), parts, variant=variant)


def has_image_shape(shape: tuple[int, ...]) -> bool:
    return len(shape) in (2, 3) and min(shape[:2]) >= 8 and shape[2:] <= (4,)


def _usual_shape(folder: ImageFolder, longest: int) -> tuple[int, int, int]:
    """The median size of a sample of the images, shrunk to fit `longest`."""
    sample = range(0, len(folder), len(folder) // 64 + 1)
    size = np.median([folder.pixels(index).shape[:2] for index in sample], axis=0)
    height, width = np.maximum(8, size * min(1, longest / size.max())).round()
    return int(height), int(width), 3


def _regions(shape: tuple[int, ...]) -> tuple[list[str], np.ndarray]:
    """Cuts an image into a grid. Returns the regions' names, and each pixel's region."""
    rows, columns = (np.array_split(np.arange(size), _REGIONS_A_SIDE) for size in shape[:2])
    names: list[str] = []
    owners = np.empty(shape, int)
    for band in rows:
        for stripe in columns:
            owners[np.ix_(band, stripe)] = len(names)
            names.append(f"rows {band[0]}–{band[-1]}, columns {stripe[0]}–{stripe[-1]}")
    return names, owners
