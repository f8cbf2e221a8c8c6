"""Reads further totals of the same rows, such as by sex or by age band."""

import dataclasses
import os
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.examples import Examples, has_column, load_tagged
from mcmu_tf.io.names import join_key, look_up, match_names
from mcmu_tf.io.tables.reading import Table
from mcmu_tf.io.totals.forms import read_totals
from mcmu_tf.io.totals.grid import TotalsRequest
from mcmu_tf.io.totals.table import PriorsSource, load_priors_table
from mcmu_tf.supervision.grouping import Grouping
from mcmu_tf.supervision.supervision import Supervision

_MOST_DISAGREEMENT = 0.05  # in a class's overall share


def read_margin(
    margin: Any, examples: Examples, sets: Supervision, request: TotalsRequest, not_keys: list[str]
) -> Grouping:
    """`margin` is a table keyed by columns of the rows, or a pair: each row's group, and totals."""
    classes = sets.totals.class_names
    # A margin must cover every row that is trained on, and is keyed by all the columns they share.
    schema = dataclasses.replace(request.schema, skip_unmatched=False)
    request = dataclasses.replace(request, schema=schema, classes=classes, columns=())
    table = margin[1] if isinstance(margin, tuple) else margin
    source = str(table) if isinstance(table, str | os.PathLike) else "a margin"
    if isinstance(margin, tuple):
        groups = load_tagged(examples, margin[0], "group")[1]
    else:
        groups, table = _keyed(margin, examples, [*classes, *not_keys], source, schema.encoding)
    totals = read_totals(table, groups, request)
    names = totals.class_names if isinstance(table, PriorsSource) else classes
    order = look_up(classes, names)
    if len(order) != len(classes) or len(totals.class_names) != len(classes):
        raise InputError(
            f"{source} has the classes {quoted(totals.class_names)}, but the priors have "
            f"{quoted(classes)}. Give both the same."
        )
    totals = totals.with_classes([order[name] for name in classes])
    ids = match_names(groups, totals.set_names, noun="group", source=examples.source)
    grouping = Grouping.of(totals, ids, sets.weights)
    _check_agreement(grouping, sets, source)
    return grouping


def _keyed(
    margin: Any, examples: Examples, not_keys: list[str], source: str, encoding: str
) -> tuple[pl.Series, Table]:
    """Each row's group, and the table."""
    if isinstance(margin, pd.DataFrame) and any(margin.index.names):
        margin = margin.rename(columns=str).reset_index()
    table = load_priors_table(margin, encoding)
    headers = [name for name in table.frame.columns if not look_up([name], not_keys)]
    keys = [name for name in headers if has_column(examples, name)]
    if not keys:
        raise InputError(
            f"{source} needs a column that {examples.source} has too, to say which rows each total "
            f"is of. Its columns are {quoted(table.frame.columns)}."
        )
    return join_key([examples.text(key).alias(key) for key in keys]), table


def _check_agreement(margin: Grouping, sets: Supervision, source: str) -> None:
    """Both are totals of the same rows, so both must give the same overall shares."""
    means, variance = [], 0.0
    for grouping in (margin, sets.sets):
        rho = np.bincount(grouping.ids, sets.weights, len(grouping.shares))
        rho = rho / rho.sum()
        means.append(rho @ grouping.shares)
        variance += rho**2 @ grouping.noise + (1 - rho @ grouping.coverage) / 4 / len(grouping.ids)
    excess = np.abs(means[0] - means[1]) - 4 * np.sqrt(np.maximum(variance, 0))
    if excess.max() > _MOST_DISAGREEMENT:
        worst = int(excess.argmax())
        raise InputError(
            f"{source} makes {means[0][worst]:.0%} of the rows {sets.totals.class_names[worst]!r}, "
            f"but the priors make it {means[1][worst]:.0%}. Give totals of the same population."
        )
