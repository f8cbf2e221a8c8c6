"""Newton's method, against plain NumPy forms of its sums and against known rates."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from mcmu_tf.newton.algebra import class_covariances, slopes_of_counts
from mcmu_tf.newton.solve import solve_counts
from mcmu_tf.newton.terms import GRAIN, GroupingTerm, Groups, Rows

RATES = np.array([[0.8, 0.15, 0.05], [0.1, 0.8, 0.1], [0.3, 0.2, 0.5]])


def rows_of(x, weights=1.0, repeats=1.0):
    ones = np.ones(len(x), np.float32)
    return Rows(np.c_[x, ones].astype(np.float32), ones * weights, ones * repeats)


def groups_of(ids, counts, members=None):
    sizes = counts.sum(axis=1)
    return Groups(ids, counts / sizes[:, None], 0.0 * counts, sizes if members is None else members)


def election(seed=0, stations=80):
    rng = np.random.default_rng(seed)
    votes = rng.multinomial(400, rng.dirichlet([3, 3, 3], stations))
    rates = softmax(np.log(RATES) + rng.normal(0, 0.15, (stations, 1, 3)), axis=2)
    counts = rng.multinomial(votes, rates).sum(axis=1)
    x = np.tile(2 * np.eye(3) - 2 / 3, (stations, 1))
    return x, votes.ravel(), np.arange(stations).repeat(3), counts


def test_the_slopes_are_the_derivatives_of_the_counts():
    rng, basis = np.random.default_rng(0), scipy.linalg.helmert(4)
    x, weights, move = rng.normal(size=(30, 5)), rng.normal(size=(5, 3)), rng.normal(size=(5, 3))
    members = scipy.sparse.csr_array((rng.random(30), (np.arange(30) % 6, np.arange(30))))

    def counts(w):
        return members @ softmax(x @ w @ basis, axis=1) @ basis.T

    covariances = class_covariances(softmax(x @ weights @ basis, axis=1), basis)
    expected = (counts(weights + 1e-6 * move) - counts(weights - 1e-6 * move)) / 2e-6
    np.testing.assert_allclose(
        move.ravel() @ slopes_of_counts(members, covariances, x), expected, atol=1e-6
    )


def test_without_effects_the_gradient_is_that_of_a_normal_density():
    rng, basis = np.random.default_rng(0), scipy.linalg.helmert(3)
    x, ids = np.c_[rng.normal(size=(60, 2)), np.ones(60)], np.arange(60) % 5
    counts, weights = rng.multinomial(12, [0.5, 0.3, 0.2], 5), rng.normal(size=(3, 2))

    def density(w):
        total = 0
        for group, count in enumerate(counts):
            p = softmax(x[ids == group] @ w @ basis, axis=1)
            covariance = basis @ (np.diag(p.sum(0)) - p.T @ p) @ basis.T + GRAIN * np.eye(2)
            error = basis @ (count - p.sum(0))
            total -= error @ np.linalg.solve(covariance, error) + np.linalg.slogdet(covariance)[1]
        return total / 2

    term = GroupingTerm(Rows(x, np.ones(60), np.ones(60)), groups_of(ids, counts), basis, 0.0)
    p, moves = softmax(x @ weights @ basis, axis=1), 1e-6 * np.eye(6).reshape(6, 3, 2)
    expected = [(density(weights + move) - density(weights - move)) / 2e-6 for move in moves]
    found = term.linearise(p, class_covariances(p, basis)).gradient
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_rates_of_a_simulated_election(seed):
    x, votes, ids, counts = election(seed)
    found = solve_counts(
        rows_of(x, votes), [groups_of(ids, counts)], np.ones(3), is_cross_table=True
    )
    assert np.abs(softmax(rows_of(x).x[:3] @ found.weights, axis=1) - RATES).max() < 0.06
    assert len(found.losses) < 30


def test_the_order_of_the_classes_does_not_matter():
    x, votes, ids, counts = election()
    usual, turned = (
        solve_counts(rows_of(x, votes), [groups_of(ids, each)], np.ones(3)).weights
        for each in (counts, counts[:, ::-1])
    )
    np.testing.assert_allclose(usual, turned[:, ::-1], atol=0.02)


def test_with_uninformative_sets_labels_give_logistic_regression():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 2))
    labels = (x @ [1.5, -1] + rng.logistic(size=500) > 0).astype(int)
    blank = rows_of(np.zeros((2, 2)), weights=1e-3)
    sets = groups_of(np.arange(2), np.ones((2, 2)))
    found = solve_counts(blank, [sets], np.ones(2), (rows_of(x).x, labels)).weights
    expected = LogisticRegression(C=2).fit(x, labels).coef_[0]
    np.testing.assert_allclose(found[:2, 1] - found[:2, 0], expected, atol=0.02)


def test_empty_classes_and_sets_of_one_row_stay_finite():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 1))
    counts = np.eye(3)[(x[:, 0] > 0).astype(int)]
    weights = solve_counts(rows_of(x), [groups_of(np.arange(200), counts)], np.ones(1)).weights
    assert np.mean((rows_of(x).x @ weights).argmax(axis=1) == counts.argmax(axis=1)) > 0.95
