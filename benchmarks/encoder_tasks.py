"""Trains on photographs and text through the command, and prints accuracy and time.

    python benchmarks/encoder_tasks.py DATA_DIR WORK_DIR [--tasks news ...] [--seeds 0 1 2]

A task's first seed encodes the examples, with a cache of its own that starts empty. The later
seeds read that cache. With --shared_cache, all use the user's usual one.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TASKS = ("photos", "news", "news_ngrams", "tweets", "tweets_ngrams", "cifar10")


def flags_of(task: str, data: Path) -> list[str]:
    if task == "cifar10":
        preset = "--flagfile=flags/cifar10_pretrained.cfg"
        return [preset, f"--dataset={data / 'cifar10.npz'}", "--matrix=random"]
    folder, suffix = data / task.removesuffix("_ngrams"), "" if task == "photos" else ".csv"
    flags = [f"--data={folder}/rows{suffix}", f"--test_data={folder}/test{suffix}"]
    flags += [f"--priors={folder}/priors.csv", *["--set_column=group"] * (task != "photos")]
    return flags + ["--encoder=none"] * task.endswith("_ngrams")


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def run(flags: list[str], work: Path, environment: dict[str, str]) -> float:
    with tempfile.TemporaryDirectory(dir=work) as output:
        command = [sys.executable, "-m", "mcmu_tf.main", *flags, f"--output_dir={output}"]
        start, used = time.perf_counter(), cpu_seconds()
        with (work / "log.txt").open("a") as log:
            subprocess.run(command, check=True, env=environment, stdout=log, stderr=log)
        metrics = json.loads(Path(output, "1/metrics.json").read_text())
    times = f"{time.perf_counter() - start:.0f} s, {cpu_seconds() - used:.0f} CPU s"
    chosen = f"{metrics['method']} and {metrics['model']}"
    print(f"  {flags[-1]}: {metrics['test_accuracy']:.2%} by {chosen}; {times}", flush=True)
    return metrics["test_accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--shared_cache", action="store_true")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    for task in args.tasks:
        print(task, flush=True)
        with tempfile.TemporaryDirectory(dir=args.work) as cache:
            environment = os.environ | ({} if args.shared_cache else {"MCMU_TF_CACHE": cache})
            flags = flags_of(task, args.data)
            seeds = args.seeds[:1] if task == "cifar10" else args.seeds
            found = [run([*flags, f"--seed={seed}"], args.work, environment) for seed in seeds]
        print(f"  mean {np.mean(found):.2%}", flush=True)


if __name__ == "__main__":
    main()
