"""The cells of a table of totals: numbers, which may have footnotes, be ranges or be hidden."""

from typing import NamedTuple

import numpy as np
import polars as pl

from mcmu_tf.io.tables.cells import Marks, is_missing, to_numbers
from mcmu_tf.io.tables.columns import number_fault
from mcmu_tf.io.tables.reading import Table

HIDDEN = r"(?i)^([<>≤≥]\s*\d+|\d*\s*\*+|suppressed)$"  # forms that no name or code has
ANNOTATED = r"^\d[\d.,]*\s*(\(\d|±|\+/-)"  # a count, and then its share or its error

_SUPPRESSED = r"(?i)^(\*+|suppressed|redacted|withheld|:( ?[a-z]{1,3})?|[cx]|[\[(][cdsx][\])])$"
# Not k, m or bn, which multiply, nor i, l or o, which may be mistyped digits.
_FOOTNOTE = r"(?i)([\d%])\s*([\[(]([a-z]{1,3}|\d)[\])]|[a-hjp-z][a-hjp-z]{0,2}|n|[†‡])$"
_NUMBER = r"\d[\d.,]*"
_BOUND = rf"^(?<sign>[<>]=?|[≤≥])\s*(?<number>{_NUMBER})\s*(?<unit>%?)$"
_RANGE = rf"^(?<low>{_NUMBER})\s*%?\s*(?:[-–—]|to)\s*(?<high>{_NUMBER})\s*(?<unit>%?)$"


class Cells(NamedTuple):
    """A column's values: NaN for a blank, and infinite for a cell that cannot be read."""

    values: np.ndarray
    variances: np.ndarray  # of the values' errors
    is_plain: np.ndarray  # which cells are just a number
    fault: str  # the message for the first unreadable cell that is needed


def read_cells(table: Table, header: str, is_needed: np.ndarray) -> Cells:
    cells, texts, marks = table.cells(header), table.text(header), table.sample.marks(header)
    if cells.dtype == pl.String:  # a raised footnote would be read as one more digit
        cells = cells.str.replace(r"(\d)[¹²³⁰⁴-⁹]+\s*$", "$1")
    values = to_numbers(cells, marks).to_numpy(writable=True)
    variances, is_plain = np.zeros(len(values)), ~np.isnan(values)
    if len(rows := np.flatnonzero(~is_plain & ~is_missing(cells).to_numpy())):
        is_plain[rows] = to_numbers(texts[rows]).is_not_null()  # though its mark is in doubt
        bare = texts[rows].str.replace(_FOOTNOTE, "$1")
        if is_plain.any():  # on every cell, a star may be a rating or a bound
            bare = bare.str.replace(r"(\d)\s*\*+$", "$1")
        noted, (middles, spreads) = to_numbers(bare, marks).to_numpy(), _read_ranges(bare, marks)
        values[rows] = np.nan_to_num(np.fmin(noted, middles), nan=np.inf)
        variances[rows] = np.where(np.isnan(middles), 0, spreads)
    is_dotted = texts.str.contains(".", literal=True).fill_null(False)
    could_be_thousands = texts.filter(is_dotted).str.contains(r"^[1-9]\d{0,2}\.\d{3}$").all()
    if cells.dtype == pl.String and could_be_thousands and (values[is_plain] > 100).any():
        values[is_dotted.to_numpy() & (values < 100)] = np.inf
    for row in np.flatnonzero(np.isinf(values) & is_needed)[:1].tolist():
        fault = f"{table.place(row)}, column {header!r}: {texts[row]!r} {number_fault(texts[row])}."
        return Cells(values, variances, is_plain, fault)
    return Cells(values, variances, is_plain, "")


def _read_ranges(texts: pl.Series, marks: Marks) -> tuple[np.ndarray, np.ndarray]:
    """A value and its error's variance for each cell; NaN for a cell of no such form.

    Any number in a range is taken to be as likely as any other. A cell with no upper bound gets
    its lowest value, and an infinite variance.
    """
    bound, span = (texts.str.extract_groups(form).struct for form in (_BOUND, _RANGE))

    def numbers(cells: pl.Series) -> np.ndarray:
        return to_numbers(cells, marks).to_numpy()

    number, sign = numbers(bound["number"]), bound["sign"].fill_null("").to_numpy()
    low, high = numbers(span["low"]), numbers(span["high"])
    is_percent = ((bound["unit"] == "%") | (span["unit"] == "%")).fill_null(False).to_numpy()
    # Counts are whole numbers, so that <5 is 0 to 4. But no count is written <1.
    step = ~is_percent & (number != 1) & (np.nansum([number % 1, low % 1, high % 1], axis=0) == 0)
    is_below, is_above = np.isin(sign, ["<", "<=", "≤"]), np.isin(sign, [">", ">=", "≥"])
    is_suppressed = texts.str.contains(_SUPPRESSED).fill_null(False).to_numpy()
    low = np.select([is_suppressed | is_below, is_above], [0, number + step * (sign == ">")], low)
    high = np.select(
        [is_suppressed | is_above, is_below], [np.inf, number - step * (sign == "<")], high
    )
    values = np.where(high >= low, np.where(np.isinf(high), low, (low + high) / 2), np.nan)
    unit = np.where(is_percent, 0.01, 1)
    return unit * values, unit**2 * ((high - low + step) ** 2 - step) / 12
