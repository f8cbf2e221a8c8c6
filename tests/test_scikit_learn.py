"""The classifier inside scikit-learn's tools."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from conftest import EXAMPLES, blobs
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mcmu_tf import InputError, MCMUClassifier

THETA = np.random.default_rng(0).dirichlet([1, 1, 1], 12)
X, SETS, LABELS = blobs(THETA, 50)


def quick():
    return MCMUClassifier(method="counts", model="linear", folds=1)


def test_it_takes_their_keywords_and_has_their_attributes(table_classifier):
    classifier = quick().fit(X=X, y=SETS, priors=THETA)
    np.testing.assert_array_equal(classifier.predict(X=X), classifier.predict(x=X))
    assert classifier.n_features_in_ == X.shape[1] and not hasattr(classifier, "feature_names_in_")
    columns = list(pd.read_csv(EXAMPLES / "rows.csv"))
    assert list(table_classifier.feature_names_in_) == columns
    assert table_classifier.n_features_in_ == len(columns)
    assert not hasattr(quick(), "n_features_in_")


def test_numbered_columns_are_not_taken_for_the_numbered_classes():
    priors = pd.crosstab(SETS, LABELS, normalize="index") * np.linspace(300, 900, 12)[:, None]
    assert quick().check(pd.DataFrame(X), SETS, priors.round()).level == "good"


def test_a_pipeline_routes_priors_and_scores():
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), quick().set_fit_request(priors=True))
        found = pipeline.fit(X, SETS, priors=THETA).score(X, SETS)
    assert found == pipeline[-1].score(pipeline[0].transform(X), SETS) > 0


def test_cross_val_predict_never_gives_a_column_for_each_set():
    arguments = {"method": "predict_proba", "cv": KFold(2, shuffle=True, random_state=0)}
    with pytest.raises(InputError, match="Leave `y` out"):
        cross_val_predict(quick(), X, SETS, params={"priors": THETA}, **arguments)
    found = cross_val_predict(quick(), X, params={"set_ids": SETS, "priors": THETA}, **arguments)
    assert found.shape == (len(X), 3) and np.mean(found.argmax(axis=1) == LABELS) > 0.9
