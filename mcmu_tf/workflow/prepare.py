"""Reads, encodes and checks all of a run's input, so that no fault in it costs a training."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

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
from mcmu_tf.networks.registry import named_network
from mcmu_tf.options import InputOptions, Options
from mcmu_tf.selection.ensemble import Labelled
from mcmu_tf.startup import start_tensorflow_quietly
from mcmu_tf.supervision.contrasts import SetContrasts
from mcmu_tf.supervision.supervision import Supervision
from mcmu_tf.training.problem import Problem
from mcmu_tf.workflow.check import check_problem
from mcmu_tf.workflow.datasets import without_dataset


@dataclasses.dataclass(frozen=True)
class UserData:
    """The arguments of `MCMUClassifier.fit`, as they were given."""

    x: Any
    set_ids: Any = None
    priors: Any = None
    labels: Any = None
    validation_data: tuple[Any, Any] | None = None
    test_data: tuple[Any, Any] | None = None
    sets_are_drawn: bool = False


@dataclasses.dataclass(frozen=True)
class Prepared:
    """`stated` has the user's sets. Only "supervised" trains on others: one for each class."""

    problem: Problem
    stated: Supervision
    diagnosis: Diagnosis
    validation: Labelled | None
    test: Labelled | None

    def __str__(self) -> str:
        return "\n".join([*self.problem.encoding.notes, str(self.diagnosis)])


def prepare(data: UserData, options: Options) -> Prepared:
    start_tensorflow_quietly()
    problem, stated = read_problem(data, options)
    validation, test = (_labelled(problem, pair) for pair in (data.validation_data, data.test_data))
    is_drawn = data.sets_are_drawn or problem.supervision is not stated
    return Prepared(problem, stated, check_problem(problem, is_drawn=is_drawn), validation, test)


def read_problem(data: UserData, options: Options) -> tuple[Problem, Supervision]:
    """The problem to train on, and the supervision as the user stated it."""
    network = named_network(options.model)
    pairs = [pair for pair in (data.validation_data, data.test_data) if pair is not None]
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise InputError("Give `validation_data` and `test_data` as pairs: (x, labels).")
    x, set_ids = without_dataset(data.x, data.set_ids)
    examples, sets = load_tagged(x, set_ids, "set", sample_tables=True, skip_loose=True)
    supervision = stated = read_supervision(data.priors, sets, examples.source)
    limits.WEIGHTS.check(len(examples) * stated.priors.num_classes, examples.source)
    label_columns = _label_columns(examples, data.labels, [pair[1] for pair in pairs])
    reserved = dict.fromkeys(label_columns, "holds the labels")
    if sets.name:
        reserved[sets.name] = "names the set"
    if options.method == "supervised":
        if data.labels is None:
            raise InputError("The method 'supervised' needs the true `labels`.")
        names, classes = load_tagged(examples, data.labels, "label")[1], stated.priors.class_names
        labels = match_names(names, classes, noun="label", source=examples.source)
        supervision = stated.with_labels(labels)
    if (options.columns or options.drop_columns) and not isinstance(examples, SampledTable):
        raise InputError(f"Columns can be chosen only in a table, which {examples.source} is not.")
    request = EncodingRequest(
        options.part(InputOptions),
        stated.set_ids,
        SetContrasts.of(supervision.priors, supervision.set_ids),
        reserved,
        standardise=network is None or network.is_built_in,
        needs_images=network is not None and network.is_convolutional,
        is_moved_on_request=options.augment not in ("auto", "none"),
    )
    encoding, compact = learn_encoding(examples, request)
    del examples
    pyarrow.default_memory_pool().release_unused()  # it would keep a table's text for good
    return Problem(compact, supervision, encoding), stated


def _label_columns(examples: Examples, labels: Any, other_labels: Sequence[Any]) -> list[str]:
    """The columns that may hold true labels, and so must never be features."""

    def names(*given: Any) -> list[str]:
        return [n for each in given if isinstance(n := getattr(each, "name", each), str) and n]

    if isinstance(labels, str) and labels not in names(*other_labels):
        # It must exist: misspelt, it would let the true column in.
        (examples.sample if isinstance(examples, SampledTable) else examples).text(labels)
    return names(labels, *other_labels) or ["label"]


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
