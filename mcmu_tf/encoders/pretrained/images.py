"""A pretrained vision transformer, as a layer from pixels to a vector."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.encoders.image_layers import FitImages
from mcmu_tf.encoders.pretrained.checkpoint import Checkpoint, new_backbone
from mcmu_tf.encoders.pretrained.embedder import Batch, Embedder, Job, batch_factor, fast_dtype
from mcmu_tf.errors import InputError
from mcmu_tf.io.images import ImageFolder
from mcmu_tf.storage.compact import CompactExamples, collect

_USUAL_SIDE = 224
_IMAGES_IN_A_CHUNK = 50_000
_PIXELS_IN_A_BATCH = 4 * 224**2  # on a CPU, so that a batch stays in the cache


@keras.saving.register_keras_serializable("mcmu_tf")
class ImageEmbedder(Embedder):
    """Gives the class token of the whole image, which is stretched to a square and not cropped.

    Args:
        mean, spread: of each channel in the encoder's own training, on a scale of 0 to 1.
    """

    noun = "image"

    def __init__(self, mean: list[float], spread: list[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mean, self.spread = np.array([mean, spread])
        self.fit = FitImages(self.backbone.image_shape, "bicubic")

    @classmethod
    def load(cls, checkpoint: Checkpoint, side: int | None, name: str) -> Self:
        with checkpoint.faults_explained():
            scaling = checkpoint.settings("preprocessor_config.json")
            backbone = checkpoint.backbone()
            if checkpoint.family == "dinov2":
                backbone = _resized(backbone, side or _USUAL_SIDE)
            elif side not in (None, fixed := backbone.image_shape[0]):
                raise InputError(
                    f"The encoder {checkpoint.name} takes only images of {fixed} pixels a side. "
                    "Leave `image_size` out."
                )
            return cls(
                scaling["image_mean"],
                scaling["image_std"],
                source=checkpoint.name,
                family=checkpoint.family,
                design=backbone.get_config(),
                backbone=backbone,
                name=name,
            )

    def call(self, images: tf.Tensor) -> tf.Tensor:
        return self._embed(self.backbone, self.fit(images))

    def encode(self, images: ImageFolder | np.ndarray) -> CompactExamples:
        """`call` for a folder, or for bytes of shape n × height × width × channels."""
        source = images if isinstance(images, ImageFolder) else _InMemory(images)

        def chunk(start: int) -> np.ndarray:
            rows = np.arange(start, min(start + _IMAGES_IN_A_CHUNK, len(images)))
            return self._cached(
                map(source.contents, rows.tolist()),
                lambda new: Job(len(new), self._batches(self.fit.each(source.pixels, rows[new]))),
                to_come=source.to_come + len(images) - start - len(rows),
            )

        return collect(map(chunk, range(0, len(images), _IMAGES_IN_A_CHUNK)), len(images))

    def _batches(self, images: Iterator[np.ndarray]) -> Iterator[Batch]:
        height, width, _ = self.fit.shape
        size = max(1, _PIXELS_IN_A_BATCH * batch_factor() // (height * width))
        done = 0
        while some := list(islice(images, size)):
            # XLA compiles again for each shape, so the last batch is filled up.
            full = np.resize(np.concatenate(some), (size, *self.fit.shape))
            vectors = self._compiled(full).numpy()[: len(some)]
            yield Batch(done + np.arange(len(some)), vectors, len(some))
            done += len(some)

    @cached_property
    def _compiled(self) -> Callable[[np.ndarray], tf.Tensor]:
        backbone = self._fast_backbone()
        return tf.function(lambda x: self._embed(backbone, x), jit_compile=True, autograph=False)

    def _fast_backbone(self) -> keras.Model:
        if fast_dtype() == "float32":
            return self.backbone
        twin = new_backbone(self.family, self.backbone.get_config(), fast_dtype())
        for target, weight in zip(twin.weights, self.backbone.weights, strict=True):
            target.assign(tf.cast(weight.value, target.dtype))
        return twin

    def _embed(self, backbone: keras.Model, pixels: tf.Tensor) -> tf.Tensor:
        scaled = (tf.cast(pixels, tf.float32) / 255 - self.mean) / self.spread
        tokens = backbone({"images": scaled} if isinstance(backbone.input, dict) else scaled)
        return tf.math.l2_normalize(tf.cast(tokens[:, 0], tf.float32), axis=1)

    def _settings(self) -> dict[str, Any]:
        return {"mean": self.mean.tolist(), "spread": self.spread.tolist()}


class _InMemory(NamedTuple):
    """An array of images that reads as an `ImageFolder` does."""

    images: np.ndarray
    to_come: int = 0

    def pixels(self, index: int) -> np.ndarray:
        return self.images[index]

    def contents(self, index: int) -> bytes:
        return str(self.images.shape[1:]).encode() + self.images[index].tobytes()


def _resized(dinov2: keras.Model, side: int) -> keras.Model:
    """For images of about this side.

    KerasHub can do this too, but not with the curve that the publisher interpolates positions by.
    """
    patches = max(1, round(side / dinov2.patch_size))
    shape = (patches * dinov2.patch_size,) * 2
    changes = {"image_shape": (*shape, 3), "position_embedding_shape": shape}
    resized = new_backbone("dinov2", {**dinov2.get_config(), **changes}, "float32")
    of_class, of_patches = np.split(dinov2.embeddings.position_embeddings.numpy()[0], [1])
    before = round(len(of_patches) ** 0.5)
    mix = _bicubic_weights(before, patches)
    grid = np.einsum(
        "ai,bj,ijc->abc", mix, mix, of_patches.reshape(before, before, -1), optimize=True
    )
    positions = np.concatenate([of_class, grid.reshape(patches**2, -1)])[None]
    for target, weight in zip(resized.weights, dinov2.weights, strict=True):
        target.assign(positions if weight.name.endswith("position_embeddings") else weight)
    return resized


def _bicubic_weights(before: int, after: int) -> np.ndarray:
    """The matrix, `after` × `before`, of PyTorch's bicubic interpolation along one axis."""
    centres = (np.arange(after)[:, None] + 0.5) * before / after - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d, a = np.abs(taps - centres), -0.75
    weights = np.where(d <= 1, ((a + 2) * d - a - 3) * d**2 + 1, a * (((d - 5) * d + 8) * d - 4))
    return np.einsum("at,ati->ai", weights, np.eye(before)[taps.clip(0, before - 1)])
