"""Reads, encodes and checks all of a run's input, so that no fault in it costs a training."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow

from mcmu_tf import limits
from mcmu_tf.diagnostics.verdict import Diagnosis
from mcmu_tf.encoders.base import EncodingRequest
from mcmu_tf.encoders.profile import warn_of_departures
from mcmu_tf.encoders.registry import learn_encoding
from mcmu_tf.errors import InputError
from mcmu_tf.io.examples import Examples, load_tagged
from mcmu_tf.io.images import ImageFolder
from mcmu_tf.io.names import match_names
from mcmu_tf.io.tables.sampled import SampledTable
from mcmu_tf.io.totals.forms import read_supervision
from mcmu_tf.io.totals.margins import read_margin
from mcmu_tf.io.weights import read_weights, some_positive
from mcmu_tf.losses.registry import loss_class
from mcmu_tf.networks.registry import named_network
from mcmu_tf.options import InputOptions, Options
from mcmu_tf.startup import start_tensorflow_quietly
from mcmu_tf.storage.copies import find_copies, find_equals
from mcmu_tf.supervision.contrasts import SetContrasts
from mcmu_tf.supervision.description import describe
from mcmu_tf.supervision.supervision import Labelled, Supervision
from mcmu_tf.supervision.weights import are_counts, times_counted
from mcmu_tf.training.problem import Problem
from mcmu_tf.workflow.check import check_problem
from mcmu_tf.workflow.datasets import without_dataset
from mcmu_tf.workflow.set_facts import useful_facts


@dataclasses.dataclass(frozen=True)
class UserData:
    """The arguments of `MCMUClassifier.fit`, as they were given."""

    x: Any
    set_ids: Any = None
    priors: Any = None
    sample_weight: Any = None
    margins: Sequence[Any] = ()
    labelled_data: tuple[Any, Any] | None = None
    labels: Any = None
    validation_data: tuple[Any, Any] | None = None
    test_data: tuple[Any, Any] | None = None
    sets_are_drawn: bool = False

    @property
    def labelled_pairs(self) -> list[tuple[Any, Any]]:
        given = (self.labelled_data, self.validation_data, self.test_data)
        pairs = [pair for pair in given if pair is not None]
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            raise InputError(
                "Give `labelled_data`, `validation_data` and `test_data` as pairs: (x, labels)."
            )
        return pairs


@dataclasses.dataclass(frozen=True)
class Prepared:
    """`stated` has the user's sets. Only "supervised" trains on others: one for each class."""

    problem: Problem
    stated: Supervision
    diagnosis: Diagnosis
    validation: Labelled | None
    test: Labelled | None

    @property
    def notes(self) -> list[str]:
        """Sentences on how the input was taken."""
        return [*self.problem.encoding.notes, *describe(self.stated)]

    def __str__(self) -> str:
        return "\n".join([*self.notes, str(self.diagnosis)])


def prepare(data: UserData, options: Options) -> Prepared:
    start_tensorflow_quietly()
    problem, stated = read_problem(data, options)
    validation, test = (_labelled(problem, pair) for pair in (data.validation_data, data.test_data))
    is_drawn = data.sets_are_drawn or options.method == "supervised"
    return Prepared(problem, stated, check_problem(problem, is_drawn=is_drawn), validation, test)


def read_problem(data: UserData, options: Options) -> tuple[Problem, Supervision]:
    """The problem to train on, and the supervision as the user stated it."""
    network, pairs = named_network(options.model), data.labelled_pairs
    x, set_ids = without_dataset(data.x, data.set_ids)
    examples, sets = load_tagged(x, set_ids, "set", sample_tables=True, skip_loose=True)
    stated = _read_totals(data, options, examples, sets)
    label_columns = _label_columns(examples, data.labels, [pair[1] for pair in pairs])
    reserved = dict.fromkeys(label_columns, "holds the labels")
    reserved |= dict.fromkeys(_column_names(data.sample_weight), "holds the weights")
    reserved |= dict.fromkeys(_column_names(sets), "names the set")
    labels = _true_labels(data, examples, stated) if options.method == "supervised" else None
    if (options.columns or options.drop_columns) and not isinstance(examples, SampledTable):
        raise InputError(f"Columns can be chosen only in a table, which {examples.source} is not.")
    trained = stated if labels is None else stated.with_labels(labels)
    request = EncodingRequest(
        options.part(InputOptions),
        stated.set_ids,
        SetContrasts.of(trained.priors, trained.set_ids),
        reserved,
        standardise=network is None or network.is_built_in,
        needs_images=network is not None and network.is_convolutional,
        is_moved_on_request=options.augment not in ("auto", "none"),
    )
    problem = _encoded(examples, request, stated, data)
    can_use_facts = options.method in ("auto", "counts") and request.standardise
    if can_use_facts and (facts := useful_facts(examples, problem)):
        problem = _encoded(examples, dataclasses.replace(request, facts=facts), stated, data)
    del examples
    pyarrow.default_memory_pool().release_unused()  # it would keep a table's text for good
    stated = problem.supervision
    if labels is not None:
        problem = dataclasses.replace(problem, supervision=stated.with_labels(labels))
    return problem, stated


