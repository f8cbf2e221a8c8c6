"""Every form of priors is judged alike, wherever it is given."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import EXAMPLES, THETA, blobs

from mcmu_tf import InputError, MCMUClassifier, Priors, RCMLoss
from mcmu_tf.io.totals.forms import read_supervision

X, SETS, _ = blobs()


def ways(row, classifier):
    """Functions that each hand in priors whose first row is `row`, and return that row as read."""
    theta = np.array([row, *THETA[1:]])
    frame = pd.DataFrame(theta)
    return [
        lambda: Priors(theta, [1] * 4).theta[0],
        lambda: RCMLoss(theta, SETS).priors.theta[0],
        lambda: RCMLoss(frame, SETS).priors.theta[0],
        lambda: MCMUClassifier().check(X, SETS, frame),
        lambda: classifier.predict(X, set_ids=SETS, priors=theta),
        lambda: classifier.predict(X, class_prior=row),
    ]


def test_rounded_thirds_are_taken_everywhere(array_classifier):
    results = [way() for way in ways([0.33, 0.33, 0.326], array_classifier)]
    np.testing.assert_allclose(results[:3], [np.array([330, 330, 326]) / 986] * 3)


def test_a_missing_tenth_is_refused_everywhere(array_classifier):
    for way in ways([0.3, 0.3, 0.3], array_classifier):
        with pytest.raises(InputError, match="do not sum to 1"):
            way()


def test_a_loss_takes_a_file_a_mapping_and_named_priors():
    areas = pd.read_csv(EXAMPLES / "rows.csv", dtype={"area": str}).area
    counts = pd.read_csv(EXAMPLES / "priors.csv", dtype={"area": str}).set_index("area")
    expected = counts.iloc[:, :3].div(counts.Total, axis=0).loc[areas]
    from_file = RCMLoss(EXAMPLES / "priors.csv", areas)
    others = (RCMLoss(form, areas) for form in (counts.to_dict("index"), from_file.priors))
    for loss in (from_file, *others):
        np.testing.assert_allclose(loss.weights, expected, atol=1e-6)


def test_a_losss_classes_keep_a_frames_order():
    loss = RCMLoss(pd.DataFrame(THETA, columns=["z", "a", "m"]), SETS)
    assert loss.priors.class_names == ("z", "a", "m")
    np.testing.assert_allclose(loss.priors.theta, THETA)


def test_counts_are_kept():
    counts, sets = [[30, 10], [5, 15]], pl.Series([0, 1])
    for form in (counts, pd.DataFrame(counts, columns=["a", "b"])):
        np.testing.assert_allclose(read_supervision(form, sets).totals.counts, counts)
    assert np.isnan(read_supervision([[0.75, 0.25], [0.25, 0.75]], sets).totals.counts).all()
