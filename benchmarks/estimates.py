"""Marks `estimate` against true shares, with default flags.

python benchmarks/estimates.py DATA_DIR subgroups
python benchmarks/estimates.py DATA_DIR elections [--names elections_lphom.csv]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from mcmu_tf import MCMUClassifier

CENSUS = ["race", "sex", "age", "marital"]
TASKS = {f"census_{name}": CENSUS for name in ("tenure", "marital", "education")}
TASKS["school_grades"] = ["gender", "gcsescore"]
FEWEST_ROWS = 300


def marks(estimate: pd.DataFrame, by: str, true_shares: pd.DataFrame) -> pd.DataFrame:
    """In points. `true_shares` has a row for each subgroup, and a column for each class."""
    truth = true_shares.stack()
    own = truth.reindex(zip(estimate[by], estimate["class"], strict=True)).to_numpy()
    other = truth.reindex(zip(estimate.versus, estimate["class"], strict=True)).to_numpy()
    holds_difference = (estimate.difference_low <= own - other) & (
        own - other <= estimate.difference_high
    )
    return 100 * pd.DataFrame(
        {
            "error": abs(estimate.share - own),
            "set_mix_error": abs(estimate.set_share - own),
            "coverage": (estimate.low <= own + 1e-9) & (own <= estimate.high + 1e-9),
            "width": estimate.high - estimate.low,
            "difference_coverage": holds_difference.astype(float).where(estimate.versus.notna()),
        }
    )


def subgroups(data: Path, seeds: list[int]) -> pd.DataFrame:
    results = {}
    for task, columns in TASKS.items():
        rows, labels = (
            pd.read_csv(data / task / "rows.csv"),
            pd.read_csv(data / task / "truth.csv").label,
        )
        parts = []
        for seed in seeds:
            classifier = MCMUClassifier(seed=seed).fit(rows, "group", data / task / "priors.csv")
            for name in filter(rows.__contains__, columns):
                is_number = rows[name].dtype.kind in "if"
                values = pd.qcut(rows[name], 4).astype(str) if is_number else rows[name]
                estimate = classifier.estimate(rows, by=values)
                found = marks(estimate, name, pd.crosstab(values, labels, normalize="index"))
                parts.append(found[estimate["size"] >= FEWEST_ROWS])
        results[task] = pd.concat(parts).mean()
    return pd.DataFrame(results).T


def goodman(rows: pd.DataFrame, priors: pd.DataFrame) -> pd.DataFrame:
    """Least squares on the sets' shares, weighted by size, and then cut to valid shares."""
    x = rows.pivot_table("weight", "group", "party", "sum", fill_value=0)
    y, root = priors.set_index("group").loc[x.index], np.sqrt(x.sum(axis=1).to_numpy()[:, None])
    rates = np.linalg.lstsq(x / root, y / root)[0].clip(1e-9, 1)
    return pd.DataFrame(rates / rates.sum(axis=1, keepdims=True), x.columns, y.columns)


def elections(data: Path, names: list[str]) -> pd.DataFrame:
    results = {}
    for name in [names[0], *names]:  # the first run warms the process up
        rows, priors, truth = (
            pd.read_csv(data / "elections" / name / f"{part}.csv")
            for part in ("rows", "priors", "truth")
        )
        start = time.perf_counter()
        classifier = MCMUClassifier().fit(rows, "group", priors, sample_weight="weight")
        estimate = classifier.estimate(rows, by="party")
        seconds = time.perf_counter() - start
        truth = truth.set_index("party")
        votes = truth.sum(axis=1)
        true_shares = truth.div(votes, axis=0)
        found = marks(estimate, "party", true_shares)
        by_goodman = abs(goodman(rows, priors) - true_shares).sum(axis=1) @ votes
        results[name] = {
            "misplaced_votes": found.error @ estimate["size"] / 2 / votes.sum(),
            "by_goodman": 100 * by_goodman / 2 / votes.sum(),
            "seconds": seconds,
            **found.mean(),
        }
    return pd.DataFrame(results).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("suite", choices=["subgroups", "elections"])
    parser.add_argument("--names", type=Path, help="a table whose column `election` picks them")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    given = parser.parse_args()
    if given.suite == "subgroups":
        table = subgroups(given.data, given.seeds)
    else:
        every = sorted(folder.name for folder in (given.data / "elections").iterdir())
        table = elections(
            given.data, list(pd.read_csv(given.names).election) if given.names else every
        )
    table.loc["mean"] = table.mean()
    print(table.round(2).to_string())
