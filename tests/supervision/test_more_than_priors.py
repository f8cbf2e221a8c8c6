"""Weights, margins, labelled rows, noise and facts about a set, from reading to predicting."""

import numpy as np
import pandas as pd
import pytest
from conftest import problem_of
from scipy.special import expit

from mcmu_tf import InputError, MCMUClassifier, main
from mcmu_tf.cli.flags import parse
from mcmu_tf.options import Options

COUNTS = {"method": "counts", "model": "linear", "folds": 0}


def people(num_sets=40, size=100, seed=0, density_effect=0.0):
    """Sets that differ in age. Sex matters too, but is the same in all, so they cannot show it."""
    rng = np.random.default_rng(seed)
    area = np.arange(num_sets).repeat(size)
    age = rng.normal(size=num_sets)[area] + rng.normal(size=len(area))
    is_male, density = np.arange(len(area)) % 2, rng.normal(size=num_sets)[area]
    chance = expit(age + 2 * is_male - 1 + density_effect * density)
    rows = pd.DataFrame({"area": area, "age": age, "sex": np.where(is_male, "m", "f")})
    return rows, (rng.random(len(area)) < chance).astype(int), chance, density


ROWS, LABELS, CHANCE, _ = people()
PRIORS = pd.crosstab(ROWS.area, LABELS)


def error_of(classifier):
    return np.abs(classifier.predict_proba(ROWS)[:, 1] - CHANCE).mean()


@pytest.fixture(scope="module")
def by_totals_alone():
    return MCMUClassifier(**COUNTS).fit(ROWS, "area", PRIORS)


def test_a_feature_that_is_the_same_in_every_set_gets_no_effect(by_totals_alone):
    p = by_totals_alone.predict_proba(ROWS)[:, 1]
    assert abs(p[ROWS.sex == "m"].mean() - p[ROWS.sex == "f"].mean()) < 0.1


def test_a_margin_shows_what_the_sets_cannot(by_totals_alone):
    margin = pd.crosstab(ROWS.sex, LABELS)
    with_it = MCMUClassifier(**COUNTS).fit(ROWS, "area", PRIORS, margins=[margin])
    assert error_of(with_it) < 0.05 < 0.1 < error_of(by_totals_alone)


@pytest.mark.parametrize("method", ["counts", "ccm"])
def test_labelled_rows_show_it_too(by_totals_alone, method):
    known, labels, *_ = people(size=10, seed=1)
    classifier = MCMUClassifier(**COUNTS | {"method": method})
    classifier.fit(ROWS, "area", PRIORS, labelled_data=(known.assign(y=labels), "y"))
    p = classifier.predict_proba(ROWS)[:, 1]
    assert p[ROWS.sex == "m"].mean() - p[ROWS.sex == "f"].mean() > 0.15


def test_a_margin_can_tell_apart_classes_that_the_sets_cannot(tmp_path):
    labels = np.where(LABELS, 0, 1 + (ROWS.sex == "m"))
    rows = ROWS.assign(area=ROWS.area % 2, band=np.where(ROWS.age > 0, "old", "young"))
    priors, margin = pd.crosstab(rows.area, labels), pd.crosstab([rows.sex, rows.band], labels)
    with pytest.raises(InputError, match="cannot be told apart"):
        MCMUClassifier().check(rows, "area", priors)
    MCMUClassifier(**COUNTS).fit(rows, "area", priors, margins=[margin]).save(tmp_path)
    p = MCMUClassifier.load(tmp_path).predict_proba(rows)[labels > 0]
    assert np.mean(1 + p[:, 1:].argmax(axis=1) == labels[labels > 0]) > 0.95


def test_a_tabulation_gives_what_its_people_give():
    rows = ROWS.assign(age=np.where(ROWS.age > 0, "old", "young"))
    table = rows.value_counts().reset_index()
    counted = MCMUClassifier(**COUNTS).fit(table, "area", PRIORS, sample_weight="count")
    listed = MCMUClassifier(**COUNTS).fit(rows, "area", PRIORS)
    assert "counts of 4,000 people" in counted.report()
    np.testing.assert_allclose(counted.predict_proba(rows), listed.predict_proba(rows), atol=0.02)


