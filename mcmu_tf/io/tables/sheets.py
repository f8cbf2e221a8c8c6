"""Finds the table in a text file or a workbook, among titles, notes and empty rows."""

import codecs
import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice, takewhile
from pathlib import Path

import fastexcel
import polars as pl
import pyarrow as pa
import pyarrow.csv

from mcmu_tf.errors import InputError

GZIP = ".gz"

_TOP_ROWS = 200  # enough to tell the separator and the header
_BLOCK_BYTES = 1 << 22
_SEPARATORS = "\t;,|"  # a tie goes to the earlier: commas also stand inside numbers
_NOTE_MARK = r"^[*†‡#(\[]|: "
_WORDS_IN_A_NAME = 2  # so few may be the first cell of a row, whatever the other rows hold

logging.getLogger("fastexcel.types.dtype").setLevel(logging.ERROR)  # it warns of empty columns


@dataclass(frozen=True)
class Sheet:
    """A table as stored. `locate` names the place of the i-th row that is not empty."""

    source: str
    header: Sequence[str]
    batches: Iterator[pl.DataFrame]
    locate: Callable[[int], str] = lambda row: f"row {row + 1}"
    separator: str = ""


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    may_end_in_notes: bool = False

    def open(self) -> pa.NativeFile:
        is_packed = self.path.suffix.lower() == GZIP
        return pa.input_stream(pa.OSFile(str(self.path)), "gzip" if is_packed else None)


def open_text(file: TextFile) -> Sheet:
    path, separator = file.path, _find_separator(file)
    top = list(islice(_records(file, separator), _TOP_ROWS))
    if not top:
        raise InputError(f"{path} is empty. Export it again, with a header and rows.")
    at = _find_header([cells for *_, cells in top])
    header_index, _, header = top[at]
    width = _find_width(header, [cells for *_, cells in top[at + 1 :]])

    def locate(row: int) -> str:
        lines = (line for _, line, _ in _records(file, separator))
        return f"line {next(islice(lines, at + 1 + row, None), '?')}"

    batches = _text_batches(file, separator, header_index, width)
    header = (header + [""] * width)[:width]
    return Sheet(str(path), header, batches if top[at + 1 :] else iter(()), locate, separator)


def open_workbook(path: Path) -> Sheet:
    """Opens the first visible sheet that has more than one column."""
    book = fastexcel.read_excel(path.read_bytes())
    load = partial(book.load_sheet, header_row=None, whitespace_as_null=True)
    for name in [*book.sheet_names, book.sheet_names[0]]:
        sheet = load(name, skip_rows=0, dtypes="string")
        if sheet.visible == "visible" and min(sheet.width, sheet.height) > 1:
            break
    texts = sheet.to_polars()
    if texts.is_empty():
        raise InputError(f"{path} is empty. Export it again, with a header and rows.")
    filled = texts.select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_true()
    top = texts[filled[:_TOP_ROWS]].fill_null("").rows()
    at = _find_header(top)
    # Read again from below the header, so that numbers and dates keep their types.
    body = [
        load(name, skip_rows=row, schema_sample_rows=None).to_polars()
        for row in filled[at + 1 :][:1]
    ]
    source = f"{path} (sheet {name!r})" if len(book.sheet_names) > 1 else str(path)
    return Sheet(source, top[at], iter(body), lambda row: f"row {filled[at + 1 + row] + 1}")


def _find_header(rows: Sequence[Sequence[str]]) -> int:
    """The first row that names every column in use. The corner may be blank."""
    filled = [{i for i, cell in enumerate(row) if cell.strip()} for row in rows]
    counts = Counter(i for columns in filled for i in columns)
    in_use = {i for i, count in counts.items() if 2 * count >= len(rows)} or set(counts)
    needed = in_use - {min(in_use, default=0)} if len(in_use) > 2 else in_use
    at = next((i for i, columns in enumerate(filled) if needed <= columns), 0)
    # Numbers just below a row of words are data, under a header with a name left out.
    is_wide_above = at > 0 and 2 * len(filled[at - 1]) >= len(in_use)
    if is_wide_above and any(map(_is_number, rows[at])) and not any(map(_is_number, rows[at - 1])):
        return at - 1
    return at


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*[-+]?\d[\d.,]*%?\s*", cell))


