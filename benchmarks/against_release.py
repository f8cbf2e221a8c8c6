"""Times this checkout and another in turn, and prints how many times faster this one is.

    python benchmarks/against_release.py OTHER_CHECKOUT DATA_DIR JOB [--rounds 3]

A JOB is census, grid, short_grid or one_row. Each round of each checkout gets a new process.
`--python` names the other's interpreter.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

HERE = Path(__file__).absolute().parents[1]


def census(data: Path, number: int) -> dict[str, float]:
    """A default `fit`, on each of the three tasks in turn."""
    from mcmu_tf import MCMUClassifier

    task = data / f"census_{('tenure', 'marital', 'education')[number % 3]}"
    start, test = time.perf_counter(), (task / "test.csv", "label")
    fitted = MCMUClassifier().fit(task / "rows.csv", "group", task / "priors.csv", test_data=test)
    figures = {name: fitted.metrics_[name] for name in ("test_accuracy", "test_nll")}
    return {"seconds": time.perf_counter() - start, **figures}


def grid(data: Path, number: int) -> dict[str, float]:
    """The whole command, for two runs of the paper's protocol on MNIST."""
    return _reproduce(data, "--trials=1")


def short_grid(data: Path, number: int) -> dict[str, float]:
    """The same for four runs of ten epochs."""
    return _reproduce(
        data, "--trials=2", "--overrides=--epochs=10 --warmup_epochs=2 --test_epochs=1"
    )


def _reproduce(data: Path, *more: str) -> dict[str, float]:
    flags = ["--table=2", "--columns=mnist", "--matrices=asymmetric", "--methods=ccm,rcm"]
    flags += [f"--data_dir={data}", *more]
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "mcmu_tf.reproduce", *flags], check=True)
    seconds = time.perf_counter() - start
    runs = [json.loads(file.read_bytes()) for file in Path("reproduced/runs").glob("*.json")]
    return {"seconds": seconds, "accuracy": float(np.mean([run["accuracy"] for run in runs]))}


def one_row(data: Path, number: int) -> dict[str, float]:
    """`predict_proba` on a DataFrame with one row of the example."""
    import pandas as pd

    from mcmu_tf import MCMUClassifier

    examples, times = HERE / "examples", []
    fitted = MCMUClassifier().fit(examples / "rows.csv", "area", examples / "priors.csv")
    row = pd.read_csv(examples / "new.csv")[:1]
    for _ in range(100):
        start = time.perf_counter()
        fitted.predict_proba(row)
        times.append(time.perf_counter() - start)
    return {"seconds": float(np.median(times))}


JOBS = {job.__name__: job for job in (census, grid, short_grid, one_row)}


def in_a_process(python: str, checkout: Path, job: str, data: Path, number: int) -> dict:
    call = f"{job}(Path({str(data)!r}), {number})"
    program = f"from against_release import *; print(json.dumps({call}))"
    paths = {"PYTHONPATH": os.pathsep.join([str(checkout), str(HERE / "benchmarks")])}
    with tempfile.TemporaryDirectory() as folder:
        result = subprocess.run(
            [python, "-c", program],
            cwd=folder,
            env=os.environ | paths,
            capture_output=True,
            check=True,
        )
    return json.loads(result.stdout.splitlines()[-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--python", default=sys.executable)
    given = parser.parse_args()
    for number in range(given.rounds):
        ours, theirs = (
            in_a_process(python, checkout.absolute(), given.job, given.data.absolute(), number)
            for python, checkout in ((sys.executable, HERE), (given.python, given.other))
        )
        print(
            f"{theirs['seconds'] / ours['seconds']:.1f} times: {ours} against {theirs}", flush=True
        )
