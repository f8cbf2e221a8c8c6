"""Offsets that move logits from the training rows' class proportions π to other ones."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from mcmu_tf.data.arrays import as_names
from mcmu_tf.data.names import match_names
from mcmu_tf.data.priors_table import PriorsSource, read_priors
from mcmu_tf.errors import InputError, quoted
from mcmu_tf.priors import Priors


def class_prior_offset(trained: Priors, class_prior: Any) -> np.ndarray:
    """k offsets, for a population with these class fractions, percentages or counts."""
    if isinstance(class_prior, Mapping | pd.Series):
        given = dict(class_prior)
        values = list(given.values())
        class_prior = [values[i] for i in _class_order(trained, [*given], "the class prior")]
    return _offsets(trained, [class_prior], "the class prior")[0]


def set_offsets(trained: Priors, sets: pl.Series, priors: Any, source: str) -> np.ndarray:
    """n×k offsets that apply Eq. 6 to rows of these sets, by `priors` or else the trained ones."""
    names: Sequence[str]
    if priors is None or isinstance(priors, Priors):
        known = priors or trained
        theta, names, classes = known.theta, known.set_names, list(known.class_names)
    elif isinstance(priors, PriorsSource):
        theta, names, classes, _ = read_priors(priors, sets, rows_source=source)
    else:
        theta, names, classes = priors, [str(i) for i in range(len(priors))], None
    if classes:
        theta = theta[:, _class_order(trained, classes, "the priors")]
    rows = match_names(sets, names, noun="set", source=source)
    return _offsets(trained, theta, "the priors")[rows]


def _class_order(trained: Priors, names: list[Any], source: str) -> np.ndarray:
    """Where in `names` each trained class is."""
    classes = match_names(as_names(names), trained.class_names, noun="class", source=source)
    if sorted(classes) != list(range(trained.num_classes)):
        raise InputError(f"Expected {source} to name each of {quoted(trained.class_names)} once.")
    return np.argsort(classes)


def _offsets(trained: Priors, rows: Any, source: str) -> np.ndarray:
    fault = InputError(
        f"Expected {source} to hold a number for each of {quoted(trained.class_names)}, "
        "none negative and not all zero."
    )
    try:
        values = np.array(rows, dtype=float)
    except (TypeError, ValueError):
        raise fault from None
    if values.shape[1:] != (trained.num_classes,):
        raise fault
    if not (np.all(np.isfinite(values) & (values >= 0)) and values.any(axis=1).all()):
        raise fault
    with np.errstate(divide="ignore"):
        return np.log(values) - np.log(trained.pi)
