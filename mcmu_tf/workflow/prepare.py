"""Reads, encodes and checks all of a run's input, so that no fault in it costs a training."""

import dataclasses

import numpy as np
import polars as pl
import pyarrow

from mcmu_tf import limits
from mcmu_tf.diagnostics.verdict import Diagnosis
from mcmu_tf.encoders.base import EncodingRequest
from mcmu_tf.encoders.registry import learn_encoding
from mcmu_tf.errors import InputError
from mcmu_tf.io.examples import Examples, columns_of, load_tagged, rows_where
from mcmu_tf.io.names import match_names
from mcmu_tf.io.schema import Schema
from mcmu_tf.io.tables.sampled import SampledTable
from mcmu_tf.io.totals.forms import match_sets, read_supervision
from mcmu_tf.io.totals.grid import TotalsRequest
from mcmu_tf.io.totals.margins import read_margin
from mcmu_tf.io.weights import read_weights, some_positive
from mcmu_tf.losses.registry import loss_class
from mcmu_tf.networks.registry import named_network
from mcmu_tf.options import InputOptions, Options
from mcmu_tf.startup import start_tensorflow_quietly
from mcmu_tf.storage.copies import find_copies, find_equals
from mcmu_tf.supervision.contrasts import SetContrasts
from mcmu_tf.supervision.description import describe, describe_classes
from mcmu_tf.supervision.supervision import Labelled, Supervision
from mcmu_tf.supervision.weights import are_counts, times_counted
from mcmu_tf.training.problem import Problem
from mcmu_tf.workflow.check import check_problem
from mcmu_tf.workflow.datasets import without_dataset
from mcmu_tf.workflow.given_rows import GivenRows
from mcmu_tf.workflow.labelled import as_evidence, read_labelled
from mcmu_tf.workflow.set_facts import useful_facts
from mcmu_tf.workflow.user_data import HOLDS_WEIGHTS, UserData


@dataclasses.dataclass(frozen=True)
class Prepared:
    """`stated` has the user's sets. Only "supervised" trains on others: one for each class."""

    problem: Problem
    stated: Supervision
    given: GivenRows
    diagnosis: Diagnosis
    validation: Labelled | None
    test: Labelled | None

    @property
    def notes(self) -> list[str]:
        """Sentences on how the input was taken."""
        return [
            *describe_classes(self.stated),
            *self.problem.encoding.notes,
            *describe(self.stated),
        ]

    def __str__(self) -> str:
        return "\n".join([*self.notes, str(self.diagnosis)])


def prepare(data: UserData, options: Options) -> Prepared:
    start_tensorflow_quietly()
    problem, stated, given = read_problem(data, options)
    left_out = problem.encoding.left_out
    columns = data.weight_names or [name for name in left_out if left_out[name] == HOLDS_WEIGHTS]
    validation = as_evidence(
        read_labelled(problem, data.validation_data, columns, options.encoding), stated.has_counts
    )
    test = read_labelled(problem, data.test_data, columns, options.encoding)
    is_drawn = data.sets_are_drawn or options.method == "supervised"
    diagnosis = check_problem(problem, is_drawn=is_drawn)
    return Prepared(problem, stated, given, diagnosis, validation, test)


def read_problem(data: UserData, options: Options) -> tuple[Problem, Supervision, GivenRows]:
    """The problem to train on, the supervision as the user stated it, and the rows as given."""
    network = named_network(options.model)
    options = options.without_default_encoder() if options.model == "paper" else options
    x, set_ids = without_dataset(data.x, data.set_ids)
    examples, sets = load_tagged(
        x, set_ids, "set", options.encoding, sample_tables=True, skip_loose=True
    )
    asked = TotalsRequest(
        examples.source, options.part(Schema), options.count_noise, columns_of(examples)
    )
    stated = _read_totals(data, options, examples, sets, asked)
    if len(stated.set_ids) < len(sets):
        is_kept = match_sets(sets, stated.totals.set_names, asked.source, asked.schema) >= 0
        data, examples = data.where(is_kept), rows_where(examples, is_kept)
    not_keys = data.weight_columns(examples, stated.weights)
    margins = [read_margin(margin, examples, stated, asked, not_keys) for margin in data.margins]
    stated = dataclasses.replace(stated, margins=margins)
    reserved = data.reserved_columns(examples, sets, stated.weights)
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
    encoding, compact = learn_encoding(examples, request)
    equals = find_equals(compact)
    originals = find_copies(compact, encoding.identifying, equals)
    stated = _with_evidence(stated, equals, originals, options.weight_kind)
    problem = Problem(compact, stated, encoding, originals, equals)
    can_use_facts = options.method in ("auto", "counts") and request.standardise
    if can_use_facts and (facts := useful_facts(examples, problem)):
        encoding, compact = learn_encoding(examples, dataclasses.replace(request, facts=facts))
        # The new columns tell apart rows that were equal.
        problem = Problem(compact, stated, encoding, originals, find_equals(compact))
    labelled = read_labelled(problem, data.labelled_data, not_keys, options.encoding)
    stated = dataclasses.replace(stated, labelled=as_evidence(labelled, stated.has_counts))
    given = GivenRows.of(data, examples, sets, stated)
    del examples
    pyarrow.default_memory_pool().release_unused()  # it would keep a table's text for good
    trained = stated if labels is None else stated.with_labels(labels)
    return dataclasses.replace(problem, supervision=trained), stated, given


def _read_totals(
    data: UserData, options: Options, examples: Examples, sets: pl.Series, request: TotalsRequest
) -> Supervision:
    if data.margins and not (
        options.method == "auto" or loss_class(options.method).is_likelihood_of_totals
    ):
        raise InputError(f"The method {options.method!r} cannot use margins. Use counts or auto.")
    weights = None
    if data.sample_weight is not None:
        weights = some_positive(read_weights(examples, data.sample_weight), examples.source)
    is_all = not (data.margins or data.labelled_data)
    request = dataclasses.replace(request, has_margins=bool(data.margins))
    supervision = read_supervision(data.priors, sets, request, weights=weights, is_all=is_all)
    limits.WEIGHTS.check(len(supervision.set_ids) * supervision.priors.num_classes, examples.source)
    return supervision


def _true_labels(data: UserData, examples: Examples, stated: Supervision) -> np.ndarray:
    if data.labels is None:
        raise InputError("The method 'supervised' needs the true `labels`.")
    names = load_tagged(examples, data.labels, "label")[1]
    return match_names(names, stated.priors.class_names, noun="label", source=examples.source)


def _with_evidence(
    supervision: Supervision, equals: np.ndarray, originals: np.ndarray, weight_kind: str
) -> Supervision:
    """Adds how often each row's class is counted, which only the encoded rows can tell."""
    weights, set_ids = supervision.weights, supervision.set_ids
    if weights is not None and are_counts(weights, weight_kind, equals, set_ids):
        return supervision
    repeats = times_counted(weights, originals, set_ids)
    is_needless = weights is None and repeats.max() == 1
    return supervision if is_needless else dataclasses.replace(supervision, repeats=repeats)
