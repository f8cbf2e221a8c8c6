"""The losses in stock `compile`, `fit` and `evaluate`."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from conftest import THETA, blobs

from mcmu_tf import CCMLoss, RCMLoss

X, SETS, LABELS = blobs()


def compiled(loss, activation=None, policy="float32", **options):
    keras.utils.set_random_seed(0)
    dense = keras.layers.Dense(3, activation, dtype=policy)
    model = keras.Sequential([keras.Input((5,)), dense])
    model.compile(optimizer=keras.optimizers.Adam(0.03), loss=loss, **options)
    return model


def accuracy(model):
    return np.mean(np.argmax(tf.cast(model(X), tf.float32), axis=1) == LABELS)


@pytest.mark.parametrize("kind", [CCMLoss, RCMLoss])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"activation": "softmax"},
        {"jit_compile": True, "steps_per_execution": 4},
        {"policy": "mixed_float16"},
        {"policy": "mixed_bfloat16", "activation": "softmax"},
    ],
    ids=str,
)
def test_fit_learns_the_classes(kind, options):
    loss = kind(THETA, SETS)
    model = compiled(loss, **options)
    model.fit(X, loss.targets, epochs=10, verbose=0)
    assert accuracy(model) > 0.95
    assert kind is CCMLoss or set(loss.visits.numpy()) == {10}


def test_fit_takes_a_dataset_with_sample_weights():
    loss = RCMLoss(THETA, SETS)
    model = compiled(loss)
    rows = tf.data.Dataset.from_tensor_slices((X, loss.targets, np.full(len(X), 2.0)))
    model.fit(rows.shuffle(600).batch(32), epochs=10, verbose=0, shuffle=False)
    assert accuracy(model) > 0.95
    plain = model.evaluate(X, loss.targets, verbose=0)
    assert model.evaluate(rows.batch(32), verbose=0) == pytest.approx(2 * plain, rel=1e-4)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_validation_and_evaluation_leave_the_table_alone(jit_compile):
    loss = RCMLoss(THETA, SETS, warmup_epochs=1)
    model = compiled(loss, jit_compile=jit_compile)
    model.fit(X, loss.targets, epochs=3, validation_split=0.25, verbose=0)
    assert loss.visits.numpy().tolist() == [3] * 450 + [0] * 150
    table = loss.weights.numpy()
    np.testing.assert_allclose(table[450:], THETA[SETS[450:]], rtol=1e-6)
    model.evaluate(X, loss.targets, verbose=0)
    on_plain_ids = model.evaluate(X, SETS, verbose=0)
    assert on_plain_ids == pytest.approx(float(CCMLoss(THETA, SETS)(SETS, model(X))), rel=1e-4)
    np.testing.assert_array_equal(loss.weights, table)


def test_only_ccm_trains_on_plain_set_ids():
    model = compiled(CCMLoss(THETA, SETS))
    model.fit(X, SETS, epochs=10, verbose=0)
    assert accuracy(model) > 0.95
    with pytest.raises(ValueError, match=r"loss\.targets"):
        compiled(RCMLoss(THETA, SETS)).fit(X, SETS, verbose=0)


def test_a_table_never_passes_to_other_rows_or_a_reset_loss(tmp_path):
    loss, other = RCMLoss(THETA, SETS), RCMLoss(THETA, SETS[::-1])
    model = compiled(loss)
    model.fit(X, loss.targets, verbose=0)
    model.save_weights(tmp_path / "model.weights.h5")
    second = compiled(other)
    second.optimizer.build(second.trainable_variables)
    second.load_weights(tmp_path / "model.weights.h5")
    assert not other.visits.numpy().any()
    with pytest.raises(tf.errors.InvalidArgumentError, match="of this same loss"):
        model.evaluate(X, other.targets, verbose=0)
    loss.reset()
    assert not loss.visits.numpy().any()
    np.testing.assert_allclose(loss.weights, THETA[SETS], rtol=1e-6)


def test_a_saved_model_keeps_the_table_and_trains_on_alike(tmp_path):
    loss = RCMLoss(THETA, SETS, warmup_epochs=1)
    model = compiled(loss)
    model.fit(X, loss.targets, epochs=2, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded.loss.weights, loss.weights)
    np.testing.assert_array_equal(loaded.loss.targets, loss.targets)
    for each in (model, loaded):
        each.fit(X, loss.targets, shuffle=False, verbose=0)
    np.testing.assert_allclose(loaded(X), model(X), atol=1e-5)
    np.testing.assert_allclose(loaded.loss.weights, loss.weights, atol=1e-5)
