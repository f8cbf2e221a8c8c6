"""`MCMUClassifier`: the one way in, for Python and for the commands."""

import dataclasses
import os
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import keras
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from mcmu_tf import archive, export, versions
from mcmu_tf.data.images import ImageFolder
from mcmu_tf.data.names import match_names
from mcmu_tf.data.sources import load_tagged
from mcmu_tf.diagnostics.verdict import Diagnosis
from mcmu_tf.encoders.profile import warn_of_departures
from mcmu_tf.errors import DivergedError, InputError
from mcmu_tf.estimation.offsets import SetOffsets
from mcmu_tf.evaluation import Evaluation
from mcmu_tf.fitted import FittedModel
from mcmu_tf.models.inference import assemble, predictor_of
from mcmu_tf.priors import Priors
from mcmu_tf.problem import Problem
from mcmu_tf.report.facts import Facts
from mcmu_tf.report.page import render
from mcmu_tf.selection.contender import Labelled
from mcmu_tf.selection.scores import Judge
from mcmu_tf.selection.search import search
from mcmu_tf.selection.trial import Harness, Trial
from mcmu_tf.settings import Settings, check_options
from mcmu_tf.training.checkpoints import Checkpoints, discard
from mcmu_tf.training.cluster import find_cluster
from mcmu_tf.training.monitor import Monitor


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class MCMUClassifier(Settings, ClassifierMixin, BaseEstimator):
    """Learns to classify single examples from unlabeled sets and their class proportions.

    The parameters are the fields of `Settings`, where `model` may also be a Keras model, and:

    Args:
        verbose: print the check's verdict, a progress bar, and what was chosen.
        log_dir: where to write TensorBoard scalars.
        checkpoint_dir: where to keep checkpoints, which the same `fit` resumes from.

    Wherever a method takes `x`, it may be an array, a pandas or polars DataFrame, a
    `tf.data.Dataset`, or the path of a table, an `.npz` file or a folder of images. Sets and
    labels are then a vector, or the name of a column of `x`.

    Attributes:
        classes_: the classes, in the order of `predict_proba`'s columns.
        model_: a Keras model from raw inputs to probabilities.
        priors_: the `Priors` that it was trained with.
        metrics_: what was chosen, and how training went.
        diagnosis_: the check's verdict. It is not saved.
    """

    verbose: bool = False
    log_dir: str | os.PathLike[str] | None = None
    checkpoint_dir: str | os.PathLike[str] | None = None

    def check(self, x: Any, set_ids: Any = None, priors: Any = None, **labels: Any) -> Diagnosis:
        """Says whether the problem is learnable, without training. Takes what `fit` takes."""
        check_options(self)
        return self._diagnose(x, set_ids, priors, **labels)[1]

    def fit(
        self,
        x: Any,
        set_ids: Any = None,
        priors: Any = None,
        *,
        labels: Any = None,
        validation_data: tuple[Any, Any] | None = None,
        test_data: tuple[Any, Any] | None = None,
        sets_are_drawn: bool = False,
    ) -> Self:
        """Trains on `x`.

        Args:
            set_ids: each example's set. A folder's subfolders, or a dataset of (x, set), need none.
            priors: an m×k matrix of proportions for the sets 0 to m − 1; or, matched by name, a
                `Priors`, a DataFrame, {set: {class: value}} or the path of a table.
            labels: the true classes, which only the method "supervised" reads.
            validation_data: a few (x, labels), which help to select and to calibrate.
            test_data: (x, labels) to report on. They have no effect on the model.
            sets_are_drawn: whether the sets were drawn at random from one pool of each class, so
                that a class is known to look the same in all of them.

        A column that any of these three names, or else one called "label", is never a feature.
        """
        check_options(self)
        cluster = find_cluster(self.distribute)
        monitor = Monitor(self.verbose, self.log_dir if cluster.is_chief else None)
        checkpoints = Checkpoints(self.checkpoint_dir, cluster, monitor.warn)
        problem, diagnosis, validation, test = self._diagnose(
            x, set_ids, priors, labels, validation_data, test_data, sets_are_drawn
        )
        harness = Harness(cluster, monitor, checkpoints, test.x if test else None, self.test_epochs)
        try:
            with cluster.lost_workers_explained():
                found = search(problem, self, diagnosis.shift, validation, harness)
        except DivergedError:
            discard(checkpoints.used)  # going on would only diverge again
            raise
        self._checkpoint_folders = checkpoints.used

        chosen = found.chosen
        if found.held_out == "nothing":  # the network exactly as it was trained
            logits = predictor_of(chosen.build_head(problem))(problem.x)
        else:
            chosen, logits = chosen.centred(problem)
        stated_ids, stated_priors = problem.stated_set_ids, problem.stated_priors
        offsets = SetOffsets.fit(logits, stated_ids, stated_priors, problem.priors.pi)
        head, metrics = chosen.build_head(problem), found.summary()
        model, profile = assemble(problem.encoding, head), problem.encoding.encoder.profile
        self._fitted = FittedModel(model, stated_priors, metrics, offsets, profile)
        self.diagnosis_ = diagnosis
        evaluation, predict = None, self._fitted.predictor
        if test:
            evaluation = Evaluation.of(predict(test.x), test.labels)
            metrics |= evaluation.to_metrics(self.priors_.class_names)
            if self.test_epochs:
                metrics |= _by_epoch(found.chosen.trials, test.labels, evaluation.accuracy)
        self._facts = Facts.gather(problem, diagnosis, found, predict, evaluation)
        metrics |= {"verdict": self._facts.level, "verdict_text": self._facts.headline}
        monitor.say("\n".join([*found.reasons, f"Verdict: {self._facts.headline}"]))
        self._fitted.warn_if_unreliable()
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    @property
    def model_(self) -> keras.Model:
        return self._fitted.model

    @property
    def priors_(self) -> Priors:
        return self._fitted.priors

    @property
    def metrics_(self) -> dict[str, Any]:
        return self._fitted.metrics

    @property
    def classes_(self) -> np.ndarray:
        return _typed(self.priors_.class_names)

    def predict_proba(
        self, x: Any, *, class_prior: Any = None, set_ids: Any = None, priors: Any = None
    ) -> np.ndarray:
        """Each example's class probabilities.

        Args:
            class_prior: the class proportions of the population that `x` comes from, if not those
                of the training rows: a vector in the order of `classes_`, or {class: value}.
            set_ids: each example's set. Its prediction is then moved by an offset that makes the
                set's training rows add up to its priors.
            priors: those sets' priors, if they are not the ones given to `fit`. The offsets are
                then fitted to the rows of `x`.
        """
        check_is_fitted(self)
        chunks = self._fitted.probabilities(x, class_prior, set_ids, priors)
        return np.concatenate([probabilities for _, probabilities in chunks])

    def predict(self, x: Any, **adjustments: Any) -> np.ndarray:
        """Each example's most probable class. Takes what `predict_proba` takes."""
        best = self.predict_proba(x, **adjustments).argmax(axis=1)
        return self.classes_[best]

    def score(self, x: Any, set_ids: Any = None) -> float:
        """A score that needs no labels: the gain in nats over a blind guess. Higher is better.

        Give it rows that were not trained on, from any sets that `fit`'s priors describe.
        """
        check_is_fitted(self)
        logits, sets, source = self._fitted.logits(x, set_ids)
        ids = match_names(sets, self.priors_.set_names, noun="set", source=source)
        judge = Judge(self.priors_, by_proportions=self.metrics_["score"] == "proportions")
        return judge.gains(logits, ids).mean

    def report(self) -> str:
        """The report on the last `fit`, as one self-contained HTML page."""
        check_is_fitted(self)
        if not hasattr(self, "_facts"):
            raise InputError("A report needs the training run. See the report.html saved with it.")
        return render(self._facts)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the `.keras` file `path`, or else `model.keras` in the folder `path`."""
        check_is_fitted(self)
        settings = {field.name: getattr(self, field.name) for field in dataclasses.fields(Settings)}
        archive.save(self._fitted, settings, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Opens what `save` wrote, an exported version, or the latest version of a base path."""
        fitted, settings = archive.load(path)
        classifier = cls(**settings)
        classifier._fitted = fitted
        fitted.warn_if_unreliable()
        return classifier

    def export(
        self, base_path: str | os.PathLike[str], *, publish_unreliable: bool = False
    ) -> Path:
        """Adds the next version to a TF Serving base path, and returns its folder.

        A model with the verdict "poor" does not displace an earlier version, unless
        `publish_unreliable`. It goes to a folder `unreliable-N`, which a server passes over.
        """
        check_is_fitted(self)
        with versions.new_version(base_path) as version:
            self.export_into(version.folder)
            version.may_displace = publish_unreliable or not self._fitted.is_unreliable
        self._fitted.warn_if_unreliable()
        return version.folder

    def discard_checkpoints(self) -> None:
        """Deletes the last `fit`'s checkpoints. Call it once the model is safely saved."""
        discard(getattr(self, "_checkpoint_folders", ()))

    def export_into(self, folder: Path) -> None:
        """Writes a version's files: the SavedModel, `model.keras`, the metrics and the report."""
        export.write_saved_model(self.model_, self.priors_.class_names, folder)
        export.write_metrics(self.metrics_, folder)
        self.save(folder / archive.FILE_NAME)
        if hasattr(self, "_facts"):
            (folder / "report.html").write_text(self.report(), encoding="utf-8")

    def _diagnose(
        self,
        x: Any,
        set_ids: Any,
        priors: Any,
        labels: Any = None,
        validation_data: tuple[Any, Any] | None = None,
        test_data: tuple[Any, Any] | None = None,
        sets_are_drawn: bool = False,
    ) -> tuple[Problem, Diagnosis, Labelled | None, Labelled | None]:
        """Reads all input, so that no fault in it costs a training run, and runs the check."""
        if not isinstance(self.model, str | keras.Model):
            raise InputError(f"`model` must be a name or a Keras model. Received {self.model!r}.")
        pairs = [pair for pair in (validation_data, test_data) if pair is not None]
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            raise InputError("Give `validation_data` and `test_data` as pairs: (x, labels).")
        problem = Problem.read(x, set_ids, priors, labels, self, [pair[1] for pair in pairs])
        validation, test = _labelled(problem, validation_data), _labelled(problem, test_data)
        rng, is_drawn = np.random.default_rng(0), sets_are_drawn or self.method == "supervised"
        diagnosis = Diagnosis.of(problem.sample_for_check(rng), rng, is_drawn=is_drawn)
        Monitor(self.verbose, None).say("\n".join([*problem.encoding.notes, str(diagnosis)]))
        return problem, diagnosis, validation, test


