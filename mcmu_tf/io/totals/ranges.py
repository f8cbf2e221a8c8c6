"""Cells of a table of totals that hide their number: `<5`, `10-50`, `>100` and `*`."""

import numpy as np
import polars as pl

from mcmu_tf.io.tables.cells import Marks, to_numbers

SUPPRESSED = r"(?i)^(\*+|suppressed)$"

_NUMBER = r"\d[\d.,]*"
_BOUND = rf"^(?<sign>[<>]=?|[≤≥])\s*(?<number>{_NUMBER})\s*(?<unit>%?)$"
_RANGE = rf"^(?<low>{_NUMBER})\s*%?\s*(?:[-–—]|to)\s*(?<high>{_NUMBER})\s*(?<unit>%?)$"


def read_ranges(texts: pl.Series, marks: Marks) -> tuple[np.ndarray, np.ndarray]:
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
    is_suppressed = texts.str.contains(SUPPRESSED).fill_null(False).to_numpy()
    low = np.select([is_suppressed | is_below, is_above], [0, number + step * (sign == ">")], low)
    high = np.select(
        [is_suppressed | is_above, is_below], [np.inf, number - step * (sign == "<")], high
    )
    values = np.where(high >= low, np.where(np.isinf(high), low, (low + high) / 2), np.nan)
    unit = np.where(is_percent, 0.01, 1)
    return unit * values, unit**2 * ((high - low + step) ** 2 - step) / 12
