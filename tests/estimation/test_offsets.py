"""Predictions agree with the totals that were given."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from conftest import EXAMPLES, QUICK, THETA, blobs
from scipy.special import logsumexp, softmax

from mcmu_tf import MCMUClassifier, predict
from mcmu_tf.estimation.offsets import SetOffsets
from mcmu_tf.estimation.solver import solve_offsets
from mcmu_tf.supervision.priors import Priors
from mcmu_tf.supervision.supervision import Supervision
from mcmu_tf.supervision.totals import Totals

ROWS = pd.read_csv(EXAMPLES / "rows.csv", dtype={"area": str})
COUNTS = pd.read_csv(EXAMPLES / "priors.csv", dtype={"area": str}).set_index("area").iloc[:24, :3]
SHARES = COUNTS.div(COUNTS.sum(axis=1), axis=0)


def mean_by(p, groups):
    return pd.DataFrame(p).groupby(np.asarray(groups)).mean().to_numpy()


@pytest.mark.parametrize(("classes", "confidence"), [(2, 1), (2, 30), (5, 5), (40, 10)])
def test_offsets_make_every_group_add_up(classes, confidence):
    rng = np.random.default_rng(classes)
    groups = np.repeat(np.arange(30), rng.integers(1, 60, 30))
    shares = mean_by(np.eye(classes)[rng.integers(classes, size=len(groups))], groups)
    logits = confidence * rng.normal(size=(len(groups), classes))
    p = softmax(logits + solve_offsets(logits, groups, shares)[groups], axis=1)
    np.testing.assert_allclose(mean_by(p, groups), shares, atol=1e-3)
    assert not p[shares[groups] == 0].any()


def test_stiff_offsets_minimise_the_penalised_loss():
    rng = np.random.default_rng(0)
    logits, shares, start = rng.normal(size=(6, 3)), np.array([0.6, 0.3, 0.1]), rng.normal(size=3)

    def loss(u):
        return logsumexp(logits + u, axis=1).sum() - 6 * shares @ u + np.sum((u - start) ** 2)

    found = solve_offsets(logits, np.zeros(6, int), shares[None], start[None], stiffness=2.0)
    np.testing.assert_allclose(found[0], scipy.optimize.minimize(loss, start).x, atol=1e-3)


@pytest.mark.parametrize(("features_know_the_set", "strength"), [(False, 1), (True, 0)])
def test_the_set_is_counted_once(features_know_the_set, strength):
    x, sets, _ = blobs(THETA + 0.1 * (0.33 - THETA), 3000, spread=3)
    priors = Priors.from_set_ids(THETA + 0.1 * (0.33 - THETA), sets)
    logits = 4 / 9 * x[:, :3] + np.log(priors.theta[sets] if features_know_the_set else priors.pi)
    assert SetOffsets.fit(
        logits, Supervision.of(Totals.of_matrix(priors.theta), sets)
    ).strength == pytest.approx(strength, abs=0.06)


@pytest.mark.parametrize("seed", range(2))
def test_the_mean_prediction_is_the_share_of_a_rare_class(seed):
    rng = np.random.default_rng(seed)
    sets, labels = np.repeat(np.arange(100), 32), (rng.random(3200) < 0.03).astype(int)
    x, counts = rng.normal(0.25 * labels[:, None], size=(3200, 4)), pd.crosstab(sets, labels)
    classifier = MCMUClassifier(**QUICK, seed=seed).fit(x, sets, counts)
    assert classifier.model_(x)[:, 1].numpy().mean() == pytest.approx(labels.mean(), rel=1e-3)


def test_each_set_adds_up_and_a_row_needs_no_others(table_classifier, tmp_path):
    table_classifier.save(tmp_path)
    loaded = MCMUClassifier.load(tmp_path)
    p = loaded.predict_proba(ROWS, set_ids="area")
    np.testing.assert_allclose(mean_by(p, ROWS.area), SHARES, atol=1e-3)
    np.testing.assert_allclose(loaded.predict_proba(ROWS[5:7], set_ids="area"), p[5:7], atol=1e-6)
    np.testing.assert_allclose(
        loaded.predict_proba(ROWS, set_ids="area", priors=SHARES), p, atol=1e-3
    )


def test_new_sets_are_fitted_across_chunks(table_classifier, tmp_path):
    rows, counts = ROWS.sample(frac=1, random_state=0), COUNTS.copy()
    counts[:] = np.roll(COUNTS, 1, axis=1)
    table_classifier.save(tmp_path)
    (tmp_path / "rows").mkdir()
    for index in range(3):
        rows[index * 700 :][:700].to_parquet(tmp_path / f"rows/{index}.parquet")
    counts.to_csv(tmp_path / "priors.csv")
    files = [str(tmp_path / name) for name in ("", "rows", "out.csv")]
    predict.predict(predict.Request(*files, set_column="area", priors=tmp_path / "priors.csv"))
    p = pd.read_csv(tmp_path / "out.csv").iloc[:, 1:]
    np.testing.assert_allclose(mean_by(p, rows.area), np.roll(SHARES, 1, axis=1), atol=1e-3)


def test_a_few_rows_of_a_large_set_are_not_forced_to_its_totals(array_classifier):
    x, _, labels = blobs(seed=1)
    few, sets = x[labels == 0][:3], ["new"] * 3
    part = array_classifier.predict_proba(few, set_ids=sets, priors={"new": {0: 99, 1: 99, 2: 99}})
    whole = array_classifier.predict_proba(few, set_ids=sets, priors={"new": {0: 1, 1: 1, 2: 1}})
    np.testing.assert_allclose(part, array_classifier.predict_proba(few), atol=0.1)
    np.testing.assert_allclose(whole.sum(axis=0), 1, atol=1e-3)
