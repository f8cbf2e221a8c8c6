import numpy as np
import pytest

from mcmu_tf import InputError, Priors


def test_rho_and_pi_follow_unequal_sizes():
    priors = Priors.from_set_ids([[1, 0], [0.25, 0.75], [0.5, 0.5]], [0, 1, 1, 1])
    np.testing.assert_allclose(priors.rho, [0.25, 0.75, 0])
    np.testing.assert_allclose(priors.pi, [0.4375, 0.5625])
    np.testing.assert_allclose(priors.log_ratio[0], [-np.log(0.4375), -np.inf])


@pytest.mark.parametrize("seed", range(10))
def test_the_papers_beta_is_all_ones(seed):
    rng = np.random.default_rng(seed)
    k = rng.integers(2, 8)
    m = k + rng.integers(0, 20)
    priors = Priors(rng.dirichlet(np.ones(k), m), rng.integers(1, 1000, m))
    np.testing.assert_allclose(priors.rho @ np.exp(priors.log_ratio), 1)


@pytest.mark.parametrize(
    ("theta", "set_ids", "message"),
    [
        ([[0.5, 0.6], [0.1, 0.9]], [0, 1], "set '0' do not sum to 1"),
        ([[0.5, 0.5], [-0.1, 1.1]], [0, 1], "set '1' hold a negative"),
        ([[0.5, 0.5], [np.nan, 1]], [0, 1], "set '1' hold NaN"),
        ([0.5, 0.5], [0, 1], r"shape \(2,\)"),
        ([[0.5, 0.5], [1.0]], [0, 1], "matrix of numbers"),
        ([[0.5, 0.5], [0.1, 0.9]], [0, 2], "Unknown set '2'"),
        ([[0.5, 0.5], [0.1, 0.9]], [0, -1], "Unknown set '-1'"),
        ([[0.5, 0.5], [0.1, 0.9]], [0, 0.5], "Unknown set '0.5'"),
        ([[0.5, 0.5], [0.1, 0.9]], ["a", "b"], "integer set id"),
        ([[0.5, 0.5], [0.1, 0.9]], [1, 1], "at least 2 sets"),
        ([[0.5, 0.5, 0], [0.1, 0.9, 0], [0, 0, 1]], [0, 1], "contains class '2'"),
    ],
)
def test_bad_priors_are_refused_by_name(theta, set_ids, message):
    with pytest.raises(InputError, match=message):
        Priors.from_set_ids(theta, set_ids)


def test_low_rank_names_only_the_classes_that_move_together():
    theta = np.float32([[0.7, 0.1, 0.2], [0.1, 0.3, 0.6], [0.4, 0.2, 0.4]])
    with pytest.raises(InputError, match="classes 'dog', 'fox' cannot be told apart"):
        Priors(theta, [5, 5, 5], class_names=["cat", "dog", "fox"])


def test_fewer_sets_than_classes_is_low_rank():
    with pytest.raises(InputError, match="rank 2, and 3 classes need rank 3"):
        Priors([[0.7, 0.1, 0.2], [0.1, 0.3, 0.6]], [5, 5])
