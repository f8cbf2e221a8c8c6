"""Signal survives the encoding, and well-behaved data is left as it is."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from conftest import QUICK, problem_of
from scipy.ndimage import gaussian_filter

from mcmu_tf import MCMUClassifier
from mcmu_tf.training.screening import relevance

TEST_LABELS = np.arange(1000) % 2


def draw(num_sets=20, size=200, theta=None):
    """A generator, each row's set and class, and the sets' counts."""
    rng = np.random.default_rng(0)
    shares = rng.random(num_sets) if theta is None else theta
    sets = np.repeat(np.arange(len(shares)), size)
    labels = (rng.random(len(sets)) < shares[sets]).astype(int)
    return rng, sets, labels, pd.crosstab(sets, labels)


def encoding_of(x, sets, counts, **settings):
    return problem_of(x, sets, counts, **settings).encoding


def accuracy(classifier, x):
    return np.mean(classifier.predict(x) == TEST_LABELS)


def test_a_thousand_categories_are_all_learned():
    rng, sets, labels, counts = draw(size=1000)

    def rows(y):
        return pd.DataFrame(
            {"job": [f"j{code}" for code in 2 * rng.integers(500, size=len(y)) + y]}
        )

    classifier = MCMUClassifier(**QUICK).fit(rows(labels), sets, counts)
    assert accuracy(classifier, rows(TEST_LABELS)) > 0.95


@pytest.mark.parametrize("as_table", [True, False])
def test_large_integer_codes_are_learned_saved_and_served(as_table, tmp_path):
    rng, sets, labels, counts = draw()
    codes = 4_000_000_000 + rng.permutation(100).reshape(2, 50)

    def rows(y):
        x = np.c_[codes[y, rng.integers(50, size=len(y))], rng.normal(size=len(y))]
        return pd.DataFrame(x, columns=["job", "w"]) if as_table else x

    folder = MCMUClassifier(**QUICK).fit(rows(labels), sets, counts).export(tmp_path)
    loaded, new = MCMUClassifier.load(folder), rows(TEST_LABELS)
    assert accuracy(loaded, new) > 0.97
    inputs = {"job": new.job, "w": np.float32(new.w)} if as_table else {"inputs": new}
    saved = tf.saved_model.load(str(folder))
    served = saved.signatures["serving_default"](**{k: tf.constant(v) for k, v in inputs.items()})
    np.testing.assert_allclose(served["probabilities"], loaded.predict_proba(new), atol=1e-5)


@pytest.mark.parametrize("start", [0, 400, 990])
def test_a_narrow_band_gets_a_bin(start):
    rng, sets, labels, counts = draw(size=750, theta=np.linspace(0, 0.02, 40))
    others = (rng.uniform(10, 1000, len(sets)) + start) % 1000
    amount = np.where(labels, start + rng.uniform(0, 10, len(sets)), others)
    (bins,) = encoding_of(np.c_[rng.normal(size=len(sets)), amount], sets, counts).bins
    found = (bins.lows[0] <= amount) & (amount <= bins.highs[0])
    assert bins.field == 1 and found[labels == 1].mean() > 0.75 and labels[found].mean() > 0.75


def test_the_top_percent_is_predicted():
    rng, sets, labels, counts = draw(size=750, theta=np.linspace(0, 0.02, 40))

    def rows(y):
        amount = np.where(y, rng.uniform(990, 1000, len(y)), rng.uniform(0, 990, len(y)))
        return pd.DataFrame({"amount": np.exp(amount / 100)})

    classifier = MCMUClassifier(**QUICK).fit(rows(labels), sets, counts)
    assert accuracy(classifier, rows(TEST_LABELS)) > 0.85


def test_smooth_columns_and_codes_of_the_sets_get_no_bins():
    rng, sets, labels, counts = draw(num_sets=40)
    postcode = rng.permutation(200).reshape(40, 5)[sets, rng.integers(5, size=len(sets))]
    smooth = rng.normal(2 * labels)
    x = np.c_[smooth, np.round(10 * smooth), rng.integers(50, size=len(sets)), postcode]
    encoding = encoding_of(x, sets, counts)
    assert (encoding.bins, encoding.variant) == ([], "")


@pytest.mark.parametrize("outlier", [999_999, -1e30])
def test_an_outlier_does_not_flatten_its_column(outlier):
    rng, sets, labels, counts = draw()
    x = rng.normal(3 * labels[:, None], size=(len(sets), 1))
    x[0] = outlier
    features = np.asarray(encoding_of(x, sets, counts).features(x))[:, 0]
    assert features[labels == 1].mean() - features[labels == 0].mean() > 0.5


@pytest.mark.parametrize("change", ["level", "spread"])
def test_sensors_are_not_taken_for_pixels(change):
    rng, sets, labels, counts = draw(size=60)
    x = rng.normal(size=(len(sets), 20, 20))
    sensor = np.arange(len(x)), slice(None), 9 + labels
    x[sensor] = x[sensor] + 1 if change == "level" else 3 * x[sensor]
    assert not encoding_of(x, sets, counts).layout.is_image
    as_asked = encoding_of(x, sets, counts, model="cnn").layout
    assert as_asked.is_image and not as_asked.can_shift
    assert encoding_of(x, sets, counts, augment="shift").layout.can_shift


def test_pictures_stay_pictures():
    rng, sets, labels, counts = draw(size=60)
    pictures = 3 * gaussian_filter(rng.normal(size=(2, 20, 20)), (0, 2, 2))
    x = pictures[labels] + rng.normal(size=(len(sets), 20, 20))
    assert encoding_of(x, sets, counts).layout.can_shift


def test_a_few_informative_features_are_found_among_many():
    rng = np.random.default_rng(0)
    contrast = rng.normal(size=(2000, 1))
    features = rng.normal(size=(2000, 1000)) + 0.2 * contrast * (np.arange(1000) < 10)
    factors = relevance(np.array_split(features, 3), contrast)
    assert factors[:10].min() > 0.5 and np.median(factors[10:]) < 0.05


def test_screening_noise_earns_no_trust():
    rng, sets = np.random.default_rng(0), np.arange(1200) % 4
    classifier = MCMUClassifier(method="ccm", model="linear", folds=1, epochs=10, xla=False)
    with pytest.warns(UserWarning, match="Do not rely"):
        classifier.fit(rng.normal(size=(1200, 1500)), sets, [[1, 9], [9, 1], [2, 8], [7, 3]])


def test_equally_weak_features_are_weighed_alike():
    rng = np.random.default_rng(0)
    contrast = rng.normal(size=(2000, 1))
    features = rng.normal(size=(2000, 1000)) + 0.03 * contrast * rng.normal(size=1000)
    low, high = np.quantile(relevance([features], contrast), [0.1, 0.9])
    assert high < 1.5 * low  # their slopes, which are mostly luck, differ tenfold
