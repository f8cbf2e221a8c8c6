"""What training needs to know of a network, so that it knows none by name."""

import abc
import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.encoders.layout import Layout
from mcmu_tf.errors import InputError
from mcmu_tf.networks.blocks import Blocks


class Size(NamedTuple):
    classes: int
    width: int  # the option of that name, which only some networks use


@dataclasses.dataclass(frozen=True, kw_only=True)
class Network(abc.ABC):
    """A design for a model from features to classes.

    Attributes:
        is_built_in: whether it is ours. Then it gives logits, takes standardised features, and
            has default settings that were tuned for it.
        is_convolutional: whether it takes only images.
        is_linear: whether it has no hidden layer.
        is_light: whether it is quick enough to train five times over.
        prefers_muon: whether the Muon optimizer trains it better than Adam.
        initialise: sets a new model's first weights from a sample of features.
    """

    name: str
    is_built_in: bool = True
    is_convolutional: bool = False
    is_linear: bool = False
    is_light: bool = False
    prefers_muon: bool = False
    initialise: Callable[[keras.Model, np.ndarray], None] | None = None

    @property
    def description(self) -> str:
        """Tells it from any other network, and is the same in every process."""
        return self.name

    @property
    def fixed_precision(self) -> str | None:
        """The Keras policy that it must be trained under, if it is not free."""
        return None

    @abc.abstractmethod
    def build(self, layout: Layout, blocks: Blocks, size: Size) -> keras.Model:
        """A new model, under the global precision policy."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class BuiltInNetwork(Network):
    """`body` gives the hidden layers, and a dense layer then gives the logits.

    With `starts_at_zero`, that last layer's first weights are zeros.
    """

    body: Callable[[tf.Tensor, Blocks, Size], tf.Tensor]
    starts_at_zero: bool = False

    def build(self, layout: Layout, blocks: Blocks, size: Size) -> keras.Model:
        if self.is_convolutional and not layout.is_image:
            raise InputError(
                f"The model {self.name!r} needs images. Use 'auto', 'linear' or 'mlp'."
            )
        features = keras.Input(layout.shape)
        hidden = self.body(features, blocks, size)
        start = "zeros" if self.starts_at_zero else "glorot_uniform"
        last = keras.layers.Dense(size.classes, kernel_initializer=start, dtype="float32")
        return keras.Model(features, last(hidden))
