"""Subgroups' shares: that they add up, keep to their bounds, and are as sure as they say."""

import copy
import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from conftest import EXAMPLES
from scipy.special import softmax

from mcmu_tf import InputError, MCMUClassifier, estimate
from mcmu_tf.cli.flags import parse

PARTIES = np.array(["<b>left", "=right", "small"])
RATES = np.array([[0.8, 0.15, 0.05], [0.1, 0.8, 0.1], [0.3, 0.2, 0.5]])


def election(seed=0, stations=40, variety=3.0):
    """Rows of counts, the priors, and each row's true count of each class."""
    rng = np.random.default_rng(seed)
    votes = rng.multinomial(300, rng.dirichlet(variety * np.array([1, 1, 0.5]), stations))
    noise = rng.normal(0, 0.2, (stations, 1, 3)) + rng.normal(0, 0.2, (stations, 3, 3))
    truth = rng.multinomial(votes, softmax(np.log(RATES) + noise, axis=2))
    rows = pd.DataFrame(
        {"station": np.arange(stations).repeat(3), "party": np.tile(PARTIES, stations)}
    ).assign(votes=votes.ravel())
    priors = pd.DataFrame(truth.sum(axis=1), columns=list("abc")).rename_axis("station")
    return rows, priors, truth


def fit(rows, priors, **options):
    return MCMUClassifier(**options).fit(rows, "station", priors, sample_weight="votes")


ROWS, PRIORS, TRUTH = election()


@pytest.fixture(scope="module")
def model():
    return fit(ROWS, PRIORS)


def grid(table, column):
    return table[column].to_numpy(float).reshape(-1, 3)


def test_shares_are_the_weighted_predictions_and_add_up_to_the_totals(model):
    table = model.estimate(ROWS, "station", by="party", sample_weight="votes")
    counts = model.predict_proba(ROWS, set_ids="station") * ROWS.votes.to_numpy()[:, None]
    found = grid(table, "share") * grid(table, "size")
    np.testing.assert_allclose(found, counts.reshape(-1, 3, 3).sum(axis=0), rtol=1e-3)
    np.testing.assert_allclose(found.sum(axis=0), PRIORS.sum(), rtol=1e-3)
    mix = TRUTH.sum(axis=2).T @ (PRIORS / 300) / TRUTH.sum(axis=(0, 2))[:, None]
    np.testing.assert_allclose(grid(table, "set_share"), mix)
    assert model.metrics_["method"] == "counts" and list(table.party.unique()) == list(PARTIES)


def test_the_bounds_are_those_of_a_linear_program(model):
    table = model.estimate(ROWS[:15], by="party")
    margins = np.r_[np.kron(np.eye(3), np.ones(3)), np.kron(np.ones(3), np.eye(3))]
    for name, sign in (("least", 1), ("most", -1)):
        expected = [
            sum(
                sign
                * scipy.optimize.linprog(sign * cell, A_eq=margins, b_eq=margins @ t.ravel()).fun
                for t in TRUTH[:5]
            )
            for cell in np.eye(9)
        ]
        np.testing.assert_allclose(table[name] * table["size"], expected, atol=1e-6)


def test_within_each_set_the_intervals_are_ordered_and_mostly_hold(model):
    table = model.estimate(ROWS, by=["station", "party"], versus="SMALL")
    is_there = TRUTH.sum(axis=2) > 0
    true = TRUTH[is_there] / TRUTH[is_there].sum(axis=1, keepdims=True)
    ends = np.array([grid(table, name) for name in ("least", "low", "share", "high", "most")])
    assert (np.diff(ends, axis=0) >= 0).all()
    assert ((ends[0] <= true + 1e-9) & (true <= ends[4] + 1e-9)).all()
    assert 0.85 < np.mean((ends[1] <= true + 1e-9) & (true <= ends[3] + 1e-9)) < 1
    first = table[table.station == 0]
    np.testing.assert_allclose(
        grid(first, "difference")[:2], grid(first, "share")[:2] - grid(first, "share")[2]
    )
    assert list(first.versus.fillna("")[::3]) == ["small", "small", ""]


def test_intervals_hold_the_true_shares_and_differences(model):
    table, true = model.estimate(ROWS, by="party", versus="small"), TRUTH.sum(axis=0)
    true = true / true.sum(axis=1, keepdims=True)
    assert ((grid(table, "low") < true) & (true < grid(table, "high"))).all()
    assert (table.high - table.low).mean() < 0.2 and np.abs(
        grid(table, "share") - true
    ).max() < 0.08
    assert (grid(table, "difference_low")[:2] < true[:2] - true[2]).all()
    assert (grid(table, "difference_high")[:2] > true[:2] - true[2]).all()


