"""Runs a suite of trainings through the command, and prints their mean results as a table.

    python benchmarks/accuracy.py DATA_DIR WORK_DIR SUITE [--seeds 0 1 2] [--only NAME ...]

A run that has finished in WORK_DIR is not repeated, so use a new one after any change.
docs/results.md describes DATA_DIR.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
from regroup import write_regrouped_tasks

TASKS = ("census_tenure", "census_marital", "census_education", "school_grades")
MATRICES = ("symmetric", "asymmetric", "random")


def task_flags(folder: Path) -> list[str]:
    files = {"data": "rows.csv", "priors": "priors.csv", "test_data": "test.csv"}
    return ["--set_column=group", *(f"--{flag}={folder / name}" for flag, name in files.items())]


def defaults(data: Path, work: Path) -> dict[str, list[str]]:
    letter = [f"--dataset={data}/letter.npz", "--matrix=asymmetric"]
    drawn = {"letter": letter, "digits": [], "digits_rcm": ["--method=rcm"]}
    return {task: task_flags(data / task) for task in TASKS} | drawn


def random_sets(data: Path, work: Path) -> dict[str, list[str]]:
    names = [f"adult_{size}" for size in (8, 32, 128, 512)]
    names += [f"bank_{size}" for size in (32, 128, 512)]
    return {name: task_flags(data / name) for name in names}


def longer(data: Path, work: Path) -> dict[str, list[str]]:
    """The defaults, for five times the epochs that they chose."""
    return {
        name: [*flags, f"--epochs={5 * run(work / 'defaults' / name, flags, 0)['epochs']}"]
        for name, flags in defaults(data, work).items()
    }


def regrouped(data: Path, work: Path) -> dict[str, list[str]]:
    """Other groups and both kinds of simulated shift, by auto and by its two parents."""
    methods = {
        "auto": [],
        "rcm": ["--method=rcm", "--model=small_mlp", "--folds=0"],
        "prop": ["--method=prop", "--model=linear", "--folds=0"],
    }
    return {
        f"{folder.name}-{method}": task_flags(folder) + flags
        for folder in write_regrouped_tasks(data, work / "tasks")
        for method, flags in methods.items()
    }


def images(data: Path, work: Path) -> dict[str, list[str]]:
    """Each data set by its preset, if it has one. True labels come with the random sets' rows."""
    runs = {"default_fashion-random": [f"--dataset={data}/fashion_mnist.npz", "--matrix=random"]}
    for name in ("mnist", "fashion_mnist", "cifar10"):
        preset = [] if name == "mnist" else [f"--flagfile=flags/{name}.cfg"]
        flags = [*preset, f"--dataset={data}/{name}.npz"]
        runs |= {f"{name}-{matrix}": [*flags, f"--matrix={matrix}"] for matrix in MATRICES}
        runs[f"{name}-supervised"] = [*flags, "--matrix=random", "--method=supervised"]
    return runs


def ablation(data: Path, work: Path) -> dict[str, list[str]]:
    """From the paper's protocol to the default flags, a change at a time."""
    sets = [f"--dataset={data}/fashion_mnist.npz", "--matrix=random"]
    paper = ["--flagfile=flags/paper.cfg", *sets]
    shorter = [*paper, "--epochs=9", "--warmup_epochs=4", "--test_epochs=0"]
    methods = ("rcm", "ccm", "projected_rcm", "supervised")  # the suite `images` has guided_ccm
    return {
        "paper": [*paper, "--test_epochs=100"],
        "shorter": shorter,
        "network": [*shorter, "--model=cnn"],
        **{f"recipe-{method}": [*sets, f"--method={method}"] for method in methods},
    }


def run(folder: Path, flags: list[str], seed: int) -> dict:
    result = folder / f"seed_{seed}.json"
    if not result.exists():
        base = folder / f"seed_{seed}"
        command = [sys.executable, "-m", "mcmu_tf.main", f"--seed={seed}", f"--output_dir={base}"]
        start = time.perf_counter()
        process = subprocess.run([*command, *flags], capture_output=True, text=True)
        seconds = time.perf_counter() - start
        if process.returncode:
            sys.exit(process.stderr)
        metrics = json.loads(max(base.glob("[0-9]*/metrics.json")).read_text())
        result.write_text(json.dumps({**metrics, "seconds": seconds}))
    return json.loads(result.read_text())


def main() -> None:
    every = (defaults, random_sets, longer, regrouped, images, ablation)
    suites = {suite.__name__: suite for suite in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", default=[""], help="starts of the names to run")
    args = parser.parse_args()
    print("| run | accuracy % | each seed | log loss | AUC | longest, s | chose |")
    print("| --- " * 7 + "|")
    for name, flags in suites[args.suite](args.data, args.work).items():
        if name.startswith(tuple(args.only)):
            runs = pd.DataFrame(run(args.work / args.suite / name, flags, s) for s in args.seeds)
            each = ", ".join(f"{100 * accuracy:.2f}" for accuracy in runs.test_accuracy)
            chose = ", ".join((runs.method + " " + runs.model).unique())
            print(
                f"| {name} | {100 * runs.test_accuracy.mean():.2f} | {each} | "
                f"{runs.test_nll.mean():.3f} | {runs.test_auc.mean():.3f} | "
                f"{runs.seconds.max():.0f} | {chose} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
