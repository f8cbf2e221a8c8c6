import numpy as np
import pandas as pd
import polars as pl
import pytest

from mcmu_tf.errors import InputError
from mcmu_tf.io.names import match_names
from mcmu_tf.io.totals.forms import read_supervision
from mcmu_tf.io.totals.table import read_priors

SETS = pl.Series("area", ["NA", "007", "NA"])
THETA = [[0.25, 0.75], [0.6, 0.4]]
LONG = "set,class,value\nNA,b,4\n007,a,1\n007,b,3\nNA,a,6\n"


def match_priors(priors, sets):
    supervision = read_supervision(priors, sets)
    return supervision.priors, supervision.set_ids


def saved(folder, text):
    (folder / "priors.csv").write_text(text)
    return folder / "priors.csv"


@pytest.mark.parametrize(
    "text",
    [
        "area,a,b\n007,0.25,0.75\nNA,0.6,0.4\n",
        "b,a,place\n40,60,NA\n74.9,25,007\n",
        ",a,b\n007,25%,75%\nNA,60%,40%\n",
        "area,a,b,All households\n007,250,750,1001\nNA,600,400,999\n",
        "area;a;b\n007;0,25;0,75\nNA;0,6;0,4\n",
        'area,a,b\n007,"1,000","3,000"\nNA,6,4\n',
        "area,a,b\n007,250.1,750.3\nNA,600.6,400.4\n",
        "area,a,b,Total\n007,1,3,4\nNA,6,4,10\nTotal,7,7,14\n",
        "area,a,b,All\n007,1,3,4\nNA,6,4,10\nAll,7,7,14\n",
        "area,a,b,people\n007,1,3,4\nNA,6,4,10\n",
        "area,n,a,b\n007,12,25,75\nNA,31,60,40\n",
        "area,name,year,a,b\n007,North,2020,1,3\nNA,South,2020,6,4\n",
        "area,a,b\n007,1,3\nNA,6,4\nempty,0,0\nhidden,few,9\nSource: a survey,,\n",
        "area,a,b,c\n007,1,3,0\nNA,6,4,0\n",
        LONG,
        LONG + "NA,Total,10\n007,Total,4\nTotal,a,7\nTotal,,14\n",
    ],
)
def test_published_forms_give_the_same_priors(tmp_path, text):
    priors, set_ids = match_priors(saved(tmp_path, text), SETS)
    assert (priors.set_names, priors.class_names) == (("007", "NA"), ("a", "b"))
    np.testing.assert_allclose(priors.theta, THETA, atol=1e-3)
    assert (priors.sizes.tolist(), set_ids.tolist(), set_ids.dtype) == ([1, 2], [1, 0, 1], np.int32)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("area,a,b\n007,1,3\nx,6,4\n", "no priors for set 'NA'"),
        ("area,a,b\n7,1,3\n07,2,2\nNA,6,4\n", "'007' and '7' differ only in leading zeros"),
        ("class,007,NA\na,1,6\nb,3,4\n", "give each set a row"),
        ("area,a,b\n007,0,0\nNA,6,4\n", "set '007' are all zero"),
        ("area,a,b\n007,-1,3\nNA,6,4\n", "set '007' hold a negative"),
        ("area,a,b,Total votes\n007,10,30,45\nNA,60,40,100\n", "'007' do not sum to the stated"),
        ("area,a,b,id\n007,1,3,15\nNA,6,4,8\n", "'id' could be a class or a code"),
        ("area,a,b,c\n007,1,3,5*\nNA,6,4,5*\n", r"'5\*' is not a number"),
        ("area\ta\tb\n007\t1.500\t300\nNA\t600\t2.400\n", "'1.500' is ambiguous"),
        ("area,a,b\n007,,3\nNA,6,4\n", "set '007' have a blank cell"),
        ("area,a,b\n007,few,3\nNA,6,4\n", "line 2, column 'a': 'few' is not a number"),
        ("area,a,b\n007,few,3\nNA,6,4\nSource: a survey\n", "line 2, column 'a': 'few'"),
        ("area,a,b\n007,1,3\nA note\nNA,6,4\n", "line 3: expected 3 cells"),
        (LONG + "NA", "line 6: expected 3 cells"),
        (LONG + " NA", "line 6: expected 3 cells"),
        (LONG + "NA;c;4\n", "line 6: expected 3 cells"),
        (LONG + "NA\tnone of these\t4\n", "line 6: expected 3 cells"),
        (LONG + '"NA,c,4"\nSource: a survey\n', "line 6: expected 3 cells"),
        ("class,set,value\na,007,1\na,NA,6\nb,007,3\nb,NA,4\nblank vo", "line 6: expected 3 cells"),
        (LONG + '"x,a,1\nx,b,2\n', 'line 6: a cell opens with "'),
        ("area,a,b\n007,1,3\nNA,6,4\nNA,5,5\n", "duplicate set: 'NA'"),
        (LONG + "NA,a,6\n", "duplicate set and class: 'NA, a'"),
        (LONG + "x,A.,6\n", "spells a class in several ways: 'A.', 'a'"),
        (LONG + ",c,6\n", "line 6 needs both a set and a class"),
        ("area,a,b,c\n007,1,3,0\nNA,6,4,0\nx,1,1,5\n", "contains class 'c'"),
        ("area,a,b\n007,1,3\nNA,2,6\n", "cannot be told apart"),
        ("area,a,b\n007,0.2,0.5\nNA,0.6,0.4\n", "set '007' do not sum to 1 "),
        ("area,a,b\n007,20.5,50\nNA,60,40\n", "set '007' do not sum to 100"),
        ("area,a,b\n007,20,50\nNA,60,40\nx,1,99\ny,50,50\n", "set '007' do not sum to 100"),
        ("area,a,b,Total\n007,1,3,9\nNA,6,4,10\n", "set '007' do not sum to the stated total"),
        ("area,a,b,km\n007,25,75,31\nNA,60,40,77\n", "complete without 'km'"),
        ("area,a,b,a %,b %\n007,100,301,24.9,75.1\nNA,601,400,60.1,39.9\n", "mix counts"),
        ("area,a\n007,0.25\nNA,0.6\n", "at least 2 classes"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=f"priors.csv.*{message}"):
        match_priors(saved(tmp_path, text), SETS)


