"""What makes the recipe for images: the network, its optimizer and the augmentation."""

import keras
import numpy as np
import pytest
import scipy.ndimage
import tensorflow as tf
from conftest import THETA, blobs

from mcmu_tf import MCMUClassifier
from mcmu_tf.encoders.layout import Layout
from mcmu_tf.networks.augment import (
    RandomBlemish,
    RandomShift,
    RandomTurn,
    averaged_over_views,
    build_augmentation,
)
from mcmu_tf.networks.base import Size
from mcmu_tf.networks.blocks import Blocks
from mcmu_tf.networks.cnn import initialise_cnn
from mcmu_tf.networks.registry import find_network
from mcmu_tf.networks.winograd import WinogradConv2D
from mcmu_tf.training.device import precision_policy
from mcmu_tf.training.muon import Muon, orthogonalised


def cnn(shape, width=8, name="cnn", fast=False):
    return find_network(name).build(Layout.of_image(shape), Blocks(0.0, fast), Size(3, width))


@pytest.mark.parametrize(("name", "last_side"), [("cnn", 5), ("deep_cnn", 3)])
@pytest.mark.parametrize("shape", [(8, 8, 1), (28, 28, 1), (20, 50, 2), (224, 224, 3)])
def test_a_cnn_is_sized_to_its_input(shape, name, last_side):
    layers = cnn(shape, name=name).layers
    flatten = next(each for each in layers if isinstance(each, keras.layers.Flatten))
    assert 2 <= max(flatten.input.shape[1:3]) <= last_side


@pytest.mark.parametrize("sides", [(8, 8), (7, 7), (4, 4), (3, 8), (1, 2)])
def test_winograd_gives_the_stock_convolution_and_its_gradients(sides):
    rng = np.random.default_rng(0)
    images, upstream = (tf.constant(rng.normal(size=(3, *sides, n)), tf.float32) for n in (5, 6))
    start = keras.initializers.HeUniform(seed=0)
    results = []
    for kind in (keras.layers.Conv2D, WinogradConv2D):
        layer = kind(6, 3, padding="same", use_bias=False, kernel_initializer=start)
        with tf.GradientTape() as tape:
            tape.watch(images)
            outputs = layer(images)
        results.append([outputs, *tape.gradient(outputs, [images, layer.kernel], upstream)])
    for stock, ours in zip(*results, strict=True):
        np.testing.assert_allclose(ours, stock, atol=3e-4 * np.abs(stock).max())


def test_winograd_serves_only_small_wide_maps_in_float32_training():
    def sides(**options):
        layers = cnn((32, 32, 3), name="deep_cnn", **options).layers
        return [each.input.shape[1] for each in layers if isinstance(each, WinogradConv2D)]

    assert sides(width=64, fast=True) == [8, 8, 4, 4]
    assert sides(width=4, fast=True) == sides(width=64, fast=False) == []
    with precision_policy("mixed_bfloat16"):
        assert sides(width=64, fast=True) == []


