"""A grid's results as the paper states them: mean ± deviation, and a paired t-test."""

import dataclasses
import warnings
from collections.abc import Mapping

import numpy as np
import scipy.stats

from mcmu_tf.experiments.grid import Cell

_SIGNIFICANCE = 0.05

#: A cell's accuracy in percent, by trial. A trial that diverged has None.
Trials = Mapping[int, float | None]


@dataclasses.dataclass(frozen=True)
class Summary:
    """`mean` and `deviation` are of the trials that did not diverge."""

    trials: int
    diverged: int
    mean: float | None
    deviation: float | None
    is_best: bool  # or not significantly behind the best


def summarise(results: Mapping[Cell, Trials]) -> dict[Cell, Summary]:
    finished = {
        cell: {trial: value for trial, value in trials.items() if value is not None}
        for cell, trials in results.items()
    }
    summaries = {}
    for cell, trials in results.items():
        values = list(finished[cell].values())
        rivals = [
            finished[other]
            for other in results
            if other._replace(method=cell.method) == cell and other.method != "supervised"
        ]
        summaries[cell] = Summary(
            trials=len(trials),
            diverged=len(trials) - len(values),
            mean=float(np.mean(values)) if values else None,
            deviation=float(np.std(values, ddof=1)) if len(values) > 1 else None,
            is_best=cell.method != "supervised" and _rivals_the_best(finished[cell], rivals),
        )
    return summaries


def _rivals_the_best(own: dict[int, float], rivals: list[dict[int, float]]) -> bool:
    """False where too few trials are shared for a test, since nothing then shows it."""
    testable = [rival for rival in rivals if len(rival) > 1]
    if len(testable) < 2:
        return False
    best = max(testable, key=lambda rival: np.mean(list(rival.values())))
    shared = own.keys() & best.keys()
    if len(shared) < 2:
        return False
    differences = [best[trial] - own[trial] for trial in shared]
    with warnings.catch_warnings(action="ignore"):  # equal differences have no variance
        chance = scipy.stats.ttest_1samp(differences, 0).pvalue
    return bool(np.mean(differences) <= 0 or chance >= _SIGNIFICANCE)
