"""Reads labelled rows: to train on, to choose by, or to report on."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from mcmu_tf.encoders.profile import warn_of_departures
from mcmu_tf.io.examples import has_column, load_tagged
from mcmu_tf.io.images import ImageFolder
from mcmu_tf.io.names import match_names
from mcmu_tf.io.weights import read_weights, some_positive
from mcmu_tf.supervision.supervision import Labelled
from mcmu_tf.training.problem import Problem
from mcmu_tf.workflow.datasets import without_dataset

_MOST_PEOPLE = 200_000


def read_labelled(
    problem: Problem, pair: tuple[Any, Any] | None, weight_columns: Sequence[str], encoding: str
) -> Labelled | None:
    """They have weights if they have the training rows' column of weights."""
    if pair is None:
        return None
    examples, names = load_tagged(*without_dataset(*pair), "label", encoding, skip_loose=True)
    labels = match_names(names, problem.priors.class_names, noun="label", source=examples.source)
    x, tally = problem.encoding.encoder.encode(examples)
    warn_of_departures(problem.encoding.encoder.profile, [tally], examples.source)
    for note in examples.notes if isinstance(examples, ImageFolder) else ():
        warnings.warn(note, stacklevel=2)
    for name in weight_columns:
        if has_column(examples, name):
            return Labelled(x, labels, some_positive(read_weights(examples, name), examples.source))
    return Labelled(x, labels)


def as_evidence(labelled: Labelled | None, has_counts: bool) -> Labelled | None:
    """A row for each person. A survey weight makes a label no surer, so it is dropped."""
    if labelled is None or labelled.weights is None:
        return labelled
    times = labelled.weights * min(1, _MOST_PEOPLE / labelled.weights.sum())
    rows = np.repeat(np.arange(len(times)), np.ceil(times).astype(int) if has_counts else times > 0)
    return Labelled(labelled.x[rows], labelled.labels[rows])
