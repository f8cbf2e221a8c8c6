"""Totals that are noisy, rounded, hidden, or of more people than the rows."""

import numpy as np
import polars as pl
import pytest

from mcmu_tf import InputError
from mcmu_tf.io.totals.forms import read_supervision
from mcmu_tf.io.totals.grid import TotalsRequest

SETS = pl.Series("area", ["n"] * 20 + ["s"] * 200)


def read(tmp_path, text, **options):
    (tmp_path / "priors.csv").write_text(text, encoding="utf-8")
    return read_supervision(tmp_path / "priors.csv", SETS, TotalsRequest(**options)).sets


@pytest.mark.parametrize(
    ("row", "counts", "variances"),
    [
        ("<5,17", [3, 17], [0, 0]),  # the rows leave only one value
        ("*,17", [3, 17], [0, 0]),
        ("≤4,15-19", [2.5, 17.5], [1, 1]),
        (">10,2", [18, 2], [0, 0]),
        ("*,suppressed", [10, 10], [100 / 3] * 2),
    ],
)
def test_hidden_cells_are_made_to_meet_the_rows(tmp_path, row, counts, variances):
    sets = read(tmp_path, f"area,a,b\nn,{row}\ns,122,78\n")
    np.testing.assert_allclose(sets.shares, [np.divide(counts, 20), [0.61, 0.39]])
    np.testing.assert_allclose(20**2 * sets.noise, [variances, [0, 0]], atol=1e-9)


def test_a_stated_total_settles_a_suppressed_cell_of_a_population(tmp_path):
    sets = read(tmp_path, "area,a,b,Total\nn,*,196,200\ns,1220,780,2000\n")
    np.testing.assert_allclose(sets.shares[0], [0.02, 0.98])
    np.testing.assert_allclose(sets.coverage, 0.1)


def test_the_long_form_and_percentages_take_ranges(tmp_path):
    text = "area,class,share\nn,a,10-20%\nn,b,80-90%\ns,a,61%\ns,b,39%\n"
    sets = read(tmp_path, text)
    np.testing.assert_allclose(sets.shares, [[0.15, 0.85], [0.61, 0.39]])
    np.testing.assert_allclose(sets.noise[0], 0.1**2 / 24)


def test_a_total_of_one_is_not_a_sets_size(tmp_path):
    assert np.isnan(read(tmp_path, "area,a,b,Total\nn,.2,.8,1\ns,.6,.4,1\n").totals.members).all()


def test_noise_leaves_the_overall_shares_unbiased():
    rng = np.random.default_rng(0)
    rare = rng.binomial(16, 0.05, 4000)
    noisy = np.c_[16 - rare, rare] + rng.laplace(0, 2, (4000, 2))
    supervision = read_supervision(
        noisy, pl.Series(np.arange(4000).repeat(16)), TotalsRequest(noise=8**0.5)
    )
    assert supervision.priors.pi[1] == pytest.approx(rare.mean() / 16, abs=0.005)
    assert supervision.priors.theta.min() > 0
    np.testing.assert_allclose(supervision.sets.noise, 4 / 16**2)


def test_counts_rounded_to_five_are_uncertain_unless_they_are_true():
    rng = np.random.default_rng(0)
    counts = rng.integers(3, 30, (20, 2))
    rounded = 5 * np.round(counts / 5)
    for sizes, is_exact in ((counts.sum(axis=1), False), (rounded.sum(axis=1).astype(int), True)):
        assert (
            read_supervision(rounded, pl.Series(np.arange(20).repeat(sizes))).sets.is_exact
            == is_exact
        )


@pytest.mark.parametrize(
    ("text", "noise", "message"),
    [
        ("area,a,b\nn,-1,21\ns,122,78\n", 0, "give its size as `count_noise`"),
        ("area,a,b\nn,.2,.8\ns,.6,.4\n", 2, "these are proportions"),
        ("area,a,b\nn,9-3,17\ns,122,78\n", 0, "line 2, column 'a': '9-3' is not a number"),
    ],
)
def test_bad_totals(tmp_path, text, noise, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, noise=noise)


def test_under_one_percent_does_not_rule_a_class_out(tmp_path):
    sets = read(tmp_path, "area,a %,b %\nn,99.4,<1\ns,61,39\n")
    assert sets.shares[0, 1] == pytest.approx(0.006)


def test_a_sample_is_seen_though_every_set_has_a_suppressed_cell(tmp_path):
    sets = read(tmp_path, "area,a,b\nn,196,*\ns,*,1990\n")
    assert (sets.coverage < 0.11).all() and sets.shares.min() > 0
    assert sets.noise[0, 1] > 0
