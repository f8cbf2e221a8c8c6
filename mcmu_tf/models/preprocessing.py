"""Learns the two stages that come before a network: raw → compact → standardised features."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from mcmu_tf.data.arrays import Arrays
from mcmu_tf.data.columns import choose_columns, parse_columns
from mcmu_tf.data.images import ImageFolder
from mcmu_tf.data.sources import Examples
from mcmu_tf.data.spool import Compact, collect
from mcmu_tf.data.survey import Survey
from mcmu_tf.data.tables import Table
from mcmu_tf.errors import InputError
from mcmu_tf.models.image_layers import ImageEncoder
from mcmu_tf.models.table_layers import TableEncoder, TableFeatures
from mcmu_tf.settings import Settings

ENCODER = "mcmu_encoder"

_CLIP = 6.0  # standard deviations
_MOST_PARTS = 64
_GRID = 4


@dataclasses.dataclass(frozen=True)
class Parts:
    """What a user calls "a feature": a column, some entries of a vector, a region of an image."""

    names: list[str]
    of_compact: np.ndarray  # the part of each value of a compact example
    of_features: np.ndarray  # the part of each standardised feature


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """`encoder` runs once on the raw `inputs`; `features` runs in every step."""

    inputs: keras.KerasTensor | dict[str, keras.KerasTensor]
    encoder: keras.Layer
    features: keras.Layer
    parts: Parts
    left_out: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one example's features. Only images have three axes."""
        return self.parts.of_features.shape


def learn_preprocessing(
    examples: Examples, set_ids: np.ndarray, settings: Settings, reserved: Mapping[str, str]
) -> tuple[Preprocessing, Compact]:
    """The preprocessing, and the compact examples. `reserved` columns are never features."""
    if isinstance(examples, Survey):
        return _learn_table(examples, set_ids, settings, reserved)
    if settings.columns or settings.drop_columns:
        raise InputError(f"Columns can be chosen only in a table, which {examples.source} is not.")
    if isinstance(examples, ImageFolder):
        encoder = ImageEncoder(_image_shape(examples, settings.image_size), name=ENCODER)
        x = encoder.encode(examples)
        inputs = keras.Input((None, None, None), dtype="uint8", name="inputs")
    else:
        assert isinstance(examples, Arrays)
        x = examples.x
        encoder = keras.layers.Identity(name=ENCODER, dtype="float32")
        inputs = keras.Input(x.shape[1:], dtype=x.dtype.name, name="inputs")
    # A user's own network expects their arrays as they are.
    features, parts = _array_features(x, standardise=isinstance(settings.model, str))
    return Preprocessing(inputs, encoder, features, parts), x


