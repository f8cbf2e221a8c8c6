"""Trains a classifier from unlabeled sets and their class proportions, and exports it.

python -m mcmu_tf.main --data=rows.csv --set_column=area --priors=priors.csv
python -m mcmu_tf.main --dataset=mnist --matrix=random --method=rcm
"""

import dataclasses
from pathlib import Path
from typing import Any

from mcmu_tf import cli, versions
from mcmu_tf.errors import InputError
from mcmu_tf.settings import Settings, option


@dataclasses.dataclass(frozen=True)
class Job:
    """What to train on, and where the result goes."""

    data: str | None = option(
        None,
        "Your rows: a table, an .npz file, or a folder with a subfolder of images a set.",
        Path,
    )
    priors: str | None = option(None, "A table of each set's class proportions or counts.", Path)
    set_column: str | None = option(None, "The column of --data that names each row's set.")
    label_column: str | None = option(None, "The column of true classes. Never a feature.")
    test_data: str | None = option(None, "Labelled rows to report on, and nothing else.", Path)
    validation_data: str | None = option(
        None, "A few labelled rows to select and calibrate by.", Path
    )
    dataset: str = option(
        "digits", "Without --data, what to draw sets from: digits, a TFDS name or an .npz."
    )
    matrix: str = option(
        "asymmetric", "The drawn sets' priors.", choices=("symmetric", "asymmetric", "random")
    )
    num_sets: int | None = option(
        None, "Sets to draw; by default, one for each class.", int, least=2
    )
    check_only: bool = option(False, "Say whether the problem is learnable, and stop.", bool)
    output_dir: str | None = option(
        None, "The TF Serving base path; by default saved_models/<name of the data>.", Path
    )


def train(job: Job, settings: Settings) -> None:
    from mcmu_tf.classifier import MCMUClassifier

    classifier = MCMUClassifier(**dataclasses.asdict(settings), verbose=True)
    read = _drawn_sets if job.data is None else _own_files
    if job.check_only:
        classifier.check(**read(job, settings))
        return
    name = Path(job.data or job.dataset).absolute().stem.replace(":", "_")
    with versions.new_version(job.output_dir or Path("saved_models", name)) as version:
        classifier.set_params(log_dir=version.folder / "logs").fit(**read(job, settings))
        classifier.export_into(version.folder)
        (version.folder / "flags.cfg").write_text(cli.as_flagfile(job, settings), encoding="utf-8")
    _summarise(classifier.metrics_, version.folder)


def _own_files(job: Job, settings: Settings) -> dict[str, Any]:
    """The arguments of `fit`."""
    _refuse_given(job, ("dataset", "matrix", "num_sets"), "draws sets, and cannot go with --data")
    if job.priors is None:
        raise InputError("--data needs --priors, a table of each set's class proportions.")
    label = job.label_column or "label"
    problem = {"x": job.data, "set_ids": job.set_column, "priors": job.priors}
    problem["labels"] = label if settings.method == "supervised" else job.label_column
    paths = {"validation_data": job.validation_data, "test_data": job.test_data}
    return problem | {name: (path, label) for name, path in paths.items() if path}


def _drawn_sets(job: Job, settings: Settings) -> dict[str, Any]:
    import numpy as np

    from mcmu_tf.data.labelled import load_labelled
    from mcmu_tf.experiments.matrices import draw_sets, prior_matrix
    from mcmu_tf.models.image_layers import ImageEncoder
    from mcmu_tf.priors import Priors

    own = ("priors", "set_column", "label_column", "test_data", "validation_data")
    _refuse_given(job, own, "needs --data")
    resize = ImageEncoder((settings.image_size, settings.image_size, 3))
    data = load_labelled(job.dataset, lambda image: resize.call(image[None])[0])
    classes, rng = np.array(data.class_names), np.random.default_rng(settings.seed)
    num_sets = job.num_sets or len(classes)
    if num_sets > len(data.y_train):
        raise InputError(f"--num_sets is more than the {len(data.y_train):,} training examples.")
    theta = prior_matrix(job.matrix, num_sets, len(classes), rng)
    rows, set_ids, theta = draw_sets(data.y_train, theta, rng)
    priors = Priors.from_set_ids(theta, set_ids, class_names=data.class_names)
    problem = {"x": data.x_train[rows], "set_ids": set_ids, "priors": priors}
    if settings.method == "supervised":
        problem["labels"] = classes[data.y_train[rows]]
    return problem | {"test_data": (data.x_test, classes[data.y_test])}


def _refuse_given(job: Job, names: tuple[str, ...], why: str) -> None:
    for name in names:
        if getattr(job, name) != getattr(Job(), name):
            raise InputError(f"--{name} {why}.")


def _summarise(metrics: dict[str, Any], folder: Path) -> None:
    seconds, speed = metrics["train_seconds"], metrics["examples_per_second"]
    print(f"\nTrained in {seconds:.1f} s, at {speed:,.0f} examples a second.")
    if "test_accuracy" in metrics:
        print(f"Test accuracy: {metrics['test_accuracy']:.2%} (log loss {metrics['test_nll']:.3f})")
    print(f"Exported to {folder}; the report is {folder / 'report.html'}")


if __name__ == "__main__":
    cli.run(__doc__, train, Job, Settings)
