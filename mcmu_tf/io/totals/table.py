"""Reads class priors as people publish them."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
import polars as pl

from mcmu_tf import limits
from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.names import TOTAL, among, fold, in_order, look_up, zeros_hint
from mcmu_tf.io.tables.cells import as_text, is_missing, to_numbers
from mcmu_tf.io.tables.columns import ID_NAME, number_fault
from mcmu_tf.io.tables.reading import UNNAMED, Table, as_table, read_table
from mcmu_tf.io.totals.grid import MAYBE_TOTAL, Grid, as_totals, without_totals
from mcmu_tf.io.totals.ranges import SUPPRESSED, read_ranges
from mcmu_tf.supervision.totals import Totals

PriorsSource: TypeAlias = str | os.PathLike | pd.DataFrame | pl.DataFrame | Table | Mapping

_YEAR_NAME = r"(?i)(^|[ _])year$"
_CODE_NAME = r"(?i)(^|[ _])(code|fips|geoid)$"
_HIDDEN = r"^[<>≤≥]\s*\d+$|^\d+\s*\*+$"
_CLASS_HEADER = r"(?i)^(class|label|category)([ _]?(id|name))?$"
_INDEX = "(index)"


def read_priors(
    priors: PriorsSource,
    sets: pl.Series,
    *,
    set_column: str | None = None,
    rows_source: str = "the rows",
    noise: float = 0.0,
) -> Totals:
    """The table's totals, with sets and classes sorted by name.

    Every set in `sets` must have usable priors. Any other set is kept if it has them.
    """
    distinct = as_text(sets.unique()).drop_nulls().unique()
    limits.SETS.check(len(distinct), rows_source)
    wanted = distinct.sort().to_list()
    table = load_priors_table(priors)
    header = _find_set_column(table, wanted, set_column or sets.name)
    names = table.text(header)
    is_total = names.str.contains(TOTAL) | (names.str.contains(MAYBE_TOTAL) & ~among(names, wanted))
    names = names.set(is_total, None)
    _check_coverage(table, names, wanted, rows_source)
    grid = _read_grid(table, header, names, among(names, wanted))
    return as_totals(*without_totals(grid), wanted, noise)


def load_priors_table(priors: PriorsSource) -> Table:
    """The cells as given. Which of them are sets and classes depends on the rows."""
    if isinstance(priors, Table):
        return priors
    if isinstance(priors, str | os.PathLike):
        return read_table(priors, allow_total=True)
    if isinstance(priors, Mapping) and all(isinstance(row, Mapping) for row in priors.values()):
        classes = list(dict.fromkeys(name for row in priors.values() for name in row))
        rows = [[row.get(name, 0) for name in classes] for row in priors.values()]
        priors = pd.DataFrame(rows, [*priors], classes)
    if isinstance(priors, pd.DataFrame):
        frame: pd.DataFrame = priors.set_axis([str(name) for name in priors.columns], axis=1)
        if frame.index.nlevels == 1:
            frame = frame.rename_axis(_INDEX)
        return as_table(frame.reset_index(allow_duplicates=True), "the priors")
    if isinstance(priors, pl.DataFrame):
        return as_table(priors, "the priors")
    raise InputError(
        "Expected the priors as a file, a DataFrame or {set: {class: value}}. "
        f"Received a {type(priors).__name__} of another form."
    )


def _find_set_column(table: Table, wanted: list[str], name: str) -> str:
    """The column of that name, or else the one that holds most of the rows' sets."""
    if name and table.matches(name):
        return table.find(name)
    keys = {fold(text).lstrip("0") for text in wanted}

    def fitness(header: str) -> tuple[int, bool, bool]:
        texts = table.text(header).drop_nulls().unique()
        found = len(keys & {fold(text).lstrip("0") for text in texts})
        # A column that numbers the sets beats a default index. In two rows, 0 and 1 are shares.
        beats_index = _INDEX in table.frame and header != _INDEX and len(table) > 2
        are_keys = len(texts) == len(table) and texts.str.contains(r"^\d+$").all()
        is_numbering = are_keys or _counts_up(in_order(texts))
        return found, to_numbers(texts).has_nulls(), beats_index and is_numbering

    return max(table.frame.columns, key=fitness)


