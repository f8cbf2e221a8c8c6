"""The check, label-free validation, and the choices that `auto` makes by them."""

import numpy as np
import pandas as pd
import pytest
from conftest import THETA, blobs, problem_of
from scipy.stats import entropy

from mcmu_tf import MCMUClassifier, Priors, UnreliableModelWarning
from mcmu_tf.diagnostics.conditioning import Conditioning
from mcmu_tf.selection.folds import make_folds
from mcmu_tf.selection.scores import Gains, Scorer
from mcmu_tf.storage.copies import find_copies

MANY = np.random.default_rng(0).dirichlet([3, 3, 3], 30)
check = MCMUClassifier().check


def shifted(per_set=200, seed=0, accents=1):
    """Blobs whose last features tell the set, and nothing of the class."""
    x, sets, labels = blobs(MANY, per_set, seed, spread=2.5, dims=4 + accents)
    x[:, 4:] += np.random.default_rng(seed + 1).normal(0, 4, (len(MANY), accents))[sets]
    return x, sets, labels


@pytest.mark.parametrize(("seed", "per_set"), [(0, 3), (1, 20), (2, 200), (3, 2000)])
def test_no_alarm_when_the_assumption_holds(seed, per_set):
    x, sets, _ = blobs(MANY, per_set, seed)
    shift = check(x, sets, MANY).shift
    assert shift.is_testable and not shift.is_detected
    assert 0.6 < shift.overdispersion < 1.4


@pytest.mark.parametrize("seed", range(5))
def test_rare_categories_in_tiny_sets_raise_no_alarm(seed):
    rng = np.random.default_rng(seed)
    theta = rng.dirichlet([3, 3], 500)
    x, sets, _ = blobs(theta, rng.lognormal(1.5, 1, 500).astype(int) + 1, seed)
    rare = rng.random((len(x), 8)) < 0.002
    assert not check(np.hstack([x, rare]), sets, theta).shift.is_detected


def test_a_shift_is_not_taken_for_signal_nor_validated_by_rows():
    rng, theta = np.random.default_rng(0), MANY[:6]
    _, sets, _ = blobs(theta)
    x = rng.normal(size=(len(sets), 5)) + rng.normal(size=(6, 5))[sets]
    classifier = MCMUClassifier(model="linear", folds=1).fit(x, sets, theta)
    assert not classifier.diagnosis_.shift.has_signal
    assert "Not validated, because there are too few sets" in classifier.report()


def test_repeated_rows_raise_no_alarm():
    x, sets, _ = blobs(MANY, 50)
    assert not check(np.tile(x, (4, 1)), np.tile(sets, 4), MANY).shift.is_detected


def test_shift_is_found_named_and_sized_whatever_the_set_size():
    diagnoses = [
        check(pd.DataFrame(x, columns=[*"abcd", "accent"]), sets, MANY)
        for x, sets, _ in (shifted(100), shifted(1600))
    ]
    small, large = (diagnosis.shift for diagnosis in diagnoses)
    assert small.matters and [name for name, _ in small.features] == ["accent"]
    assert "most of all in 'accent'" in diagnoses[0].findings[-1]
    assert large.overdispersion > 8 * small.overdispersion
    assert large.ratio == pytest.approx(small.ratio, rel=0.4)


def test_shift_is_found_in_a_region_of_images():
    rng = np.random.default_rng(0)
    _, sets, labels = blobs(MANY, 30)
    images = rng.normal(size=(len(sets), 16, 16)) + labels[:, None, None]
    images[:, :4, 12:] += rng.normal(0, 2, len(MANY))[sets, None, None]
    assert check(images, sets, MANY).shift.features[0][0] == "rows 0–3, columns 12–15"


def test_the_check_says_when_it_cannot_test():
    x, sets, _ = blobs(THETA[:3])
    diagnosis = check(x, sets, THETA[:3])
    assert not diagnosis.shift.is_testable and "m = k" in diagnosis.findings[-1]


