"""Tables as agencies lay them out. Each is read rightly at once, or by the flags that it prints."""

import gzip
import re
import shlex

import numpy as np
import pandas as pd
import polars as pl
import pytest

from mcmu_tf.cli.flags import as_flagfile, parse
from mcmu_tf.errors import InputError
from mcmu_tf.io.examples import columns_of, load_tagged
from mcmu_tf.io.names import look_up
from mcmu_tf.io.schema import Schema
from mcmu_tf.io.tables.reading import read_table
from mcmu_tf.io.totals.forms import read_supervision, read_totals
from mcmu_tf.io.totals.grid import TotalsRequest
from mcmu_tf.main import Job
from mcmu_tf.options import Options
from mcmu_tf.supervision.description import describe_classes

RNG = np.random.default_rng(0)
AREAS = [f"0{number}" for number in range(101, 109)]
A, B, C = COUNTS = RNG.integers(40, 900, (3, 8))
ALL, EXTRA = A + B + C, RNG.integers(11, 60, (3, 8))
ABC = {"a": A, "b": B, "c": C}
SHARES = {name: (counts / ALL).round(4) for name, counts in ABC.items()}
X = (ALL * RNG.uniform(0.2, 0.7, 8)).astype(int)
Y = (0.96 * ALL).astype(int) - X
ESTIMATES = {"E": COUNTS, "M": EXTRA}
ELECTORATE = (ALL * RNG.uniform(1.3, 2, 8)).astype(int)
ROWS = pd.DataFrame({"area": AREAS, "town": list("NNNNSSSS"), "ward": [1, 2, 3, 4] * 2, "age": 30})


def wide(columns, **key):
    return pd.DataFrame((key or {"area": AREAS}) | columns)


def long(columns, name="candidate", **more):
    return wide(columns).melt("area", var_name=name, value_name="votes").assign(**more)


def below(labels, table):
    return pd.concat([pd.DataFrame([labels], columns=table.columns), table])


def noted(counts, *cells):
    return [*cells, *counts[len(cells) :]]


@pytest.fixture(autouse=True)
def beside_the_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("rows.csv", index=False)


def read(table, *flags):
    if table is not None:
        table.to_csv("priors.csv", index=False)
    given = ["--data=rows.csv", "--priors=priors.csv", "--set_column=area", *flags]
    job, options = parse("", given, (Job, Options))
    rows, sets = load_tagged(job.data, job.set_column, "set", options.encoding)
    request = TotalsRequest(rows.source, options.part(Schema), columns=columns_of(rows))
    return read_supervision(job.priors, sets, request)


def remedies(table, cause, *flags):
    with pytest.raises(InputError, match=cause) as refusal:
        read(table, *flags)
    return [shlex.split(flag)[0] for flag in re.findall(r"`(--[^`]+)`", str(refusal.value))]


def assert_shares(supervision, counts=COUNTS, tolerance=1e-3):
    found = supervision.sets.shares[supervision.set_ids]
    np.testing.assert_allclose(found, (counts / np.sum(counts, axis=0)).T, atol=tolerance)


