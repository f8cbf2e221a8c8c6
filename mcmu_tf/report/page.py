"""Renders the report: decides what each chart shows, and cuts large problems down to size."""

from collections.abc import Sequence

import numpy as np

from mcmu_tf.diagnostics.evaluation import Evaluation
from mcmu_tf.report.charts import Axis, HeatMap, Plot, points
from mcmu_tf.report.estimates import Intervals
from mcmu_tf.report.facts import Facts
from mcmu_tf.report.templates import TEMPLATES
from mcmu_tf.selection.trial import Curve
from mcmu_tf.supervision.priors import Priors

_MOST_SETS = 24
_MOST_CLASSES = 26  # the alphabet still fits
_MOST_PANELS = 6
_MOST_DOTS = 300  # in a panel
_MOST_FEATURES = 12


def render(facts: Facts) -> str:
    """One HTML page that needs no script and no other file."""
    priors, evaluation = facts.priors, facts.evaluation
    chosen_name, chosen = next(iter(facts.curves.items()))
    held_out_sets = np.flatnonzero((facts.held_out_sizes > 0) & (priors.sizes > 0))
    return TEMPLATES.get_template("page.html").render(
        facts=facts,
        num_sets=np.count_nonzero(priors.sizes),
        num_held_out_sets=len(held_out_sets),
        most_classes=_MOST_CLASSES,
        most_dots=_MOST_DOTS,
        kept_epoch=chosen.kept_epoch,
        priors=_priors(priors),
        scores=_scores(facts.curves),
        losses=_by_epoch("Training loss", {chosen_name: chosen.losses}),
        proportions=_proportions(facts, held_out_sets),
        confidence=_confidence(facts.confidence),
        features=facts.importance[:_MOST_FEATURES],
        estimates=[Intervals.of(table) for table in facts.estimates],
        confusion=evaluation and _confusion(evaluation.confusion, priors.class_names),
        reliability=evaluation and _reliability(evaluation),
        class_rates=evaluation and _class_rates(evaluation, priors.class_names),
    )


def _priors(priors: Priors) -> HeatMap:
    """Too many sets are sorted by their mix before they are sampled, to keep their variety."""
    sets, classes = np.flatnonzero(priors.sizes), _largest(priors.pi, _MOST_CLASSES)
    if len(sets) > _MOST_SETS:
        theta = priors.theta[np.ix_(sets, classes)]
        sets = _spaced(sets[np.lexsort((-theta.max(axis=1), theta.argmax(axis=1)))], _MOST_SETS)
    theta = priors.theta[sets]
    return HeatMap(
        [priors.set_names[index] for index in sets.tolist()],
        _merged_names(priors.class_names, classes),
        _merged(theta, classes),
        priors.sizes[sets],
        darkest=theta[:, classes].max() or 1,
    )


def _scores(curves: dict[str, Curve]) -> Plot | None:
    scores = {name: curve.scores for name, curve in curves.items() if curve.scores}
    return _by_epoch("Held-out score (nats)", scores, 0) if scores else None


def _by_epoch(label: str, curves: dict[str, dict[int, float]], *in_view: float) -> Plot:
    last = max(max(curve) for curve in curves.values())
    values = [value for curve in curves.values() for value in curve.values()]
    return Plot(
        Axis.over("Epoch", (0, last), least_step=1),
        Axis.over(label, [*values, *in_view]),
        {name: points(list(curve), list(curve.values())) for name, curve in curves.items()},
    )


def _proportions(facts: Facts, sets: np.ndarray) -> dict[str, Plot]:
    """A panel for each class, by its name."""
    if not len(sets):
        return {}
    priors, sets, panels = facts.priors, _spaced(sets, _MOST_DOTS), {}
    for index in _largest(priors.pi, _MOST_PANELS):
        stated, predicted = priors.theta[sets, index], facts.predicted[sets, index]
        both = [0, *stated, *predicted]  # equal axes, so that agreement is the diagonal
        panels[priors.class_names[index]] = Plot(
            Axis.of_shares("Stated share of the set", both),
            Axis.of_shares("Predicted share", both),
            {"sets": points(stated, predicted, facts.held_out_sizes[sets])},
        )
    return panels


def _confidence(shares: np.ndarray) -> Plot:
    return Plot(
        Axis.of_shares("Probability of the predicted class"),
        Axis.of_shares("Share of rows", [0, *shares]),
        {"bins": points(np.arange(len(shares)) / len(shares), shares)},
    )


def _most_mistaken(counts: np.ndarray) -> np.ndarray:
    return _largest(counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal(), _MOST_CLASSES)


def _class_rates(evaluation: Evaluation, class_names: Sequence[str]) -> dict[str, tuple]:
    rates = list(zip(evaluation.precision, evaluation.recall, strict=True))
    return {class_names[index]: rates[index] for index in _most_mistaken(evaluation.confusion)}


def _confusion(counts: np.ndarray, class_names: Sequence[str]) -> HeatMap:
    classes = _most_mistaken(counts)
    sizes = counts[classes].sum(axis=1)
    return HeatMap(
        [class_names[index] for index in classes],
        _merged_names(class_names, classes),
        _merged(counts[classes], classes) / np.maximum(sizes, 1)[:, None],
        sizes,
    )


def _reliability(evaluation: Evaluation) -> Plot:
    return Plot(
        Axis.of_shares("Probability of the predicted class"),
        Axis.of_shares("Share that was right"),
        {"bins": points(*np.transpose(evaluation.reliability))},
    )


def _largest(values: np.ndarray, most: int) -> np.ndarray:
    """The indices of the largest values, in their original order."""
    return np.sort(np.argsort(-values, kind="stable")[:most])


def _spaced(items: np.ndarray, most: int) -> np.ndarray:
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def _merged(matrix: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The `kept` columns, then the sum of the others if there are any."""
    others = np.delete(matrix, kept, axis=1)
    return np.column_stack([matrix[:, kept], others.sum(axis=1)]) if others.size else matrix


def _merged_names(names: Sequence[str], kept: np.ndarray) -> list[str]:
    others = len(names) - len(kept)
    return [names[index] for index in kept] + ([f"{others:,} more"] if others else [])
