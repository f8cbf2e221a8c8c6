"""What the user says of the files holds in training, in a saved model and in prediction."""

import numpy as np
import pandas as pd
import pytest
from conftest import THETA, blobs, problem_of

from mcmu_tf import InputError, MCMUClassifier, predict
from mcmu_tf.cli.flags import parse
from mcmu_tf.io.examples import load_tagged, rows_where
from mcmu_tf.options import Options
from mcmu_tf.workflow.prepare import read_problem
from mcmu_tf.workflow.user_data import UserData

X, SETS, LABELS = blobs()
ROWS = pd.DataFrame(X).add_prefix("x").assign(town=np.where(SETS < 2, "Peña", "Sur"), ward=SETS % 2)
STRAYS = pd.concat([ROWS[:10].assign(ward=7), ROWS])
COUNTED = ROWS.assign(party=np.array(list("abc"))[LABELS]).value_counts(["town", "ward", "party"])
MAYOR = COUNTED.reset_index().assign(office="Mayor", early=lambda table: table["count"] // 3)
RESULTS = pd.concat([MAYOR, MAYOR.assign(office="Clerk", count=MAYOR["count"].to_numpy()[::-1])])


def test_a_saved_model_reads_files_as_it_was_told_to(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in {"rows": STRAYS, "results": RESULTS}.items():
        table.to_csv(f"{name}.csv", index=False, encoding="cp1252")
    key, told = ["town", "ward"], {"priors_where": {"office": "Mayor"}, "value_column": "count"}
    told |= {"encoding": "cp1252", "classes": ["a", "b", "c"], "skip_unmatched": True}
    classifier = MCMUClassifier(method="ccm", model="linear", folds=0, epochs=1, **told)
    with pytest.warns(UserWarning, match="10 of the 610 rows of rows.csv .* left out"):
        classifier.fit("rows.csv", key, "results.csv").save("model")
    assert classifier.priors_.sizes.tolist() == [150] * 4
    loaded = MCMUClassifier.load("model")
    with pytest.warns(UserWarning, match="10 of the 610 rows"):
        assert loaded.score("rows.csv", key) == pytest.approx(loaded.score(ROWS, key))
        by_trained_sets = loaded.predict_proba("rows.csv", set_ids=key)
    flags = ["--model_dir=model", "--data=rows.csv", "--priors=results.csv"]
    flags += ["--set_column=town,ward", "--encoding=cp1252"]
    with pytest.warns(UserWarning, match="from their features alone"):
        predict.predict(*parse("", flags, [predict.Request]))
    plain, counts = loaded.predict_proba(STRAYS)[:10], np.bincount(LABELS[SETS == 0])
    for p in (by_trained_sets, pd.read_csv("predictions.csv").iloc[:, 1:].to_numpy()):
        np.testing.assert_allclose(p[:10], plain, atol=1e-5)
        np.testing.assert_allclose(p[10:][SETS == 0].sum(axis=0), counts, atol=0.5)


def test_skipped_rows_leave_every_vector_and_the_key_is_no_feature():
    weights, halves = np.linspace(1, 2, 610), np.arange(610) % 2
    margin = (halves, np.array([THETA.mean(axis=0)] * 2))
    data = UserData(STRAYS, ["town", "ward"], COUNTED.to_frame(), weights, [margin])
    problem, stated, _ = read_problem(data, Options(skip_unmatched=True))
    assert problem.encoding.left_out == dict.fromkeys(["town", "ward"], "names the set")
    np.testing.assert_array_equal(stated.weights, weights[10:])
    np.testing.assert_array_equal(stated.margins[0].ids, halves[10:])
    np.testing.assert_array_equal(stated.set_ids, SETS)
    assert len(problem.x) == 600


def test_a_margin_alone_may_need_a_filter():
    margin = RESULTS.groupby(["office", "town", "party"])["count"].sum().reset_index()
    data = UserData(ROWS, ["town", "ward"], COUNTED.to_frame(), margins=[margin])
    with pytest.raises(InputError, match="--priors_where=office="):
        read_problem(data, Options())
    stated = read_problem(data, Options(priors_where={"office": "Mayor"}))[1]
    np.testing.assert_allclose(stated.margins[0].totals.counts[0], np.bincount(LABELS[SETS < 2]))


def test_arrays_and_images_can_be_skipped(image_files):
    assert len(problem_of(X, SETS, THETA[:3], skip_unmatched=True).x) == 450
    images, sets = load_tagged(image_files[0], None, "set")
    assert set(rows_where(images, (sets != "mixed").to_numpy()).text("set")) == {"007", "NA"}


def test_a_matrix_has_nothing_to_choose_from():
    with pytest.raises(InputError, match="choose from a table"):
        problem_of(X, SETS, THETA, classes=[0, 1])
