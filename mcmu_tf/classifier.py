"""`MCMUClassifier`: the one way in, for Python and for the commands."""

import dataclasses
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import keras
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from mcmu_tf.diagnostics.verdict import Diagnosis
from mcmu_tf.errors import InputError
from mcmu_tf.export import archive, saved_model, versions
from mcmu_tf.io.schema import Schema
from mcmu_tf.io.totals.forms import match_sets, matched_rows
from mcmu_tf.options import EstimateOptions, Options, values_of
from mcmu_tf.report.page import render
from mcmu_tf.selection.scores import Scorer
from mcmu_tf.selection.trial import TrialContext
from mcmu_tf.sklearn_rules import refuse_sets_as_classes, takes_their_names
from mcmu_tf.supervision.priors import Priors
from mcmu_tf.training.checkpoints import Checkpoints, discard
from mcmu_tf.training.cluster import find_cluster
from mcmu_tf.training.monitor import Monitor
from mcmu_tf.workflow.datasets import without_dataset
from mcmu_tf.workflow.estimate import Question, estimate
from mcmu_tf.workflow.fit import fit
from mcmu_tf.workflow.prepare import Prepared, prepare
from mcmu_tf.workflow.user_data import UserData


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class MCMUClassifier(ClassifierMixin, BaseEstimator):
    """Learns to classify single examples from unlabeled sets and their class proportions.

    Wherever a method takes `x`, it may be an array, a sparse matrix, a list of strings, a pandas or
    polars DataFrame, a `tf.data.Dataset`, or the path of a table, an `.npz` file or a folder of
    images. Sets and labels are then a vector, or the name of a column of `x`. A list of columns
    may name the set.

    A parameter left at None or "auto" is chosen from the data, without labels.

    Args:
        method: the training objective, such as "rcm" or "ccm".
        model: a built-in network's name, such as "linear" or "cnn"; or your own Keras model.
        width: the filters in the first block of a "cnn".
        epochs: the most passes over the rows.
        batch_size: the rows in a step.
        optimizer: "adam" or "muon".
        learning_rate: the peak rate.
        schedule: "cosine" or "constant".
        weight_decay: the L2 penalty, added to the kernels' gradients.
        warmup_epochs: the epochs of CCM before RCM's stored weights are used.
        dropout: the dropout rate of hidden dense layers.
        augment: how training varies images: "none", "shift", "flip" or "strong".
        bags: whether methods that match proportions get a set's rows together in a batch.
        precision: "float32", "mixed_float16" or "mixed_bfloat16".
        xla: whether to compile training with XLA, where that is faster.
        folds: how many networks to train and average, each with other rows held out to stop,
            select and calibrate by. 0 trains one on all rows, with none of these guards.
        score_by: the label-free score, "likelihood" or "proportions".
        seed: seeds everything that is random.
        columns: use only these columns of a table.
        drop_columns: never use these columns of a table.
        weight_kind: "counts" if `sample_weight` counts people, or "survey" for survey weights.
        count_noise: the standard deviation of privacy noise that was added to each count.
        encoding: of text files: "cp1252" for all of them, or "priors.csv=cp1252" for one.
        classes: the priors' class columns, or class values in a long table.
        priors_where: the rows of the priors to use, such as {"office": "Mayor"}.
        value_column: the column of numbers in a long table of priors.
        skip_unmatched: go on without the sets that have no usable totals.
        encoder: a pretrained encoder for text or images: "auto", "none", a Hugging Face name
            or a folder. "auto" downloads one for text and for photographs.
        image_size: the side that images are brought to: by default 224 for a pretrained encoder,
            and else at most 64 for those of a folder.
        distribute: "off" keeps training on one device.
        test_epochs: also report the test accuracy in each of this many last epochs.
        verbose: print the check's verdict, a progress bar, and what was chosen.
        log_dir: where to write TensorBoard scalars.
        checkpoint_dir: where to keep checkpoints, which the same `fit` resumes from.

    Attributes:
        classes_: the classes, in the order of `predict_proba`'s columns.
        feature_names_in_, n_features_in_: the columns of the training rows, and their number.
        model_: a Keras model from raw inputs to probabilities.
        priors_: the `Priors` that it was trained with.
        metrics_: what was chosen, how training went, and the verdict.
        diagnosis_: what the check found before training. It is not saved.

    Example:
        >>> classifier = MCMUClassifier(model="linear", folds=1)
        >>> classifier = classifier.fit("examples/rows.csv", "area", "examples/priors.csv")
        >>> classifier.predict_proba("examples/new.csv").shape
        (400, 3)
    """

    method: str = Options.method
    model: Any = Options.model
    width: int = Options.width
    epochs: int | None = Options.epochs
    batch_size: int | None = Options.batch_size
    optimizer: str = Options.optimizer
    learning_rate: float | None = Options.learning_rate
    schedule: str = Options.schedule
    weight_decay: float | None = Options.weight_decay
    warmup_epochs: int | None = Options.warmup_epochs
    dropout: float | None = Options.dropout
    augment: str = Options.augment
    bags: bool = Options.bags
    precision: str = Options.precision
    xla: bool = Options.xla
    folds: int | None = Options.folds
    score_by: str = Options.score_by
    seed: int = Options.seed
    columns: Sequence[str] = Options.columns
    drop_columns: Sequence[str] = Options.drop_columns
    weight_kind: str = Options.weight_kind
    count_noise: float = Options.count_noise
    encoding: str = Options.encoding
    classes: Sequence[str] = Options.classes
    priors_where: Mapping[str, Any] | None = Options.priors_where
    value_column: str | None = Options.value_column
    skip_unmatched: bool = Options.skip_unmatched
    encoder: str = Options.encoder
    image_size: int | None = Options.image_size
    distribute: str = Options.distribute
    test_epochs: int = Options.test_epochs
    verbose: bool = False
    log_dir: str | os.PathLike[str] | None = None
    checkpoint_dir: str | os.PathLike[str] | None = None

    # Metadata routing would take these for metadata, because they are not called X and y.
    __metadata_request__fit: ClassVar = {"x": UNUSED}
    __metadata_request__predict: ClassVar = {"x": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"x": UNUSED}
    __metadata_request__score: ClassVar = {"x": UNUSED}

    @takes_their_names
    def check(self, x: Any, set_ids: Any = None, priors: Any = None, **more: Any) -> Diagnosis:
        """Says whether the problem is learnable, without training. Takes what `fit` takes."""
        return self._prepare(UserData(x, set_ids, priors, **more), self._options()).diagnosis

    @takes_their_names
    def fit(
        self,
        x: Any,
        set_ids: Any = None,
        priors: Any = None,
        *,
        sample_weight: Any = None,
        margins: Sequence[Any] = (),
        labelled_data: tuple[Any, Any] | None = None,
        labels: Any = None,
        validation_data: tuple[Any, Any] | None = None,
        test_data: tuple[Any, Any] | None = None,
        sets_are_drawn: bool = False,
    ) -> Self:
        """Trains on `x`.

        Args:
            set_ids: each example's set. A folder's subfolders, or a dataset of (x, set), need none.
            priors: an m×k matrix of fractions, percentages or counts for the sets 0 to m − 1; or,
                matched by name, a `Priors`, a DataFrame, {set: {class: value}} or a table's path.
            sample_weight: survey weights, or counts of identical rows; a vector or a column's name.
            margins: further totals of the same rows. Each is a table keyed by columns of `x`, or a
                pair of each example's group and those groups' totals.
            labelled_data: a few other (x, labels), to train on beside the totals.
            labels: the true classes, which only the method "supervised" reads.
            validation_data: a few (x, labels), which help to select and to calibrate.
            test_data: (x, labels) to report on. They have no effect on the model.
            sets_are_drawn: whether the sets were drawn at random from one pool of each class, so
                that a class is known to look the same in all of them.

        A column that `labels` or a pair names, or else one called "label", is never a feature.
        """
        refuse_sets_as_classes()
        options = self._options()
        cluster = find_cluster(options.distribute)
        monitor = Monitor(self.verbose, self.log_dir if cluster.is_chief else None)
        checkpoints = Checkpoints(self.checkpoint_dir, cluster, monitor.warn)
        data = UserData(
            x,
            set_ids,
            priors,
            sample_weight,
            margins,
            labelled_data,
            labels,
            validation_data,
            test_data,
            sets_are_drawn,
        )
        prepared = self._prepare(data, options)
        test_x = prepared.test.x if prepared.test else None
        context = TrialContext(cluster, monitor, checkpoints, test_x, options.test_epochs)
        self._fitted, self._facts = fit(prepared, options, context)
        self.diagnosis_, self._checkpoint_folders = prepared.diagnosis, checkpoints.used
        monitor.say("\n".join([*self._facts.reasons, f"Verdict: {self._facts.headline}"]))
        self._fitted.warn_if_unreliable()
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.categorical = True
        return tags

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

    @property
    def feature_names_in_(self) -> np.ndarray:
        sets = self._fitted.sets
        if not (names := sets.naming.columns if sets else self._fitted.columns):
            raise AttributeError("Only a table has `feature_names_in_`.")
        return np.array(names, object)

    @property
    def n_features_in_(self) -> int:
        if self._fitted.columns:
            return len(self.feature_names_in_)
        if not (shape := self.model_.inputs[0].shape)[1:] or shape[1] is None:
            raise AttributeError("These examples have no fixed number of features.")
        return shape[1]

    @takes_their_names
    def predict_proba(
        self,
        x: Any,
        *,
        class_prior: Any = None,
        set_ids: Any = None,
        priors: Any = None,
        sample_weight: Any = None,
    ) -> np.ndarray:
        """Each example's class probabilities.

        Args:
            class_prior: the class proportions of the population that `x` comes from, if not those
                of the training rows: a vector in the order of `classes_`, or {class: value}.
            set_ids: each example's set. Its prediction is then moved by an offset that makes the
                set's training rows add up to its priors.
            priors: those sets' priors, if they are not the ones given to `fit`. The offsets are
                then fitted to the rows of `x`.
            sample_weight: how much each of those rows counts towards `priors`.
        """
        check_is_fitted(self)
        x, paired = without_dataset(x, set_ids)
        if priors is not None:  # a dataset's own sets count only when priors ask for them
            set_ids = paired
        chunks = self._fitted.probabilities(
            x, class_prior, set_ids, priors, sample_weight, self._schema
        )
        return np.concatenate([probabilities for _, probabilities in chunks])

    @takes_their_names
    def predict(self, x: Any, **adjustments: Any) -> np.ndarray:
        """Each example's most probable class. Takes what `predict_proba` takes."""
        best = self.predict_proba(x, **adjustments).argmax(axis=1)
        return self.classes_[best]

    @takes_their_names
    def estimate(
        self,
        x: Any,
        set_ids: Any = None,
        *,
        by: Any,
        sample_weight: Any = None,
        priors: Any = None,
        versus: Any = None,
        bands: int = EstimateOptions.bands,
    ) -> pd.DataFrame:
        """What share of each subgroup of the rows is in each class, and how sure that is.

        Args:
            set_ids, sample_weight: as in `fit`. By default, the columns that `fit` was given.
            by: the subgroups: a column's name, a list of names, or a vector or a DataFrame of
                each row's values. Add the set's column to get shares within each set.
            priors: the sets' totals, if they are not the ones given to `fit`.
            versus: the value of the last `by` column to compare with; by default the commonest.
            bands: how many bands to put a column of many numbers in; 0 keeps every value.

        Returns:
            A line for each subgroup and class. Shares are fractions. After the `by` columns and
            `class`, it has the `share`, with `low` and `high` for its 90% interval; `least` and
            `most`, the bounds that the totals impose; the `set_share`, if everyone had their
            set's mix; the subgroup's `size`; a `finding`, in words; and the `difference` from the
            subgroup `versus`, with `difference_low` and `difference_high` for its 90% interval.
        """
        check_is_fitted(self)
        x, set_ids = without_dataset(x, set_ids)
        question = Question(x, by, set_ids, sample_weight, priors, versus, bands, self.weight_kind)
        return estimate(self._fitted, question, self._schema).to_pandas()

    @takes_their_names
    def score(self, x: Any, set_ids: Any = None, sample_weight: Any = None) -> float:
        """A score that needs no labels: the gain in nats over a blind guess. Higher is better.

        Give it rows that were not trained on, from any sets that `fit`'s priors describe.
        """
        check_is_fitted(self)
        x, set_ids = without_dataset(x, set_ids)
        logits, sets, weights, source = self._fitted.read_all(
            x, set_ids, sample_weight, self.encoding
        )
        ids = match_sets(sets, self.priors_.set_names, source, self._schema)
        is_kept = matched_rows(sets, ids, weights, source)
        weights = None if weights is None else weights[is_kept]
        scorer = Scorer(self.priors_, self.metrics_["score"] == "proportions", weights)
        return scorer.gains(logits[is_kept], ids[is_kept]).mean

    def report(self) -> str:
        """The report on the last `fit`, as one self-contained HTML page."""
        check_is_fitted(self)
        if not hasattr(self, "_facts"):
            raise InputError("A report needs the training run. See the report.html saved with it.")
        return render(self._facts)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the `.keras` file `path`, or else `model.keras` in the folder `path`."""
        check_is_fitted(self)
        archive.save(self._fitted, values_of(self, Options), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Opens what `save` wrote, an exported version, or the latest version of a base path."""
        fitted, options = archive.load(path)
        classifier = cls(**options)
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
        saved_model.write_saved_model(self._fitted, folder)
        saved_model.write_metrics(self.metrics_, folder)
        self.save(folder / archive.FILE_NAME)
        if hasattr(self, "_facts"):
            (folder / "report.html").write_text(self.report(), encoding="utf-8")

    @property
    def _schema(self) -> Schema:
        return self._options().part(Schema)

    def _options(self) -> Options:
        return Options(**values_of(self, Options))

    def _prepare(self, data: UserData, options: Options) -> Prepared:
        prepared = prepare(data, options)
        Monitor(self.verbose, None).say(str(prepared))
        if prepared.stated.totals.skipped and not self.verbose:
            warnings.warn(prepared.stated.totals.skipped, stacklevel=3)
        return prepared


def _typed(names: Sequence[str]) -> np.ndarray:
    """Class names as integers or booleans, if that is all they are, so that they equal labels."""
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names):
        return np.array([int(name) for name in names])
    if sorted(names) == ["False", "True"]:
        return np.array([name == "True" for name in names])
    return np.array(names)