@pytest.mark.parametrize("method", ["counts", "projected_rcm", "blend", "u_correct"])
def test_weights_count_in_training_and_in_the_offsets(method):
    weights = np.where(ROWS.age > 0, 900, 100)
    priors = pd.crosstab(ROWS.area, LABELS, weights, aggfunc="sum").fillna(0)
    classifier = MCMUClassifier(method=method, model="linear", folds=1, epochs=20)
    classifier.fit(ROWS.assign(w=weights), "area", priors, sample_weight="w")
    mean = np.average(classifier.predict_proba(ROWS)[:, 1], weights=weights)
    assert mean == pytest.approx(np.average(LABELS, weights=weights), abs=1e-3)
    by_set = np.bincount(ROWS.area, weights * classifier.predict_proba(ROWS, set_ids="area")[:, 1])
    np.testing.assert_allclose(by_set, priors[1], rtol=1e-3)
    assert classifier.priors_.sizes.sum() == pytest.approx(weights.sum() ** 2 / np.sum(weights**2))
    copies = ROWS.loc[ROWS.index.repeat(weights // 100)]
    weighted = classifier.score(ROWS, "area", sample_weight=weights)
    assert weighted == pytest.approx(classifier.score(copies, "area"), rel=0.25) and weighted > 0


def test_noisy_totals_are_learned_from_and_not_forced_on_the_rows():
    rows, labels, chance, _ = people(num_sets=400, size=10)
    noisy = pd.crosstab(rows.area, labels) + np.random.default_rng(0).laplace(0, 2, (400, 2))
    classifier = MCMUClassifier(**COUNTS, count_noise=8**0.5).fit(rows, "area", noisy)
    plain, by_set = (classifier.predict_proba(rows, set_ids=ids)[:, 1] for ids in (None, "area"))
    assert plain.mean() == pytest.approx(labels.mean(), abs=0.02)
    assert np.corrcoef(plain, chance)[0, 1] > 0.75
    again = classifier.predict_proba(rows, set_ids="area", priors=noisy)[:, 1]
    for found in (by_set, again):
        assert np.mean((found - labels) ** 2) < np.mean((plain - labels) ** 2)


def test_a_fact_about_a_set_is_used_only_if_it_helps():
    rows, labels, chance, density = people(density_effect=1.0)
    rows = rows.assign(density=density, noise=np.random.default_rng(1).random(40)[rows.area])
    priors = pd.crosstab(rows.area, labels)
    assert set(problem_of(rows, "area", priors).encoding.left_out) == {"area", "noise"}
    assert "density" in problem_of(rows, "area", priors, method="rcm").encoding.left_out
    classifier = MCMUClassifier(**COUNTS).fit(rows, "area", priors)
    with pytest.warns(UserWarning, match="'density' is empty"):
        without = classifier.predict_proba(rows.drop(columns="density"))[:, 1]
    assert (
        np.abs(classifier.predict_proba(rows)[:, 1] - chance).mean()
        < np.abs(without - chance).mean()
    )


def test_the_command_takes_them_all_and_its_flags_rerun(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ROWS.assign(w=1.5).to_csv("rows.csv", index=False)
    ROWS.assign(label=LABELS)[:50].to_csv("few.csv", index=False)
    (1.5 * PRIORS).to_csv("priors.csv")
    (1.5 * pd.crosstab(ROWS.sex.str.upper(), LABELS)).to_csv("sex.csv")
    flags = (
        "--data=rows.csv --set_column=area --priors=priors.csv --weight_column=W --count_noise=1"
    )
    flags += " --margins=sex.csv --labelled_data=few.csv --model=linear --folds=1 --epochs=5"
    main.train(*parse("", flags.split(), (main.Job, Options)))
    assert "Chose the method counts" in capsys.readouterr().out
    monkeypatch.chdir(tmp_path / "saved_models")
    main.train(*parse("", ["--flagfile=rows/1/flags.cfg", "--check_only"], (main.Job, Options)))
    assert "2 groups in the margins" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sample_weight": "nothing"}, "no column 'nothing'"),
        ({"sample_weight": "age"}, "column 'age': the weight is negative"),
        ({"sample_weight": "sex"}, "'f' is not a number"),
        ({"sample_weight": np.zeros(len(ROWS))}, "Every weight"),
        ({"sample_weight": [1, 2]}, "a weight for each of the 4,000 rows"),
        ({"margins": PRIORS}, "as a list"),
        ({"margins": [("sex",)]}, "as a table, or as a pair"),
        ({"margins": [np.eye(2)]}, "as a table, or as a pair"),
        ({"labelled_data": ROWS}, "as pairs"),
        ({"margins": [pd.crosstab(ROWS.sex.rename("gender"), LABELS)]}, "needs a column that"),
        ({"margins": [pd.crosstab(ROWS.sex, LABELS + 1)]}, "has the classes '1', '2'"),
        ({"margins": [pd.crosstab(ROWS.sex, LABELS)[:1]]}, "no priors for set 'm'"),
        ({"margins": [pd.crosstab(ROWS.sex, LABELS) * [9, 1]]}, "of the same population"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        MCMUClassifier().check(ROWS, "area", PRIORS, **arguments)


def test_only_counts_takes_margins():
    with pytest.raises(InputError, match="'rcm' cannot use margins"):
        MCMUClassifier(method="rcm").check(ROWS, "area", PRIORS, margins=[PRIORS])


def test_weights_given_as_a_vector_are_no_feature_and_count_in_test_figures():
    rows = ROWS.assign(w=np.where(ROWS.age > 0, 4.5, 0.0))
    classifier = MCMUClassifier(**COUNTS, epochs=5)
    classifier.fit(rows, "area", PRIORS, sample_weight=rows.w.to_numpy(), test_data=(rows, LABELS))
    is_right = classifier.predict(ROWS) == LABELS
    assert classifier.metrics_["test_accuracy"] == pytest.approx(is_right[rows.w > 0].mean())


def test_the_kind_of_weights_can_be_stated():
    rows = ROWS.assign(count=5)
    for kind, size in (("auto", 4000), ("counts", 20_000)):
        found = MCMUClassifier(weight_kind=kind).check(
            rows, "area", 5 * PRIORS, sample_weight="count"
        )
        assert found.findings[0].startswith(f"{size:,} rows")


def test_labels_are_learned_from_in_full_where_the_sets_say_nothing():
    rows = ROWS.assign(area=np.random.default_rng(5).permutation(len(ROWS)) % 10)
    known, labels, *_ = people(size=10, seed=1)
    classifier = MCMUClassifier(model="linear", folds=1)
    classifier.fit(rows, "area", pd.crosstab(rows.area, LABELS), labelled_data=(known, labels))
    assert error_of(classifier) < 0.06 and classifier.metrics_["verdict"] != "poor"


def test_useless_labels_earn_no_trust():
    rng = np.random.default_rng(3)
    rows = ROWS.assign(age=rng.normal(size=len(ROWS))).drop(columns="sex")
    known = (rows[:200].assign(age=rng.normal(size=200)), LABELS[::20])
    assert MCMUClassifier().check(rows, "area", PRIORS, labelled_data=known).level == "poor"
