"""Models saved by earlier releases answer as they did then."""

import json
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from conftest import EXAMPLES

from mcmu_tf import MCMUClassifier, RCMLoss

FORMATS = Path(__file__).with_name("formats")
EXPECTED = json.loads((FORMATS / "1-0.3.1-expected.json").read_text())
VECTORS = np.float32(2 * np.sin(np.arange(20)).reshape(4, 5))


def saved(name):
    return MCMUClassifier.load(FORMATS / f"1-0.3.1-{name}.keras")


def assert_as_before(found, name):
    np.testing.assert_allclose(found, EXPECTED[name], atol=1e-5)


def test_a_table_model_with_dates_and_categories():
    rows = pd.read_csv(EXAMPLES / "rows.csv", dtype={"area": str}).iloc[::400]
    predict = saved("table").predict_proba
    assert_as_before(predict(rows), "table")
    assert_as_before(predict(rows, set_ids="area"), "table_by_set")
    priors = {"x": {"owns": 1, "rents": 2, "shares": 5}}
    assert_as_before(predict(rows, set_ids=["x"] * len(rows), priors=priors), "table_by_new_priors")


def test_array_models():
    assert_as_before(saved("array").predict_proba(VECTORS), "array")
    assert_as_before(saved("own-network").predict_proba(VECTORS), "own_network")


def test_a_model_of_an_image_folder():
    images = np.uint8(np.arange(1200).reshape(2, 20, 10, 3) * 7 % 150)
    assert_as_before(saved("image-folder").predict_proba(images), "image_folder")


def test_a_users_model_with_its_rcm_loss():
    model = keras.models.load_model(FORMATS / "1-0.3.1-rcm-loss.keras")
    assert isinstance(model.loss, RCMLoss) and model.loss.warmup_epochs == 1
    assert_as_before(model(VECTORS), "rcm_logits")
    assert_as_before(model.loss.weights[:4], "rcm_weights")


@pytest.mark.parametrize("kind", ["array", "table"])
def test_format_2_with_bins_large_codes_and_offsets(kind):
    expected = json.loads((FORMATS / "2-expected.json").read_text())
    rows = np.c_[4_000_000_000 + np.arange(4), np.arange(4) / 2]
    rows = pd.DataFrame(rows, columns=["job", "w"]) if kind == "table" else rows
    predict = MCMUClassifier.load(FORMATS / f"2-{kind}.keras").predict_proba
    np.testing.assert_allclose(predict(rows), expected[kind], atol=1e-5)
    by_set = predict(rows, set_ids=[0, 2, 4, 7])
    np.testing.assert_allclose(by_set, expected[f"{kind}_by_set"], atol=1e-5)


def test_format_3_remembers_its_columns_and_uncertain_totals():
    expected = json.loads((FORMATS / "3-expected.json").read_text())
    found = MCMUClassifier.load(FORMATS / "3-votes.keras").estimate(
        pd.DataFrame(expected["rows"]), by="party"
    )
    for name in ("share", "least", "most", "size"):
        np.testing.assert_allclose(found[name], expected[name], atol=1e-5)


@pytest.mark.filterwarnings("ignore:Do not rely")
def test_a_wide_run_that_began_without_screening_goes_on(tmp_path, monkeypatch, capsys):
    x, sets = np.random.default_rng(0).normal(size=(80, 1001)), np.arange(80) % 2
    options = {"method": "ccm", "model": "linear", "folds": 0, "epochs": 1, "xla": False}
    classifier = MCMUClassifier(**options, checkpoint_dir=tmp_path, verbose=True)
    with monkeypatch.context() as as_in_release_0_4:
        as_in_release_0_4.setattr("mcmu_tf.selection.defaults._is_wide", lambda layout: False)
        before = classifier.fit(x, sets, [[1, 3], [3, 1]]).predict_proba(x)
    after = classifier.fit(x, sets, [[1, 3], [3, 1]]).predict_proba(x)
    assert "Resuming" in capsys.readouterr().out
    np.testing.assert_array_equal(after, before)


@pytest.mark.parametrize("version", [3, 4])
def test_a_model_of_n_grams(version):
    expected = json.loads((FORMATS / "text-expected.json").read_text())
    found = MCMUClassifier.load(FORMATS / f"{version}-text.keras").predict_proba(expected["texts"])
    np.testing.assert_allclose(found, expected[str(version)], atol=1e-5)
