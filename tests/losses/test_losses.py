"""The formulas, against NumPy forms of the paper's equations that share no code with them."""

import numpy as np
import pytest
import tensorflow as tf
from conftest import THETA, blobs
from scipy.special import log_softmax, rel_entr, softmax

from mcmu_tf import CCMLoss, InputError, RCMLoss
from mcmu_tf.losses import unbiased
from mcmu_tf.losses.guided import GuidedCCMLoss
from mcmu_tf.losses.projected import ProjectedRCMLoss
from mcmu_tf.losses.proportion import BlendLoss, PropLoss


@pytest.fixture(params=range(4))
def case(request):
    """Random priors with a zero in them, sets of unequal size, and logits."""
    rng = np.random.default_rng(request.param)
    k = rng.integers(2, 6)
    theta = rng.dirichlet(np.ones(k), k + rng.integers(0, 4))
    theta[0, 0] = 0
    theta /= theta.sum(axis=1, keepdims=True)
    sets = rng.permutation(np.repeat(np.arange(len(theta)), rng.integers(2, 15, len(theta))))
    return theta, sets, rng.normal(0, 2, (len(sets), k)).astype(np.float32)


def alpha_and_rho(theta, sets):
    rho = np.bincount(sets) / len(sets)
    return theta / (rho @ theta), rho


def equation_2(theta, sets, logits):
    alpha, rho = alpha_and_rho(theta, sets)
    eta = softmax(logits, axis=1)
    return rho * (eta @ alpha.T) / (eta @ (rho @ alpha))[:, None]


def equation_6(theta, sets, logits):
    alpha, rho = alpha_and_rho(theta, sets)
    eta = softmax(logits, axis=1)
    return eta * alpha[sets] * (eta @ (rho @ alpha) / np.sum(alpha[sets] * eta, axis=1))[:, None]


def train_step(loss, logits, targets=None):
    logits = tf.constant(logits)
    with tf.GradientTape() as tape:
        tape.watch(logits)
        value = loss(loss.targets if targets is None else targets, logits)
    return value.numpy(), tape.gradient(value, logits).numpy()


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=2e-5)


def test_ccm_is_equation_4_on_any_form_of_input(case):
    theta, sets, logits = case
    expected = -np.log(equation_2(*case)[np.arange(len(sets)), sets])
    loss = CCMLoss(theta, sets, reduction=None)
    for y in (loss.targets, sets, sets[:, None]):
        close(loss(y, logits), expected)
    close(loss(sets, softmax(logits, axis=1)), expected)
    close(CCMLoss(theta, sets, reduction=None, from_logits=False)(sets, np.exp(logits)), expected)


def test_rcm_stores_equation_6_and_then_trains_by_equation_7(case):
    theta, sets, logits = case
    loss = RCMLoss(theta, sets, warmup_epochs=1)
    warm_up, _ = train_step(loss, logits)
    close(warm_up, CCMLoss(theta, sets)(sets, logits))
    stored = equation_6(*case)
    close(loss.weights, stored)

    later = logits[::-1].copy()
    value, gradient = train_step(loss, later)
    close(value, -np.mean(np.sum(stored * log_softmax(later, axis=1), axis=1)))
    close(gradient, (softmax(later, axis=1) - stored) / len(sets))
    close(loss.weights, equation_6(theta, sets, later))


def test_with_fresh_weights_rcm_has_ccms_gradient(case):
    theta, sets, logits = case
    loss = RCMLoss(theta, sets, warmup_epochs=0)
    train_step(loss, logits)
    close(train_step(loss, logits)[1], train_step(CCMLoss(theta, sets), logits)[1])


def test_ccm_with_pure_sets_is_cross_entropy():
    labels, logits = np.array([0, 2, 2, 1]), np.random.default_rng(0).normal(size=(4, 3))
    expected = -log_softmax(logits, axis=1)[np.arange(4), labels]
    close(CCMLoss(np.eye(3), labels, reduction=None)(labels, logits), expected)


@pytest.mark.parametrize(
    "kind", [CCMLoss, RCMLoss, ProjectedRCMLoss, GuidedCCMLoss, PropLoss, BlendLoss]
)
def test_zero_priors_and_extreme_outputs_stay_finite(kind, case):
    theta, sets, logits = case
    loss = kind(theta, sets, **dict.fromkeys(kind.recipe_options, 1))
    for outputs in (1e4 * logits, softmax(1e4 * logits, axis=1), -1e4 * logits):
        value, gradient = train_step(loss, outputs)
        loss.end_epoch(value)
        assert np.isfinite(value) and np.isfinite(gradient).all()


