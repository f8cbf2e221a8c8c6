"""Turns a column of cells into names, numbers or dates. A cell that is not one becomes null."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

_MISSING = (
    r"(?i)^(n/?a|n\.a\.|<na>|-?nan|nat|null|none|nil|missing|\\N|\?|\.{1,3}|[-–—]{1,3}"
    r"|#(n/a|na|div/0!|value!|ref!|num!|null!|name\?))$"
)

_CELLS_FOR_PYTHON = 50  # it searches so few in less time than polars takes to start
_FEW_CELLS = 1000  # not worth the search for repeats

# By decimal mark: digits with or without groups of thousands (or of lakhs).
_NUMBER = {
    ".": r"^[-+]?(\d*|[1-9]\d{0,2}(,\d\d)*([, ']\d{3})+)(\.\d*)?([eE][-+]?\d+)?$",
    ",": r"^[-+]?(\d*|[1-9]\d{0,2}([. ']\d{3})+)(,\d+)?([eE][-+]?\d+)?$",
}
_EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"

_TIME = r"(?:(?:T|,? +)(?<time>\d\d?:\d\d.*))?$"
_DAY_OR_MONTH = r"^(?<a>\d\d?)[-/](?<b>\d\d?)[-/](?<year>\d{4})" + _TIME
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y"),
    *("%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"),
)
_TIME_FORMATS = (
    *("", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %H:%M%#z"),
    *(" %I:%M:%S %p", " %I:%M %p"),
)
DATE_LIKE = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[- ]MONTH[- ]\d{2,4}|MONTH \d\d?,? \d{4})"
).replace("MONTH", "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*") + _TIME


def any_matches(texts: pl.Series, pattern: str) -> bool:
    """Whether some cell has the pattern, which both Python and polars must be able to read."""
    if len(texts) <= _CELLS_FOR_PYTHON:
        return any(text is not None and re.search(pattern, text) for text in texts.to_list())
    return texts.str.contains(pattern).any()


def tidy(texts: pl.Series) -> pl.Series:
    """Text in NFC without the spaces around it, and null if that leaves nothing."""
    # Most columns are tidy already, and printable Latin letters are always in NFC.
    if not any_matches(texts, r"^ | $|^$|[^ -~\xa1-\u02ff]"):
        return texts
    texts = texts.str.replace(r'^ +"(.*)" *$', "$1")  # a space before a quote hides it from parsers
    return texts.str.normalize("NFC").str.strip_chars().str.strip_chars("\0").replace("", None)


def as_text(cells: pl.Series) -> pl.Series:
    """Cells of any type as names: 7.0 is "7", and NaN is null."""
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if cells.dtype == pl.Datetime:
        return as_iso(to_dates(cells))
    return tidy(cells.cast(pl.String))


def is_missing(cells: pl.Series) -> pl.Series:
    """Which cells are empty, or hold a usual marker for a missing number or date."""
    if cells.dtype == pl.String:
        return cells.str.contains(_MISSING).fill_null(True)
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_null()


@dataclass(frozen=True)
class Marks:
    """What tells whether 1.234 and 1,234 are near one or near a thousand."""

    point: bool = False  # a decimal point is in use
    comma: bool = False  # a decimal comma is in use
    thousands_point: bool = False

    @classmethod
    def seen_in(cls, texts: pl.Series) -> Self:
        texts = _bare(texts.filter(texts.str.contains("[.,]")))
        texts = texts.filter(texts.str.contains(r"\d"))
        point, comma = (texts.str.contains(_NUMBER[mark]) for mark in ".,")
        only_comma = texts.filter(comma & ~point)
        return cls(
            (point & ~comma).any(), len(only_comma) > 0, only_comma.str.contains(r"\.").any()
        )


def to_numbers(cells: pl.Series, marks: Marks | None = None) -> pl.Series:
    """Float64 values. With `marks`, a number that they leave in doubt is null too."""
    if cells.dtype.is_numeric():
        values = cells.cast(pl.Float64)
        return values.fill_nan(None) if values.is_nan().any() else values
    texts = cells.cast(pl.String)
    if marks is None or (marks.point and not marks.comma):
        plain = texts.cast(pl.Float64, strict=False)
        if plain.null_count() == texts.null_count():
            return plain.fill_nan(None)
        rest = (plain.is_null() & texts.is_not_null()).arg_true()
        return plain.scatter(rest, _spelled_numbers(texts[rest], marks)).fill_nan(None)
    if texts.cast(pl.Int64, strict=False).null_count() == texts.null_count():
        return texts.cast(pl.Float64)
    return _spelled_numbers(texts, marks)


def _spelled_numbers(texts: pl.Series, marks: Marks | None) -> pl.Series:
    bare = pl.col("bare")
    point, comma = (
        pl.when(bare.str.contains(_NUMBER[mark]))
        .then(bare.str.replace_many([group, " ", "'", mark], ["", "", "", "."]))
        .cast(pl.Float64, strict=False)
        for mark, group in (".,", ",.")
    )
    either_way = bare.str.contains(_EITHER_WAY)
    if marks is None:
        value = pl.coalesce(point, comma)
    elif marks.point == marks.comma:
        value = pl.when(~either_way).then(pl.coalesce(point, comma))
    elif marks.point:
        value = point
    else:
        value = pl.when(~either_way | bare.str.contains(",") | marks.thousands_point).then(comma)
    value = pl.when(pl.col("text").str.ends_with("%")).then(value / 100).otherwise(value)
    return pl.DataFrame({"text": texts, "bare": _bare(texts)}).select(value).to_series()


def _bare(texts: pl.Series) -> pl.Series:
    """Numbers without currency and percent signs, and with a plain minus in front."""
    if not texts.str.contains(r"[^0-9.,-]|-$").any():
        return texts
    texts = texts.str.normalize("NFKC").str.replace_many(["−", "–", "\u2019"], ["-", "-", "'"])
    texts = texts.str.replace_all(r" ?\p{Sc} ?| ?%$", "")
    return texts.str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2")


def day_first(cells: pl.Series) -> bool | None:
    """Whether dates like 31/01/2024 put the day first, or None if no cell shows it."""
    if cells.dtype != pl.String or not any_matches(cells, r"^\d\d?[-/]"):
        return None
    parts = cells.unique().str.extract_groups(_DAY_OR_MONTH)
    first, second = ((parts.struct[field].cast(int, strict=False) > 12).sum() for field in "ab")
    return first > second if first or second else None


def to_dates(cells: pl.Series, is_day_first: bool | None = None) -> pl.Series:
    """Times in UTC. Dates like 01/02/2024 are read only if their order is given."""
    if cells.dtype == pl.Datetime or cells.dtype == pl.Date:
        return cells.cast(pl.Datetime("ms"))
    texts = cells.cast(pl.String)
    if texts.str.contains(r"^[1-9]\d{3}-\d\d-\d\d$").all():  # the usual form, much more quickly
        return texts.str.to_datetime("%Y-%m-%d", time_unit="ms", strict=False).alias("date")
    distinct = texts.unique().drop_nulls()
    distinct = distinct.filter(distinct.str.contains(DATE_LIKE))
    orders = {True: ["%d/%m/%Y", "%d-%m-%Y"], False: ["%m/%d/%Y", "%m-%d-%Y"], None: []}
    dates = _parse_dates(distinct, [*_DATE_FORMATS, *orders[is_day_first]])
    known = pl.DataFrame({"text": distinct, "date": dates})
    return texts.to_frame("text").join(known, "text", "left", maintain_order="left")["date"]


def _parse_dates(texts: pl.Series, formats: list[str]) -> pl.Series:
    texts = texts.str.replace(r"(\d)(?:T|, )(\d\d?:)", "$1 $2").str.replace(r" ?(Z|UTC)$", "")
    dates = pl.repeat(None, len(texts), dtype=pl.Datetime("ms"), eager=True)
    for form in (date + time for date in formats for time in _TIME_FORMATS):
        rest = dates.is_null().arg_true()
        if rest.is_empty():
            break
        found = texts[rest].str.to_datetime(form, time_unit="ms", strict=False, cache=False)
        found = found.cast(pl.Datetime("ms"))
        # A two-digit year would be read as one of the first century.
        dates.scatter(rest, found.set(found.dt.year() < 1000, None))
    return dates


def as_iso(dates: pl.Series) -> pl.Series:
    """`YYYY-MM-DDTHH:MM:SS`, or only the date at midnight."""
    distinct = dates.unique() if len(dates) > _FEW_CELLS else dates
    texts = distinct.dt.to_string("%Y-%m-%dT%H:%M:%S").str.strip_suffix("T00:00:00").alias("text")
    if distinct is dates:
        return texts
    known = pl.DataFrame({"date": distinct, "text": texts})
    return dates.to_frame("date").join(known, "date", "left", maintain_order="left")["text"]


def needs_float64(values: np.ndarray) -> bool:
    """Whether float32 would merge different values in many rows, as it does ten-digit codes."""
    distinct, counts = np.unique(values, return_counts=True)
    rounded = distinct.astype(np.float32)
    starts = np.flatnonzero(np.r_[True, rounded[1:] != rounded[:-1]])
    if len(starts) >= len(distinct):
        return False
    merged_rows = np.add.reduceat(counts, starts) - np.maximum.reduceat(counts, starts)
    return bool(merged_rows.max() >= max(5, len(values) / 500))
