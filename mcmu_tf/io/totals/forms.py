"""Takes priors in any of their forms, and matches them to the rows' sets."""

import dataclasses
import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.names import in_order, match_names
from mcmu_tf.io.schema import Schema
from mcmu_tf.io.tables.cells import as_text
from mcmu_tf.io.totals.grid import TotalsRequest
from mcmu_tf.io.totals.table import PriorsSource, read_priors
from mcmu_tf.supervision.priors import Priors
from mcmu_tf.supervision.supervision import Supervision
from mcmu_tf.supervision.totals import Totals, UnusableSetsError


def read_totals(priors: Any, sets: pl.Series, request: TotalsRequest) -> Totals:
    """`sets` names each row's set. A bare matrix has the sets 0 to m − 1."""
    schema, noise = request.schema, request.noise
    if priors is None:
        raise InputError("Pass the sets' class proportions: `fit(x, set_ids, priors)`.")
    if isinstance(priors, PriorsSource):
        return read_priors(priors, sets, request)
    if (schema.classes or schema.priors_where or schema.value_column) and not request.shares_schema:
        raise InputError(
            "`classes`, `priors_where` and `value_column` choose from a table, which these priors "
            "are not. Leave them out, or pass a DataFrame."
        )
    if isinstance(priors, Priors):
        totals = Totals.of_matrix(priors.theta, priors.set_names, priors.class_names, noise)
        return dataclasses.replace(totals, theta=priors.theta, members=np.nan * totals.members)
    return Totals.of_matrix(priors, noise=noise, is_needed=not schema.skip_unmatched)


def match_totals(priors: Any, sets: pl.Series, request: TotalsRequest) -> tuple[Totals, np.ndarray]:
    """The totals, and each row's index among their sets, as `match_sets` gives it."""
    try:
        totals = read_totals(priors, sets, request)
    except UnusableSetsError as error:
        raise InputError(f"{error} To go on without such sets, add `--skip_unmatched`.") from None
    return totals, match_sets(sets, totals.set_names, request.source, request.schema)


def match_sets(sets: pl.Series, names: Sequence[str], source: str, schema: Schema) -> np.ndarray:
    """Each row's index in `names`; with `skip_unmatched`, −1 if its set is not there."""
    return match_names(sets, names, noun="set", source=source, allow_unknown=schema.skip_unmatched)


def matched_rows(
    sets: pl.Series, set_ids: np.ndarray, weights: np.ndarray | None, source: str
) -> np.ndarray:
    """Which rows have a set. Warns that the others are left out, unless no weight would remain."""
    if not (is_kept := set_ids >= 0).all():
        note = describe_unmatched(sets, set_ids, source)
        if not (is_kept if weights is None else weights[is_kept]).any():
            raise InputError(f"{note}. Give rows from the sets of the priors.")
        warnings.warn(f"{note}, and are left out.", stacklevel=3)
    return is_kept


def describe_unmatched(sets: pl.Series, set_ids: np.ndarray, source: str) -> str:
    """The start of a sentence on the rows whose index is −1."""
    unmatched = as_text(sets.filter(set_ids < 0)).fill_null("")
    return (
        f"{len(unmatched):,} of the {len(sets):,} rows of {source} are in {unmatched.n_unique():,} "
        f"set(s) with no usable totals ({quoted(in_order(unmatched.unique()))})"
    )


def read_supervision(
    priors: Any,
    sets: pl.Series,
    request: TotalsRequest = TotalsRequest(),
    *,
    weights: np.ndarray | None = None,
    is_all: bool = True,
) -> Supervision:
    """The supervision of the rows that have totals, which are all unless sets may be skipped.

    With `is_all`, no margins or labels will follow, so the sets must tell the classes apart.
    """
    totals, set_ids = match_totals(priors, sets, request)
    if not (is_kept := set_ids >= 0).all():
        note = f"{describe_unmatched(sets, set_ids, request.source)}, and are left out."
        totals = dataclasses.replace(totals, skipped=note)
        set_ids, weights = set_ids[is_kept], None if weights is None else weights[is_kept]
        if not is_kept.any():
            raise InputError(f"{note} Leave out `skip_unmatched` to see why.")
    supervision = Supervision.of(totals, set_ids, weights)
    try:  # to make the priors is to check them
        _ = supervision.all_groups() if is_all else supervision.priors
    except InputError as error:
        source = priors if isinstance(priors, str | os.PathLike) else "the priors"
        raise InputError(f"{source} and {request.source}: {error}") from None
    return supervision
