"""Interruptions, full disks, damaged files, shared folders and problems past the limits."""

import dataclasses
import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from conftest import THETA, blobs
from PIL import Image

from mcmu_tf import DivergedError, InputError, MCMUClassifier, limits
from mcmu_tf.cli.flags import parse
from mcmu_tf.export import saved_model, versions
from mcmu_tf.main import Job, train
from mcmu_tf.options import Options
from mcmu_tf.training import batches, checkpoints
from mcmu_tf.training.steps import Steps

X, SETS, LABELS = blobs()
SMALL = {"method": "projected_rcm", "model": "small_mlp", "epochs": 4, "folds": 2}
QUICK = ["--model=linear", "--folds=0", "--epochs=2", "--output_dir=out"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def saves(monkeypatch):
    """Saves after every stack, of which an epoch has several, and can stop after so many saves."""
    monkeypatch.setattr(checkpoints.Checkpoints, "is_due", True)
    monkeypatch.setattr(batches, "_MOST_STEPS", 4)
    save, count = checkpoints.Checkpoints.save, {"made": 0, "stop_at": None}

    def counted(*arguments):
        save(*arguments)
        count["made"] += 1
        if count["made"] == count["stop_at"]:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints.Checkpoints, "save", counted)
    return count


def fitted(x=X, priors=THETA, **options):
    return MCMUClassifier(**options, checkpoint_dir="kept", verbose=True).fit(x, SETS, priors)


def run_main(*flags):
    train(*parse("", [*QUICK, *flags], (Job, Options)))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("kind", ["vectors", "images"])
