"""Settles which names in a grid are the classes: as the user says, or by a guess that holds up."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.names import GRAND_TOTAL, look_up
from mcmu_tf.io.schema import as_flag
from mcmu_tf.io.tables.reading import header_key
from mcmu_tf.io.totals.grid import Grid, TotalsRequest, as_totals, no_such_class
from mcmu_tf.io.totals.guess import guess_classes
from mcmu_tf.io.totals.sums import Sums
from mcmu_tf.supervision.totals import Totals, UnusableSetsError

_MOST_OFFERED = 3


def read_classes(grid: Grid, request: TotalsRequest) -> Totals:
    """Refuses a doubtful guess, with those values of `classes` that can be read instead."""
    if request.schema.classes:
        return _as_chosen(grid, _find(request.schema.classes, grid), request)
    guess = guess_classes(grid, request)
    known = [grid.names[index] for index in look_up(request.classes, grid.names).values()]
    if guess.doubts and known and len(known) == len(request.classes):
        return _as_chosen(grid, known, request)
    try:
        if guess.doubts:
            raise InputError(f"{grid.source}: {'; '.join(guess.doubts)}.")
        totals = as_totals(grid, guess.classes, guess.total, request, is_chosen=False)
    except InputError as error:
        # Once a doubt is settled, a few faulty sets get a message of their own.
        least = 1 if isinstance(error, UnusableSetsError) else 0.8
        choices = dict.fromkeys(map(tuple, [*guess.alternatives, guess.classes]))
        usable = [
            as_flag("classes", c) for c in choices if _usable_share(grid, c, request) >= least
        ]
        remedy = f" Say which the classes are: {' or '.join(usable[:_MOST_OFFERED])}."
        remedy = remedy if usable else ""
        if len(guess.classes) == 2 and guess.alternatives:
            remedy += " If the table counts only one class, give it a column for the rest."
        raise type(error)(f"{error}{remedy}") from None
    left_out = {why: quoted(names) for why, names in guess.left_out.items() if names}
    notes = [f"Not classes, being {why}: {names}." for why, names in left_out.items()]
    return dataclasses.replace(totals, notes=notes)


def _find(classes: Sequence[str], grid: Grid) -> list[str]:
    texts, keys = [str(name) for name in classes], [header_key(name) for name in grid.names]
    found = {t: keys.index(header_key(t)) for t in texts if keys.count(header_key(t)) == 1}
    found |= look_up(texts, grid.names)
    if unknown := [text for text in texts if text not in found]:
        raise no_such_class(grid.source, unknown, grid.names)
    return [grid.names[index] for index in dict.fromkeys(found.values())]


def _as_chosen(grid: Grid, classes: Sequence[str], request: TotalsRequest) -> Totals:
    """The classes may be only some of the table's, but a total still checks what it can."""
    named = [name for name in grid.names if name not in classes and grid.is_sizelike(name)]
    whole = [name for name in grid.names if name not in named]
    sums, all_sums = (Sums(grid, each, request.noise) for each in ([*classes, *named], grid.names))
    for name in named:
        # If the usual set adds up, one that does not is faulty, unless the other columns fill it.
        is_usual = sums.usually_equal(classes, name) and not all_sums.meet(whole, name, share=1)
        is_size = len(named) == 1 and sums.are_shares(classes)
        if is_usual or is_size or sums.meet(classes, name, share=1):
            return as_totals(grid, classes, name, request, is_chosen=True)
    ceilings = [name for name in named if re.match(GRAND_TOTAL, name)]
    ceiling = None if all_sums.are_shares(whole) else next(iter(ceilings), None)
    return as_totals(grid, classes, ceiling, request, is_chosen=True, may_fall_short=True)


def _usable_share(grid: Grid, classes: Sequence[str], request: TotalsRequest) -> float:
    """Of the sets with rows, if these were the classes."""
    schema = dataclasses.replace(request.schema, skip_unmatched=True)
    try:
        usable = set(
            _as_chosen(grid, classes, dataclasses.replace(request, schema=schema)).set_names
        )
    except InputError:
        return 0
    return float(np.mean([name in usable for name in grid.sets], where=grid.sizes > 0))
