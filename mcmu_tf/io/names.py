"""Matches the names of sets, classes and labels as people write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.tables.cells import as_text

TOTAL = r"(?i)^(grand[ _]?|sub[ -]?)?(totals?|sum):?$"


def match_names(values: pl.Series, names: Sequence[str], *, noun: str, source: str) -> np.ndarray:
    """Each value's int32 index in `names`: exact, or else ignoring case and spaces.

    `noun` says what a value is ("set"), and `source` where the values come from.
    """
    texts = as_text(values)
    if texts.has_nulls():
        raise InputError(
            f"{source}: the {noun} is empty in {texts.null_count():,} of {len(texts):,} rows, "
            f"first in row {texts.is_null().arg_true()[0] + 1:,} below the header. "
            "Fill it in, or remove those rows if they hold units, totals or notes."
        )
    distinct = texts.unique().sort().to_list()
    indices = look_up(distinct, names)
    if unknown := [text for text in distinct if text not in indices]:
        raise InputError(
            f"{source}: unknown {noun} {quoted(unknown)}. Expected one of {quoted(names)}."
            + zeros_hint(unknown, names)
        )
    if texts.is_empty():
        return np.zeros(0, np.int32)
    return texts.replace_strict(indices, return_dtype=pl.Int32).to_numpy(writable=True)


def look_up(texts: Iterable[str], names: Sequence[str]) -> dict[str, int]:
    """The index in `names` of each text that matches just one of them."""
    exact = {name: i for i, name in enumerate(names)}
    keys = [fold(name) for name in names]
    counts = Counter(keys)
    loose = {key: i for i, key in enumerate(keys) if counts[key] == 1}
    found = {text: exact[text] if text in exact else loose.get(fold(text)) for text in texts}
    return {text: i for text, i in found.items() if i is not None}


def among(names: pl.Series, wanted: list[str]) -> pl.Series:
    """Which of `names` match one of `wanted`."""
    distinct = names.drop_nulls().unique().to_list()
    return names.is_in([distinct[i] for i in look_up(wanted, distinct).values()]).fill_null(False)


def fold(name: str) -> str:
    """A name without its case and spaces. 7.0 is 7, as a column of floats is exported."""
    key = "".join(unicodedata.normalize("NFC", name).casefold().split())
    return re.sub(r"^(-?\d+)\.0$", r"\1", key)


def zeros_hint(unknown: Iterable[str], names: Iterable[str]) -> str:
    """A sentence for a message, if a spreadsheet seems to have turned 007 into 7."""
    bare = {fold(name).lstrip("0"): name for name in names}
    for text in unknown:
        if (name := bare.get(fold(text).lstrip("0"))) and fold(name) != fold(text):
            return f" {text!r} and {name!r} differ only in leading zeros: save both as text."
    return ""


def in_order(names: Iterable[str]) -> list[str]:
    """Sorts names, by value if all are integers."""
    ordered = sorted(names, key=lambda name: (name.casefold(), name))
    if all(re.fullmatch(r"-?[0-9]{1,99}", name) for name in ordered):
        ordered.sort(key=int)
    return ordered