def test_a_blank_is_zero_when_the_rest_is_complete(tmp_path):
    theta = read_priors(saved(tmp_path, "area,a,b\n007,,1\nNA,0.6,0.4\n"), SETS).theta
    assert theta.tolist() == [[0, 1], [0.6, 0.4]]


ROW_SETS, ROW_CLASSES = (
    np.array([0, 0, 0, 0, 1, 1, 1, 1, 1]),
    np.array([2, 10, 10, 10, 2, 2, 2, 10, 10]),
)
COUNTED = pd.DataFrame({"s": ROW_SETS, "c": ROW_CLASSES}).value_counts()


@pytest.mark.parametrize(
    "priors",
    [
        pd.crosstab(ROW_SETS, ROW_CLASSES, margins=True),
        pd.crosstab(ROW_SETS, ROW_CLASSES, normalize="index"),
        pd.DataFrame(THETA, columns=[2, 10]),
        COUNTED.to_frame(),
        COUNTED.reset_index(),
        pl.DataFrame({"10": [4, 3], "2": [6, 1], "school": [1, 0]}),
        {1: {10: 4, 2: 6}, 0: {2: 1, 10: 3}},
    ],
)
def test_frames_and_mappings(priors):
    priors, _ = match_priors(priors, pl.Series(ROW_SETS))
    assert (priors.set_names, priors.class_names) == (("0", "1"), ("2", "10"))
    np.testing.assert_allclose(priors.theta, THETA)


def test_a_column_of_set_numbers_wins_over_a_default_index():
    frame = pd.DataFrame({"a": [1, 6, 5], "b": [3, 4, 5], "school": [2, 0, 1]})
    totals = read_priors(frame, pl.Series([0]))
    theta, sets, classes = totals.theta, list(totals.set_names), list(totals.class_names)
    assert (theta[0].tolist(), sets, classes) == ([0.6, 0.4], ["0", "1", "2"], ["a", "b"])


def test_pure_sets_are_not_taken_for_set_numbers():
    priors, _ = match_priors(pd.DataFrame({"a": [1, 0], "b": [0, 1]}), pl.Series([0, 1]))
    assert priors.theta.tolist() == [[1, 0], [0, 1]]


def test_extra_sets_are_kept_with_no_rows():
    priors, _ = match_priors({"NA": {"a": 1}, "007": {"b": 2}, "x": {"a": 1, "b": 1}}, SETS)
    assert (priors.set_names, priors.sizes.tolist()) == (("007", "NA", "x"), [1, 2, 0])


def test_names_match_exactly_or_else_loosely():
    def matched(*values):
        return match_names(pl.Series(values), ["ab", "AB", "New York", "7"], noun="set", source="f")

    assert matched("AB", "newyork ", "7.0", "ab").tolist() == [1, 2, 3, 0]
    with pytest.raises(InputError, match="f: unknown set 'Ab'"):
        matched("Ab")
    with pytest.raises(InputError, match="f: the set is empty in 1 of 2 rows, first in row 2"):
        matched("ab", " ")


def test_a_class_may_be_named_like_a_year(tmp_path):
    path = saved(tmp_path, "area,first year,second year,year\n007,1,3,2020\nNA,6,4,2020\n")
    assert match_priors(path, SETS)[0].class_names == ("first year", "second year")


def test_a_column_of_set_numbers_beats_the_default_index():
    frame = pd.DataFrame({"area": [1, 2, 9], "a": [10, 60, 5], "b": [30, 40, 5]})
    priors, _ = match_priors(frame, pl.Series([1, 2]))
    assert (priors.set_names, priors.class_names) == (("1", "2", "9"), ("a", "b"))
