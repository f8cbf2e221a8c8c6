"""Fits 10,000 rows of 2,000 columns with default flags, and prints accuracy, time and memory.

    python benchmarks/wide_table.py [--informative 20] [--seed 0]

Each informative column leans towards one of three classes. The other columns are noise.
"""

import argparse
import resource
import tempfile
import time

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from mcmu_tf import MCMUClassifier

ROWS, COLUMNS, SETS, CLASSES = 10_000, 2_000, 20, 3


def table(labels: np.ndarray, informative: int, rng: np.random.Generator) -> pd.DataFrame:
    values = rng.standard_normal((len(labels), COLUMNS), np.float32)
    values[:, :informative] += (labels[:, None] == np.arange(informative) % CLASSES) * (
        3.7 / informative**0.5
    )
    return pd.DataFrame(values).add_prefix("x")


def main(informative: int, seed: int) -> None:
    rng, sets = np.random.default_rng(seed), np.arange(ROWS) % SETS
    theta = rng.dirichlet(np.ones(CLASSES), SETS)
    labels = rng.multinomial(1, theta[sets]).argmax(axis=1)
    test_labels = rng.permutation(labels)[:3000]
    rows, test = table(labels, informative, rng), table(test_labels, informative, rng)
    start = time.perf_counter()
    classifier = MCMUClassifier(seed=seed).fit(rows, sets, pd.crosstab(sets, labels))
    accuracy = np.mean(classifier.predict(test) == test_labels)
    with tempfile.TemporaryDirectory() as folder:
        classifier.export(folder)
    seconds = time.perf_counter() - start
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    with_labels = LogisticRegression(C=0.001).fit(rows, labels).score(test, test_labels)
    print(
        f"{accuracy:.1%} by {classifier.metrics_['method']} ({with_labels:.1%} with labels), "
        f"{seconds:.0f} s with the export, {gigabytes:.1f} GB at the peak"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--informative", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
