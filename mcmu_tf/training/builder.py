"""Builds a recipe's network in each form that it takes: to train, to start from, and to serve."""

import contextlib
import dataclasses
import random
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

from mcmu_tf.encoders.layout import Layout
from mcmu_tf.networks.augment import averaged_over_views, build_augmentation, changes_of
from mcmu_tf.networks.base import Size
from mcmu_tf.networks.bin_effects import BinEffects
from mcmu_tf.networks.blocks import Blocks
from mcmu_tf.networks.feature_scales import FeatureScales
from mcmu_tf.networks.head import AsLogits, apply_network
from mcmu_tf.supervision.contrasts import SetContrasts
from mcmu_tf.training import device
from mcmu_tf.training.problem import Problem
from mcmu_tf.training.recipe import Recipe
from mcmu_tf.training.screening import relevance

_VALUES_TO_INITIALISE_FROM = 250_000
_MOST_SCREENED_VALUES = 10**9


@dataclasses.dataclass(frozen=True)
class NetworkBuilder:
    problem: Problem
    recipe: Recipe

    @property
    def suits_xla(self) -> bool:
        """XLA may lack a user's layers, and does lack the op that turns images."""
        augment = self.recipe.augment
        can_compile = self._is_built_in and "turn" not in changes_of(augment, self._layout)
        is_alone = tf.distribute.get_strategy().num_replicas_in_sync == 1
        wins = device.xla_wins(self.recipe.network.is_convolutional)
        return can_compile and is_alone and wins and self.recipe.xla

    def for_training(self, seed: int) -> tuple[keras.Model, keras.Model, keras.Model]:
        """The network, and two models of compact examples around it: to train and to predict."""
        inputs = keras.Input(self.problem.x.shape[1:], dtype=self.problem.x.dtype.name)
        augmented = features = self.problem.encoding.features(inputs)
        with _seeded(seed):
            network = self._network(self.recipe.precision, fast=True)
            for layer in build_augmentation(self.recipe.augment, self._layout):
                augmented = layer(augmented)
        trained = apply_network(network, augmented, inputs)
        predicted = apply_network(self._as_served(network), features, inputs)
        return network, keras.Model(inputs, trained), keras.Model(inputs, predicted)

    def first_weights(self, rows: np.ndarray, seed: int) -> list[np.ndarray]:
        with _seeded(seed):
            network = self._network("float32")
        if initialise := self.recipe.network.initialise:
            step = len(rows) * self.problem.x[0].size // _VALUES_TO_INITIALISE_FROM + 1
            sample = self.problem.encoding.features(self.problem.x[rows[::step]])
            initialise(network, np.asarray(sample))
        is_screened = self.recipe.screens_features
        for weight in network.weights:
            if self._is_built_in and weight.name == "scales":
                scales = self._screened if is_screened else self.problem.weight_prior.feature_scales
                weight.assign(scales(rows).reshape(weight.shape))
        return network.get_weights()

    def for_serving(self, weights: list[np.ndarray]) -> keras.Model:
        """In float32, and of stock layers."""
        network = self._network("float32")
        network.set_weights(weights)
        return self._as_served(network)

    @property
    def _layout(self) -> Layout:
        return self.problem.encoding.layout

    @property
    def _is_built_in(self) -> bool:
        return self.recipe.network.is_built_in

    def _screened(self, rows: np.ndarray) -> np.ndarray:
        """It sees only a fold's own rows, or features that fit the others by luck would score."""
        problem, is_used = self.problem, np.zeros(len(self.problem.x), bool)
        is_used[rows] = True
        typical = problem.supervision.typical_rows(np.random.default_rng(0))
        typical = typical[is_used[typical]]
        typical = typical[:: len(typical) * self._layout.shape[0] // _MOST_SCREENED_VALUES + 1]
        contrasts = SetContrasts.of(problem.priors, problem.set_ids).of_rows(typical)[0]
        size = _VALUES_TO_INITIALISE_FROM // self._layout.shape[0] + 1
        batches = (problem.x[typical[i : i + size]] for i in range(0, len(typical), size))
        return relevance(map(problem.encoding.features, batches), contrasts)

    def _as_served(self, network: keras.Model) -> keras.Model:
        if not self._is_built_in:
            return network
        return averaged_over_views(network, self.recipe.augment, self._layout)

    def _network(self, precision: str, *, fast: bool = False) -> keras.Model:
        recipe, size = self.recipe, Size(self.problem.priors.num_classes, self.recipe.width)
        is_half_on_cpu = precision == "mixed_bfloat16" and self.suits_xla and not device.has_gpu()
        blocks = Blocks(recipe.dropout, fast, is_half_on_cpu)
        with device.precision_policy(precision) if self._is_built_in else contextlib.nullcontext():
            network = recipe.network.build(self._layout, blocks, size)
        if recipe.scales_features or recipe.screens_features:
            features = keras.Input(self._layout.shape)
            network = keras.Model(features, network(FeatureScales()(features)))
        return self._with_bins(network) if self.problem.encoding.bins else network

    def _with_bins(self, network: keras.Model) -> keras.Model:
        encoder, bins = self.problem.encoding.encoder, self.problem.encoding.bins
        features = keras.Input(self._layout.shape)
        compact = keras.Input(encoder.shape, dtype=encoder.dtype)
        logits = network(features) if self._is_built_in else AsLogits()(network(features))
        effects = BinEffects.of(bins, self.problem.priors.num_classes)(compact)
        return keras.Model(
            [features, compact], keras.layers.Add(dtype="float32")([logits, effects])
        )


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Keras draws its layers' seeds from `random`. The caller's own sequence is put back."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
