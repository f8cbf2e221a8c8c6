"""Accuracy against time, for llp-learn and for us, on a task of two classes.

    python benchmarks/llp_learn_peer.py DATA_DIR/adult_32 ours
    python benchmarks/llp_learn_peer.py DATA_DIR/adult_32 theirs

llp-learn pins old libraries, so run the second in an environment of its own. Its input is
standardised numbers and indicators. Times are for training alone, in a running process.
"""

import contextlib
import io
import itertools
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

Contestant = tuple[str, Callable[[], Callable[[], np.ndarray]]]  # training returns a predictor


def ours(rows: pd.DataFrame, priors: pd.DataFrame, test: pd.DataFrame) -> Iterator[Contestant]:
    from mcmu_tf import MCMUClassifier

    def train(**options: object) -> Callable[[], np.ndarray]:
        classifier = MCMUClassifier(**options).fit(rows, "group", priors)
        return lambda: classifier.predict(test)

    yield "counts, linear, one fold", lambda: train(method="counts", model="linear", folds=1)
    yield "default", train


def theirs(rows: pd.DataFrame, priors: pd.DataFrame, test: pd.DataFrame) -> Iterator[Contestant]:
    from llp_learn.dllp import DLLP
    from llp_learn.em import EM
    from sklearn.linear_model import LogisticRegression

    both = pd.concat([rows.drop(columns="group"), test])
    numbers = both.select_dtypes("number").columns
    both[numbers] = (both[numbers] - both[numbers].mean()) / both[numbers].std()
    x, new = np.split(pd.get_dummies(both).fillna(0).to_numpy(np.float32), [len(rows)])
    bags, shares = priors.index.get_indexer(rows.group), priors.iloc[:, 1] / priors.sum(axis=1)

    def train(model: EM | DLLP) -> Callable[[], np.ndarray]:
        model.fit(x, bags, shares.to_numpy())
        return lambda: priors.columns[(model.predict(new) > 0).astype(int)].to_numpy()

    # It cannot start from the sets' majorities if they all have the same one.
    starts = ["random", "majority"] if (shares > 0.5).nunique() > 1 else ["random"]
    for c, start in itertools.product((0.001, 0.01, 1), starts):
        model = EM(LogisticRegression(C=c), start, random_state=0)
        yield f"EM, C={c}, {start} start", lambda model=model: train(model)
    for epochs in (1, 5):
        model = DLLP(3e-3, epochs, "simple-mlp", n_jobs=0, random_state=0)
        yield f"DLLP, {epochs} epochs", lambda model=model: train(model)


def main(task: Path, side: str) -> None:
    rows, test = pd.read_csv(task / "rows.csv"), pd.read_csv(task / "test.csv")
    priors, labels = pd.read_csv(task / "priors.csv", index_col="group"), test.pop("label")
    warnings.simplefilter("ignore")
    for name, train in {"ours": ours, "theirs": theirs}[side](rows, priors, test):
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            predict = train()
        seconds = time.perf_counter() - start
        accuracy = np.mean(predict().astype(str) == labels.astype(str))
        print(f"{task.name}, {name}: {accuracy:.1%} in {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