def test_a_fit_stopped_again_and_again_ends_as_an_unbroken_one(saves, kind):
    x, options = X, SMALL
    if kind == "images":
        x = np.uint8(
            np.random.default_rng(0).integers(0, 99, (600, 14, 14)) + 50 * LABELS[:, None, None]
        )
        options = {**SMALL, "model": "cnn", "folds": 1, "warmup_epochs": 1}
    unbroken = MCMUClassifier(**options).fit(x, SETS, THETA)
    total, saves["made"] = saves["made"], 0
    for saves["stop_at"] in (total // 4, total // 2 + 1):
        with pytest.raises(KeyboardInterrupt):
            fitted(x, **options)
    resumed = fitted(x, **options)
    assert saves["made"] == total  # no stack was trained twice
    np.testing.assert_array_equal(resumed.predict_proba(x), unbroken.predict_proba(x))
    assert resumed.metrics_["held_out_score"] == unbroken.metrics_["held_out_score"]
    resumed.discard_checkpoints()
    assert not os.listdir("kept")


def test_only_the_same_data_and_settings_resume(capsys):
    def resumes(**changes):
        fitted(**{"model": "linear", "folds": 1, "epochs": 1, **changes})
        return "Resuming" in capsys.readouterr().out

    def network(seed):
        start = keras.initializers.RandomNormal(seed=0)
        model = keras.Sequential(
            [keras.Input((5,)), keras.layers.Dense(3, kernel_initializer=start)]
        )
        model.set_weights([weight + seed for weight in model.get_weights()])
        return model

    assert not resumes() and resumes()
    changed = X.copy()
    changed[77, 2] += 0.01
    for change in ({"x": changed}, {"priors": THETA[:, ::-1]}, {"seed": 1}, {"weight_decay": 0.1}):
        assert not resumes(**change)
    assert not resumes(model=network(0)) and resumes(model=network(0))
    assert not resumes(model=network(1))


@pytest.mark.parametrize("damage", ["empty", "cut short", "one bit"])
def test_a_damaged_checkpoint_is_trained_again(damage, capsys):
    options = {"model": "linear", "folds": 1, "epochs": 2}
    expected = fitted(**options).predict_proba(X)
    (file,) = Path("kept").glob("*/*.npz")
    data = bytearray(file.read_bytes())
    data[200] ^= 1
    file.write_bytes({"empty": b"", "cut short": data[:900], "one bit": data}[damage])
    np.testing.assert_array_equal(fitted(**options).predict_proba(X), expected)
    assert "Resuming" not in capsys.readouterr().out


def test_a_checkpoint_in_float32_resumes_in_bfloat16(saves, capsys):
    options = {"method": "rcm", "model": "small_mlp", "epochs": 6, "folds": 0}
    saves["stop_at"] = 3
    with pytest.raises(KeyboardInterrupt):
        fitted(**options, precision="float32")
    classifier = fitted(**options, precision="mixed_bfloat16")
    assert "Resuming rcm-small_mlp" in capsys.readouterr().out
    assert np.mean(classifier.predict(X) == LABELS) > 0.9


def test_a_checkpoint_of_a_later_release_is_left_alone():
    fitted(model="linear", folds=0, epochs=1)
    (file,) = Path("kept").glob("*/*.npz")
    np.savez(file, format_version=99)
    with pytest.raises(InputError, match="format 99"):
        fitted(model="linear", folds=0, epochs=1)


def fit_for_the_fixture():
    """What wrote tests/formats/1-checkpoint, when stopped after its third save."""
    x = np.uint8(np.arange(600)[:, None] * [3, 5, 7] % 31 + 40 * (np.arange(600)[:, None] % 3))
    classifier = MCMUClassifier(method="rcm", model="linear", epochs=3, folds=0, batch_size=75)
    classifier.set_params(learning_rate=0.03, weight_decay=0.0, warmup_epochs=1, dropout=0.0)
    classifier.set_params(precision="float32", checkpoint_dir="kept", verbose=True)
    return classifier.fit(x, np.arange(600) % 3, THETA[:3]).predict_proba(x)


def test_a_checkpoint_of_format_1_still_resumes(saves, capsys):
    unbroken = fit_for_the_fixture()
    shutil.rmtree("kept")
    shutil.copytree(Path(__file__).with_name("formats") / "1-checkpoint", "kept")
    np.testing.assert_allclose(fit_for_the_fixture(), unbroken, atol=1e-4)
    assert "Resuming" in capsys.readouterr().out


def test_the_command_survives_each_signal_in_turn():
    eager = (
        "import runpy; from mcmu_tf.training import checkpoints as c; c._SECONDS_APART = 0.1; "
        "c._MOST_TIME_SHARE = 0.5; runpy.run_module('mcmu_tf.main', run_name='__main__')"
    )
    flags = ["--method=rcm", "--model=small_mlp", "--folds=0", "--epochs=150", "--output_dir=out"]

    def saved_at():
        return [file.stat().st_mtime_ns for file in Path("out").glob(".checkpoint-*/state.npz")]

    for number, status in ((signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)):
        before, deadline = saved_at(), time.monotonic() + 120
        with subprocess.Popen(
            [sys.executable, "-c", eager, *flags],
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as in a terminal
        ) as process:
            while saved_at() == before and process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.01)
            process.send_signal(number)
            assert "Traceback" not in process.communicate()[1] and process.returncode == status
        assert not Path("out/1").exists()
    run_main(*flags)
    assert os.listdir("out") == ["1"]  # nor is the killed run's draft left
    run_main(*flags)
    resumed, unbroken = (MCMUClassifier.load(f"out/{n}").metrics_ for n in (1, 2))
    assert resumed["test_nll"] == unbroken["test_nll"]


def no_room(*arguments, **options):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_full_disk_spares_the_versions_and_the_training(monkeypatch, capsys):
    run_main()
    before = contents("out/1")
    with monkeypatch.context() as full:
        full.setattr(saved_model, "write_metrics", no_room)
        with pytest.raises(InputError, match="Cannot write to out: No space left"):
            run_main("--seed=1")
    assert contents("out/1") == before and not list(Path("out").glob(".unfinished*"))
    monkeypatch.setattr(Steps, "_step", None)  # any further training would fail
    run_main("--seed=1")
    assert sorted(os.listdir("out")) == ["1", "2"]


def test_training_goes_on_without_room_for_checkpoints(saves, monkeypatch, capsys):
    monkeypatch.setattr(np, "savez", no_room)
    assert np.mean(fitted(**SMALL).predict(X) == LABELS) > 0.9
    assert "No space left" in capsys.readouterr().out and not contents("kept")


