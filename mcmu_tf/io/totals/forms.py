"""Takes priors in any of their forms, and matches them to the rows' sets."""

import dataclasses
import os
from typing import Any

import numpy as np
import polars as pl

from mcmu_tf.errors import InputError
from mcmu_tf.io.names import match_names
from mcmu_tf.io.totals.table import PriorsSource, read_priors
from mcmu_tf.supervision.priors import Priors
from mcmu_tf.supervision.supervision import Supervision
from mcmu_tf.supervision.totals import Totals


def read_totals(priors: Any, sets: pl.Series, rows_source: str, noise: float = 0.0) -> Totals:
    """`sets` names each row's set. A bare matrix has the sets 0 to m − 1."""
    if priors is None:
        raise InputError("Pass the sets' class proportions: `fit(x, set_ids, priors)`.")
    if isinstance(priors, PriorsSource):
        return read_priors(priors, sets, rows_source=rows_source, noise=noise)
    if isinstance(priors, Priors):
        totals = Totals.of_matrix(priors.theta, priors.set_names, priors.class_names, noise)
        return dataclasses.replace(totals, theta=priors.theta, members=np.nan * totals.members)
    return Totals.of_matrix(priors, noise=noise)


def read_supervision(
    priors: Any,
    sets: pl.Series,
    rows_source: str = "the rows",
    *,
    weights: np.ndarray | None = None,
    noise: float = 0.0,
    is_all: bool = True,
) -> Supervision:
    """With `is_all`, no margins or labels will follow, so the sets must tell the classes apart."""
    totals = read_totals(priors, sets, rows_source, noise)
    set_ids = match_names(sets, totals.set_names, noun="set", source=rows_source)
    supervision = Supervision.of(totals, set_ids, weights)
    try:
        _ = supervision.all_groups() if is_all else supervision.priors
    except InputError as error:
        source = priors if isinstance(priors, str | os.PathLike) else "the priors"
        raise InputError(f"{source} and {rows_source}: {error}") from None
    return supervision
