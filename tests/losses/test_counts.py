"""The likelihood of the counts, against NumPy and SciPy forms of it."""

import dataclasses

import numpy as np
import pytest
import scipy.stats
import tensorflow as tf
from scipy.special import softmax

from mcmu_tf.losses.counts import CountsLoss, counts_nll
from mcmu_tf.losses.targets import Targets
from mcmu_tf.supervision.regression import SetRegression
from mcmu_tf.supervision.supervision import Supervision
from mcmu_tf.supervision.totals import Totals


def problem(classes=3, seed=0):
    rng = np.random.default_rng(seed)
    sets = np.repeat(np.arange(12), rng.integers(1, 30, 12))
    counts = np.zeros((12, classes))
    np.add.at(counts, (sets, rng.permutation(len(sets)) % classes), 1)
    return rng.normal(size=(len(sets), classes)), sets, counts


def total_and_gradient(supervision, logits, rows=None):
    rows = np.arange(len(logits)) if rows is None else rows
    weights = np.ones(len(logits)) if supervision.weights is None else supervision.weights
    weights = tf.constant((weights / weights.mean())[rows], tf.float32)
    targets = Targets(tf.constant(supervision.set_ids[rows]), tf.constant(rows), weights)
    loss, logits = CountsLoss.for_supervision(supervision), tf.constant(logits[rows], tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(logits)
        total = tf.reduce_sum(weights * loss.per_row(tf.nn.log_softmax(logits), targets))
    return float(total), tape.gradient(total, logits).numpy()


def test_two_classes_give_students_t():
    errors, variances = np.array([0.3, -4.0, 11.0]), np.array([0.5, 2.0, 9.0])
    found = counts_nll(
        tf.constant(np.c_[errors, -errors]), tf.constant(np.c_[variances, variances])
    )
    expected = -scipy.stats.t.logpdf(errors, 8, scale=np.sqrt(variances))
    np.testing.assert_allclose(np.diff(found), np.diff(expected))


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_the_loss_is_its_formula(classes):
    logits, sets, counts = problem(classes)
    p, expected = softmax(logits, axis=1), 0.0
    for index, count in enumerate(counts):
        own = p[sets == index]
        slope = np.sum(own * (1 - own), axis=0)
        variance = slope + 0.2**2 * slope**2 * classes / (classes - 1) + 1 / 12
        distance = (classes - 1) * np.mean((count - own.sum(axis=0)) ** 2 / variance)
        expected += (7 + classes) * np.log1p(distance / 8) + (classes - 1) * np.log(variance).mean()
    found, _ = total_and_gradient(Supervision.of(Totals.of_matrix(counts), sets), logits)
    assert found == pytest.approx(expected / 2, rel=1e-4)


def test_a_count_of_five_is_five_copies():
    logits, sets, counts = problem()
    times = np.where(sets % 2, 5, 1)
    totals = Totals.of_matrix(counts * np.where(np.arange(12) % 2, 5, 1)[:, None])
    counted = total_and_gradient(Supervision.of(totals, sets, times * 1.0), logits)
    copied = total_and_gradient(Supervision.of(totals, sets.repeat(times)), logits.repeat(times, 0))
    assert counted[0] == pytest.approx(copied[0], rel=1e-4)
    np.testing.assert_allclose(
        counted[1], times[:, None] * copied[1][times.cumsum() - 1], atol=1e-4
    )


def test_survey_weights_hold_the_evidence_of_their_rows():
    logits, sets, counts = problem()
    weights = np.full(len(sets), 1000.0)
    survey = Supervision.of(Totals.of_matrix(1000 * counts), sets, weights)
    found = total_and_gradient(dataclasses.replace(survey, repeats=weights), logits)
    expected = total_and_gradient(Supervision.of(Totals.of_matrix(counts), sets), logits)
    np.testing.assert_allclose(found[1], expected[1], atol=1e-4)


@pytest.mark.parametrize("rows", [None, np.arange(7)])
def test_extreme_logits_and_absent_sets_stay_finite(rows):
    logits, sets, counts = problem()
    found = total_and_gradient(Supervision.of(Totals.of_matrix(counts), sets), 1e4 * logits, rows)
    assert np.isfinite(found[0]) and np.isfinite(found[1]).all()


def regression(weights, effect):
    rng, pi = np.random.default_rng(0), np.array([0.5, 0.5])
    means = rng.normal(0, 0.1, (400, len(weights)))
    shares = 0.5 + (means @ weights + rng.normal(0, effect * 2**0.5, 400)) / 4
    shares += rng.normal(0, 0.5 / 1000**0.5, 400)
    sizes, noise = np.full(400, 1000), np.zeros((400, 2))
    return SetRegression.of(means, np.c_[shares, 1 - shares], sizes, noise, pi)


def test_the_prior_is_recovered_from_the_totals():
    weights = np.random.default_rng(1).normal(0, (2 / 8) ** 0.5, 60)
    precision, effect = regression(weights, 0.1).best_prior()
    assert 4 <= precision <= 16 and 0.003 < effect < 0.04


def test_columns_that_matter_get_the_wider_prior():
    found = regression(np.r_[[2.0] * 4, [0.0] * 16], 0.0)
    variances = found.relevance(np.arange(20) // 4, *found.best_prior())
    assert variances[:4].min() > 5 * variances[4:].max()


def test_left_out_errors_are_those_of_refitting():
    found = regression(np.ones(3), 0.0)
    x, y = (values / found.by_chance[:, None] ** 0.5 for values in (found.x, found.y))
    weights = np.linalg.solve(x[1:].T @ x[1:] + 5 * np.eye(3), x[1:].T @ y[1:])
    assert found.left_out_errors(5, 0)[0] == pytest.approx(np.sum((y[0] - x[0] @ weights) ** 2))
