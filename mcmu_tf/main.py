"""Trains a classifier from unlabeled sets and their class proportions, and exports it.

python -m mcmu_tf.main --data=rows.csv --set_column=area --priors=priors.csv
python -m mcmu_tf.main --dataset=mnist --matrix=random --method=rcm
"""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mcmu_tf.cli import process
from mcmu_tf.cli.flags import as_flagfile
from mcmu_tf.cli.overlap import refuse_overlap
from mcmu_tf.errors import InputError
from mcmu_tf.experiments.drawing import Drawing
from mcmu_tf.export import versions
from mcmu_tf.options import Options, option

_MOST_CLASSES_SHOWN = 12
_LABELLED_FILES = ("labelled_data", "validation_data", "test_data")


@dataclasses.dataclass(frozen=True)
class Job(Drawing):
    """What to train on, and where the result goes."""

    data: str | None = option(
        None,
        "Your rows: a table, a folder of Parquet files, an .npz, or a subfolder of images a set.",
        Path,
    )
    priors: str | None = option(None, "A table of each set's class proportions or counts.", Path)
    set_column: str | None = option(
        None, "The column of --data that names each row's set, or several: county,precinct."
    )
    weight_column: str | None = option(
        None, "The column of survey weights, or of counts of identical rows. Never a feature."
    )
    margins: Sequence[str] = option(
        (), "Tables of further totals, each keyed by columns of --data, such as sex.", list
    )
    labelled_data: str | None = option(None, "A few labelled rows to train on as well.", Path)
    label_column: str | None = option(None, "The column of true classes. Never a feature.")
    test_data: str | None = option(None, "Labelled rows to report on, and nothing else.", Path)
    validation_data: str | None = option(
        None, "A few labelled rows to select and calibrate by.", Path
    )
    check_only: bool = option(False, "Say whether the problem is learnable, and stop.", bool)
    output_dir: str | None = option(
        None, "The TF Serving base path; by default saved_models/<name of the data>.", Path
    )
    publish_unreliable: bool = option(
        False, "Let a model that should not be relied on displace an earlier version.", bool
    )


def train(job: Job, options: Options) -> None:
    from mcmu_tf.classifier import MCMUClassifier
    from mcmu_tf.training.cluster import find_cluster

    options = options.without_default_encoder() if job.data is None else options
    cluster = find_cluster(options.distribute)
    classifier = MCMUClassifier(**dataclasses.asdict(options), verbose=True)
    read = _drawn_sets if job.data is None else _own_files
    if job.check_only:
        classifier.check(**read(job, options))
        return
    if not cluster.is_chief:
        classifier.fit(**read(job, options))
        cluster.wait_for_all()  # leaving before the chief has exported would look like a failure
        return
    name = Path((job.data or job.dataset).removesuffix(".gz")).absolute().stem.replace(":", "_")
    base = Path(job.output_dir or Path("saved_models", name))
    refuse_overlap(
        "--output_dir", base, [job.data, job.labelled_data, job.test_data, job.validation_data]
    )
    with versions.new_version(base) as version:
        classifier.set_params(log_dir=version.folder / "logs", checkpoint_dir=base)
        classifier.fit(**read(job, options))
        classifier.export_into(version.folder)
        (version.folder / "flags.cfg").write_text(as_flagfile(job, options), encoding="utf-8")
        version.may_displace = job.publish_unreliable or classifier.metrics_["verdict"] != "poor"
    classifier.discard_checkpoints()
    cluster.wait_for_all()
    _summarise(classifier.metrics_, version.folder)


def _own_files(job: Job, options: Options) -> dict[str, Any]:
    """The arguments of `fit`."""
    _refuse_given(job, vars(Drawing()), "draws sets, and cannot go with --data")
    if job.priors is None:
        raise InputError("--data needs --priors, a table of each set's class proportions.")
    label = job.label_column or "label"
    problem: dict[str, Any] = {"x": job.data, "set_ids": job.set_column, "priors": job.priors}
    problem["labels"] = label if options.method == "supervised" else job.label_column
    problem |= {"sample_weight": job.weight_column or None, "margins": list(job.margins)}
    paths = {name: getattr(job, name) for name in _LABELLED_FILES}
    return problem | {name: (path, label) for name, path in paths.items() if path}


def _drawn_sets(job: Job, options: Options) -> dict[str, Any]:
    own = ("priors", "set_column", "weight_column", "margins", "label_column", *_LABELLED_FILES)
    _refuse_given(job, own, "needs --data")
    return job.draw(options)


def _refuse_given(job: Job, names: Iterable[str], why: str) -> None:
    for name in names:
        if getattr(job, name) not in (getattr(Job(), name), []):
            raise InputError(f"--{name} {why}.")


def _summarise(metrics: dict[str, Any], folder: Path) -> None:
    seconds, speed = metrics["train_seconds"], metrics["examples_per_second"]
    print(f"\nTrained in {seconds:.1f} s, at {speed:,.0f} examples a second.")
    if "test_accuracy" in metrics:
        _print_test_figures(metrics)
    if "mean_test_accuracy" in metrics:
        print(f"Mean test accuracy over the last epochs: {metrics['mean_test_accuracy']:.2%}")
    print(f"Exported to {folder}; the report is {folder / 'report.html'}")
    if not folder.name.isdecimal():
        earlier = versions.latest_version(folder.parent)
        print(
            f"This model should not be relied on, so {earlier} stays the version that is served "
            "and predicted with. To replace it anyway, add --publish_unreliable."
        )


def _print_test_figures(metrics: dict[str, Any]) -> None:
    def percent(share: float | None) -> str:
        return "-" if share is None else f"{share:.1%}"

    auc = "" if metrics["test_auc"] is None else f", AUC {metrics['test_auc']:.3f}"
    print(
        f"Test accuracy: {metrics['test_accuracy']:.2%} (log loss {metrics['test_nll']:.3f}{auc}). "
        f"Always answering the commonest class gives {metrics['test_majority_rate']:.2%}."
    )
    precision, recall = metrics["test_precision"], metrics["test_recall"]
    worst_first = sorted(recall, key=lambda name: 2 if recall[name] is None else recall[name])
    print("  precision  recall  class")
    for name in worst_first[:_MOST_CLASSES_SHOWN]:
        print(f"  {percent(precision[name]):>9}  {percent(recall[name]):>6}  {name}")
    if len(recall) > _MOST_CLASSES_SHOWN:
        print("  These have the lowest recall. metrics.json has every class.")


if __name__ == "__main__":
    process.run(__doc__, train, Job, Options)
