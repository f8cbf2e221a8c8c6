import dataclasses
import re
from html.parser import HTMLParser

import numpy as np
import pytest

from mcmu_tf.diagnostics.evaluation import Evaluation
from mcmu_tf.report.charts import Axis, Plot
from mcmu_tf.report.facts import Facts
from mcmu_tf.report.page import render
from mcmu_tf.selection.trial import Curve
from mcmu_tf.supervision.priors import Priors


def make_facts(sets=6, classes=3, features=4, suffix="", **changes):
    rng = np.random.default_rng(0)
    theta, sizes = rng.dirichlet(np.full(classes, 0.3), sets), rng.integers(5, 500, sets)
    priors = Priors(
        theta,
        sizes,
        [f"area {i}{suffix}" for i in range(sets)],
        [f"kind {i}{suffix}" for i in range(classes)],
    )
    labels = rng.integers(classes, size=2000)
    logits = rng.normal(size=(2000, classes)) + 3 * np.eye(classes)[labels]
    facts = Facts(
        level="caution",
        headline=f"The headline{suffix}",
        findings=[f"A finding{suffix}"],
        reasons=[f"A reason{suffix}"],
        notes=[f"A note{suffix}"],
        priors=priors,
        curves={
            f"first{suffix}": Curve({1: 0.9, 2: 0.7, 4: 0.6}, {1: -0.01, 2: 0.05, 4: 0.03}, 2),
            "second": Curve({1: 5.0, 2: 4.0}, {1: 0.01, 2: 0.02}, 1),
        },
        num_chosen=1,
        held_out="sets",
        predicted=0.7 * theta + 0.3 * rng.dirichlet(np.ones(classes), sets),
        held_out_sizes=sizes,
        confidence=np.full(20, 0.05),
        importance=[(f"column {i}{suffix}", 0.2 / (i + 1)) for i in range(features)],
        evaluation=Evaluation.of(logits, labels),
    )
    return dataclasses.replace(facts, **changes)


def bare_facts():
    return make_facts(
        sets=2,
        classes=2,
        curves={"only": Curve({1: 0.5}, {}, 1)},
        held_out="nothing",
        predicted=np.full((2, 2), np.nan),
        held_out_sizes=np.zeros(2, int),
        importance=[("column", 0.0)],
        evaluation=None,
    )


def figure(page, title):
    return re.split("</figure>|</section>", page.split(f">{title}<")[-1])[0]


def cells(part):
    return [int(text) for text in re.findall(r'<td style="[^"]*">(\d+)</td>', part)]


def markup(page):
    """Each tag, with the names of its attributes."""
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, *dict(attributes)))
    parser.feed(page)
    return tags


def test_the_verdict_comes_first():
    page = render(make_facts())
    texts = ["Caution", "The headline", "A finding", "A reason", "A note", "The priors"]
    texts += ["Held-out score", "Stated against", "Confidence", "column 0", "Confusion matrix"]
    places = [page.index(text) for text in texts]
    assert places == sorted(places)


def test_the_page_is_self_contained():
    assert not re.search(r"<script|<link|src=|href=|url\(|@import", render(make_facts()))


def test_users_text_adds_no_markup():
    page = render(make_facts(suffix='"><em a="b">&{{ 1 }}<br>'))
    assert markup(page) == markup(render(make_facts()))
    assert "kind 0&#34;&gt;&lt;em a=&#34;b&#34;&gt;&amp;{{ 1 }}" in page


def test_a_set_without_rows_is_left_out():
    priors = Priors([[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]], [10, 0, 30], ["north", "vacant", "south"])
    page = render(make_facts(3, 2, priors=priors, held_out_sizes=priors.sizes))
    assert cells(figure(page, "The priors")) == [90, 10, 20, 80]
    assert "vacant" not in page
    assert "Showing" not in page


def test_only_sets_with_held_out_rows_get_a_dot():
    facts = make_facts(held_out="rows", held_out_sizes=np.array([3, 0, 0, 9, 1, 0]))
    facts.predicted[facts.held_out_sizes == 0] = np.nan
    part = figure(render(facts), "Stated against predicted proportions")
    assert part.count("<circle") == 3
    assert "held-out rows of one set" in part


def test_the_kept_epoch_is_marked_and_only_scores_are_compared():
    page = render(make_facts())
    scores = figure(page, "Held-out score")
    kept = re.search(r'class="guide" d="M([\d.]+) ', scores)[1]
    assert re.search(rf'<text x="{kept}"[^>]*>2</text>', scores)
    assert "second" in scores
    assert "second" not in figure(page, "Training loss")


def test_confusion_is_by_true_class():
    evaluation = Evaluation(0.625, 0.5, np.array([[3, 1], [2, 2]]), [(0.7, 0.625, 8)])
    page = render(make_facts(classes=2, evaluation=evaluation))
    assert cells(figure(page, "Confusion matrix")) == [75, 25, 50, 50]
    assert "62.5%" in page


def test_the_smallest_run_says_what_is_missing():
    page = render(bare_facts())
    assert page.count("Nothing was held out") == 2
    assert figure(page, "Training loss").count("<circle") == 1
    assert "Confusion matrix" not in page
    assert not re.search(r"\b(nan|inf)\b", page)


def test_a_large_problem_stays_small_and_says_what_it_omits():
    page = render(make_facts(sets=2000, classes=100, features=500, suffix=" long" * 400))
    assert len(page.encode()) < 350_000
    for text in ("24 of 2,000 sets", "300 of 2,000 sets", "74 more", "12 of 500 features"):
        assert text in page


def test_merged_classes_keep_their_share():
    theta = 0.7 * np.eye(30) + 0.01
    page = render(make_facts(30, 30, priors=Priors(theta, np.full(30, 10))))
    assert set(np.reshape(cells(figure(page, "The priors")), (24, 27)).sum(axis=1)) == {100}


@pytest.mark.parametrize("values", [(0, 0), (3, 3), (-0.013, 0.2), (1e-7, 3e-7), (-9, -2), (0, 1)])
def test_an_axis_covers_its_values_with_a_few_distinct_ticks(values):
    axis = Axis.over("", values)
    assert all(-1e-6 <= axis.fraction(value) <= 1 + 1e-6 for value in values)
    assert 2 <= len({format(tick, axis.style) for tick in axis.ticks}) == len(axis.ticks) <= 7


def test_a_value_that_is_not_finite_is_skipped():
    axis = Axis.over("", [0, 1, np.inf, np.nan])
    plot = Plot(axis, axis, {"a": [(0, np.nan, 0), (1, 1, 0)]})
    assert plot.marks("a") == [(plot.right, plot.top, 2)]
