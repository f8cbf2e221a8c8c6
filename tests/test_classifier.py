import json
import pickle
import zipfile
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import polars as pl
import pytest
import tensorflow as tf
from conftest import EXAMPLES, QUICK, THETA, blobs
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mcmu_tf import InputError, MCMUClassifier

X, SETS, LABELS = blobs()
NEW = EXAMPLES / "new.csv"
FORMATS = Path(__file__).with_name("formats")


def test_arrays_give_integer_classes(array_classifier):
    assert array_classifier.classes_.tolist() == [0, 1, 2]
    assert np.mean(array_classifier.predict(X) == LABELS) > 0.97
    np.testing.assert_allclose(array_classifier.predict_proba(X).sum(axis=1), 1, atol=1e-6)


def test_a_clone_has_the_parameters_and_no_fit(array_classifier):
    copy = clone(array_classifier)
    assert copy.get_params() == array_classifier.get_params() and copy.epochs == 30
    with pytest.raises(NotFittedError):
        copy.predict(X)


def test_grid_search_tunes_a_pipeline_without_labels():
    pipeline = make_pipeline(StandardScaler(), MCMUClassifier(**{**QUICK, "folds": 0}))
    grid = GridSearchCV(pipeline, {"mcmuclassifier__learning_rate": [1e-6, 0.03]}, cv=2)
    grid.fit(X, SETS, mcmuclassifier__priors=THETA)
    assert grid.best_params_ == {"mcmuclassifier__learning_rate": 0.03}
    assert np.mean(grid.predict(X) == LABELS) > 0.97


def test_a_dataset_gives_the_arrays_result(array_classifier):
    rows = tf.data.Dataset.from_tensor_slices((X, SETS))
    classifier = MCMUClassifier(**QUICK).fit(rows, priors=THETA)
    expected = array_classifier.predict_proba(X)
    for dataset in (rows.batch(7), rows.map(lambda x, _: x), rows.map(lambda x, _: x).batch(7)):
        np.testing.assert_array_equal(classifier.predict_proba(dataset), expected)
    with pytest.raises(InputError, match="repeat"):
        classifier.predict(rows.repeat())


def test_frames_and_files_agree_whatever_the_column_order(table_classifier):
    expected, frame = table_classifier.predict_proba(NEW), pd.read_csv(NEW)
    assert table_classifier.classes_.tolist() == ["owns", "rents", "shares"]
    assert np.mean(table_classifier.predict(NEW) == frame.tenure) > 0.82
    for same in (
        frame.iloc[:, ::-1].rename(columns=str.upper),
        frame.assign(moved_in=pd.to_datetime(frame.moved_in), has_car=frame.has_car == "yes"),
        pl.read_csv(NEW),
    ):
        np.testing.assert_allclose(table_classifier.predict_proba(same), expected, atol=1e-6)


def test_labels_in_the_rows_change_nothing():
    rows = pd.DataFrame(X).assign(area=SETS)
    priors = pd.crosstab(SETS, LABELS)
    without = MCMUClassifier(**QUICK).fit(rows, "area", priors)
    given = MCMUClassifier(**QUICK).fit(
        rows.assign(truth=LABELS), "area", priors, labels="truth", test_data=(rows, LABELS)
    )
    np.testing.assert_array_equal(given.predict_proba(rows), without.predict_proba(rows))
    assert given.metrics_["test_accuracy"] == np.mean(given.predict(rows) == LABELS)


@pytest.mark.parametrize("way", ["labels", "series", "test_data", "validation_data", "default"])
def test_the_label_column_is_left_out_however_it_is_named(way, capsys):
    name = "Label" if way == "default" else "truth"
    rows = pd.DataFrame(X).assign(**{name: LABELS})
    named = {"labels": {"labels": name}, "series": {"labels": rows[name]}, "default": {}}
    MCMUClassifier(verbose=True).check(rows, SETS, THETA, **named.get(way, {way: (rows, name)}))
    assert f"Left out {name!r}: holds the labels" in capsys.readouterr().out


def test_supervised_needs_labels_and_uses_them():
    classifier = MCMUClassifier(**QUICK, method="supervised")
    with pytest.raises(InputError, match="needs the true `labels`"):
        classifier.fit(X, SETS, THETA)
    swapped = (LABELS + 1) % 3
    assert np.mean(classifier.fit(X, SETS, THETA, labels=swapped).predict(X) == swapped) > 0.97