@pytest.mark.filterwarnings("ignore::mcmu_tf.UnreliableModelWarning")
def test_sets_that_are_alike_settle_nothing_and_whole_sets_are_fixed():
    rows, priors, _ = election(variety=1e4, stations=10)
    model = fit(rows, priors)
    table = model.estimate(rows, by="party")
    assert (table.finding == "not settled").mean() > 0.6 and "cannot settle" in model.report()
    whole = model.estimate(rows, by="station")
    np.testing.assert_allclose(grid(whole, "low"), priors / 300)
    assert set(whole.finding) == {"fixed by the totals"}


def test_a_count_gives_what_its_copies_give(model):
    people = ROWS.loc[ROWS.index.repeat(ROWS.votes)].assign(votes=1)
    listed = model.estimate(people, by="party", sample_weight=np.ones(len(people)))
    pd.testing.assert_frame_equal(listed, model.estimate(ROWS, by="party"), atol=1e-3)


@pytest.mark.filterwarnings("ignore::mcmu_tf.UnusualInputWarning")
@pytest.mark.parametrize("priors", [None, PRIORS])
def test_part_of_a_set_keeps_its_share_and_its_bounds(model, priors):
    whole, part = (model.estimate(r, by="party", priors=priors)[-3:] for r in (ROWS, ROWS[2::3]))
    for name in ("share", "least", "most"):
        np.testing.assert_allclose(part[name], whole[name], atol=1e-3)


@pytest.mark.filterwarnings("ignore::mcmu_tf.UnusualInputWarning")
def test_skipped_rows_change_nothing(model):
    skipping = copy.copy(model).set_params(skip_unmatched=True)
    rows = pd.concat([ROWS, ROWS[:9].assign(station=ROWS.station[:9] + 100)])
    with pytest.warns(UserWarning, match="9 of the 129 rows.*are left out"):
        table = skipping.estimate(rows, by="party")
    pd.testing.assert_frame_equal(table, model.estimate(ROWS, by="party"), atol=1e-5)
    with pytest.warns(UserWarning, match="9 of the 129 rows.*are left out"):
        score = skipping.score(rows, "station", "votes")
    assert score == pytest.approx(model.score(ROWS, "station", "votes"), rel=1e-4)
    with pytest.raises(InputError, match="Give rows from the sets of the priors"):
        skipping.score(rows, "station", 1.0 * (rows.station >= 100))


def test_other_rows_need_their_own_totals_and_add_up_to_them(model):
    rows, priors, _ = election(seed=1)
    with pytest.raises(InputError, match="Give totals that do"):
        model.estimate(rows, by="party")
    table = model.estimate(rows, by="party", priors=priors)
    counts = grid(table, "share") * grid(table, "size")
    np.testing.assert_allclose(counts.sum(axis=0), priors.sum(), rtol=1e-3)
    with pytest.warns(UserWarning, match="taken for a random sample"):
        model.estimate(rows, by="party", priors=9 * priors + 1)


@pytest.mark.parametrize("segregation", [0, 1])
def test_intervals_allow_for_subgroups_that_the_model_cannot_see(segregation):
    rng, area = np.random.default_rng(0), np.arange(6000) // 100
    age = rng.normal(size=60)[area] + rng.normal(size=6000)
    is_poor = segregation * rng.normal(size=60)[area] + rng.normal(size=6000) > 0
    labels = age + 1.5 * is_poor + rng.logistic(size=6000) > 1
    model = MCMUClassifier(method="counts", model="linear", folds=1)
    model.fit(age[:, None], area, pd.crosstab(area, labels))
    table = model.estimate(age[:, None], area, by=is_poor)
    true = pd.crosstab(is_poor, labels, normalize="index").to_numpy().ravel()
    assert ((table.low < true) & (true < table.high)).all() and set(table.finding) == {
        "not settled"
    }
    assert set(model.estimate(age[:, None], area, by=age > 0).finding) == {"rests on the model"}
    assert len(model.estimate(age[:, None], area, by=area)) == 2 * 60


def test_noise_in_the_totals_widens_the_bounds(model):
    noisy = fit(ROWS, PRIORS + np.random.default_rng(0).normal(0, 10, PRIORS.shape), count_noise=10)
    exact, rough = (each.estimate(ROWS, by="party") for each in (model, noisy))
    assert (rough.least <= exact.least).all() and (rough.most >= exact.most).all()
    assert (rough.most - rough.least).mean() > (exact.most - exact.least).mean() + 0.05