def _find_separator(file: TextFile) -> str:
    """The separator that cuts the most lines into the same number of cells."""

    def agreement(separator: str) -> int:
        records = islice(_records(file, separator), _TOP_ROWS)
        widths: Counter[int] = Counter()
        try:
            widths.update(len(cells) for *_, cells in records)
        except InputError:  # under the wrong separator, a quote may seem never to close
            return 0
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
        return count if width > 1 else 0

    scores = {separator: agreement(separator) for separator in _SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] else "\t" if ".tsv" in file.path.name.lower() else ","


def _find_width(header: list[str], rows: list[list[str]]) -> int:
    """Cells in a row: the header's number, unless only one of the two has trailing separators."""
    width = Counter(map(len, rows or [header])).most_common(1)[0][0]
    overhang = [cell for row in [header, *rows] for cell in row[min(width, len(header)) :]]
    return len(header) if any(map(str.strip, overhang)) else width


def _records(
    file: TextFile, separator: str, strict: bool = False
) -> Iterator[tuple[int, int, list[str]]]:
    """The index, first line and cells of each record that is not empty. Slow but exact."""
    is_utf8 = codecs.lookup(file.encoding).name == "utf-8"
    with io.TextIOWrapper(
        file.open(), "utf-8-sig" if is_utf8 else file.encoding, newline=""
    ) as text:
        reader = csv.reader(text, delimiter=separator, strict=strict)
        line = 1
        try:
            for index, cells in enumerate(reader):
                is_hint = index == 0 and bool(cells) and cells[0].lower().startswith("sep=")
                if any(map(str.strip, cells)) and not is_hint:
                    yield index, line, cells
                line = reader.line_num + 1
        except csv.Error:
            raise InputError(
                f'{file.path}, line {line}: a cell opens with " and does not close with one. '
                'Close it, and write a quote inside a cell as "".'
            ) from None


def _text_batches(
    file: TextFile, separator: str, header_index: int, width: int
) -> Iterator[pl.DataFrame]:
    closing_notes = cache(partial(_closing_notes, file, separator))

    def skip_or_fail(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(f' \t"{separator}'):
            return "skip"
        with suppress(InputError, UnicodeError, csv.Error):  # pyarrow would only print them
            if next(csv.reader([row.text], delimiter=separator)) in closing_notes():
                return "skip"
        return "error"

    names = [str(i) for i in range(width)]
    last_cell = None
    try:
        with file.open() as stream:
            for batch in pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    column_names=names,
                    skip_rows_after_names=header_index + 1,
                    block_size=_BLOCK_BYTES,
                    use_threads=False,
                    encoding=file.encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, newlines_in_values=True, invalid_row_handler=skip_or_fail
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            ):
                if len(batch):
                    last_cell = batch[-1][-1].as_py()
                    yield pl.DataFrame(batch)
    except pa.ArrowInvalid:
        _check_records(file, separator, header_index, width)
        raise
    if last_cell and "\n" in last_cell:  # an open quote may have swallowed the rest
        _check_records(file, separator, header_index, width)


def _closing_notes(file: TextFile, separator: str) -> list[list[str]]:
    """The last records that are one cell of words, such as `Source: Census Bureau`."""
    if not file.may_end_in_notes:
        return []
    rows = [cells for *_, cells in _records(file, separator, strict=True)]
    first_cells = {cells[0].strip() for cells in rows if len(cells) > 1}
    most_words = max([_WORDS_IN_A_NAME, *(len(cell.split()) for cell in first_cells)])

    def is_note(cells: list[str]) -> bool:
        text = cells[0].strip()
        if len(cells) > 1 or not any(map(str.isalpha, text)):
            return False
        # To skip a row that was cut off, or has another separator, would make its count 0.
        start = re.split(f"[{_SEPARATORS}]", text)[0].strip()
        if start in first_cells or any(cell.startswith(text) for cell in first_cells):
            return False
        return bool(re.search(_NOTE_MARK, text)) or len(text.split()) > most_words

    return list(takewhile(is_note, reversed(rows)))


def _check_records(file: TextFile, separator: str, header_index: int, width: int) -> None:
    notes = _closing_notes(file, separator)
    for index, line, cells in _records(file, separator, strict=True):
        if index > header_index and len(cells) != width and cells not in notes:
            raise InputError(
                f"{file.path}, line {line}: expected {width} cells but found {len(cells)}, in "
                f"{separator.join(cells)[:60]!r}. Remove notes and cut-off rows. Put a cell that "
                f"holds {separator!r} in quotes, with no space before them."
            )