def test_classes_that_nearly_move_together_are_named():
    theta = np.array([[0.8, 0.1, 0.1], [0.2, 0.39, 0.41], [0.5, 0.26, 0.24]])
    x, sets, _ = blobs(theta)
    diagnosis = check(x, sets, Priors(theta, [1, 1, 1], class_names=["cat", "dog", "fox"]))
    assert diagnosis.level == "poor" and "'dog' against 'fox'" in diagnosis.headline


def test_pure_sets_are_worth_their_rows():
    conditioning = Conditioning.measure(Priors(np.eye(2), [100, 100]))
    assert (conditioning.number, conditioning.hardest_pairs[0][2]) == pytest.approx((1, 100))


def test_equal_rows_are_copies_only_beyond_chance():
    rng = np.random.default_rng(0)
    rare = rng.normal(size=(50, 6)).astype(np.float32)
    assert find_copies(np.tile(rare, (2, 1))).tolist() == 2 * list(range(50))
    assert find_copies(rng.integers(0, 2, (100, 3))).tolist() == list(range(100))


@pytest.mark.parametrize("by_set", [False, True])
def test_folds_hold_each_row_out_once_and_away_from_its_copies(by_set):
    x, sets, _ = blobs(MANY, 20)
    x = x[np.random.default_rng(0).integers(len(x), size=len(x))]
    folds = make_folds(problem_of(x, sets, MANY), 5, by_set=by_set, seed=0)
    assert sorted(np.concatenate([fold.held_out for fold in folds])) == list(range(len(x)))
    for fold in folds:
        assert not set(x[fold.train, 0]) & set(x[fold.held_out, 0])
        assert by_set == set(sets[fold.train]).isdisjoint(sets[fold.held_out])


def test_the_likelihood_score_recovers_the_true_temperature():
    x, sets, _ = blobs(MANY, 3000, spread=3)
    priors = Priors.from_set_ids(MANY, sets)
    true_logits = 4 / 9 * x[:, :3] + np.log(priors.pi)
    scale, _ = Scorer(priors, by_proportions=False).best_scale(2.5 * true_logits, sets)
    assert scale == pytest.approx(1 / 2.5, rel=0.1)


@pytest.mark.parametrize("by_proportions", [False, True])
def test_a_blind_guess_scores_zero_and_the_truth_more(by_proportions):
    _, sets, labels = blobs(MANY)
    scorer = Scorer(Priors.from_set_ids(MANY, sets), by_proportions)
    blind = np.tile(np.log(scorer.priors.pi), (len(sets), 1))
    assert scorer.gains(blind, sets).mean == pytest.approx(0, abs=1e-5)
    assert scorer.gains(4 * np.eye(3)[labels], sets).lead() > 3


def test_a_lead_counts_units_not_rows():
    values = np.array([1.0, 2.0, 6.0])
    t = values.mean() / (values.std(ddof=1) / np.sqrt(3))
    assert Gains(np.repeat(values, 50), np.repeat(np.arange(3), 50)).lead() == pytest.approx(t)


def test_auto_is_not_fooled_by_shift():
    x, sets, _ = shifted(accents=3)
    new, _, labels = shifted(seed=1, accents=3)  # from other sets
    auto = MCMUClassifier(folds=3).fit(x, sets, MANY, test_data=(new, labels))
    paper = MCMUClassifier(method="rcm", model="mlp", folds=0).fit(
        x, sets, MANY, test_data=(new, labels)
    )
    assert (auto.metrics_["method"], auto.metrics_["held_out"]) == ("counts", "sets")
    assert paper.metrics_["method"] == "rcm" and paper.diagnosis_.shift.matters
    assert auto.metrics_["test_accuracy"] > paper.metrics_["test_accuracy"] + 0.05
    assert auto.metrics_["test_nll"] < min(np.log(3), paper.metrics_["test_nll"])


