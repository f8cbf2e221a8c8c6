import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import THETA, blobs

from mcmu_tf import InputError, MCMUClassifier
from mcmu_tf.training.cluster import find_cluster


def test_two_devices_give_one_devices_results(tmp_path):
    script = Path(__file__).parents[1] / "two_devices.py"
    subprocess.run([sys.executable, script, tmp_path / "found.npz"], check=True, timeout=300)
    found = np.load(tmp_path / "found.npz")
    for method in ("projected_rcm", "blend", "u_prr", "counts"):
        np.testing.assert_allclose(found[f"{method}-auto"], found[f"{method}-off"], atol=1e-4)
    for loop in ("tables", "fit"):
        (first, second), (alone,) = found[f"{loop}-auto"], found[f"{loop}-off"]
        np.testing.assert_array_equal(first, second)
        np.testing.assert_allclose(first, alone, atol=1e-4)
    assert not found["after_overflow"].any()
    assert "inside `strategy.scope()`" in str(found["outside"])
    assert found["cnn"].mean() > 0.9 and found["float16"].mean() > 0.9


CHIEF_STOPS = """
import runpy
from mcmu_tf.training.checkpoints import Checkpoints

def save_and_stop(self, *arguments, save=Checkpoints.save):
    save(self, *arguments)
    if self.used:
        raise KeyboardInterrupt

Checkpoints.is_due, Checkpoints.save = True, save_and_stop
runpy.run_module("mcmu_tf.main", run_name="__main__")
"""


def run_workers(folder, *own_flags, program=("-m", "mcmu_tf.main")):
    """Runs the command in a process for each entry, each with an output folder of its own."""
    x, sets, _ = blobs()
    np.savez(folder / "rows.npz", x=x, set=sets)
    pd.DataFrame(THETA, columns=[*"abc"]).rename_axis("set").to_csv(folder / "priors.csv")
    with socket.socket() as first, socket.socket() as second:
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.1", 0))
        addresses = [f"127.0.0.1:{each.getsockname()[1]}" for each in (first, second)]
    command = [sys.executable, *program, "--data=rows.npz", "--priors=priors.csv"]
    command += ["--method=rcm", "--model=linear", "--folds=2", "--epochs=3", "--batch_size=45"]
    workers = []
    for index, flag in enumerate(own_flags):
        config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
        environment = os.environ | {"TF_CONFIG": json.dumps(config), "no_proxy": "127.0.0.1"}
        arguments = [*command, f"--output_dir=out{index}", flag]
        workers.append(
            subprocess.Popen(
                arguments,
                cwd=folder,
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
        )
    try:
        return [(worker.communicate(timeout=200)[0], worker.returncode) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()


def test_two_workers_resume_and_give_one_devices_result_and_only_the_chief_writes(tmp_path):
    outcomes = run_workers(tmp_path, "--seed=1", "--seed=1", program=["-c", CHIEF_STOPS])
    assert [status for _, status in outcomes] == [130, 1], outcomes
    assert "Another worker has stopped" in outcomes[1][0] and "Traceback" not in outcomes[1][0]
    outcomes = run_workers(tmp_path, "--seed=1", "--seed=1")
    assert all("Resuming" in output for output, _ in outcomes)
    assert [status for _, status in outcomes] == [0, 0], outcomes
    assert os.listdir(tmp_path / "out0") == ["1"] and not (tmp_path / "out1").exists()
    together, rows = MCMUClassifier.load(tmp_path / "out0"), tmp_path / "rows.npz"
    alone = MCMUClassifier(**together.get_params()).fit(rows, priors=tmp_path / "priors.csv")
    np.testing.assert_allclose(together.predict_proba(rows), alone.predict_proba(rows), atol=1e-4)


def test_workers_with_different_settings_are_refused(tmp_path):
    for errors, status in run_workers(tmp_path, "--seed=1", "--seed=2"):
        assert status == 1 and "different data or settings" in errors
    assert not list(tmp_path.glob("out*"))


def test_a_faulty_tf_config_is_explained(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", "{cluster")
    with pytest.raises(InputError, match="Cannot join the cluster in TF_CONFIG"):
        find_cluster.__wrapped__("auto")
