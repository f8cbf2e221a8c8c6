"""A user's own Keras model, in the form of the built-in networks."""

import dataclasses
import re
import tempfile
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.encoders.layout import Layout
from mcmu_tf.errors import InputError, cause_of
from mcmu_tf.networks.base import Network, Size
from mcmu_tf.networks.blocks import Blocks


@dataclasses.dataclass(frozen=True, kw_only=True)
class OwnNetwork(Network):
    model: keras.Model

    @classmethod
    def of(cls, model: Any) -> Self:
        if not isinstance(model, keras.Model):
            raise InputError(f"`model` must be a name or a Keras model. Received {model!r}.")
        return cls(name="custom", model=model, is_built_in=False)

    @property
    def description(self) -> str:
        # Keras numbers its layers' names as they are made, and ties them together by address.
        return re.sub(r'_\d+"|"shared_object_id": \d+', '"', self.model.to_json())

    @property
    def fixed_precision(self) -> str:
        """Its layers already have their policies."""
        has_half = any(layer.compute_dtype == "float16" for layer in self.model.layers)
        return "mixed_float16" if has_half else "float32"

    def build(self, layout: Layout, blocks: Blocks, size: Size) -> keras.Model:
        """A copy to train without touching theirs. It starts from their weights, if any."""
        try:
            network = keras.models.clone_model(self.model)
        except (ValueError, TypeError, NotImplementedError) as error:
            raise InputError(
                f"Keras cannot copy the model ({cause_of(error)}). Replace any Lambda layer, and "
                "give custom classes a `get_config`; or train it yourself with `RCMLoss`."
            ) from None
        try:
            network(np.zeros((1, *layout.shape), np.float32))
        except (ValueError, tf.errors.InvalidArgumentError) as error:
            shape = layout.shape
            raise InputError(f"The model must take features of shape {shape}: {error}") from None
        if self.model.built:
            network.set_weights(self.model.get_weights())
            # A Normalization layer computes from a snapshot of its weights, which only loading
            # them from a file refreshes.
            with tempfile.TemporaryDirectory() as folder:
                network.save_weights(file := Path(folder, "copy.weights.h5"))
                network.load_weights(file)
        return network
