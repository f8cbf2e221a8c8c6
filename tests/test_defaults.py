"""Default settings lose no data, and give no result that is wrong without saying so."""

import io
import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from conftest import EXAMPLES, QUICK, THETA, blobs
from sklearn import metrics

from mcmu_tf import InputError, MCMUClassifier, Priors, main, predict
from mcmu_tf.diagnostics.evaluation import Evaluation
from mcmu_tf.losses.unbiased import UnbiasedLoss
from mcmu_tf.options import Options

X, SETS, LABELS = blobs()


@pytest.fixture
def shards(tmp_path):
    (tmp_path / "shards").mkdir()
    pd.read_csv(EXAMPLES / "rows.csv", dtype={"area": str}).to_parquet(
        tmp_path / "shards/a.parquet"
    )
    return tmp_path / "shards"


@pytest.mark.parametrize("output", ["shards/a.parquet", "shards/b.parquet", "link/b.csv", "hard"])
def test_predict_never_writes_over_or_among_its_inputs(table_classifier, shards, output):
    root, before = shards.parent, (shards / "a.parquet").read_bytes()
    table_classifier.save(root)
    (root / "link").symlink_to(shards)
    (root / "hard").hardlink_to(shards / "a.parquet")
    data = shards / "a.parquet" if output == "hard" else shards
    with pytest.raises(InputError, match="the input"):
        predict.predict(predict.Request(str(root), str(data), str(root / output)))
    assert [path.read_bytes() for path in shards.iterdir()] == [before]


def test_predict_does_not_overwrite_a_shard_that_is_a_link(table_classifier, shards):
    root = shards.parent
    table_classifier.save(root)
    (shards / "a.parquet").rename(root / "real.parquet")
    (shards / "a.parquet").symlink_to(root / "real.parquet")
    with pytest.raises(InputError, match="the input"):
        predict.predict(predict.Request(str(root), str(shards), str(root / "real.parquet")))


def test_training_does_not_export_into_its_data(shards):
    job = main.Job(data=str(shards), priors="priors.csv", output_dir=str(shards / "models"))
    with pytest.raises(InputError, match="among the files of the input"):
        main.train(job, Options())
    assert [path.name for path in shards.iterdir()] == ["a.parquet"]


def test_a_loose_image_is_never_dropped_from_predictions(image_classifier, image_files, tmp_path):
    folder = shutil.copytree(image_files[0], tmp_path / "sets")
    shutil.copy(folder / "007/00-dark.png", folder)
    assert len(image_classifier.predict_proba(folder)) == 121
    with pytest.raises(InputError, match="in no subfolder"):
        image_classifier.predict_proba(folder, priors=image_files[1])
    with pytest.raises(InputError, match="in no subfolder"):
        image_classifier.score(folder)


def test_training_can_print_to_a_windows_code_page(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", stream)
    priors = Priors(THETA, [1] * 4, class_names=["猫", "犬", "é"])
    MCMUClassifier(**QUICK, verbose=True).fit(X, SETS, priors)
    print(MCMUClassifier().check(X, SETS, THETA), flush=True)
    assert "'\\u732b', '\\u72ac', 'é'" in stream.buffer.getvalue().decode("cp1252")


def test_supervised_keeps_the_given_priors():
    classifier = MCMUClassifier(**QUICK, method="supervised").fit(X, SETS, THETA, labels=LABELS)
    np.testing.assert_allclose(classifier.priors_.theta, THETA)
    assert np.mean(classifier.predict(X, set_ids=SETS) == LABELS) > 0.95


def test_unbiased_coefficients_follow_the_sets_that_are_trained_on():
    loss = UnbiasedLoss(THETA, SETS)
    loss.restrict(np.flatnonzero(SETS != 3))
    expected = THETA[:3].mean(axis=0) * np.linalg.inv(THETA[:3]).T
    np.testing.assert_allclose(loss.coefficients, [*expected, [0, 0, 0]], atol=1e-6)


def test_test_figures_are_scikit_learns():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 500, p=[0.7, 0.2, 0.1])
    p = rng.dirichlet([1, 1, 1], 500) / 2 + np.eye(3)[labels] * rng.random((500, 1)) / 2
    p /= p.sum(axis=1, keepdims=True)
    found = json.loads(json.dumps(Evaluation.of(np.log(p), labels).to_metrics("abc")))
    precision, recall, *_ = metrics.precision_recall_fscore_support(labels, p.argmax(axis=1))
    assert found["test_auc"] == pytest.approx(metrics.roc_auc_score(labels, p, multi_class="ovr"))
    assert found["test_majority_rate"] == np.mean(labels == 0)
    assert found["test_precision"] == pytest.approx(dict(zip("abc", precision, strict=True)))
    assert found["test_recall"] == pytest.approx(dict(zip("abc", recall, strict=True)))


def test_figures_that_do_not_exist_are_none():
    found = Evaluation.of(np.array([[1.0, 0.0]] * 3), np.zeros(3, int)).to_metrics("ab")
    assert (found["test_auc"], found["test_precision"]["b"], found["test_recall"]["b"]) == (
        None,
    ) * 3