@pytest.mark.parametrize("channels", [1, 3])
def test_the_first_layer_whitens_patches_and_is_not_trained(channels):
    noise = np.random.default_rng(0).normal(size=(300, 16, 16, channels))
    images = np.float32(noise + 9 * scipy.ndimage.gaussian_filter(noise, (0, 2, 2, 0)))
    network = cnn(images.shape[1:])
    initialise_cnn(network, images)
    first = network.layers[1]
    outputs = first(images)[:, 1:-1, 1:-1].numpy().reshape(-1, first.filters)
    positive, negative = np.split(outputs, 2, axis=1)
    np.testing.assert_allclose(np.cov(positive.T), np.eye(first.filters // 2), atol=0.15)
    np.testing.assert_allclose(negative, -positive, atol=1e-5)
    assert not first.trainable_weights


@pytest.mark.parametrize("shape", [(72, 16), (10, 16)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_the_values(shape):
    matrix = np.random.default_rng(0).normal(size=shape) * np.geomspace(1, 0.2, shape[1])
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalised(tf.constant(matrix, tf.float32)).numpy() @ right.T
    np.testing.assert_allclose(core, np.diag(np.diag(core)), atol=1e-3)
    assert np.diag(core).min() > 0.6 and np.diag(core).max() < 1.25


def test_muon_turns_hidden_kernels_and_leaves_the_rest_to_adam():
    rng = np.random.default_rng(0)
    starts = [np.float32(rng.normal(size=shape)) for shape in ((3, 3, 4, 8), (8,), (8, 3))]
    gradients = [tf.constant(rng.normal(size=start.shape), tf.float32) for start in starts]
    muon, adam = ([keras.Variable(start) for start in starts] for _ in range(2))
    Muon(0.01).apply(gradients, muon)
    keras.optimizers.Adam(0.01).apply(gradients, adam)
    for ours, theirs in zip(muon[1:], adam[1:], strict=True):
        np.testing.assert_array_equal(ours, theirs)
    norm, step = np.linalg.norm(starts[0]), (muon[0].numpy() - starts[0]).ravel()
    assert np.linalg.norm(muon[0]) == pytest.approx(norm, rel=1e-5)
    assert np.linalg.norm(step) / norm == pytest.approx(0.025, rel=0.3)
    assert np.corrcoef(step, np.ravel(gradients[0]))[0, 1] < -0.9


def test_each_image_gets_its_own_shift_in_training_only():
    images = np.zeros((400, 9, 9, 1), np.float32)
    images[:, 4, 2] = 1
    layer = RandomShift(1, flip=True)
    _, rows, columns, _ = np.nonzero(layer(images, training=True))
    assert len(rows) == 400
    assert (set(rows), set(columns)) == ({3, 4, 5}, {1, 2, 3, 5, 6, 7})
    np.testing.assert_array_equal(layer(images), images)


def test_turns_are_slight_and_about_the_centre():
    images = np.zeros((200, 21, 41, 2), np.float32)
    images[:, 9:12, 19:22, 0] = images[:, 9:12, 34:37, 1] = 1
    turned = RandomTurn()(images, training=True).numpy()
    centre, spot = (
        np.array([scipy.ndimage.center_of_mass(image) for image in turned[..., channel]]) - (10, 20)
        for channel in (0, 1)
    )
    angles = np.abs(np.arctan2(*spot.T))
    assert np.abs(centre).max() < 0.05 and 0.15 < angles.max() < 0.21
    assert 13.3 < np.hypot(*spot.T).min() < 14.2 and 15.8 < np.hypot(*spot.T).max() < 17.0
    np.testing.assert_array_equal(turned[::2], images[::2])
    np.testing.assert_array_equal(RandomTurn()(images), images)


def test_a_blemish_is_one_rectangle_and_a_slight_change_of_light():
    images = np.ones((200, 20, 40, 3), np.float32)
    changed = RandomBlemish()(images, training=True).numpy()
    blanks, rests = changed.min(axis=(1, 2, 3)), changed.max(axis=(1, 2, 3))
    for extremes in (blanks, rests - blanks - 1):
        assert -0.2 <= extremes.min() < -0.15 and 0.15 < extremes.max() <= 0.2
    boxes = [scipy.ndimage.find_objects(np.int8(image < 0.5))[0] for image in changed]
    sizes = np.array([image[box].shape for image, box in zip(changed, boxes, strict=True)])
    assert sizes.max(axis=0).tolist() == [6, 12, 3]
    np.testing.assert_array_equal(sizes.prod(axis=1), (changed < 0.5).sum(axis=(1, 2, 3)))
    np.testing.assert_array_equal(RandomBlemish()(images), images)


def test_the_default_never_mirrors():
    images = np.zeros((300, 28, 28, 1), np.float32)
    images[:, 10:18, 3:6] = 1
    for layer in build_augmentation("auto", Layout.of_image(images.shape[1:])):
        images = layer(images, training=True)
    assert not np.any(images[:, :, 14:]) and np.all(np.any(images, axis=(1, 2, 3)))


def test_strong_trains_on_every_change_and_answers_from_four_views_in_float32():
    images = np.float32(np.random.default_rng(0).normal(size=(5, 14, 20, 1)))
    shift, *others = build_augmentation("strong", Layout.of_image(images.shape[1:]))
    assert shift.flip and [type(each) for each in others] == [RandomTurn, RandomBlemish]
    network = find_network("mlp").build(
        Layout.of_image(images.shape[1:]), Blocks(0.0, fast=False), Size(3, 0)
    )
    views = [images, images[:, :, ::-1]]
    views += [scipy.ndimage.shift(view, (0, 1, 1, 0), order=0, mode="nearest") for view in views]
    with precision_policy("mixed_bfloat16"):  # a caller's own
        averaged = averaged_over_views(network, "strong", Layout.of_image(network.input_shape[1:]))
    expected = np.mean([network(view) for view in views], axis=0)
    np.testing.assert_allclose(averaged(images), expected, atol=1e-5)


def striped_images():
    _, sets, labels = blobs()
    noise = np.random.default_rng(0).integers(0, 100, (600, 16, 16))
    x = np.uint8(noise + 100 * (np.arange(16)[:, None] // 6 == labels[:, None, None]))
    return x, sets, labels


@pytest.mark.parametrize(("model", "augment"), [("cnn", "flip"), ("deep_cnn", "strong")])
def test_a_model_trained_on_mirrored_images_answers_both_alike(tmp_path, model, augment):
    x, sets, labels = striped_images()
    trained = MCMUClassifier(model=model, augment=augment, epochs=4).fit(x, sets, THETA)
    version = trained.export(tmp_path)
    loaded, served = MCMUClassifier.load(version), tf.saved_model.load(version)
    assert "Winograd" not in loaded.model_.to_json()
    expected = trained.predict_proba(x)
    assert np.mean(expected.argmax(axis=1) == labels) > 0.95
    np.testing.assert_allclose(loaded.predict_proba(x[:, :, ::-1]), expected, atol=1e-5)
    answer = served.signatures["serving_default"](inputs=tf.constant(x))
    np.testing.assert_allclose(answer["probabilities"], expected, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [{"precision": "mixed_bfloat16"}, {"precision": "mixed_float16"}, {"method": "blend"}],
)
def test_the_cnn_learns_in_half_precision_and_from_proportions(options):
    x, sets, labels = striped_images()
    classifier = MCMUClassifier(width=8, epochs=10, batch_size=64, folds=0, **options)
    assert np.mean(classifier.fit(x, sets, THETA).predict(x) == labels) > 0.95
