import datetime
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from mcmu_tf.errors import InputError
from mcmu_tf.io.tables import reading, sheets
from mcmu_tf.io.tables.reading import as_table, read_chunks, read_table

CLEAN = "set,city,x\n007,Zürich,1.5\nNA,,2\n"
CELLS = {"set": ["007", "NA"], "city": ["Zürich", None], "x": ["1.5", "2"]}


def saved(folder, text, name="rows.csv"):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",\n", "\n  \n")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        CLEAN.replace("ü", "u\u0308"),
        CLEAN.replace(",Zürich", ', "Zürich"'),
        CLEAN.replace("x\n", "x,\n"),
        CLEAN + ",,\n,,\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        "\n\nSurvey, 2024\n\nBy,me\n\n" + CLEAN,
        '"A title\non two lines",,\n,,\n' + CLEAN,
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_cells(tmp_path, text):
    assert read_table(saved(tmp_path, text)).frame.to_dict(as_series=False) == CELLS


def test_paths_are_literal_and_suffixes_have_any_case(tmp_path):
    assert len(read_table(saved(tmp_path, CLEAN, "rows [1]*.TXT"))) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,b", "no rows"),
        ("x\n1,5\n2,5\n", "line 2: expected 1 cells but found 2"),
        ("a,b,a\n1,2,3\n", "more than one column named 'a'"),
        ("a,b\n1,2\n\n3\n4,5\n", "line 4: expected 2 cells but found 1"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: expected 2 cells but found 3"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: expected 2 cells but found 3"),
        ('a,b\n1,2\n3,"x\n4,5\n', 'line 3: a cell opens with "'),
        ("a,b\nx,2\ny,3\nTotal,5\n", "line 4 is a 'Total' row"),
        (CLEAN.encode("latin-1"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"a,b\n" + b"1,2\n" * 9000 + b"\xe9,2\n", "not UTF-8"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=f"rows.csv.*{re.escape(message)}"):
        read_table(saved(tmp_path, text))


@pytest.mark.parametrize("name", ["rows.xlsx", "rows.parquet", "rows.json"])
def test_a_file_of_another_kind_is_refused(tmp_path, name):
    with pytest.raises(InputError, match=name):
        read_table(saved(tmp_path, CLEAN, name))


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_table(tmp_path / "rows.csv")


def test_total_may_be_a_category(tmp_path):
    assert len(read_table(saved(tmp_path, "brand,x\nTotal,1\nShell,2\nTotal,3\n"))) == 3


def test_a_header_with_a_gap_is_still_the_header(tmp_path):
    table = read_table(saved(tmp_path, "a,,c\nx,1,2\ny,3,4\n"))
    assert table.frame.columns == ["a", "Unnamed: 1", "c"]


def test_chunks_hold_the_same_cells_and_know_their_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_CHUNK_ROWS", 7)
    monkeypatch.setattr(sheets, "_BLOCK_BYTES", 64)
    path = saved(tmp_path, "Title\na,b\n" + "".join(f'{i},"x,\n5"""\n\n' for i in range(20)))
    chunks = list(read_chunks(path))
    assert [len(chunk) for chunk in chunks] == [7, 7, 6]
    assert pl.concat(c.frame for c in chunks).rows() == [(str(i), 'x,\n5"') for i in range(20)]
    assert chunks[1].place(1) == f"{path}, line 27"


def test_parquet_keeps_its_types(tmp_path):
    frame = pl.DataFrame({"n": [7, None], "t": [" a ", ""], "d": [datetime.date(2024, 1, 2), None]})
    frame.write_parquet(tmp_path / "rows.parquet")
    rows = read_table(tmp_path / "rows.parquet").frame.rows()
    assert rows == [(7, "a", datetime.date(2024, 1, 2)), (None, None, None)]


def test_a_workbook_is_found_below_titles_and_after_notes(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "rows.xlsx") as book:
        book.add_worksheet("Notes").write_column("A1", ["Read me", "first"])
        sheet = book.add_worksheet("Data")
        sheet.write("A2", "Title")
        sheet.write_row("B4", ["set", "x"])
        sheet.write_row("B5", ["007", 1.5e-12])
        sheet.write_row("B7", [8, 2])
    table = read_table(tmp_path / "rows.xlsx")
    assert table.frame.to_dict(as_series=False) == {"set": ["007", "8"], "x": [1.5e-12, 2]}
    assert table.place(1).endswith("rows.xlsx (sheet 'Data'), row 7")


def test_any_pandas_column_can_be_read_as_names():
    frame = pd.DataFrame(
        {
            0: [7.0, np.nan, 1.5],
            "nullable": pd.array([7, None, 8], dtype="Int64"),
            "mixed": [7.0, None, "x "],
            "levels": pd.Categorical([7, None, 8]),
            "bins": pd.cut([1, np.nan, 3], [0, 2, 4]),
            "month": pd.PeriodIndex(["2024-01", None, "2024-02"], freq="M"),
        }
    )
    table = as_table(frame)
    assert {name: table.text(name).to_list() for name in table.frame.columns} == {
        "0": ["7", None, "1.5"],
        "nullable": ["7", None, "8"],
        "mixed": ["7", None, "x"],
        "levels": ["7", None, "8"],
        "bins": ["(0, 2]", None, "(2, 4]"],
        "month": ["2024-01", None, "2024-02"],
    }


def test_find_prefers_the_exact_header():
    table = as_table(pl.DataFrame({"Set Name": [1], "ab": [1], "AB": [1]}))
    assert [table.find("set_name"), table.find("AB")] == ["Set Name", "AB"]
    with pytest.raises(InputError, match="could be 'ab', 'AB'"):
        table.find("Ab")
    with pytest.raises(InputError, match=r"no column 'x'.*'Set Name', 'ab', 'AB'"):
        table.find("x")