def _counts_up(texts: list[str]) -> bool:
    return any(texts == [str(start + i) for i in range(len(texts))] for start in (0, 1))


def _check_coverage(table: Table, names: pl.Series, wanted: list[str], rows_source: str) -> None:
    known = in_order(names.drop_nulls().unique())
    found = look_up(wanted, known)
    if unknown := [name for name in wanted if name not in found]:
        hint = zeros_hint(unknown, known)
        if len(look_up(unknown, table.frame.columns)) == len(wanted):
            hint = " The sets seem to be its columns: give each set a row instead."
        raise InputError(
            f"{table.source} has no priors for set {quoted(in_order(unknown))} of {rows_source}. "
            f"Its column {names.name!r} lists {quoted(known) or 'nothing'}. "
            f"Add the missing priors, or remove those rows.{hint}"
        )


def _read_grid(table: Table, set_header: str, names: pl.Series, is_wanted: pl.Series) -> Grid:
    headers = [name for name in table.frame.columns if name not in (set_header, _INDEX)]
    class_header = _find_class_column(table, headers, names)
    headers = [name for name in headers if name != class_header and _holds_values(table, name)]
    if class_header:
        return _from_long(table, class_header, headers, names, is_wanted)
    limits.check_priors(len(table), len(headers), table.source)
    if len(headers) < 2:
        raise InputError(
            f"{table.source} needs a column of numbers for each of at least 2 classes, or the "
            "columns set, class and value, with the set named on every row. "
            f"Its columns are {quoted(table.frame.columns)}."
        )
    if any(name.startswith(UNNAMED) for name in headers):
        raise InputError(f"{table.source} has a column of numbers with no header. Name its class.")
    values, variances = np.stack([_values(table, name, is_wanted) for name in headers], axis=-1)
    is_set = names.is_not_null().to_numpy() & (
        is_wanted.to_numpy() | np.isfinite(values).any(axis=1)
    )
    sets = names.filter(is_set).to_list()
    _refuse_repeats(sets, "set", table.source)
    return Grid(values[is_set], variances[is_set], sets, headers, table.source)


def _find_class_column(table: Table, headers: list[str], names: pl.Series) -> str | None:
    """In the long form, sets recur and one column tells a set's rows apart."""
    num_rows, num_sets = names.count(), names.drop_nulls().n_unique()
    candidates = []
    for header in headers:
        pairs = pl.DataFrame({"set": names, "class": table.text(header)}).drop_nulls()
        classes = pairs["class"].unique()
        is_named = bool(re.match(_CLASS_HEADER, header))
        is_words = 2 * to_numbers(classes).count() <= len(classes)
        is_few = 2 * len(classes) <= num_rows and 4 * num_rows >= 5 * num_sets
        is_code = is_few and len(headers) == 2 and classes.str.contains(r"^-?\d+$").all()
        if pairs.n_unique() > num_sets and (is_named or is_words or is_code):
            # Among codes, the classes are the column that never recurs within a set.
            candidates.append((not is_named, not is_words, -pairs.n_unique(), len(classes), header))
    return min(candidates)[-1] if candidates else None


def _holds_values(table: Table, header: str) -> bool:
    """False for columns that describe a set, such as its full name or its code."""
    texts = table.text(header)
    if header.startswith(UNNAMED) and _counts_up(texts.to_list()):
        return False
    if not to_numbers(texts).count():
        return is_missing(texts).all() or texts.str.contains(f"{_HIDDEN}|{SUPPRESSED}").any()
    # A name alone does not decide: "first year" and "id" (Indonesian) may be classes.
    texts = texts.filter(~is_missing(texts))
    if re.search(_YEAR_NAME, header):
        return not texts.str.contains(r"^(19|20)\d\d").all()
    if re.search(ID_NAME, header) or re.search(_CODE_NAME, header):
        return not _are_codes(texts, header, table.source)
    return True


