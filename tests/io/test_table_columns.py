import dataclasses
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from mcmu_tf.errors import InputError
from mcmu_tf.io.tables import reading
from mcmu_tf.io.tables.columns import Column, choose_columns, parse_columns
from mcmu_tf.io.tables.reading import as_table, read_chunks, read_table


def table_of(**columns):
    return as_table(pl.DataFrame(columns))


def learned(cells):
    table = table_of(x=cells)
    columns, _ = choose_columns(table, np.zeros(len(cells), int), keep=["x"])
    return columns[0], parse_columns(table, columns)["x"].to_list()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "2e3", "N/A", "", "#DIV/0!", "NaN"], [1.5, 2000, *[np.nan] * 4]),
        (["1,234.5", "1,234", "12,34,567"], [1234.5, 1234, 1234567]),
        (["1.234,5", "1.234", "1,234", "7"], [1234.5, 1234, 1.234, 7]),
        (["1\u00a0234,5", "0,5"], [1234.5, 0.5]),
        (["$1,200", "(3.50)", "−2", "4-", "5 €", "12.5%"], [1200, -3.5, -2, -4, 5, 0.125]),
        (["1.234", "5.678"], [1.234, 5.678]),
    ],
)
def test_numbers(cells, expected):
    column, values = learned(cells)
    assert column.kind == "number"
    np.testing.assert_allclose(values, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01T13:30:00", "NA"],
        ["2024-01-31 00:00:00.000", "2024-02-01T15:30:00+02:00", ""],
        ["2024/01/31", "2024-02-01T13:30:00Z", ""],
        ["31/01/2024", "01/02/2024 13:30", ""],
        ["1/31/2024", "2/1/2024 1:30 PM", ""],
        ["31.01.2024", "01.02.2024 13:30:00", ""],
        ["31 Jan 2024", "February 1, 2024 13:30", ""],
        pd.to_datetime(["2024-01-31 01:00", "2024-02-01 14:30", None]).tz_localize("Europe/Paris"),
    ],
)
def test_dates(cells):
    column, values = learned(cells)
    assert (column.kind, values) == ("date", ["2024-01-31", "2024-02-01T13:30:00", ""])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["NA", "EU", None], ["NA", "EU", ""]),
        (["007", "120", "121"], ["007", "120", "121"]),
        ([True, False, None], ["true", "false", ""]),
        (["YES", "no", "n/a"], ["yes", "no", ""]),
        (["1", "2", "3", "4+"] * 5, ["1", "2", "3", "4+"] * 5),
        (pd.Series(["1", "2"], dtype="category"), ["1", "2"]),
    ],
)
def test_categories(cells, expected):
    column, values = learned(cells)
    assert (column.kind, values) == ("category", expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "about 3"], "line 4, column 'x': 'about 3' is not a number"),
        (["1", "1e99"], "line 3, column 'x': '1e99' is too large"),
        (["1,5", "1.234"], "line 3, column 'x': '1.234' is ambiguous"),
        (["1.200", "56"], "line 2, column 'x': '1.200' is ambiguous"),
        (["01/02/2024", "03/04/2024"], "line 2, .* the day or the month"),
        (["31/01/2024", "30/01/2024", "01/31/2024"], "line 4, .* the day or the month"),
        (["1/31/24", "2/1/24"], "line 2, .* four-digit year"),
        (["2024-01-01", "2024-02-30"], "line 3, .* is not a date"),
    ],
)
def test_doubtful_cells_are_refused(tmp_path, cells, message):
    (tmp_path / "rows.csv").write_text("set;x\n" + "".join(f"a;{cell}\n" for cell in cells))
    with pytest.raises(InputError, match=f"rows.csv, {message}"):
        choose_columns(read_table(tmp_path / "rows.csv"), np.zeros(len(cells), int))


