"""What every kind of input provides.

An example takes three forms. The *raw* one is what a user passes. The *compact* one is a few
numbers or bytes, made once and kept for all of training. The *features* are what a network
sees; they can be much wider, so they are made afresh for each batch.
"""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from mcmu_tf.encoders.bins import Bins
from mcmu_tf.encoders.layout import Layout, Parts
from mcmu_tf.encoders.profile import Profile, Tally
from mcmu_tf.io.examples import Examples
from mcmu_tf.options import InputOptions
from mcmu_tf.storage.compact import CompactExamples
from mcmu_tf.supervision.contrasts import SetContrasts

#: The name of the layer, in a finished model, that turns raw examples into compact ones.
ENCODER_LAYER = "mcmu_encoder"


@dataclasses.dataclass(frozen=True)
class EncodingRequest:
    """What an encoder may need to know, beside the examples.

    Attributes:
        set_ids: each example's set.
        contrasts: numbers that stand in for the unknown classes, to find where they differ.
        reserved: columns that are never features, with the reason for each.
        standardise: whether to rescale arrays. A user's own network gets them as they are.
        needs_images: whether the network can take nothing else.
        is_moved_on_request: whether the user asked for images to be shifted or mirrored.
        facts: columns to use although each has one value in a set.
    """

    options: InputOptions
    set_ids: np.ndarray
    contrasts: SetContrasts
    reserved: Mapping[str, str]
    standardise: bool
    needs_images: bool
    is_moved_on_request: bool
    facts: Sequence[str] = ()


class Encoded(NamedTuple):
    """Compact examples, and a summary of their values to hold against the training rows'."""

    x: CompactExamples
    tally: Tally | None


@dataclasses.dataclass(frozen=True)
class Encoder(abc.ABC):
    """One kind of input. A subclass is listed in `registry.ENCODERS`.

    Attributes:
        layer: the Keras layer from raw examples to compact ones.
        shape, dtype: of one compact example.
        profile: what the training rows looked like. Models of format 1 have none.
    """

    layer: keras.Layer
    shape: tuple[int, ...]
    dtype: str
    profile: Profile | None = None

    @classmethod
    @abc.abstractmethod
    def accepts(cls, examples: Examples) -> bool:
        """Whether training examples are of this kind."""

    @classmethod
    @abc.abstractmethod
    def recognises(cls, layer: keras.Layer, shape: tuple[int, ...]) -> bool:
        """Whether a saved model with this encoder layer and compact shape is of this kind."""

    @classmethod
    @abc.abstractmethod
    def learn(cls, examples: Any, request: EncodingRequest) -> tuple["Encoding", CompactExamples]:
        """Learns from examples that it `accepts`, and returns them in compact form too."""

    @abc.abstractmethod
    def encode(self, examples: Examples) -> Encoded:
        """Encodes new examples as the training rows were, or refuses them."""


@dataclasses.dataclass(frozen=True)
class Encoding:
    """All that was learned about the input.

    Attributes:
        inputs: the finished model's raw inputs.
        features: the Keras layer from compact examples to features.
        bins: ranges of values that get an effect of their own on the classes.
        notes: sentences on what was left out, or treated in an unusual way.
        left_out: the reason why each unused column of a table is not a feature.
        variant: tells checkpoints apart where equal compact examples give other features.
        identifying: the entries of a compact example that say how common it is, if not all.
    """

    encoder: Encoder
    inputs: keras.KerasTensor | dict[str, keras.KerasTensor]
    features: keras.Layer
    layout: Layout
    parts: Parts
    bins: Sequence[Bins] = ()
    notes: Sequence[str] = ()
    left_out: Mapping[str, str] = dataclasses.field(default_factory=dict)
    variant: str = ""
    identifying: np.ndarray | None = None