def test_training_goes_on_without_room_for_logs():
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    classifier = MCMUClassifier(model="linear", folds=0, log_dir="logs", checkpoint_dir="kept")
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, hard))  # real writes fail, TensorFlow's too
    try:
        with pytest.warns(RuntimeWarning) as shown:
            classifier.fit(X, SETS, THETA)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
    texts = " ".join(str(warning.message) for warning in shown)
    assert "Logging stops" in texts and "goes on without it" in texts
    assert np.mean(classifier.predict(X) == LABELS) > 0.9


def test_an_unwritable_folder_is_found_before_training(monkeypatch):
    Path("out").write_text("a file")
    with pytest.raises(InputError, match="Cannot write to out"):
        MCMUClassifier(checkpoint_dir="out").fit("unread.csv")
    monkeypatch.setattr(MCMUClassifier, "fit", None)
    with pytest.raises(InputError, match="Cannot write to out"):
        run_main()


def test_runs_that_share_a_folder_each_add_a_whole_version():
    def publish(index):
        with versions.new_version("out") as version:
            time.sleep(0.002 * (index % 5))
            (version.folder / "writer").write_text(str(index))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(publish, range(40)))
    assert sorted(map(int, os.listdir("out"))) == list(range(1, 41))
    assert sorted(map(int, contents("out").values())) == list(range(40))


def test_a_diverged_run_leaves_nothing(saves):
    with pytest.raises(DivergedError, match="learning rate"):
        run_main("--model=mlp", "--learning_rate=1e30")
    assert not Path("out").exists()


def test_outputs_that_overflow_in_the_last_step_are_divergence():
    with pytest.raises(DivergedError):
        fitted(model="small_mlp", epochs=1, batch_size=600, learning_rate=1e20, folds=0)


def test_a_damaged_image_is_named_and_leaves_nothing(image_files):
    shutil.copytree(image_files[0], "sets")
    Path("sets/NA/05-dark.png").write_bytes(Path("sets/NA/05-dark.png").read_bytes()[:60])
    with pytest.raises(InputError, match=r"Cannot read the image sets/NA/05-dark\.png"):
        run_main("--data=sets", f"--priors={image_files[1]}")
    assert not Path("out").exists()


def test_problems_past_the_limits_are_refused(image_files, monkeypatch):
    def refused(message, x, sets=SETS, priors=THETA):
        with pytest.raises(InputError, match=message):
            MCMUClassifier().check(x, sets, priors)

    refused("Too many classes.*2,001.*limit is 2,000", X, priors=np.ones((2, 2001)) / 2001)
    refused("Too many sets", X, priors=np.broadcast_to(0.5, (2_000_001, 2)))
    refused("Too many values an example", np.broadcast_to(0.0, (600, 4000, 4000, 3)))
    refused("Too many columns", pd.DataFrame(np.zeros((4, 5001))), [0, 1, 2, 3])
    monkeypatch.setattr(limits, "WEIGHTS", dataclasses.replace(limits.WEIGHTS, most=1799))
    refused("Too many weights", X)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 50)
    refused("Cannot read the image .* exceeds limit", image_files[0], None, image_files[1])


def test_weights_margins_and_labels_resume_and_are_part_of_the_digest(saves, capsys):
    halves, weights = np.arange(600) % 2, np.random.default_rng(0).uniform(0.5, 1.5, 600)
    margin = (halves, np.array([THETA.mean(axis=0)] * 2))
    given = {"sample_weight": weights, "margins": [margin], "labelled_data": (X[:9], LABELS[:9])}
    options = {"model": "linear", "folds": 2, "epochs": 4, "batch_size": 64, "verbose": True}

    def fit(folder, **changes):
        classifier = MCMUClassifier(**options, checkpoint_dir=folder)
        return classifier.fit(X, SETS, THETA, **given | changes).predict_proba(X)

    unbroken, saves["stop_at"], saves["made"] = fit(None), 7, 0
    with pytest.raises(KeyboardInterrupt):
        fit("kept")
    np.testing.assert_array_equal(fit("kept"), unbroken)
    assert "Resuming counts-linear" in capsys.readouterr().out
    fit("kept", sample_weight=weights[::-1])
    assert "Resuming" not in capsys.readouterr().out