def test_under_shift_a_longer_run_must_beat_the_default_length():
    x, sets, _ = shifted()
    usual = MCMUClassifier(model="linear", folds=1).fit(x, sets, MANY)
    longer = MCMUClassifier(model="linear", folds=1, epochs=250).fit(x, sets, MANY)
    np.testing.assert_array_equal(longer.predict_proba(x), usual.predict_proba(x))
    assert "counts-linear-short" in longer.report()


def test_training_stops_before_the_sets_are_memorised():
    x, sets, _ = blobs(per_set=100, dims=30)
    new, _, labels = blobs(seed=1, dims=30)
    options = {"method": "ccm", "model": "small_mlp", "epochs": 150}
    guarded, unguarded = (
        MCMUClassifier(**options, folds=folds).fit(x, sets, THETA, test_data=(new, labels)).metrics_
        for folds in (None, 0)
    )
    assert guarded["kept_epoch"] < 50
    assert guarded["test_accuracy"] > unguarded["test_accuracy"] + 0.1


def test_useless_features_are_called_out_before_and_after_training():
    _, sets, _ = blobs()
    noise = np.random.default_rng(1).normal(size=(len(sets), 5))
    classifier = MCMUClassifier(model="linear").fit(noise, sets, THETA)
    assert classifier.diagnosis_.level == classifier.metrics_["verdict"] == "poor"
    assert "Do not rely on this model" in classifier.report()


def test_a_few_labels_set_the_confidence():
    x, sets, _ = blobs(MANY, 100, spread=3)
    known, _, known_labels = blobs(MANY, 10, seed=1, spread=3)
    new, _, labels = blobs(MANY, seed=2, spread=3)
    # Prop is overconfident when the paper's assumption holds, and folds=0 leaves it so.
    classifier = MCMUClassifier(method="prop", model="linear", weight_decay=0, folds=0)
    without, with_labels = (
        classifier.fit(x, sets, MANY, validation_data=few, test_data=(new, labels)).metrics_
        for few in (None, (known, known_labels))
    )
    assert with_labels["test_nll"] < without["test_nll"] - 0.05


def test_the_ceiling_is_the_mutual_information_of_set_and_class():
    x, sets, _ = blobs(THETA[:3], 2000)
    ceiling, theta = check(x, sets, THETA[:3]).shift.ceiling, THETA[:3]
    information = entropy(theta.mean(axis=0)) - entropy(theta, axis=1).mean()
    assert ceiling.limit == pytest.approx(information, rel=0.03)
    assert 0.8 * information < ceiling.gain < 1.1 * information and not ceiling.is_exceeded


@pytest.mark.parametrize("difference", ["spread", "correlation"])
def test_a_shift_that_leaves_the_means_alone_is_found(difference):
    x, sets, _ = blobs(MANY[:8], 500)
    if difference == "spread":
        x[:, 3:] *= np.exp(np.random.default_rng(0).normal(size=(8, 2)))[sets]
    else:
        x[:, 4] = np.where(sets % 2, x[:, 3], -x[:, 3])
    diagnosis = check(x, sets, MANY[:8])
    assert diagnosis.shift.matters_by_ceiling and diagnosis.level == "caution"


def test_three_shifted_sets_of_three_classes_are_not_relied_on():
    x, sets, _ = blobs(THETA[:3], 500)
    x[:, 4] += 3 * sets
    with pytest.warns(UnreliableModelWarning, match="may have learned the sets"):
        metrics = MCMUClassifier(model="linear", folds=1).fit(x, sets, THETA[:3]).metrics_
    assert (metrics["verdict"], metrics["method"]) == ("poor", "counts")


def test_an_untested_assumption_is_good_only_for_drawn_sets():
    x, sets, _ = blobs(THETA[:3], 500)
    assert check(x, sets, THETA[:3]).level == "caution"
    assert check(x, sets, THETA[:3], sets_are_drawn=True).level == "good"
