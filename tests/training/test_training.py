import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf
from conftest import THETA, blobs, problem_of

from mcmu_tf import DivergedError, MCMUClassifier, RCMLoss
from mcmu_tf.encoders.layout import Layout
from mcmu_tf.losses.targets import Targets
from mcmu_tf.networks.base import Size
from mcmu_tf.networks.blocks import Blocks
from mcmu_tf.networks.registry import find_network
from mcmu_tf.training import device
from mcmu_tf.training.batches import Batch, EpochShape, shuffle_in_bags, stacks_of_batches
from mcmu_tf.training.cluster import Cluster
from mcmu_tf.training.recipe import Recipe
from mcmu_tf.training.steps import Steps
from mcmu_tf.training.trainer import Trainer

X, SETS, LABELS = blobs()
STOCK = Blocks(0.0, fast=False)
RECIPE = Recipe(
    "rcm", find_network("linear"), 3, 50, 0.01, "constant", 0.0, 1, 0.0, "none", "float32"
)


def stacked(x=X):
    rows = np.arange(len(X), dtype=np.int32)
    x, *targets = [
        tf.constant(a.reshape(12, 50, *a.shape[1:])) for a in (x, SETS.astype(np.int32), rows)
    ]
    return Batch(x, Targets(*targets))


def small_model(policy="float32"):
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((5,)), keras.layers.Dense(3, dtype=policy)])


@pytest.mark.parametrize("jit_compile", [False, True])
def test_the_custom_loop_takes_the_same_steps_as_keras_fit(jit_compile):
    ours, our_loss = small_model(), RCMLoss(THETA, SETS, warmup_epochs=1)
    steps = Steps(ours, our_loss, RECIPE, 36, jit_compile=jit_compile)
    for _ in range(3):
        steps.run(stacked())
    theirs, loss = small_model(), RCMLoss(THETA, SETS, warmup_epochs=1)
    theirs.compile(keras.optimizers.Adam(0.01, epsilon=1e-8), loss)
    theirs.fit(X, loss.targets, batch_size=50, epochs=3, shuffle=False, verbose=0)
    np.testing.assert_allclose(ours(X), theirs(X), atol=1e-4)
    np.testing.assert_allclose(our_loss.weights, loss.weights, atol=1e-4)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_float16_skips_an_overflowing_step_and_goes_on(jit_compile):
    model, loss = small_model("mixed_float16"), RCMLoss(THETA, SETS, warmup_epochs=1)
    recipe = dataclasses.replace(RECIPE, precision="mixed_float16", learning_rate=0.05)
    steps = Steps(model, loss, recipe, 120, jit_compile=jit_compile)
    before, scale = model.get_weights(), float(steps.optimizer.dynamic_scale)
    steps.run(stacked(X * 1e6))
    np.testing.assert_array_equal(model.get_weights()[0], before[0])
    assert float(steps.optimizer.dynamic_scale) == scale / 2**12
    assert np.isfinite(loss.weights).all()
    for _ in range(20):
        steps.run(stacked())
    assert np.mean(np.argmax(model(X), axis=1) == LABELS) > 0.95


