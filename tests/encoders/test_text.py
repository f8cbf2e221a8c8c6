"""Text as a column or a list, by n-grams; and sparse matrices."""

import dataclasses

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import tensorflow as tf
from conftest import QUICK, THETA, blobs, problem_of, topics
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import Pipeline

from mcmu_tf import InputError, MCMUClassifier, UnusualInputWarning
from mcmu_tf.encoders.base import ENCODER_LAYER
from mcmu_tf.encoders.ngrams import NGrams
from mcmu_tf.encoders.profile import Profile
from mcmu_tf.io.tables.columns import choose_columns
from mcmu_tf.io.tables.reading import as_table
from mcmu_tf.networks.head import HEAD

NUMBERS = np.arange(60)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("review", [f"it broke after {n} days" for n in NUMBERS], "text"),
        ("review", [f"用了{n}天就坏了非常失望" for n in NUMBERS], "text"),
        (
            "reply",
            [f"we are sorry to hear it and will call {n % 25} times" for n in NUMBERS],
            "text",
        ),
        ("Text", [f"x{n}" for n in NUMBERS], "text"),
        ("job", [f"manager of a shop, grade {n % 25}" for n in NUMBERS], "category"),
        ("name", [f"Ann Smith{n}" for n in NUMBERS], None),
    ],
)
def test_text_is_told_from_categories_and_names(name, cells, kind):
    table = as_table(pd.DataFrame({name: cells, "size": NUMBERS / 7}))
    columns, _ = choose_columns(table, NUMBERS % 2)
    assert {column.name: column.kind for column in columns}.get(name) == kind


def test_short_texts_count_when_their_column_is_chosen():
    table = as_table(pd.DataFrame({"query": [f"shoes {n}" for n in NUMBERS]}))
    assert choose_columns(table, NUMBERS % 2, keep=["query"])[0][0].kind == "text"


def test_text_beside_other_columns(text_classifier):
    rows, _, labels = topics(seed=1)
    assert np.mean(text_classifier.predict(rows) == labels) > 0.9
    assert "Reading &#39;review&#39; as text" in text_classifier.report()
    shares = text_classifier.estimate(topics()[0], "area", by="shop", sample_weight="weight")
    np.testing.assert_allclose(shares.groupby("shop")["share"].sum(), 1, atol=1e-6)


def test_text_does_not_drown_other_columns(text_classifier):
    encoder, head = (text_classifier.model_.get_layer(name) for name in (ENCODER_LAYER, HEAD))
    features = head.get_layer("features")
    fields = encoder.encode(pl.DataFrame(topics()[0]))
    of_text = features(fields).numpy()[:, encoder.is_of_text[features.owners]]
    assert of_text.var(axis=0).sum() == pytest.approx(4, rel=1e-3)


def test_a_list_of_strings_without_spaces():
    rows, sets, labels = topics(words=("足球 比赛 球队", "银行 股票 利润", "ฝนตก อากาศ ลม"))
    texts = [text.replace(" ", "") for text in rows.review]
    classifier = MCMUClassifier(**QUICK, encoder="none").fit(texts, sets, THETA)
    assert np.mean(classifier.predict(np.array(texts)) == labels) > 0.9
    odd = classifier.predict_proba(["", None, "足球比赛" * 10**5, "足球\ud83d", *texts[:200]])
    assert np.isfinite(odd).all() and (odd[0] == odd[1]).all() and odd[2:4, 0].min() > 0.5
    with pytest.raises(InputError, match=r"Item 1 .* of the type int"):
        classifier.predict(["goal", 3])


def test_another_script_is_noticed(text_classifier):
    rows = topics()[0].assign(review="Всё очень плохо, и я хочу вернуть деньги")
    with pytest.warns(UnusualInputWarning, match="the script of 'review'"):
        text_classifier.predict(rows)


def test_a_text_with_no_known_n_gram_is_noticed(text_classifier):
    rows = topics()[0][:1].assign(review="qqqq zzzz xxxx qqqq zzzz xxxx")
    with pytest.warns(UnusualInputWarning, match="'review' that the model knows is empty in 100%"):
        text_classifier.predict(rows)
    with pytest.warns(UnusualInputWarning, match="rows.*: 'review' .by length. is empty[^;]*$"):
        text_classifier.predict(rows.assign(review=""))


@pytest.mark.filterwarnings("error::mcmu_tf.UnusualInputWarning")
def test_a_profile_saved_without_that_reading_still_serves(text_classifier):
    fitted, rows = text_classifier._fitted, topics()[0]
    rows.loc[::10, "review"] = "qqqq zzzz xxxx qqqq zzzz xxxx"
    config = fitted.profile.to_config()
    config |= {name: config[name][:-1] for name in ("names", "quantiles", "extremes", "shares")}
    earlier = dataclasses.replace(fitted, profile=Profile.from_config(config))
    ((_, probabilities),) = earlier.probabilities(rows)
    with pytest.warns(UnusualInputWarning, match="that the model knows is empty in 10%"):
        np.testing.assert_array_equal(probabilities, text_classifier.predict_proba(rows))


def test_only_terms_of_five_different_texts_are_known():
    texts = [f"{'qqq' * (n < 4)} {'zzz' * (n < 5)} common {n}" for n in range(40)]
    rare, common, empty = NGrams.learn(texts)(tf.constant(["qqq", "ZZZ", ""])).numpy()
    assert not rare.any() and not empty.any() and common.any()


def test_equal_rows_with_an_empty_text_are_not_taken_for_copies():
    rows, sets, _ = topics(per_set=200)
    rows.loc[100:, "review"] = None
    rows.loc[1] = rows.loc[0]
    problem = problem_of(rows[["review", "shop"]], sets, THETA, encoder="none")
    assert np.flatnonzero(problem.originals != np.arange(len(rows))).tolist() == [1]


def test_a_sparse_matrix_in_a_pipeline(tmp_path):
    rows, sets, labels = topics()
    steps = [("terms", TfidfVectorizer(ngram_range=(1, 2))), ("mcmu", MCMUClassifier(**QUICK))]
    pipeline = Pipeline(steps).fit(rows.review, sets, mcmu__priors=THETA)
    assert np.mean(pipeline.predict(rows.review) == labels) > 0.9
    matrix = pipeline[0].transform(rows.review[:20])
    assert matrix.shape[1] > 1000
    pipeline[1].save(tmp_path)
    loaded = MCMUClassifier.load(tmp_path)
    np.testing.assert_allclose(
        loaded.model_(matrix.toarray()), loaded.predict_proba(matrix), atol=1e-5
    )
    with pytest.raises(InputError, match="takes a matrix of"):
        loaded.predict(matrix[:, :50])


def test_a_narrow_sparse_matrix_is_an_array(array_classifier):
    x, sets, _ = blobs()
    np.testing.assert_array_equal(problem_of(scipy.sparse.coo_array(x), sets, THETA).x, x)
    found = array_classifier.predict_proba(scipy.sparse.csc_matrix(x))
    np.testing.assert_array_equal(found, array_classifier.predict_proba(x))
    x[7, 0] = np.nan
    with pytest.raises(InputError, match=r"Row 7 .* holds NaN"):
        array_classifier.predict(scipy.sparse.csr_array(x))