def _read_totals(
    data: UserData, options: Options, examples: Examples, sets: pl.Series
) -> Supervision:
    if not isinstance(data.margins, list | tuple):
        raise InputError("Give `margins` as a list of tables, even if there is only one.")
    if data.margins and not (
        options.method == "auto" or loss_class(options.method).is_likelihood_of_totals
    ):
        raise InputError(f"The method {options.method!r} cannot use margins. Use counts or auto.")
    weights, noise = None, options.count_noise
    if data.sample_weight is not None:
        weights = some_positive(read_weights(examples, data.sample_weight), examples.source)
    is_all = not (data.margins or data.labelled_data)
    supervision = read_supervision(
        data.priors, sets, examples.source, weights=weights, noise=noise, is_all=is_all
    )
    limits.WEIGHTS.check(len(examples) * supervision.priors.num_classes, examples.source)
    margins = [read_margin(margin, examples, supervision, noise) for margin in data.margins]
    return dataclasses.replace(supervision, margins=margins)


def _true_labels(data: UserData, examples: Examples, stated: Supervision) -> np.ndarray:
    if data.labels is None:
        raise InputError("The method 'supervised' needs the true `labels`.")
    names = load_tagged(examples, data.labels, "label")[1]
    return match_names(names, stated.priors.class_names, noun="label", source=examples.source)


def _encoded(
    examples: Examples, request: EncodingRequest, supervision: Supervision, data: UserData
) -> Problem:
    """Also completes the supervision with what only the encoded rows can tell."""
    encoding, x = learn_encoding(examples, request)
    problem = Problem(x, supervision, encoding, find_copies(x))
    weights, set_ids, repeats = supervision.weights, supervision.set_ids, None
    if weights is None or not are_counts(weights, find_equals(x), set_ids):
        repeats = times_counted(weights, problem.originals, set_ids)
        repeats = None if weights is None and repeats.max() == 1 else repeats
    labelled = _labelled(problem, data.labelled_data)
    complete = dataclasses.replace(supervision, labelled=labelled, repeats=repeats)
    return dataclasses.replace(problem, supervision=complete)


def _column_names(*given: Any) -> list[str]:
    """Of those that are a column's name, or a named series."""
    return [name for each in given if isinstance(name := getattr(each, "name", each), str) and name]


def _label_columns(examples: Examples, labels: Any, other_labels: Sequence[Any]) -> list[str]:
    """The columns that may hold true labels, and so must never be features."""
    if isinstance(labels, str) and labels not in _column_names(*other_labels):
        # It must exist: misspelt, it would let the true column in.
        (examples.sample if isinstance(examples, SampledTable) else examples).text(labels)
    return _column_names(labels, *other_labels) or ["label"]


def _labelled(problem: Problem, pair: tuple[Any, Any] | None) -> Labelled | None:
    if pair is None:
        return None
    examples, names = load_tagged(*without_dataset(*pair), "label", skip_loose=True)
    labels = match_names(names, problem.priors.class_names, noun="label", source=examples.source)
    x, tally = problem.encoding.encoder.encode(examples)
    warn_of_departures(problem.encoding.encoder.profile, [tally], examples.source)
    for note in examples.notes if isinstance(examples, ImageFolder) else ():
        warnings.warn(note, stacklevel=2)
    return Labelled(x, labels)