def test_a_row_that_is_not_finite_keeps_its_weights():
    loss = RCMLoss(THETA, [0, 1, 2, 3])
    train_step(loss, np.float32([[np.inf, 0, 0], [np.nan, 0, 0], [0, 0, 9], [0, 0, 0]]))
    close(loss.weights[:2], THETA[:2])
    assert loss.weights[2, 2] > 0.99


@pytest.mark.parametrize("dtype", ["float32", "mixed_bfloat16", "float16"])
def test_indices_are_exact_past_2_to_the_24(dtype):
    row = 2**24 + 1
    loss = RCMLoss([[0.8, 0.2], [0.3, 0.7]], np.arange(row + 2) % 2, dtype=dtype)
    train_step(loss, np.float32([[5, -5]]), loss.targets[row : row + 1].astype(np.float32))
    assert np.flatnonzero(loss.visits).tolist() == [row]


def test_unknown_sets_and_wrong_widths_are_refused():
    loss = CCMLoss(THETA, [0, 1, 2, 3])
    with pytest.raises(tf.errors.InvalidArgumentError, match="Unknown set"):
        loss([4], np.zeros((1, 3)))
    assert np.isnan(tf.function(loss, jit_compile=True)(tf.constant([4]), tf.zeros((1, 3))))
    with pytest.raises(InputError, match=r"Dense\(3\)"):
        loss([0], np.zeros((1, 5)))


def test_prop_is_the_divergence_of_mean_predictions(case):
    theta, sets, logits = case
    means = np.array([softmax(logits[sets == i], axis=1).mean(axis=0) for i in range(len(theta))])
    expected = rel_entr(theta, means).sum(axis=1)[sets]
    close(PropLoss(theta, sets, reduction=None)(sets, logits), expected)


def test_projection_brings_each_sets_weights_to_its_priors():
    _, sets, _ = blobs(per_set=2000)
    loss = ProjectedRCMLoss(THETA, sets, warmup_epochs=1)
    logits = np.random.default_rng(0).normal([2, 0, 0], 1, (len(sets), 3)).astype(np.float32)
    train_step(loss, logits)
    loss.end_epoch(0.0)
    _, gradient = train_step(loss, np.zeros_like(logits))
    used = 1 / 3 - gradient * len(sets)
    np.testing.assert_allclose([used[sets == i].mean(axis=0) for i in range(4)], THETA, atol=0.005)


def test_guided_ccm_adds_its_sharpened_weights_to_ccm_after_the_warm_up(case):
    theta, sets, logits = case
    alpha, rho = alpha_and_rho(theta, sets)
    joint = softmax(logits, axis=1) * alpha[sets]
    ccm = -np.log(rho[sets] * joint.sum(axis=1)).mean()
    loss = GuidedCCMLoss(theta, sets, warmup_epochs=1)
    close(train_step(loss, logits)[0], ccm)
    weights = (theta[sets] + joint / joint.sum(axis=1, keepdims=True)) ** (1 / 0.7)
    weights /= weights.sum(axis=1, keepdims=True)
    guidance = -(weights * log_softmax(logits, axis=1)).sum(axis=1).mean()
    close(train_step(loss, logits)[0], ccm + 0.3 * guidance)


def test_baselines_match_their_definitions_with_a_set_missing(case):
    theta, all_sets, logits = case
    sets, logits = all_sets[all_sets != 1], logits[all_sets != 1]
    present = np.unique(sets)
    w = (np.bincount(all_sets) @ theta / len(all_sets) * np.linalg.pinv(theta).T)[present]
    r = np.array([-log_softmax(logits[sets == i], axis=1).mean(axis=0) for i in present])
    classes = np.arange(theta.shape[1])
    z = np.array([(logits[sets == i].argmax(1)[:, None] != classes).mean(0) for i in present])
    u, b = np.sum(w * r), 1 - theta[present]
    expected = {
        unbiased.UnbiasedLoss: u,
        unbiased.UStopLoss: u,
        unbiased.UCorrectLoss: np.abs(np.sum(w * r, axis=0)).sum(),
        unbiased.UFloodLoss: abs(u - 0.05) + 0.05,
        unbiased.UPRRLoss: u / 2 + np.sum(np.abs(w) * np.where(z < b, -5, 1) * (r - b)) / 2,
    }
    for kind, value in expected.items():
        close(kind(theta, all_sets)(sets, logits), value)


def test_unbiased_estimates_the_true_risk():
    x, sets, labels = blobs(per_set=20_000)
    logits = x[:, :3] / 3
    risk = -log_softmax(logits, axis=1)[np.arange(len(x)), labels].mean()
    assert float(unbiased.UnbiasedLoss(THETA, sets)(sets, logits)) == pytest.approx(risk, abs=0.02)
