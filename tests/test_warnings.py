"""A bad model, or unusual input, says so wherever it is used."""

import warnings

import numpy as np
import pandas as pd
import pytest
from conftest import EXAMPLES, QUICK, THETA, blobs

from mcmu_tf import (
    InputError,
    MCMUClassifier,
    UnreliableModelWarning,
    UnusualInputWarning,
    main,
    predict,
)
from mcmu_tf.cli.flags import parse
from mcmu_tf.options import Options

NEW = pd.read_csv(EXAMPLES / "new.csv")
X, SETS, LABELS = blobs()


def test_an_unreliable_model_warns_and_displaces_nothing(array_classifier, tmp_path):
    noise = np.random.default_rng(1).normal(size=X.shape)
    with pytest.warns(UnreliableModelWarning, match="Do not rely"):
        poor = MCMUClassifier(**QUICK).fit(noise, SETS, THETA)
    assert array_classifier.export(tmp_path).name == "1"
    with pytest.warns(UnreliableModelWarning):
        assert poor.export(tmp_path).name == "unreliable-1"
    assert MCMUClassifier.load(tmp_path).metrics_["verdict"] == "good"
    with pytest.warns(UnreliableModelWarning, match="Do not rely"):
        MCMUClassifier.load(tmp_path / "unreliable-1")
    np.savez(tmp_path / "x.npz", x=noise)
    files = [str(tmp_path / name) for name in ("unreliable-1", "x.npz", "out.csv")]
    with pytest.warns(UnreliableModelWarning, match="Do not rely"):
        predict.predict(predict.Request(*files))


@pytest.mark.filterwarnings("ignore::mcmu_tf.UnreliableModelWarning")
def test_the_command_keeps_an_unreliable_model_aside(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savez("x.npz", x=np.random.default_rng(1).normal(size=X.shape), set=SETS)
    pd.DataFrame(THETA, columns=[*"abc"]).rename_axis("set").to_csv("priors.csv")
    flags = ["--data=x.npz", "--priors=priors.csv", "--model=linear", "--folds=1", "--epochs=2"]
    for more in ([], [], ["--publish_unreliable"]):
        main.train(*parse("", [*flags, *more, "--output_dir=out"], (main.Job, Options)))
    kept = sorted(path.parent.name for path in tmp_path.glob("out/*/report.html"))
    assert kept == ["1", "2", "unreliable-1"]
    assert capsys.readouterr().out.count("stays the version that is served") == 1


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (NEW.assign(age=NEW.income, income=NEW.age), "'age' is far outside.*'income' has another"),
        (
            NEW.assign(income=NEW.income / 1000),
            "wrong: 'income' has another distribution of values.",
        ),
        (NEW[:1].assign(income=1e9), "'income' is far outside the training rows' range in 100%"),
        (
            NEW.assign(home=NEW.home.replace("flat", "apartment")),
            "'home' holds an unknown category",
        ),
        (NEW.assign(age=NEW.age.mask(NEW.index % 4 == 0)), "'age' is empty in 25% of rows"),
        (NEW.assign(moved_in="2060-01-01"), "'moved_in' has another distribution"),
    ],
)
def test_unusual_columns_are_named(table_classifier, rows, message):
    with pytest.warns(UnusualInputWarning, match=message):
        table_classifier.predict(rows)


def test_usual_rows_raise_no_warning(table_classifier, array_classifier):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UnusualInputWarning)
        sizes = [len(table_classifier.predict(NEW[size : 2 * size])) for size in (1, 2, 5, 30, 200)]
        assert sizes == [1, 2, 5, 30, 200]
        assert len(array_classifier.predict(blobs(seed=1)[0])) == len(X)


def test_a_loaded_model_notices_swapped_entries(array_classifier, tmp_path):
    array_classifier.save(tmp_path)
    with pytest.warns(UnusualInputWarning, match="feature 1 .*; feature 4 "):
        MCMUClassifier.load(tmp_path).predict(X[:, [0, 4, 2, 3, 1]])


@pytest.mark.parametrize("shape", [(8, 8), (64,)])
@pytest.mark.parametrize(("top", "remedy"), [(1.0, "divide by 255"), (255.0, "multiply by 255")])
def test_pixels_on_the_other_scale_are_refused(shape, top, remedy):
    noise = np.random.default_rng(0).random((len(X), 64))
    pixels = ((noise + LABELS[:, None]) / 3).reshape(-1, *shape)
    classifier = MCMUClassifier(model="linear", folds=0, epochs=1).fit(top * pixels, SETS, THETA)
    with pytest.raises(InputError, match=remedy):
        classifier.predict(np.uint8(255 * pixels) if top == 1 else pixels)
