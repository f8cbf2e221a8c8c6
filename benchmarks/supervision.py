"""Measures what noise costs, and what labelled rows and margins add, with default options.

    python benchmarks/supervision.py DATA_DIR [--seeds 0 1 2] [--only NAME ...]

Labelled rows are taken from the test rows, and every census figure is on the other test rows.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import TASKS

from mcmu_tf import MCMUClassifier
from mcmu_tf.cli.process import tune_process

LABELLED_ROWS = 200
LAPLACE_SCALE = 2


def read(task: Path) -> list[pd.DataFrame]:
    return [pd.read_csv(task / f"{name}.csv") for name in ("rows", "priors", "test", "truth")]


def noisy_counts(task: Path, seed: int) -> Iterator[tuple[str, float]]:
    rows, priors, test, truth = read(task)
    counts = priors.set_index("group")
    noisy = counts + np.random.default_rng(seed).laplace(0, LAPLACE_SCALE, counts.shape)
    classifier = MCMUClassifier(seed=seed, count_noise=LAPLACE_SCALE * 2**0.5)
    classifier.fit(rows, "group", noisy, test_data=(test, "label"))
    yield "AUC", classifier.metrics_["test_auc"]
    yield "mean prediction", classifier.predict_proba(rows)[:, 1].mean()
    yield "true rate", np.mean(truth.label == classifier.classes_[1])


def more_than_totals(task: Path, seed: int) -> Iterator[tuple[str, float]]:
    rows, priors, test, truth = read(task)
    test = test.sample(frac=1, random_state=seed)
    few, others = test[:LABELLED_ROWS], (test[LABELLED_ROWS:], "label")
    bands = pd.cut(rows.age, [0, 29, 44, 64, 200], labels=False)
    margins = [(groups, pd.crosstab(groups, truth.label)) for groups in (rows.sex, bands)]
    for name, more in {
        "totals": {},
        "totals and labels": {"labelled_data": (few, "label")},
        "totals and margins": {"margins": margins},
    }.items():
        classifier = MCMUClassifier(seed=seed).fit(rows, "group", priors, test_data=others, **more)
        yield name, classifier.metrics_["test_nll"]
    # Each class is a set of its own, which is ordinary supervised learning.
    alone = MCMUClassifier(seed=seed)
    alone.fit(few, few.label, pd.crosstab(few.label, few.label), test_data=others)
    yield "labels alone", alone.metrics_["test_nll"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", default=[""], help="starts of the names to run")
    args = parser.parse_args()
    tune_process()
    for name, measure in (
        {"bank_32": noisy_counts} | dict.fromkeys(TASKS[:3], more_than_totals)
    ).items():
        if name.startswith(tuple(args.only)):
            runs = pd.DataFrame(dict(measure(args.data / name, seed)) for seed in args.seeds)
            print(name, "; ".join(f"{k} {v:.3f}" for k, v in runs.mean().items()), flush=True)


if __name__ == "__main__":
    main()
