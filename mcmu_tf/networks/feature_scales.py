"""A fixed factor for each feature, which differs from fold to fold."""

from typing import Any

import keras
import tensorflow as tf


@keras.saving.register_keras_serializable("mcmu_tf")
class FeatureScales(keras.Layer):
    """Under weight decay, a feature that is scaled up is freer to matter."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})

    def build(self, shape: tuple[int, ...]) -> None:
        self.scales = self.add_weight(shape[1:], "ones", trainable=False, name="scales")

    def call(self, features: tf.Tensor) -> tf.Tensor:
        return features * self.scales