ORDINARY = {
    "labels and margins of error": below(
        ["Area", "Total", "Margin of error", "A", "Margin of error", "B", "C"],
        wide({"t0": ALL, "t1": EXTRA[0], "t2": A, "t3": EXTRA[1], "t4": B, "t5": C}),
    ),
    "E and M": wide({"aE": A, "aM": EXTRA[0], "bE": B, "bM": EXTRA[1], "cE": C, "cM": EXTRA[2]}),
    "numbered E and M": wide({f"T{x}00{i}": n[i] for i in range(3) for x, n in ESTIMATES.items()}),
    "small e and m": wide(
        {f"1{x.lower()}{i}": n[i] for i in range(3) for x, n in ESTIMATES.items()}
    ),
    "plus or minus": wide(ABC | {"a +/-": EXTRA[0], "b ±": EXTRA[1], "c RSE": EXTRA[2]}),
    "daggers": wide(ABC | {"c": [f"{n}†" for n in C]}),
    "long with errors": long(ABC, "variable", moe=EXTRA.ravel(), flag=["c", *[""] * 23]),
    "a subtotal": wide({"a": A, "b": B, "either": B + C, "c": C, "everyone": ALL}),
    "a subtotal among rows": long({"a": A, "b and c": B + C, "b": B, "c": C}),
    "a year": wide({"vintage": 2021, "span": "2017-2021", **ABC}),
    "decimal counts": wide({name: counts / 13.7 for name, counts in ABC.items()}),
    "small decimal counts": wide({n: c / 77.7 for n, c in (ABC | {"Total": ALL}).items()}),
    "footnotes": wide(ABC | {"a": noted(A, f"{A[0]} p", f"{A[1]}[r]"), "b": [f"{n} e" for n in B]}),
    "an empty class": long({"none of these": 0, **ABC}, "kind"),
    "lettered codes": wide(ABC | {"box": [f"1{letter}" for letter in "ABCDEFGH"]}),
    "an empty column": wide(ABC | {"notes": None}),
    "lost zeros": wide(ABC, code=range(101, 109)),
    "a prefix": wide(ABC, geo=[f"0500000US{area}" for area in AREAS]),
    "a hidden cell": wide(ABC | {"c": noted(C, ":", "[c]", None), "Total": ALL}),
    "ways of voting": long(ABC, mail=EXTRA.ravel(), polls=(COUNTS - EXTRA).ravel(), seat=None),
    "class codes": long(ABC, "kind", kind_no=np.repeat([15, 20, 70], 8), size=np.tile(ALL, 3)),
    "parties": long(ABC, party=np.repeat(["Red", "Red", "Blue"], 8)),
    "a set typed two ways": long(ABC, area=["01\xa001", *AREAS[1:], *AREAS, *AREAS]),
    "marks": wide(ABC | {"a": noted(A, f"{A[0]}*", f"{A[1]} (1)", f"{A[2]}¹")}),
    "everyday words": wide({"change": A, "error": B, "lead": C}),
    "a state": wide({"private": A, "state": B, "voters": C}),
    "initials": wide({"FE": A, "FM": B, "ME": C}),
    "local candidates": long(ABC, "party", candidate=[f"P{i} Q" for i in range(24)]),
    "a class called Moe": wide({"Curly": A, "Larry": B, "Moe": C, "Total": ALL}),
    "kinds of household": wide({"A households": A, "B households": B, "C households": C}),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_read_at_once(name):
    assert_shares(read(ORDINARY[name]))


TWO_CONTESTS = pd.concat([long(ABC, office="Mayor"), long({"x": X, "y": Y}, office="Clerk")])
DOUBTFUL = {
    "Registered Voters": long({"Registered Voters": ELECTORATE, **ABC}),
    "Inscrits": wide({"Inscrits": ELECTORATE, **ABC}),
    "Total votes|stated total": wide(ABC | {"Total votes": ALL + 4 * EXTRA[0]}),
    "'Total' adds up": wide(ABC | {"Total": ALL, "spoilt": EXTRA[0] // 10}),
    "but not 'Under Votes'": wide(ABC | {"Under Votes": EXTRA[0] // 9, "Total Votes": ALL}),
    "but not 'dwellings'": wide(ABC | {"Total votes": ALL, "dwellings": X}),
    "'Votants' leaves out 'Abstentions'": wide(
        {"Inscrits": ELECTORATE, "Abstentions": ELECTORATE - ALL, "Votants": ALL, **ABC}
    ),
    "different years": wide({f"{n} 2016": c for n, c in ABC.items()} | {"a 2020": X, "b 2020": Y}),
    "do not sum to 1 ": wide({name: counts / 1300 for name, counts in ABC.items()}),
    "complete without": wide(SHARES | {"x": (X / ALL).round(3), "y": (1 - X / ALL).round(3)}),
    "a share": wide({"a": A, "a share": SHARES["a"], "b": B, "c": C}),
    "a pct": wide({"a": A, "a pct": 100 * A // ALL, "b": B, "c": C, "Total": ALL + 2}),
    "median income": wide(ABC | {"median income": 1000 * EXTRA[0]}),
    "gap": wide(ABC | {"gap": A - B}),
    "'age' may describe the set": wide(ABC | {"age": EXTRA[0]}),
    "seats": wide({"seats": 3, **ABC}),
    "a_lower": wide(ABC | {"a_lower": A - EXTRA[0], "a_upper": A + EXTRA[1]}),
    "a_se": wide({"a": A, "a_se": EXTRA[0], "b": B, "b_se": EXTRA[1], "c": C}),
    "'name' may be names": wide(ABC | {"name": ["7", *"PQRSTUV"]}),
    "do not sum to 100": wide({name: counts / 77.7 for name, counts in ABC.items()}),
    "office": TWO_CONTESTS,
    "ballot": TWO_CONTESTS.rename(columns={"office": "ballot"}),
    "year": pd.concat([wide(ABC | {"year": 2020}), wide({"a": B, "b": C, "c": A, "year": 2024})]),
    "unit": pd.concat([long(ABC, "kind", unit="NR"), long(SHARES, "kind", unit="PC")]),
    "Found 'votes', 'share'": long(ABC, share=np.concatenate([*SHARES.values()])),
}


@pytest.mark.parametrize("cause", DOUBTFUL)
def test_a_doubt_is_named_and_its_flags_settle_it(cause):
    first, *others = remedies(DOUBTFUL[cause], cause)
    assert_shares(read(None, first))
    for flag in others:
        assert read(None, flag).priors.num_sets == 8


def test_a_mere_likeness_offers_every_column_first():
    flags = remedies(wide(ABC | {"x": X, "y": Y}), "same people")
    assert flags == ["--classes=a,b,c,x,y", "--classes=a,b,c", "--classes=x,y"]
    assert_shares(read(None, flags[1]))
    assert [read(None, flag).priors.num_sets for flag in flags] == [8, 8, 8]
    flags = remedies(wide({"white": 2 * (A + B) + EXTRA[0], "black": A, "other": B}), "'white'")
    assert flags == ["--classes=white,black,other", "--classes=black,other"]


@pytest.mark.parametrize("more", [{}, {"Registered": ALL + X}])
def test_the_rows_show_whether_a_further_count_is_a_class(more):
    table = wide(ABC | {"Abstentions": X} | more)
    ROWS.loc[ROWS.index.repeat(ALL)].to_csv("rows.csv", index=False)
    flags = remedies(table, "rows are all counted without 'Abstentions'")
    assert flags == ["--classes=a,b,c", "--classes=a,b,c,Abstentions"]
    assert read(None, flags[0]).priors.class_names == ("a", "b", "c")
    ROWS.loc[ROWS.index.repeat(ALL + X)].to_csv("rows.csv", index=False)
    assert read(None).priors.class_names == ("a", "Abstentions", "b", "c")


def test_two_sets_show_a_total_only_by_an_exact_sum_of_large_counts():
    def classes(a, b, c, chosen=()):
        table = pd.DataFrame({"a": a, "b": b, "c": c}, AREAS[:2])
        request = TotalsRequest(schema=Schema(classes=chosen))
        return read_totals(table, pl.Series(AREAS[:2]), request).class_names

    assert classes([103, 317], [411, 96], [514, 413]) == ("a", "b")
    for counts in ([103, 317], [411, 96], [511, 415]), ([100, 300], [400, 100], [500, 400]):
        with pytest.raises(InputError, match=r"'c' may be the total.*=a,b` or `--classes=a,b,c`"):
            classes(*counts)
        assert classes(*counts, ["a", "b", "c"]) == ("a", "b", "c")


def test_a_large_class_called_all_other_is_no_total():
    counts = np.array([A, 9 * (A + B) + C, B])
    assert_shares(read(wide(dict(zip(["a", "All other", "b"], counts, strict=True)))), counts)


def test_the_sexes_are_different_people():
    table = wide({"f_old": A, "f_young": B, "m_old": A + EXTRA[0], "m_young": B + EXTRA[1]})
    assert len(read(table).priors.class_names) == 4


@pytest.mark.parametrize(
    "table",
    [
        wide(ABC | {"c": noted(C, 99999), "Total": ALL}),
        long(ABC | {"Total": ALL})[1:],
        long(ABC, totalvotes=np.tile(ALL, 3))[1:],
    ],
)
def test_naming_the_classes_does_not_excuse_a_faulty_set(table):
    for flags in ([], ["--classes=a,b,c"]):
        assert remedies(table, "'0101' do not sum to the stated", *flags) == ["--skip_unmatched"]
    assert_shares(read(None, "--skip_unmatched"), COUNTS[:, 1:])


def test_chosen_classes_may_not_exceed_the_total():
    remedies(wide(ABC | {"c": noted(C, 9), "Total": A}), "stated total", "--classes=a,b")


def test_nested_counts_are_doubted():
    remedies(wide({"tested": ALL, "passed": A}), "a column for the rest")
    remedies(wide({"Basic or above": ALL, "Good or above": B + C, "Top": C}), "cumulative")


def test_no_remedy_leads_nowhere():
    lines = [long(ABC, party=np.repeat([*"DRG"], 8)), long({"a": EXTRA[0]}, party="W")]
    (flag,) = remedies(pd.concat(lines), "Add them up")
    assert_shares(read(None, flag), np.array([A, C, B, EXTRA[0]]))
    assert remedies(wide(ABC | {"a": noted(A, *["1.234"] * 6)}), "ambiguous") == []


def test_parts_of_a_set_are_not_taken_for_classes():
    parts = {"men": EXTRA, "women": COUNTS - EXTRA, "All": COUNTS}
    tables = [wide(dict(zip("abc", n, strict=True), Total=sum(n), sex=s)) for s, n in parts.items()]
    assert "--priors_where=sex=All" in remedies(pd.concat(tables), "'sex'")
    assert_shares(read(None, "--priors_where=sex=All"))


def test_remedies_add_up():
    table = pd.concat([TWO_CONTESTS.assign(year=2020), TWO_CONTESTS.assign(year=2024, votes=5)])
    (year,) = remedies(table, "'year' holds")
    both = remedies(None, "'office'", year)[0]
    assert both == "--priors_where=year=2020,office=Mayor"
    assert_shares(read(None, year, both))
    assert remedies(None, "no row whose 'year' is '1999'", "--priors_where=year=1999") == [year]


@pytest.mark.parametrize("is_long", [False, True])
def test_a_key_of_several_columns(is_long):
    table = wide(ABC, Town=ROWS.town, number=[f"0{ward}" for ward in ROWS.ward])
    table = table.melt(["Town", "number"]) if is_long else table
    flag = remedies(table, "'Town'", "--set_column=ward")[0]
    assert flag == "--set_column=Town,ward"
    assert_shares(read(None, flag))
    sets = load_tagged(ROWS, ["town", "ward"], "set")[1]
    by_pairs = (
        wide(ABC, town=ROWS.town, ward=ROWS.ward).set_index(["town", "ward"]).to_dict("index")
    )
    assert_shares(read_supervision(by_pairs, sets))


def test_a_table_must_have_every_part_of_the_key():
    assert remedies(wide(ABC, ward=ROWS.ward), "no priors for set", "--set_column=town,ward") == []


def test_a_class_of_ranges_does_not_disappear():
    bands = [f"{n // 50 * 50}-{n // 50 * 50 + 49}" for n in C]
    supervision = read(None, remedies(wide(ABC | {"c": bands}), "'c' may be codes")[0])
    assert_shares(supervision, tolerance=0.03)
    assert supervision.sets.noise.any()


@pytest.mark.parametrize("cell", ["{} (12%)", "{} ±12"])
def test_a_class_of_annotated_counts_does_not_disappear(cell):
    remedies(wide(ABC | {"c": [cell.format(n) for n in C]}), "column 'c'.*not a number")


def test_a_small_noisy_class_is_not_taken_for_a_total():
    counts = np.random.default_rng(0).multinomial(30, [0.25, 0.3, 0.45], 8)
    table, request = pd.DataFrame(counts, AREAS, [*"abc"]), TotalsRequest(noise=5)
    assert read_totals(table, pl.Series(AREAS), request).class_names == ("a", "b", "c")


def test_a_table_of_one_class_is_told_to_add_the_rest():
    remedies(wide({"Population": ALL, "Unemployed": A}), "a column for the rest")


def test_a_class_called_n_is_a_class():
    assert_shares(read(wide({"A": A, "N": ELECTORATE, "Y": B})), np.array([A, ELECTORATE, B]))


def test_counts_and_their_total_may_be_rounded_apart():
    counts = 5 * (COUNTS // 50)
    table = wide(dict(zip("abc", counts, strict=True), Total=counts.sum(axis=0) + 10))
    assert_shares(read(table), counts)


def test_some_of_the_classes_may_be_chosen():
    for table in (wide(SHARES), long(ABC | {"Total": ALL})):
        assert_shares(read(table, "--classes=B,a"), COUNTS[:2])
    assert remedies(None, "no class 'z'.*'a', 'b', 'c'", "--classes=a,z") == []


def test_unknown_classes_are_named_where_every_class_recurs():
    table = pd.concat([long(ABC, "kind", year=year, mail=EXTRA.ravel()) for year in (2020, 2024)])
    assert remedies(table, "no class 'y', 'z'.*'a', 'b', 'c'", "--classes=y,z") == []


def test_sets_without_totals_are_skipped_on_request():
    table = wide(ABC | {"a": noted(A, "few", None)})[:-1]
    supervision = read(None, *remedies(table, "no priors for set '0108'"))
    assert_shares(supervision, COUNTS[:, 2:-1])
    assert "3 of the 8 rows of rows.csv are in 3 set(s)" in describe_classes(supervision)[-1]


def test_the_classes_and_unused_sets_are_shown():
    table = wide({"a": [1, 3] * 5, "b": [9, 7] * 5, "c": 0}, area=[*AREAS, "x", "y"])
    assert describe_classes(read(table)) == [
        "Classes, with their shares of the rows: 'a' 20.0%, 'b' 80.0%.",
        "Of the 10 sets in the priors, 2 have no rows and go unused.",
        "Not classes, being zero or empty in every set: 'c'.",
    ]


def test_a_further_table_keeps_an_empty_class_and_needs_no_filter():
    schema = Schema(priors_where={"office": "Mayor"}, value_column="votes")
    request = TotalsRequest(schema=schema, classes=["a", "b", "c"])
    totals = read_totals(wide(ABC | {"c": 0, "Electorate": ELECTORATE}), pl.Series(AREAS), request)
    np.testing.assert_allclose(totals.counts, np.c_[A, B, 0 * C])


@pytest.mark.parametrize(
    ("texts", "names", "found"),
    [
        (["7", "8"], ["007", "008"], {"7": 0, "8": 1}),
        (["7", "007"], ["07"], {}),
        (["7", "8"], ["US07", "US08"], {"7": 0, "8": 1}),
        (["7", "8"], ["US7", "UK8"], {}),
        (["A7"], ["B7"], {}),
        (["7", "8"], ["7", "Absentee 8"], {"7": 0}),
        (["Set 1"], ["0", "1"], {}),
    ],
)
def test_ids_match_only_one_to_one(texts, names, found):
    assert look_up(texts, names) == found


@pytest.mark.parametrize(("encoding", "which"), [("cp1252", 0), ("utf-16", 1)])
def test_a_refused_encoding_is_named_for_its_file(tmp_path, encoding, which):
    names = [f"Peña {area}" for area in AREAS]
    text = ROWS.assign(area=names).to_csv(index=False)
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(text.encode()))
    wide(ABC, area=names).to_csv("priors.csv", index=False, encoding=encoding)
    flag = remedies(None, "priors.csv is not UTF-8", "--data=rows.csv.gz")[which]
    assert_shares(read(None, "--data=rows.csv.gz", flag))
    (tmp_path / "rows.csv").write_bytes(text.encode(encoding))
    assert_shares(read(None, f"--encoding={encoding}"))
    assert remedies(None, "Unknown `encoding` 'ansi7'", "--encoding=ansi7") == []


@pytest.mark.parametrize("table", [wide(ABC), long(ABC)], ids=["wide", "long"])
@pytest.mark.parametrize(
    ("name", "footer"),
    [
        ("priors.csv", "Source: Census Bureau\n"),
        ("priors.csv", '\n"Source: Census Bureau, 2020"\n* Provisional\n\n'),
        ("priors.csv", "Figures are rounded\n"),
        ("priors.csv.gz", "Source: Census Bureau"),
    ],
)
def test_a_footer_changes_nothing(tmp_path, table, name, footer):
    clean, text = read(table).totals, (table.to_csv(index=False) + footer).encode("utf-8-sig")
    (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    totals = read(None, f"--priors={name}").totals
    assert (totals.set_names, totals.class_names) == (clean.set_names, clean.class_names)
    assert totals.notes == clean.notes
    np.testing.assert_array_equal(totals.counts, clean.counts)


def test_a_row_of_units_is_no_example(tmp_path):
    (tmp_path / "new.csv").write_text("id,age,home\n,-,\n1,30,flat\n2,40,house\n")
    with pytest.raises(InputError, match="line 2 holds units"):
        read_table("new.csv")
    (tmp_path / "new.csv").write_text("id,age,home\n,NA,\n1,30,flat\n2,40,house\n")
    assert len(read_table("new.csv")) == 3


def test_the_flags_survive_a_flag_file(tmp_path):
    flags = ['--classes=a,"b, c"', '--priors_where=office=Mayor,"note=x=1, y"', "--skip_unmatched"]
    (options,) = parse("", flags, [Options])
    assert options.priors_where == {"office": "Mayor", "note": "x=1, y"}
    (tmp_path / "flags.cfg").write_text(as_flagfile(options))
    assert parse("", ["--flagfile=flags.cfg"], [Options]) == [options]
