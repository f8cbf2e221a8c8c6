"""A table of totals whose sets are known, and what can be told of its other columns."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.names import in_order
from mcmu_tf.io.schema import as_flag
from mcmu_tf.io.tables.cells import is_missing, to_numbers
from mcmu_tf.io.tables.columns import ID_NAME
from mcmu_tf.io.tables.reading import UNNAMED, Table
from mcmu_tf.io.totals.grid import TotalsRequest
from mcmu_tf.io.totals.headers import CODE_NAME, CONTEST_NAME, TOTAL_NAME, YEAR_NAME
from mcmu_tf.io.totals.values import ANNOTATED, HIDDEN, Cells, read_cells


@dataclass(frozen=True)
class Layout:
    """
    Attributes:
        headers: the table's columns, but for those that name the set.
        sets: each row's set, or null if it is a total or has none.
        lacks_set: which rows have none.
        sizes: how many of the user's rows are in each row's set.
        rows_key: the columns that name the set in the user's rows.
    """

    table: Table
    headers: list[str]
    sets: pl.Series
    lacks_set: pl.Series
    sizes: np.ndarray
    rows_key: list[str]
    request: TotalsRequest

    @cached_property
    def cells(self) -> dict[str, Cells]:
        return {name: read_cells(self.table, name, self.sizes > 0) for name in self.headers}

    def holds_values(self, header: str) -> bool:
        """False for columns that describe a set, such as its full name, its code or the year."""
        texts = self.table.text(header)
        if header.startswith(UNNAMED) and counts_up(texts.to_list()):
            return False
        # A name alone does not decide: "first year" and "id" (Indonesian) may be classes.
        texts = texts.filter(~is_missing(texts))
        if len(texts) and texts.str.contains(r"^(19|20)\d\d($|[-/Q ])").all():
            is_constant = len(texts) > 2 and texts.n_unique() == 1
            return not (is_constant or re.search(YEAR_NAME, header))
        if not self.cells[header].is_plain.any():
            return not _are_words(texts, self.cells[header])
        return not (self.is_named_as_code(header) and _are_codes(texts))

    def is_named_as_code(self, header: str) -> bool:
        if not (re.search(ID_NAME, header) or re.search(CODE_NAME, header)):
            return False
        texts = self.table.text(header).drop_nulls()
        return to_numbers(texts).has_nulls() or not texts.str.contains(r"[.,%]").any()

    def may_split(self, header: str) -> bool:
        """Whether the column's name suggests a part of the key, or a table within the table."""
        return self.request.rows_have(header) or bool(re.search(CONTEST_NAME, header))

    def refuse_repeats(self, names: pl.Series, rows: np.ndarray, noun: str) -> None:
        """`names` must differ in `rows`. Names the column that best tells the repeats apart."""
        names = names.filter(rows)
        if (repeated := names.filter(names.is_duplicated()).unique(maintain_order=True)).is_empty():
            return
        candidates = []
        for header in self.headers:
            texts = self.table.text(header).filter(rows)
            num_pairs = pl.DataFrame({"name": names, "part": texts}).n_unique()
            is_key = self.may_split(header) or 2 * texts.n_unique() <= len(texts)
            if num_pairs > names.n_unique() and (is_key or not self.holds_values(header)):
                rank = not self.may_split(header), not is_key, self.holds_values(header)
                candidates.append((*rank, -num_pairs, texts.n_unique(), header))
        remedy = "Keep one of each."
        if candidates:
            header = min(candidates)[-1]
            remedy = self.split_remedy(header, rows)
            texts = self.table.text(header).filter(rows)
            # Choosing a value that has one row in a set would leave that set one class.
            pairs = pl.DataFrame({"set": self.sets.filter(rows), "part": texts})
            if "class" in noun and pairs.is_unique().all():
                remedy = f"They differ in {header!r}. Add them up in the file."
            if "class" in noun and not (self.may_split(header) or self.request.schema.classes):
                values = texts.drop_nulls().unique(maintain_order=True)
                remedy += f" If {header!r} holds the classes, add {as_flag('classes', values)}."
        raise InputError(
            f"{self.table.source} has a duplicate {noun}: {quoted(repeated, 3)}. {remedy}"
        )

    def split_remedy(self, header: str, rows: np.ndarray) -> str:
        """For a column that gives a set several rows where one is expected."""
        if self.request.rows_have(header) and all(self.rows_key):
            flag = as_flag("set_column", [header, *self.rows_key])
            return f"The rows have {header!r} too, so add {flag}."
        counts = Counter(self.table.text(header).filter(rows).fill_null(""))
        values = sorted(counts, key=lambda text: (not re.search(TOTAL_NAME, text), -counts[text]))
        return (
            f"Column {header!r} holds {quoted(values)}. Choose one, as in "
            f"{self.request.schema.where_flag(header, values[0])}, or add them up in the file. If "
            "it is part of a set's name, the rows need it too, and --set_column must list it."
        )


def _are_words(texts: pl.Series, cells: Cells) -> bool:
    """Of cells that are no plain numbers. Codes such as 1A and 1B are not footnoted numbers."""
    are_lettered = texts.str.extract(r"^\d+([A-Za-z]+)$").drop_nulls().n_unique() > 1
    is_text = cells.fault or (len(texts) and not np.isfinite(cells.values).any())
    return bool(is_text or are_lettered) and not texts.str.contains(f"{HIDDEN}|{ANNOTATED}").any()


def _are_codes(texts: pl.Series) -> bool:
    lengths, distinct = texts.str.len_chars().unique(), texts.unique()
    is_long, is_text = len(lengths) == 1 and lengths[0] >= 5, texts.str.contains(r"^0\d|\D").any()
    return is_long or is_text or len(distinct) == 1 or counts_up(in_order(distinct))


def counts_up(texts: list[str]) -> bool:
    return any(texts == [str(start + i) for i in range(len(texts))] for start in (0, 1))
