"""Marks predictions for the training rows, with and without their sets, against the true labels.

    python benchmarks/totals.py DATA_DIR WORK_DIR

It uses the models that `accuracy.py DATA_DIR WORK_DIR defaults` left.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import TASKS
from sklearn.metrics import log_loss

from mcmu_tf import MCMUClassifier


def mark(task: Path, model: Path) -> dict[str, float]:
    classifier, rows = MCMUClassifier.load(model), task / "rows.csv"
    truth, sets = pd.read_csv(task / "truth.csv").label, pd.read_csv(rows).group
    plain, by_set = (classifier.predict_proba(rows, set_ids=ids) for ids in (None, "group"))
    errors = pd.DataFrame(by_set - (truth.to_numpy()[:, None] == classifier.classes_))
    order = np.argsort(classifier.classes_)
    return {
        "without": log_loss(truth, plain[:, order]),
        "with": log_loss(truth, by_set[:, order]),
        "worst set": 100 * errors.groupby(sets).mean().abs().max(axis=None),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    args = parser.parse_args()
    print("| task | log loss without sets | with | least gain | worst set, points |")
    print("| --- " * 5 + "|")
    for task in TASKS:
        models = sorted((args.work / "defaults" / task).glob("seed_*/"))
        runs = pd.DataFrame(mark(args.data / task, model) for model in models)
        print(
            f"| {task} | {runs['without'].mean():.3f} | {runs['with'].mean():.3f} | "
            f"{(runs['without'] - runs['with']).min():.3f} | {runs['worst set'].max():.3f} |"
        )


if __name__ == "__main__":
    main()
