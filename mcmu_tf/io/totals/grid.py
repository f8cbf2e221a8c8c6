"""A published table's numbers by set, and how those of the chosen classes become totals."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.names import TOTAL, in_order
from mcmu_tf.io.schema import Schema
from mcmu_tf.io.tables.reading import header_key
from mcmu_tf.io.totals.headers import OTHERS_NAME, PERCENT_NAME, SIZE_NAME, TOTAL_NAME
from mcmu_tf.supervision.totals import Totals, UnusableSetsError, adds_up

ONLY_RANGES = "may be codes, having only ranges or marks"


@dataclass(frozen=True)
class TotalsRequest:
    """What a table of totals is read for.

    Attributes:
        source: what to call the rows in a message.
        columns: those that the rows have, if known.
        classes: those of the priors or the model, if this is a further table.
        has_margins: whether further tables will be read by the same schema.
    """

    source: str = "the rows"
    schema: Schema = field(default_factory=Schema)
    noise: float = 0.0
    columns: Sequence[str] = ()
    classes: Sequence[str] = ()
    has_margins: bool = False

    @property
    def shares_schema(self) -> bool:
        """If so, the table may lack columns that the schema names for another's sake."""
        return bool(self.classes or self.has_margins)

    def rows_have(self, column: str) -> bool:
        return header_key(column) in map(header_key, self.columns)


@dataclass(frozen=True)
class Grid:
    """A column of numbers for each name that could be a class, in the table's order.

    Attributes:
        values, variances: by set and name, as in `Cells`.
        sizes: each set's number of rows.
        labels: what else the table calls a name, in a second header row or above its values.
        faults: for a name, the message about a cell that cannot be read.
        doubts: for a name, why its cells do not look like those of a class.
    """

    source: str
    sets: list[str]
    names: list[str]
    values: np.ndarray
    variances: np.ndarray
    sizes: np.ndarray
    labels: Mapping[str, str]
    faults: Mapping[str, str]
    doubts: Mapping[str, str]

    def indices(self, names: Sequence[str]) -> list[int]:
        return [self.names.index(name) for name in names]

    def is_called(self, name: str, pattern: str) -> bool:
        return any(re.search(pattern, text) for text in (name, self.labels.get(name, "")))

    def is_sizelike(self, name: str) -> bool:
        """Whether it is named like a total, or like the number of a set's members."""
        if name in ("N", "n") and any(re.fullmatch("[YyJOSP]", other) for other in self.names):
            return False  # it means no beside yes, ja, oui or sí, and negative beside positive
        if self.is_called(name, OTHERS_NAME):
            return False
        return any(self.is_called(name, pattern) for pattern in (TOTAL, TOTAL_NAME, SIZE_NAME))

    def empty_in(self, sets: np.ndarray | slice) -> list[str]:
        """The names that are zero or blank in all these sets."""
        is_filled = np.nan_to_num(self.values[sets]).any(axis=0) | self.variances[sets].any(axis=0)
        return [name for name, filled in zip(self.names, is_filled, strict=True) if not filled]


def no_such_class(source: str, unknown: Iterable[str], names: Iterable[str]) -> InputError:
    return InputError(
        f"{source} has no class {quoted(unknown)}. Choose `classes` among {quoted(names, most=40)}."
    )


def as_totals(
    grid: Grid,
    classes: Sequence[str],
    total: str | None,
    request: TotalsRequest,
    is_chosen: bool,
    may_fall_short: bool = False,
) -> Totals:
    """With sets and classes in order of name. `total` is the column of each set's own total."""
    if len(classes) < 2:
        raise InputError(f"{grid.source} needs at least 2 classes. Found {quoted(classes)}.")
    is_needed = (grid.sizes > 0) & (not request.schema.skip_unmatched)
    classes, sets = in_order(classes), in_order(grid.sets)
    values, variances = (each[:, grid.indices(classes)] for each in (grid.values, grid.variances))
    for name in classes:
        if name in grid.faults and not request.schema.skip_unmatched:
            # A fault in many sets is in how the file was saved, so skipping them is no remedy.
            is_read = np.isfinite(values[grid.sizes > 0]).all(axis=1)
            can_skip = is_read.sum() > 1 and is_read.mean() > 0.5
            raise (UnusableSetsError if can_skip else InputError)(grid.faults[name])
    stated = np.full(len(sets), np.nan)
    if total:
        column, variance = (
            each[:, grid.names.index(total)] for each in (grid.values, grid.variances)
        )
        stated = np.where((column > 0) & np.isfinite(column) & (variance == 0), column, np.nan)
    is_blank, sums, k = np.isnan(values), np.nansum(values, axis=1), len(classes)
    if may_fall_short:
        stated = np.where(sums > stated, stated, np.nan)
    if adds_up(sums, stated, k)[~is_blank.any(axis=1)].any():
        # The total counts what the cells count, so a blank hides whatever they leave of it.
        is_hidden = is_blank & (stated > sums + 1e-9)[:, None]
        variances, is_blank = np.where(is_hidden, np.inf, variances), is_blank & ~is_hidden
    # If these are all the columns and most sets add up, one that does not is a mistake.
    is_whole = k == len(grid.names) and any(adds_up(sums, w, k).mean() > 0.5 for w in (1, 100))
    row_of_set = {name: row for row, name in enumerate(grid.sets)}
    rows = [row_of_set[name] for name in sets]
    return Totals.checked(
        np.where(np.isnan(values), 0, values)[rows],
        sets,
        classes,
        grid.source,
        is_needed=is_needed[rows],
        stated=stated[rows],
        has_blank=is_blank.any(axis=1)[rows],
        is_percent=all(grid.is_called(name, PERCENT_NAME) for name in classes),
        may_be_part=is_chosen and not is_whole,
        variances=variances[rows],
        noise=request.noise,
    )