@pytest.mark.parametrize("precision", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_learns_and_gives_a_float32_model(precision):
    options = {"method": "rcm", "model": "small_mlp", "epochs": 5, "folds": 0}
    classifier = MCMUClassifier(**options, precision=precision).fit(X, SETS, THETA)
    assert np.mean(classifier.predict(X) == LABELS) > 0.9
    assert {layer.compute_dtype for layer in classifier.model_._flatten_layers()} == {"float32"}
    assert keras.config.dtype_policy().name == "float32"


def test_the_seed_alone_decides_the_result():
    def fitted(seed):
        options = {"model": "small_mlp", "epochs": 3, "folds": 2, "seed": seed}
        return MCMUClassifier(**options).fit(X, SETS, THETA).predict_proba(X)

    first = fitted(1)
    np.testing.assert_array_equal(fitted(1), first)
    assert not np.array_equal(fitted(2), first)


def test_networks_that_take_turns_do_not_affect_each_other():
    recipe = dataclasses.replace(RECIPE, network=find_network("small_mlp"), dropout=0.1)
    trainer = Trainer(problem_of(X, SETS, THETA), recipe, 400, seed=0, cluster=Cluster())
    rows = np.arange(len(X), dtype=np.int32)
    alone = trainer.start(rows[:400], seed=1)
    trainer.train(alone, until_epoch=3)
    again, other = trainer.start(rows[:400], seed=1), trainer.start(rows[200:], seed=2)
    for epoch in (1, 2, 3):
        trainer.train(again, epoch)
        trainer.train(other, epoch)
    np.testing.assert_array_equal(trainer.logits(again, X), trainer.logits(alone, X))


def test_divergence_is_an_error():
    with pytest.raises(DivergedError, match="learning rate"):
        MCMUClassifier(model="mlp", learning_rate=1e30, epochs=2).fit(X, SETS, THETA)


def test_u_stop_stops_once_the_risk_is_negative():
    recipe = dataclasses.replace(
        RECIPE, method="u_stop", network=find_network("small_mlp"), epochs=200
    )
    trainer = Trainer(problem_of(X, SETS, THETA), recipe, len(X), 0, Cluster())
    run = trainer.start(np.arange(len(X), dtype=np.int32), seed=0)
    trainer.train(run, until_epoch=200)
    assert run.losses[-1] < 0 <= min(run.losses[:-1])


def test_an_epoch_holds_every_row_with_its_set():
    rows, shape = np.arange(0, 600, 2, dtype=np.int32), EpochShape.covering(300, 64, 5)
    dataset = stacks_of_batches(X, SETS, rows, shape, bag_size=1, seed=0)
    (x, (sets, index, _)), (_, (_, following, _)) = dataset.take(2).as_numpy_iterator()
    assert index.shape == (5, 64) and set(index.ravel()) == set(rows)
    np.testing.assert_array_equal(x, X[index])
    np.testing.assert_array_equal(sets, SETS[index])
    assert not np.array_equal(index, following)


def test_bags_keep_small_sets_whole_and_cut_large_ones():
    sets = np.repeat(np.arange(51), [4] * 50 + [100])
    order = shuffle_in_bags(np.arange(300), sets, 10, np.random.default_rng(0))
    assert sorted(order) == list(range(300))
    spans = [np.ptp(np.flatnonzero(sets[order] == index)) + 1 for index in range(51)]
    assert set(spans[:50]) == {4} and spans[50] > 100


def test_the_papers_networks_have_their_sizes():
    mlp = find_network("mlp").build(Layout.of_image((28, 28, 1)), STOCK, Size(10, 0))
    kernels = [tuple(weight.shape) for weight in mlp.weights if weight.ndim == 2]
    assert kernels == [(784, 300), (300, 300), (300, 300), (300, 300), (300, 10)]
    resnet = find_network("resnet").build(Layout.of_image((32, 32, 3)), STOCK, Size(10, 0))
    assert sum(tuple(weight.shape[:2]) == (3, 3) for weight in resnet.weights) + 1 == 20


@pytest.mark.parametrize("name", ["cnn", "resnet"])
def test_the_fast_layers_compute_what_the_stock_ones_do(name):
    layout = Layout.of_image((16, 16, 3))
    fast, stock = (
        find_network(name).build(layout, Blocks(0.0, f), Size(4, 8)) for f in (True, False)
    )
    fast.layers[-1].kernel.assign(
        np.random.default_rng(0).normal(0, 0.1, fast.layers[-1].kernel.shape)
    )
    stock.set_weights(fast.get_weights())
    images = np.random.default_rng(0).normal(size=(32, 16, 16, 3)).astype(np.float32)
    np.testing.assert_allclose(fast(images, training=True), stock(images, training=True), atol=1e-3)
    np.testing.assert_allclose(fast(images), stock(images), atol=0.02)


@pytest.mark.parametrize(
    ("gpu", "has_bfloat16", "is_convolutional", "precision", "uses_xla"),
    [
        ((7, 5), False, True, "mixed_float16", True),
        ((8, 6), False, False, "mixed_bfloat16", True),
        (None, True, True, "mixed_bfloat16", False),
        (None, True, False, "float32", True),
        (None, False, True, "float32", False),
    ],
)
def test_device_choices(monkeypatch, gpu, has_bfloat16, is_convolutional, precision, uses_xla):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: [gpu] if gpu else [])
    details = {"compute_capability": gpu}
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda _: details)
    monkeypatch.setattr(device, "cpu_has_bfloat16", lambda: has_bfloat16)
    assert device.choose_precision(is_light=not is_convolutional) == precision
    assert device.xla_wins(is_convolutional) == uses_xla
