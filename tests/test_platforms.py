"""Other machines and set-ups, simulated on a CPU."""

import gc
import os
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from conftest import THETA, blobs
from keras.src.trainers.trainer import model_supports_jit
from tensorflow.python.framework import config

from mcmu_tf import InputError, MCMUClassifier, main, startup
from mcmu_tf.cli.flags import parse
from mcmu_tf.networks.half_dense import HalfDense
from mcmu_tf.options import Options
from mcmu_tf.training import device
from mcmu_tf.training.steps import Steps

X, SETS, _ = blobs(per_set=50)
BRIEF = {"method": "rcm", "model": "linear", "epochs": 1, "folds": 0, "xla": False}


def test_keras_keeps_xla_away_from_strings_and_resizing(table_classifier, image_classifier):
    assert not model_supports_jit(table_classifier.model_)
    assert not model_supports_jit(image_classifier.model_)


def test_the_device_and_an_idle_gpu_are_named(tmp_path, monkeypatch, capsys):
    (tmp_path / "0000:00:1e.0").mkdir()
    monkeypatch.setattr(device, "_NVIDIA_CARDS", tmp_path)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    MCMUClassifier(**BRIEF, verbose=True).fit(X, SETS, THETA)
    printed = capsys.readouterr().out
    assert "Training on the CPU, in float32." in printed and "[gpu]" in printed
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert not device.has_idle_gpu()


def test_gpu_memory_grows_on_demand(monkeypatch):
    grown = {}
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: ["first", "second"])
    monkeypatch.setattr(tf.config.experimental, "set_memory_growth", grown.__setitem__)
    startup.start_tensorflow_quietly.__wrapped__()
    assert grown == {"first": True, "second": True}


def test_running_out_of_memory_is_explained(monkeypatch):
    def fail(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM")

    monkeypatch.setattr(Steps, "run", fail)
    with pytest.raises(InputError, match="Lower `batch_size`"):
        MCMUClassifier(**BRIEF).fit(X, SETS, THETA)


def test_determinism_turns_xla_off_for_convolutions(monkeypatch):
    monkeypatch.setattr(device, "has_gpu", lambda: True)
    assert device.xla_wins(is_convolutional=True)
    config.enable_op_determinism()
    try:
        assert not device.xla_wins(is_convolutional=True)
    finally:
        config.disable_op_determinism()


def test_a_fit_leaves_no_graph_behind():
    def graphs_after_a_fit():
        MCMUClassifier(**BRIEF).fit(X, SETS, THETA)
        gc.collect()
        return sum(type(each).__name__.endswith("FuncGraph") for each in gc.get_objects())

    assert graphs_after_a_fit() >= graphs_after_a_fit()


def test_the_half_precision_layer_has_a_dense_layers_gradients():
    x, layer = tf.random.stateless_normal([8, 5], [0, 0]), HalfDense(3, use_bias=False)
    layer.build(x.shape)

    @tf.function(jit_compile=True)
    def gradients():
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(layer(x) ** 2) / 2
        return tape.gradient(loss, [x, layer.kernel])

    x_, kernel = x.numpy(), layer.kernel.numpy()
    for found, expected in zip(
        gradients(), [x_ @ kernel @ kernel.T, x_.T @ x_ @ kernel], strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-4)


def test_another_keras_backend_is_named_by_the_library(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    with pytest.raises(ImportError, match="Set KERAS_BACKEND=tensorflow"):
        startup.import_tensorflow_quietly()
    monkeypatch.delenv("KERAS_BACKEND")
    monkeypatch.setattr(keras.backend, "backend", lambda: "torch")
    with pytest.raises(ImportError, match="'torch'"):
        startup.import_tensorflow_quietly()


def test_a_command_ignores_that_backend_and_the_locale(tmp_path):
    (tmp_path / "flags.cfg").write_text("--model_dir=gone\n--data=x\n--by=größe", encoding="utf-8")
    changed = {"KERAS_BACKEND": "jax", "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "mcmu_tf.estimate", f"--flagfile={tmp_path / 'flags.cfg'}"]
    result = subprocess.run(command, env=os.environ | changed, capture_output=True, text=True)
    assert result.stderr.startswith("Error: There is no model at gone")


def test_flag_files_nest_but_not_in_a_circle(tmp_path):
    inner, outer = tmp_path / "inner.cfg", tmp_path / "outer.cfg"
    inner.write_text("\ufeff# a note\r\n--seed=3\r\n--epochs=4\r\n", encoding="utf-8")
    outer.write_text(f"--flagfile={inner}\n--epochs=5")
    _, options = parse("", ["--flagfile", str(outer)], (main.Job, Options))
    assert (options.seed, options.epochs) == (3, 5)
    inner.write_text(f"--flagfile={outer}")
    with pytest.raises(InputError, match="includes itself"):
        parse("", [f"--flagfile={outer}"], (main.Job, Options))


@pytest.mark.filterwarnings("ignore:Do not rely")
@pytest.mark.parametrize("method", ["projected_rcm", "counts"])
def test_a_short_run_goes_without_xla_and_learns_the_same(monkeypatch, method):
    compiled, build = [], Steps.__init__
    monkeypatch.setattr(
        Steps, "__init__", lambda *a, **k: compiled.append(k["jit_compile"]) or build(*a, **k)
    )
    sets = np.arange(200) % 4
    x = np.random.default_rng(0).normal(size=(200, 3)) + (sets < 2)[:, None]
    classifier = MCMUClassifier(method=method, model="small_mlp", epochs=3, folds=0, dropout=0)
    found = []
    for least in (device._STEPS_TO_REPAY_XLA, 0):
        monkeypatch.setattr(device, "_STEPS_TO_REPAY_XLA", least)
        found.append(classifier.fit(x, sets, [[9, 1], [8, 2], [1, 9], [3, 7]]).predict_proba(x))
    assert compiled == [False, True]
    np.testing.assert_allclose(*found, atol=0.02)