def encode_like(
    encoder: keras.Layer, compact: np.ndarray | keras.KerasTensor, examples: Examples
) -> Compact:
    """New examples with the shape and type of `compact`, by a learned `encoder`."""
    if isinstance(encoder, TableEncoder):
        if not isinstance(examples, Table):
            raise InputError(f"This model takes a table, which {examples.source} is not.")
        return encoder.encode(parse_columns(examples, encoder.columns))
    shape = tuple(compact.shape[1:])
    if isinstance(examples, ImageFolder) and compact.dtype == "uint8" and _is_image(shape):
        return ImageEncoder(shape).encode(examples)
    if not isinstance(examples, Arrays):
        raise InputError(f"This model takes arrays of shape {shape}, unlike {examples.source}.")
    x = examples.x
    if compact.dtype == "uint8" and x.dtype != np.uint8 and (x != x.clip(0, 255).round()).any():
        raise InputError(
            f"This model was trained on bytes, but {examples.source} has values that are not "
            "whole numbers from 0 to 255. Pass the values as stored, without scaling them."
        )
    x = x.astype(compact.dtype, copy=False)
    if isinstance(encoder, ImageEncoder) and _is_image(x.shape[1:]):
        images = x.reshape(*x.shape[:3], -1)
        return np.concatenate([encoder(part) for part in np.array_split(images, len(x) // 64 + 1)])
    if [n for n in x.shape[1:] if n > 1] != [n for n in shape if n > 1]:
        raise InputError(
            f"This model takes examples of shape {shape}, but {examples.source} has {x.shape[1:]}."
        )
    return x.reshape(-1, *shape)


def _learn_table(
    survey: Survey, set_ids: np.ndarray, settings: Settings, reserved: Mapping[str, str]
) -> tuple[Preprocessing, Compact]:
    columns, left_out = choose_columns(
        survey.sample,
        set_ids[survey.sampled_rows],
        keep=settings.columns,
        drop=settings.drop_columns,
        reserved=reserved,
        length=len(survey),
    )
    frame = parse_columns(survey.sample, columns)
    encoder = TableEncoder.learn(columns, frame, name=ENCODER)
    x: Compact = encoder.encode(frame)
    features = TableFeatures.learn(encoder.vocabulary_sizes, x[:])
    if len(x) < len(survey):
        x = collect(
            (encoder.encode(parse_columns(c, columns)) for c in survey.chunks()), len(survey)
        )
    names = [column.name for column in columns]
    parts = Parts(names, encoder.owners, encoder.owners[features.owners])
    return Preprocessing(encoder.keras_inputs(), encoder, features, parts, left_out), x


def _image_shape(folder: ImageFolder, longest: int) -> tuple[int, int, int]:
    """The median size of a sample of the images, shrunk to fit `longest`."""
    sample = range(0, len(folder), len(folder) // 64 + 1)
    size = np.median([folder.pixels(index).shape[:2] for index in sample], axis=0)
    height, width = np.maximum(8, size * min(1, longest / size.max())).round()
    return int(height), int(width), 3


def _is_image(shape: tuple[int, ...]) -> bool:
    return len(shape) in (2, 3) and min(shape[:2]) >= 8 and shape[2:] <= (4,)


def _array_features(x: Compact, *, standardise: bool) -> tuple[keras.Model, Parts]:
    """Standardises each channel of an image, or each entry of any other array."""
    is_image = _is_image(x.shape[1:])
    names, owners = _regions(x.shape[1:]) if is_image else _runs(x.shape[1:])
    inputs = keras.Input(x.shape[1:], dtype=x.dtype.name)
    outputs: Any = keras.ops.cast(inputs, "float32")
    if standardise:
        shape = np.atleast_3d(x[0]).shape if is_image else (x[0].size,)
        sample = x[:: x.size // 10**7 + 1].reshape(-1, shape[-1]).astype(np.float64)
        spread = sample.std(axis=0)
        scale = 1 / np.where(spread > 0, spread, 1)
        offset = -sample.mean(axis=0) * scale
        outputs = keras.layers.Reshape(shape, dtype="float32")(outputs)
        outputs = keras.layers.Rescaling(scale.tolist(), offset.tolist(), dtype="float32")(outputs)
        outputs = outputs if is_image else keras.ops.clip(outputs, -_CLIP, _CLIP)
    parts = Parts(names, owners, owners.reshape(outputs.shape[1:]))
    return keras.Model(inputs, outputs, name="features"), parts


def _regions(shape: tuple[int, ...]) -> tuple[list[str], np.ndarray]:
    rows, columns = (np.array_split(np.arange(size), _GRID) for size in shape[:2])
    names: list[str] = []
    owners = np.empty(shape, int)
    for band in rows:
        for stripe in columns:
            owners[np.ix_(band, stripe)] = len(names)
            names.append(f"rows {band[0]}–{band[-1]}, columns {stripe[0]}–{stripe[-1]}")
    return names, owners


def _runs(shape: tuple[int, ...]) -> tuple[list[str], np.ndarray]:
    size = int(np.prod(shape))
    runs = np.array_split(np.arange(size), min(size, _MOST_PARTS))
    names = [f"feature {r[0]}" if len(r) == 1 else f"features {r[0]}–{r[-1]}" for r in runs]
    return names, np.repeat(np.arange(len(runs)), [len(run) for run in runs]).reshape(shape)
