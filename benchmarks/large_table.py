"""Times a large table through each interface: one epoch of training, then prediction.

python benchmarks/large_table.py WORK_DIR [--rows 1000000]
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

NUM_SETS = 500
THETA = np.random.default_rng(0).dirichlet([2] * 4, NUM_SETS)
CLASS_MEANS = np.random.default_rng(1).normal(0, 0.4, (20, 4))


def synthetic_rows(sets: np.ndarray, seed: int) -> pl.DataFrame:
    """30 features: 20 skewed numbers with gaps, 7 categories, 2 booleans and a date."""
    rng, count = np.random.default_rng(seed), len(sets)
    labels = (rng.random((count, 1)) > THETA.cumsum(axis=1)[sets, :-1]).sum(axis=1)
    columns = {"set": sets, "label": np.array([*"abcd"])[labels]}
    for index, means in enumerate(CLASS_MEANS):
        values = rng.lognormal(means[labels]).round(3)
        columns[f"number_{index}"] = np.where(rng.random(count) < 0.05, np.nan, values)
    for levels in (3, 5, 8, 12, 20, 50, 1000):
        codes = (rng.geometric(2 / levels, count) + labels) % levels
        columns[f"category_{levels}"] = "level " + pl.Series(codes).cast(pl.String)
    for index in range(2):
        columns[f"flag_{index}"] = rng.random(count) < 0.3 + 0.1 * labels
    columns["date"] = np.datetime64("2015-01-01") + rng.integers(0, 3000, count) + 100 * labels
    return pl.DataFrame(columns).fill_nan(None)


def write_priors(folder: Path) -> None:
    pl.DataFrame(THETA, [*"abcd"]).with_row_index("set").write_csv(folder / "priors.csv")


def write_files(folder: Path, count: int) -> None:
    table = synthetic_rows(np.random.default_rng(2).integers(NUM_SETS, size=count), 0).drop("label")
    table.write_csv(folder / "rows.csv")
    table.head(10).write_csv(folder / "few.csv")
    write_priors(folder)


def measure(command: str, *flags: str) -> tuple[float, float]:
    """A command's seconds, and its peak memory in GB (as Linux counts it)."""
    start = time.perf_counter()
    arguments = [sys.executable, "-m", f"mcmu_tf.{command}", *flags]
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def time_in_process(folder: Path) -> None:
    import pandas as pd
    import tensorflow as tf

    from mcmu_tf import MCMUClassifier
    from mcmu_tf.export.versions import latest_version

    frame = pd.read_csv(folder / "rows.csv", nrows=200_000).drop(columns="set")
    classifier = MCMUClassifier.load(folder / "model")
    serve = tf.saved_model.load(latest_version(folder / "model")).signatures["serving_default"]
    for count in (1, len(frame)):
        rows = frame[:count]
        request = {
            name: tf.constant(cells.to_numpy("float32" if cells.dtype == float else str))
            for name, cells in rows.items()
        }
        calls = {
            "classifier": (classifier.predict_proba, [rows], {}),
            "SavedModel": (serve, [], request),
        }
        for name, (call, args, kwargs) in calls.items():
            times = []
            for _ in range(4):
                start = time.perf_counter()
                call(*args, **kwargs)
                times.append(time.perf_counter() - start)
            seconds = np.median(times[1:])
            print(f"{name}, {count:,} rows: {1000 * seconds:.1f} ms, {count / seconds:,.0f} rows/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    args = parser.parse_args()
    work = args.work
    work.mkdir(parents=True, exist_ok=True)
    # In a process of its own, or its memory would count towards the commands' peaks.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(write_files, (work, args.rows))
    data = f"--data={work}/rows.csv"
    seconds, peak = measure(
        "main", data, f"--priors={work}/priors.csv", "--epochs=1", f"--output_dir={work}/model"
    )
    print(f"read, check, train one epoch and export: {seconds:.1f} s, {peak:.2f} GB")
    flags = f"--model_dir={work}/model", f"--output={work}/predictions.csv"
    start_up, _ = measure("predict", f"--data={work}/few.csv", *flags)
    seconds, peak = measure("predict", data, *flags)
    speed = args.rows / (seconds - start_up)
    print(f"predict: {start_up:.1f} s of start-up, then {speed:,.0f} rows/s, {peak:.2f} GB")
    time_in_process(work)


if __name__ == "__main__":
    main()
