"""Matches the names of sets, classes and labels as people write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import polars as pl

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.tables.cells import as_text

TOTAL = r"(?i)^(grand[ _]?|sub[ -]?)?(totals?|sum):?$"
GRAND_TOTAL = r"(?i)^(grand[ _]?)?totals?:?$"
KEY_SEPARATOR = "|"


def match_names(
    values: pl.Series, names: Sequence[str], *, noun: str, source: str, allow_unknown: bool = False
) -> np.ndarray:
    """Each value's int32 index in `names`, as `look_up` finds it; −1 for an allowed unknown.

    `noun` says what a value is ("set"), and `source` where the values come from.
    """
    texts = as_text(values)
    if texts.has_nulls() and not allow_unknown:
        raise InputError(
            f"{source}: the {noun} is empty in {texts.null_count():,} of {len(texts):,} rows, "
            f"first in row {texts.is_null().arg_true()[0] + 1:,} below the header. "
            "Fill it in, or remove those rows if they hold units, totals or notes."
        )
    distinct = texts.drop_nulls().unique().sort().to_list()
    indices = look_up(distinct, names)
    if not allow_unknown and (unknown := [text for text in distinct if text not in indices]):
        raise InputError(
            f"{source}: unknown {noun} {quoted(unknown)}. Expected one of {quoted(names)}."
            + zeros_hint(unknown, names)
        )
    if not indices:
        return np.full(len(texts), -1, np.int32)
    return texts.replace_strict(indices, default=-1, return_dtype=pl.Int32).to_numpy(writable=True)


def look_up(texts: Iterable[str], names: Sequence[str]) -> dict[str, int]:
    """The index in `names` of each text that matches just one of them.

    A match is exact, or else ignores case and spaces. Failing that, and only if it is one to one,
    it ignores leading zeros, or a prefix that one side puts before all its numbers.
    """
    texts = list(texts)
    exact, loose = {name: i for i, name in enumerate(names)}, _index_by(fold, names)
    matches = {text: exact[text] if text in exact else loose.get(fold(text)) for text in texts}
    found = {text: i for text, i in matches.items() if i is not None}
    if len(found) < len(matches):
        found = _one_to_one(_without_zeros, texts, names) | found
    if found or "0" in exact:  # numbers from 0 are positions, and not ids
        return found
    found = _one_to_one(lambda name: _split_id(name)[1], texts, names)
    prefixes = {(_split_id(text)[0], _split_id(names[i])[0]) for text, i in found.items()}
    return found if len(prefixes) == 1 and "" in prefixes.pop() else {}


def _index_by(key: Callable[[str], str], names: Sequence[str]) -> dict[str, int]:
    """Of the keys that only one name has."""
    keys = [key(name) for name in names]
    counts = Counter(keys)
    return {key: i for i, key in enumerate(keys) if counts[key] == 1}


def _one_to_one(
    key: Callable[[str], str], texts: list[str], names: Sequence[str]
) -> dict[str, int]:
    known = _index_by(key, names)
    return {texts[i]: known[each] for each, i in _index_by(key, texts).items() if each in known}


def _without_zeros(name: str) -> str:
    return KEY_SEPARATOR.join(
        re.sub(r"^0+(?=\d+$)", "", fold(p)) for p in name.split(KEY_SEPARATOR)
    )


def _split_id(name: str) -> tuple[str, str]:
    """`1400000US0107` as its prefix and the number 107. Other names have no prefix."""
    match = re.fullmatch(r"(.*[^\W\d][-_:]?)0*(\d+)", fold(name))
    return (match[1], match[2]) if match else ("", _without_zeros(name))


def join_key(parts: Sequence[pl.Series]) -> pl.Series:
    """One name for each row from several columns, such as `Alder|Ward 1` in `county|ward`."""
    if len(parts) == 1:
        return parts[0]
    joined = pl.select(pl.concat_str([p.cast(pl.String) for p in parts], separator=KEY_SEPARATOR))
    return joined.to_series().alias(KEY_SEPARATOR.join(part.name for part in parts))


def among(names: pl.Series, wanted: list[str]) -> pl.Series:
    """Which of `names` match one of `wanted`."""
    distinct = names.drop_nulls().unique().to_list()
    return names.is_in([distinct[i] for i in look_up(wanted, distinct).values()]).fill_null(False)


def fold(name: str) -> str:
    """A name without its case and spaces. 7.0 is 7, as a column of floats is exported."""
    key = "".join(unicodedata.normalize("NFC", name).casefold().split())
    return re.sub(r"^(-?\d+)\.0$", r"\1", key)


def zeros_hint(unknown: Iterable[str], names: Iterable[str]) -> str:
    """A sentence for a message, if 007 cannot be matched to 7 because that has another match."""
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
