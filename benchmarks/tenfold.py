"""Times each kind of job through each interface, at one size and at ten times that.

    python benchmarks/tenfold.py DATA_DIR WORK_DIR [--tasks census votes ngrams text photos]

A job whose time grows more than tenfold has a fault. No step finds another's encodings cached.
"""

import argparse
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from large_table import measure


class Job(NamedTuple):
    rows: Path
    priors: Path
    flags: tuple[str, ...] = ()
    by: str = ""  # the column to estimate subgroups by


def with_totals(rows: pd.DataFrame, labels: pd.Series, folder: Path) -> tuple[Path, Path]:
    """The labels only make the totals."""
    rows.to_csv(folder / "rows.csv", index=False)
    pd.crosstab(rows["set"].to_numpy(), labels.to_numpy()).rename_axis("set").to_csv(
        folder / "priors.csv"
    )
    return folder / "rows.csv", folder / "priors.csv"


def copies(task: Path, times: int, count: int | None = None) -> tuple[pd.DataFrame, pd.Series]:
    """Each copy has sets of its own, and its number in the column `copy`."""
    rows = pd.read_csv(task / "rows.csv").assign(label=pd.read_csv(task / "truth.csv").label)
    rows = pd.concat(rows[:count].assign(copy=number) for number in range(times))
    rows["set"] = rows.pop("group").astype(str) + "-" + rows["copy"].astype(str)
    return rows, rows.pop("label")


def census(data: Path, folder: Path, times: int) -> Job:
    rows, labels = copies(data / "census_tenure", times)
    rows["income"] += rows.pop("copy")  # equal rows would be less work
    drawn = np.random.default_rng(0).integers(len(rows), size=len(rows))  # so that totals differ
    rows, labels = rows.iloc[drawn], labels.iloc[drawn]
    return Job(*with_totals(rows, labels, folder), by="race")


def votes(data: Path, folder: Path, times: int) -> Job:
    """Five parties by five in 1,000 precincts, with totals in the long form."""
    rng, precincts = np.random.default_rng(0), 1000 * times
    before = rng.multinomial(800, rng.dirichlet([3] * 5, precincts))
    after = rng.multinomial(before, 0.6 * np.eye(5) + 0.4 * rng.dirichlet([1] * 5, 5)).sum(axis=1)
    for name, column, counts in (("rows", "before", before), ("priors", "party", after)):
        table = pd.DataFrame(counts, columns=[*"ABCDE"]).rename_axis(index="set", columns=column)
        table.stack().rename("votes").to_csv(folder / f"{name}.csv")
    return Job(folder / "rows.csv", folder / "priors.csv", ("--weight_column=votes",), "before")


def ngrams(data: Path, folder: Path, times: int, count: int | None = None) -> Job:
    rows, labels = copies(data / "news", times, count)
    rows["text"] = rows.pop("copy").astype(str) + " " + rows["text"]
    return Job(*with_totals(rows, labels, folder), flags=("--encoder=none",))


def text(data: Path, folder: Path, times: int) -> Job:
    return ngrams(data, folder, times, count=200)._replace(flags=())


def photos(data: Path, folder: Path, times: int) -> Job:
    for subfolder in (data / "photos/rows").iterdir():
        (folder / "rows" / subfolder.name).mkdir(parents=True)
        for file in sorted(subfolder.iterdir())[: 5 * times]:
            shutil.copy(file, folder / "rows" / subfolder.name)
    shares = pd.read_csv(data / "photos/priors.csv", index_col=0)
    shares.div(shares.sum(axis=1), axis=0).to_csv(folder / "priors.csv")
    return Job(folder / "rows", folder / "priors.csv", ("--publish_unreliable",))


TASKS = {task.__name__: task for task in (census, votes, ngrams, text, photos)}


def requests(job: Job, signature: Callable) -> list[dict]:
    import tensorflow as tf

    if job.rows.is_dir():
        files = sorted(job.rows.glob("*/*"))
        rows = pd.DataFrame(
            {"images": file.read_bytes(), "set": file.parent.name} for file in files
        )
    else:
        rows = pd.read_csv(job.rows, dtype={"set": str})
    size = 1000 if job.by else 32
    return [
        {
            name: tf.constant(
                part[name].fillna("").tolist() if spec.dtype == tf.string else part[name],
                spec.dtype,
            )
            for name, spec in signature.structured_input_signature[1].items()
        }
        for part in (rows[start : start + size] for start in range(0, len(rows), size))
    ]


def steps(job: Job, model: Path) -> Iterator[tuple[str, Callable[[], object]]]:
    import tensorflow as tf

    from mcmu_tf import MCMUClassifier

    data, trained = f"--data={job.rows}", (f"--model_dir={model}", "--set_column=set")
    training = f"--priors={job.priors}", f"--output_dir={model}", *job.flags
    output = f"--output={model.parent}/out.csv"
    yield "train command", lambda: measure("main", data, *training)
    yield "predict command", lambda: measure("predict", data, *trained, output)
    classifier = MCMUClassifier.load(model)
    yield "predict_proba", lambda: classifier.predict_proba(job.rows, set_ids="set")
    if job.by:
        by = f"--by={job.by}", f"--output={model.parent}/estimates.csv"
        yield "estimate command", lambda: measure("estimate", data, *trained, *by)
        yield "estimate", lambda: classifier.estimate(job.rows, by=job.by)
    saved = tf.saved_model.load(model / "1")
    serve = saved.signatures["image_files_with_set" if job.rows.is_dir() else "with_set"]
    batches = requests(job, serve)
    serve(**batches[0])
    yield "SavedModel", lambda: [serve(**batch) for batch in batches]


def seconds(task: str, data: Path, work: Path, times: int) -> dict[str, float]:
    folder, found = work / f"{task}_{times}", {}
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for name, step in steps(TASKS[task](data, folder, times), folder / "model"):
        with tempfile.TemporaryDirectory(dir=folder) as os.environ["MCMU_TF_CACHE"]:
            start = time.perf_counter()
            step()
            found[name] = time.perf_counter() - start
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    given = parser.parse_args()
    for task in given.tasks:
        table = pd.DataFrame({n: seconds(task, given.data, given.work, n) for n in (1, 10)})
        print(task, table.assign(growth=table[10] / table[1]).round(2), sep="\n", flush=True)
