"""Guesses which names in a grid are the classes: all but errors, empty columns and totals."""

import re
from dataclasses import dataclass

from mcmu_tf.errors import quoted
from mcmu_tf.io.names import TOTAL, look_up
from mcmu_tf.io.totals.doubts import Doubts
from mcmu_tf.io.totals.grid import Grid, TotalsRequest
from mcmu_tf.io.totals.oddities import error_columns, odd_columns
from mcmu_tf.io.totals.sums import Sums
from mcmu_tf.io.totals.total_columns import TotalColumns


@dataclass(frozen=True)
class Guess:
    """
    Attributes:
        total: the column that has each set's total.
        left_out: the other names, by the reason.
        doubts: clauses on why `classes` may be wrong.
        alternatives: what the classes may be instead, the likeliest first.
    """

    classes: list[str]
    total: str | None
    left_out: dict[str, list[str]]
    doubts: list[str]
    alternatives: list[list[str]]


def guess_classes(grid: Grid, request: TotalsRequest) -> Guess:
    errors = error_columns(grid)
    # A class of the model stays a class, even if this table has none of it.
    empty = [name for name in grid.empty_in(slice(None)) if not look_up([name], request.classes)]
    sums = Sums(grid, [name for name in grid.names if name not in errors + empty], request.noise)
    odd = odd_columns(grid, sums, request)
    totals = TotalColumns.find(grid, sums, odd)
    doubts = Doubts(grid, sums, totals, odd)
    classes, reasons = totals.classes, doubts.reasons
    unused = [name for name in grid.empty_in(grid.sizes > 0) if name in classes]
    if unused and not (reasons or request.classes):
        classes = [name for name in classes if name not in unused]
        reasons = [f"no set with rows contains class {quoted(unused)}"]
    left_out = {
        "margins of error": errors,
        "zero or empty in every set": [name for name in empty if name not in errors],
        "totals": [name for name in totals.parts if not re.match(TOTAL, name)],
    }
    return Guess(classes, totals.overall, left_out, reasons, doubts.alternatives)
