"""Times one epoch from Parquet shards that are sorted by set, at several sizes.

python benchmarks/streaming.py WORK_DIR [--millions 1 10]
"""

import argparse
import json
import multiprocessing
import shutil
from pathlib import Path

import numpy as np
from large_table import NUM_SETS, measure, synthetic_rows, write_priors

SHARD_ROWS = 500_000


def write_shards(folder: Path, count: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "rows").mkdir(parents=True)
    write_priors(folder)
    for start in range(0, count, SHARD_ROWS):
        sets = np.arange(start, min(start + SHARD_ROWS, count)) * NUM_SETS // count
        shard = synthetic_rows(sets, seed=start + 1).drop("label")
        shard.write_parquet(folder / f"rows/{start:09}.parquet")
    synthetic_rows(np.arange(50_000) % NUM_SETS, seed=0).write_parquet(folder / "test.parquet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--millions", type=float, nargs="+", default=[1, 10])
    args = parser.parse_args()
    folder = args.work / "streaming"
    files = {
        "data": "rows",
        "priors": "priors.csv",
        "test_data": "test.parquet",
        "output_dir": "out",
    }
    for millions in args.millions:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_shards, (folder, round(millions * 10**6)))
        flags = [f"--{flag}={folder / name}" for flag, name in files.items()]
        seconds, peak = measure("main", *flags, "--epochs=1", "--method=rcm", "--model=small_mlp")
        accuracy = json.loads((folder / "out/1/metrics.json").read_text())["test_accuracy"]
        print(
            f"{millions:g} million rows: {seconds:.0f} s, {peak:.2f} GB, {accuracy:.2%}", flush=True
        )


if __name__ == "__main__":
    main()
