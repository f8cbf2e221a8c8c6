"""Reads a file of totals that may end in notes, such as `Source: Census Bureau`."""

import csv
import dataclasses
import io
import tempfile
from contextlib import suppress
from pathlib import Path

from mcmu_tf.errors import InputError
from mcmu_tf.io.schema import encoding_of
from mcmu_tf.io.tables.reading import Table, read_table
from mcmu_tf.io.tables.sheets import TextFile, open_text


def read_above_footer(path: Path, encoding: str) -> Table:
    try:
        return read_table(path, encoding, allow_total=True)
    except InputError:
        # If a footer was not the cause, the first message still says what is.
        with suppress(InputError, OSError, ValueError, csv.Error):
            return _read_shortened(TextFile(path, encoding_of(path, encoding)))
        raise


def _read_shortened(file: TextFile) -> Table:
    """Reads a copy without the footer. Messages still name the user's file and its lines."""
    sheet = open_text(file)
    with io.TextIOWrapper(file.open(), file.encoding, newline="") as text:
        lines = text.readlines()
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, file.path.name.lower().removesuffix(".gz"))
        copy.write_bytes("".join(lines[: _table_length(lines, sheet.separator)]).encode())
        table = read_table(copy, allow_total=True)
    return dataclasses.replace(table, source=sheet.source, locate=sheet.locate)


def _table_length(lines: list[str], separator: str) -> int:
    """How many lines come before the closing notes, each of which is one cell of words."""
    reader = csv.reader(lines, delimiter=separator, strict=True)
    records = [(cells, reader.line_num) for cells in reader if any(map(str.strip, cells))]
    first_cells = {cells[0] for cells, _ in records if len(cells) > 1}
    for cells, last_line in reversed(records):
        # A row that was cut off starts as others do. To skip it would make its count 0.
        is_cut_off = any(cell.startswith(cells[0]) for cell in first_cells)
        if len(cells) > 1 or is_cut_off or not any(map(str.isalpha, cells[0])):
            return last_line
    return len(lines)
