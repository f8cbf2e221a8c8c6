"""Takes priors in any of their forms, and matches them to the rows' sets."""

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


def read_totals(priors: Any, sets: pl.Series, rows_source: str) -> Totals:
    """`sets` names each row's set. A bare matrix has the sets 0 to m − 1."""
    if isinstance(priors, PriorsSource):
        return read_priors(priors, sets, rows_source=rows_source)
    if isinstance(priors, Priors):
        members = np.full(priors.num_sets, np.nan)
        return Totals(priors.theta, priors.set_names, priors.class_names, members)
    return Totals.of_matrix(priors)


def read_supervision(priors: Any, sets: pl.Series, rows_source: str = "the rows") -> Supervision:
    if priors is None:
        raise InputError("Pass the sets' class proportions: `fit(x, set_ids, priors)`.")
    totals = read_totals(priors, sets, rows_source)
    set_ids = match_names(sets, totals.set_names, noun="set", source=rows_source)
    try:
        return Supervision.of(totals, set_ids)
    except InputError as error:
        source = priors if isinstance(priors, str | os.PathLike) else "the priors"
        raise InputError(f"{source} and {rows_source}: {error}") from None