def test_a_margin_is_nearly_met():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"area": np.arange(4000) // 100, "sex": np.tile(["f", "m"], 2000)})
    rows["age"] = rng.normal(size=40)[rows.area] + rng.normal(size=4000)
    labels = rows.age + 2 * (rows.sex == "m") + rng.logistic(size=4000) > 1
    margin = pd.crosstab(rows.sex, labels)
    model = MCMUClassifier(folds=1).fit(
        rows, "area", pd.crosstab(rows.area, labels), margins=[margin]
    )
    np.testing.assert_allclose(
        model.estimate(rows, by="sex").share, margin.to_numpy().ravel() / 2000, atol=0.01
    )


def test_numbers_get_bands_and_spellings_and_gaps_are_subgroups(table_classifier):
    rows = pd.read_csv(EXAMPLES / "rows.csv", dtype={"area": str})
    rows.loc[:3, "home"] = rows.home[:4].str.upper()
    table = table_classifier.estimate(rows, by="income")[::3]
    assert table.income.isna().tolist() == [False] * 4 + [True]
    assert table["size"].iloc[-1] == rows.income.isna().sum() and np.ptp(table["size"][:4]) < 15
    assert set(table_classifier.estimate(rows, by="home").home) == {"flat", "house", "room"}
    assert len(table_classifier.estimate(rows, by="age", bands=0)) == 3 * rows.age.nunique()
    dates = table_classifier.estimate(rows, by="moved_in", bands=3).moved_in[::3]
    assert dates.str.fullmatch(r"20\d\d-.* (or less|to .*|or more)").all() and len(dates) == 3
    ages = pd.cut(rows.age, [0, 30, 50, 99], labels=["young", "middle", "old"])
    assert list(table_classifier.estimate(rows, by=ages).age[::3]) == ["young", "middle", "old"]
    by_vector = table_classifier.estimate(rows, by=rows.has_car.rename("size"))
    assert list(by_vector.columns[:2]) == ["input_size", "class"]


def test_a_model_of_format_1_adds_up():
    model = MCMUClassifier.load(Path(__file__).parents[1] / "formats/1-0.3.1-table.keras")
    table = model.estimate(EXAMPLES / "rows.csv", "area", by="home")
    totals = pd.read_csv(EXAMPLES / "priors.csv").iloc[-1, 1:4].astype(float)  # its row of totals
    np.testing.assert_allclose(
        (grid(table, "share") * grid(table, "size")).sum(0), totals, rtol=1e-3
    )


def test_the_command_remembers_the_columns_and_keeps_text_as_text(
    model, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    model.save(".")
    ROWS.to_csv("rows.csv", index=False, sep=";")
    (request,) = parse(
        "", ["--model_dir=.", "--data=rows.csv", "--by=Party", "--chart=c.html"], [estimate.Request]
    )
    estimate.estimate(request)
    written = pd.read_csv("estimates.csv")
    np.testing.assert_allclose(written.high, model.estimate(ROWS, by="party").high, atol=1e-5)
    assert (
        "'=right" in set(written.party) and "which totals cannot prove" in capsys.readouterr().out
    )
    for page in (Path("c.html").read_text(encoding="utf-8"), model.report()):
        assert "&lt;b&gt;left" in page and "<b>left" not in page
    with pytest.raises(InputError, match="overwrite the input"):
        estimate.estimate(dataclasses.replace(request, output="rows.csv"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"by": "colour"}, "no column 'colour'"),
        ({"by": ["party", ROWS.votes]}, "one vector or DataFrame"),
        ({"by": "party", "bands": 1}, "2 or more"),
        ({"by": "party", "sample_weight": 2 * ROWS.votes}, "other rows or weights"),
        ({"by": []}, "a column's name"),
        ({"by": ["party", "PARTY"]}, "a column twice"),
        ({"by": np.zeros(20)}, "each of the 120 rows"),
        ({"by": "party", "versus": "big"}, "no value of 'party'"),
        ({"by": "party", "bands": -1}, "`bands` must be"),
        ({"by": "party", "set_ids": "party"}, "unknown set"),
    ],
)
def test_bad_input(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model.estimate(ROWS, **arguments)


def test_weights_cannot_be_forgotten():
    model = MCMUClassifier().fit(ROWS, "station", PRIORS, sample_weight=ROWS.votes.to_numpy())
    with pytest.raises(InputError, match="trained on rows with weights"):
        model.estimate(ROWS, by="party")