def _labelled(problem: Problem, pair: tuple[Any, Any] | None) -> Labelled | None:
    if pair is None:
        return None
    examples, names = load_tagged(*pair, "label", skip_loose=True)
    labels = match_names(names, problem.priors.class_names, noun="label", source=examples.source)
    x, tally = problem.encoding.encoder.encode(examples)
    warn_of_departures(problem.encoding.encoder.profile, [tally], examples.source)
    for note in examples.notes if isinstance(examples, ImageFolder) else ():
        warnings.warn(note, stacklevel=2)
    return Labelled(x, labels)


def _by_epoch(trials: list[Trial], labels: np.ndarray, final: float) -> dict[str, Any]:
    """The paper's measure, the mean over the last epochs, if those end in the chosen model."""
    trial = trials[-1]
    curve = [
        {"epoch": g.epoch, "seconds": g.seconds, "accuracy": float(np.mean(g.classes == labels))}
        for g in trial.glimpses
    ]
    ends_in_model = len(trials) == 1 and trial.curve.kept_epoch == trial.recipe.epochs
    mean = float(np.mean([point["accuracy"] for point in curve])) if ends_in_model else final
    return {"mean_test_accuracy": mean, "test_curve": curve}


def _typed(names: Sequence[str]) -> np.ndarray:
    """Class names as integers or booleans, if that is all they are, so that they equal labels."""
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names):
        return np.array([int(name) for name in names])
    if sorted(names) == ["False", "True"]:
        return np.array([name == "True" for name in names])
    return np.array(names)