def _are_codes(texts: pl.Series, header: str, source: str) -> bool:
    if not to_numbers(texts).has_nulls() and texts.str.contains(r"[.,%]").any():
        return False
    lengths = texts.str.len_chars().unique()
    is_long = len(lengths) == 1 and lengths[0] >= 5
    is_text = texts.str.contains(r"^0\d|\D").any()
    if is_long or is_text or texts.n_unique() == 1 or _counts_up(in_order(texts.unique())):
        return True
    raise InputError(
        f"{source}: column {header!r} could be a class or a code for the set. "
        "Rename it if it is a class, and remove it if not."
    )


def _values(table: Table, header: str, is_wanted: pl.Series) -> np.ndarray:
    """Two rows: the column's values, and the variances of their errors.

    A blank is NaN. An unreadable cell is an error in a wanted set, and infinite in another.
    """
    cells = table.cells(header)
    values = to_numbers(cells, table.sample.marks(header))
    is_unread = values.is_null() & ~is_missing(cells)
    variances = np.zeros(len(values))
    if len(rows := is_unread.arg_true()):
        middles, spreads = read_ranges(table.text(header)[rows], table.sample.marks(header))
        variances[rows.to_numpy()] = np.where(np.isnan(middles), 0, spreads)
        values = values.scatter(rows, pl.Series(middles).fill_nan(None))
        is_unread &= values.is_null()
    for row in (is_unread & is_wanted).arg_true().head(1):
        cell = table.text(header)[row]
        raise InputError(f"{table.place(row)}, column {header!r}: {cell!r} {number_fault(cell)}.")
    texts = table.text(header)
    is_dotted = texts.str.contains(".", literal=True)
    could_be_thousands = texts.filter(is_dotted).str.contains(r"^[1-9]\d{0,2}\.\d{3}$")
    if cells.dtype == pl.String and could_be_thousands.all() and (values > 100).any():
        for row in (is_dotted & (values < 100)).arg_true().head(1):
            cell = texts[row]
            raise InputError(
                f"{table.place(row)}, column {header!r}: {cell!r} {number_fault(cell)}."
            )
    return np.array([values.set(is_unread | values.is_infinite(), np.inf).to_numpy(), variances])


def _from_long(
    table: Table, class_header: str, headers: list[str], names: pl.Series, is_wanted: pl.Series
) -> Grid:
    headers = [name for name in headers if not re.match(TOTAL, name)] or headers
    if len(headers) != 1:
        raise InputError(
            f"{table.source} repeats its sets, with classes in column {class_header!r}, so it "
            f"needs exactly one column of values. Found {quoted(headers) or 'none'}."
        )
    labels, (values, variances) = table.text(class_header), _values(table, headers[0], is_wanted)
    lacks_set = table.text(names.name).is_null() & ~labels.str.contains(TOTAL)
    lacks_name = (lacks_set & pl.Series(np.isfinite(values))) | (is_wanted & labels.is_null())
    for row in lacks_name.arg_true().head(1):
        raise InputError(f"{table.place(row)} needs both a set and a class. Fill them in.")
    rows = pl.DataFrame({"set": names, "class": labels, "value": values, "variance": variances})
    rows = rows.drop_nulls()
    _refuse_repeats(rows["set"] + ", " + rows["class"], "set and class", table.source)
    sets, set_ids = np.unique(rows["set"].to_numpy(), return_inverse=True)
    classes, class_ids = np.unique(rows["class"].to_numpy(), return_inverse=True)
    _refuse_lookalikes(list(classes), table.source)
    limits.check_priors(len(sets), len(classes), table.source)
    grid = np.zeros((2, len(sets), len(classes)))
    grid[:, set_ids, class_ids] = rows["value", "variance"].to_numpy().T
    return Grid(grid[0], grid[1], list(sets), list(classes), table.source)


def _refuse_repeats(names: Iterable[str], noun: str, source: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{source} has a duplicate {noun}: {quoted(repeated)}. Keep one of each.")


def _refuse_lookalikes(classes: list[str], source: str) -> None:
    """A class typed another way on one row would become a class of its own."""
    keys = [fold(unicodedata.normalize("NFKC", name)).rstrip(".") for name in classes]
    counts = Counter(keys)
    if alike := [name for name, key in zip(classes, keys, strict=True) if counts[key] > 1]:
        raise InputError(f"{source} spells a class in several ways: {quoted(alike)}. Choose one.")