@pytest.mark.parametrize("activation", [None, "softmax"])
def test_a_users_own_network_is_copied_trained_and_saved(activation, tmp_path):
    keras.utils.set_random_seed(0)
    x, normalise = 100 * X + 1000, keras.layers.Normalization()
    normalise.adapt(x)
    network = keras.Sequential([keras.Input((5,)), normalise, keras.layers.Dense(3, activation)])
    before = network(x)
    classifier = MCMUClassifier(model=network, learning_rate=0.05).fit(x, SETS, THETA)
    assert np.mean(classifier.predict(x) == LABELS) > 0.95
    np.testing.assert_array_equal(network(x), before)
    np.testing.assert_allclose(clone(classifier).model(x), before, atol=1e-6)
    loaded = MCMUClassifier.load(classifier.export(tmp_path))
    np.testing.assert_allclose(loaded.predict_proba(x), classifier.predict_proba(x), atol=1e-6)


def test_an_image_folder(image_classifier, image_files):
    paths = sorted(image_files[0].glob("*/[0-9]*"))
    shades = [path.stem.split("-")[1] for path in paths]
    assert np.mean(image_classifier.predict(image_files[0]) == shades) > 0.95
    assert "Skipped 2 stray" in image_classifier.report()


@pytest.mark.parametrize("name", ["folder", "file.keras"])
def test_save_and_load(table_classifier, tmp_path, name):
    table_classifier.save(tmp_path / name)
    loaded = MCMUClassifier.load(tmp_path / name)
    np.testing.assert_array_equal(loaded.predict_proba(NEW), table_classifier.predict_proba(NEW))
    assert (loaded.epochs, loaded.metrics_) == (30, table_classifier.metrics_)
    rows = EXAMPLES / "rows.csv"
    assert loaded.score(rows, "area") == pytest.approx(table_classifier.score(rows, "area"))


def test_pickle(table_classifier):
    copy = pickle.loads(pickle.dumps(table_classifier))
    np.testing.assert_array_equal(copy.predict_proba(NEW), table_classifier.predict_proba(NEW))


def test_format_1_still_loads():
    table = MCMUClassifier.load(FORMATS / "1-table.keras")
    image = MCMUClassifier.load(FORMATS / "1-image.keras")
    expected = json.loads((FORMATS / "1-expected.json").read_text())
    found = table.predict_proba(pd.DataFrame(expected["rows"]))
    np.testing.assert_allclose(found, expected["table"], atol=1e-5)
    found = image.predict_proba(np.uint8(np.arange(1200).reshape(2, 20, 10, 3) // 5))
    np.testing.assert_allclose(found, expected["image"], atol=1e-5)


def test_damaged_and_newer_files_are_refused(tmp_path):
    path = tmp_path / "model.keras"
    with pytest.raises(InputError, match="no model at"):
        MCMUClassifier.load(tmp_path)
    path.write_text("damaged")
    with pytest.raises(InputError, match="Cannot load"):
        MCMUClassifier.load(tmp_path)
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("mcmu_tf.json", '{"format_version": 99}')
    with pytest.raises(InputError, match="newer mcmu_tf"):
        MCMUClassifier.load(tmp_path)


def test_a_class_prior_follows_bayes_rule(array_classifier):
    def normalised(values):
        return values / values.sum(axis=1, keepdims=True)

    predict = array_classifier.predict_proba
    ratio = predict(X) / THETA.mean(axis=0)
    for prior in ([50, 30, 20], {2: 0.2, 0: 0.5, 1: 0.3}):
        expected = normalised(ratio * [5, 3, 2])
        np.testing.assert_allclose(predict(X, class_prior=prior), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (X[:, :4], {}, r"shape \(5,\)"),
        (np.full((2, 5), np.nan), {}, "Row 0 .* NaN"),
        ([["a"] * 5], {}, "only numbers"),
        (NEW, {}, "takes arrays"),
        (X, {"class_prior": [1, 1]}, "a number for each"),
        (X, {"class_prior": {0: 1, 1: 1}}, "name each of"),
        (X, {"set_ids": SETS + 1}, "unknown set '4'"),
        (X, {"set_ids": SETS[1:]}, "Received 599"),
    ],
)
def test_bad_input_to_predict(array_classifier, x, options, message):
    with pytest.raises(InputError, match=message):
        array_classifier.predict(x, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "`method` must be one of"),
        ({"epochs": 0}, "`epochs` must be a whole number, at least 1"),
        ({"model": "cnn"}, "needs images"),
        ({"drop_columns": "age"}, "list of names"),
        ({"columns": ["a"]}, "only in a table"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(InputError, match=message):
        MCMUClassifier(**options).fit(X, SETS, THETA)