def test_what_is_left_out_and_why():
    n = 120
    rng = np.random.default_rng(0)
    set_ids = np.arange(n) % 4
    table = table_of(
        income=np.sort(rng.choice(100_000, n, replace=False)),
        amount_paid=rng.permutation(n) * 31,
        flag=["x", None, None] * 40,
        store_id=rng.integers(0, 5, n),
        user_id=[*map(str, range(0, 119 * 97, 97)), "oops"],
        line=rng.permutation(n) + 500,
        email=[f"{i}@example.org" for i in range(n)],
        remark=[f"this is remark {i}" for i in range(n)],
        region=np.array(["north", "south"])[set_ids % 2],
        rent=[None, *(set_ids[1:] * 2.5)],
        country=["FR", "fr"] * 60,
        blank=[None] * n,
        tags=[[1]] * n,
        noise=rng.random(n),
        Group=set_ids,
    )
    columns, left_out = choose_columns(
        table, set_ids, drop=["NOISE"], reserved={"group": "is the set", "label": "is the label"}
    )
    assert [(column.name, column.kind) for column in columns] == [
        ("amount_paid", "number"),
        ("flag", "category"),
        ("income", "number"),
        ("remark", "text"),
        ("store_id", "category"),
    ]
    assert left_out == {
        **dict.fromkeys(["user_id", "line", "email"], "identifies rows"),
        **dict.fromkeys(["region", "rent"], "only restates the set"),
        "country": "is the same in every row",
        "blank": "is empty",
        "tags": "holds lists or other objects",
        "noise": "dropped on request",
        "Group": "is the set",
    }
    columns, _ = choose_columns(table, set_ids, keep=["Region", "group"], reserved={"group": ""})
    assert columns == [Column("region", "category")]


def test_tiny_sets_agree_by_chance():
    columns, _ = choose_columns(table_of(sex=list("ffmmfm")), np.array([0, 0, 1, 1, 2, 3]))
    assert columns == [Column("sex", "category")]


def test_a_table_without_features_is_refused():
    with pytest.raises(InputError, match=r"no column to learn from \('x': is the same"):
        choose_columns(table_of(x=[1, 1]), np.array([0, 1]))


def test_prediction_may_be_spelled_differently():
    table = table_of(on=["31/01/2024", "05/02/2024"], ok=["yes", "no"], zip=["007", "120"])
    columns, _ = choose_columns(table, np.arange(2))
    columns = [Column(**json.loads(json.dumps(dataclasses.asdict(c)))) for c in columns]
    new = table_of(ZIP=[7.0, None], OK=[True, False], ON=["01/02/2024", None])
    assert parse_columns(new, columns).rows() == [("yes", "2024-02-01", "007"), ("no", "", "")]
    new = table_of(zip=["", ""], ok=["", ""], on=["01/02/2024", "01/31/2024"])
    assert parse_columns(new, columns)["on"].to_list() == ["2024-01-02", "2024-01-31"]


def test_a_file_and_its_dataframe_agree(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("n,ok,zip,on,c\n0.1,True,007,2024-01-31,a\nNA,,,,\n3,False,120,2024-02-01,b\n")
    columns, _ = choose_columns(read_table(path), np.arange(3))
    from_file = parse_columns(read_table(path), columns)
    assert from_file.schema["n"] == pl.Float32
    assert from_file.equals(parse_columns(as_table(pd.read_csv(path)), columns))


def test_a_later_chunk_is_spelled_like_the_first(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_CHUNK_ROWS", 1)
    (tmp_path / "rows.csv").write_text("x;on\n1.000,5;01/31/2024\n1.234;01/02/2024\n")
    columns = [Column("x", "number"), Column("on", "date")]
    rows = [parse_columns(chunk, columns).row(0) for chunk in read_chunks(tmp_path / "rows.csv")]
    assert rows == [(1000.5, "2024-01-31"), (1234, "2024-01-02")]


def test_names_and_declared_categories_are_not_text_but_a_stock_answer_hides_none():
    rows = range(400)
    long_labels = [f"one who sells goods of kind {i % 25} in a shop or market" for i in rows]
    frame = pd.DataFrame(
        {
            "address": [f"{i} Ruiz Street Apt {i % 7}" for i in rows],
            "job": pd.Categorical(long_labels),
            "store_id": long_labels,
            "review": ["Good" if i % 5 < 3 else f"it broke on day {i} of use" for i in rows],
            "city": [f"San {i % 230}x" for i in rows],
        }
    )
    columns, left_out = choose_columns(as_table(frame), np.arange(400) % 2)
    assert [column.name for column in columns if column.kind == "text"] == ["review"]
    assert left_out == {"address": "identifies rows"}
    assert (
        choose_columns(as_table(frame), np.arange(400) % 2, keep=["city"])[0][0].kind == "category"
    )
