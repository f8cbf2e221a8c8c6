"""All that training is told of the rows' classes, as one object."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from mcmu_tf.supervision.grouping import Grouping
from mcmu_tf.supervision.priors import Priors
from mcmu_tf.supervision.totals import Totals

_MOST_TYPICAL_ROWS = 10**6


@dataclasses.dataclass(frozen=True)
class Labelled:
    """Compact examples whose classes the user knows."""

    x: Any
    labels: np.ndarray
    weights: np.ndarray | None = None


@dataclasses.dataclass(frozen=True)
class Supervision:
    """
    Attributes:
        sets: the main grouping, by which rows are batched and held out.
        margins: further groupings of the same rows.
        labelled: other rows, with their classes, to train on.
        weights: how much each row counts towards its groups' totals; None if all count once.
        repeats: how often each row's class is counted in its set; None if that is always once.
    """

    sets: Grouping
    margins: Sequence[Grouping] = ()
    labelled: Labelled | None = None
    weights: np.ndarray | None = None
    repeats: np.ndarray | None = None

    @classmethod
    def of(cls, totals: Totals, set_ids: np.ndarray, weights: np.ndarray | None = None) -> Self:
        return cls(Grouping.of(totals, set_ids, weights), weights=weights)

    @property
    def totals(self) -> Totals:
        return self.sets.totals

    @property
    def set_ids(self) -> np.ndarray:
        return self.sets.ids

    @property
    def groupings(self) -> list[Grouping]:
        return [self.sets, *self.margins]

    @property
    def has_counts(self) -> bool:
        """Whether the weights are counts of people, and not survey weights."""
        return self.weights is not None and self.repeats is None

    @property
    def goes_beyond_sets(self) -> bool:
        """Whether a model learns things that no score on the sets can see."""
        return bool(self.margins or self.labelled)

    @property
    def is_plain(self) -> bool:
        """Whether there is only what the paper assumes: one grouping, with exact proportions."""
        return not (self.goes_beyond_sets or self.sets.noise.any())

    @cached_property
    def weight_of_a_row(self) -> float:
        """The weight that holds one row's worth of evidence, as in Kish's effective size."""
        if self.weights is None or self.repeats is None:
            return 1.0
        return float(np.average(self.repeats, weights=self.weights.astype(np.float64)))

    def sizes(self, grouping: Grouping, rows: Any = slice(None)) -> np.ndarray:
        """How many rows' worth each group has among these rows."""
        weights = None if self.weights is None else self.weights[rows]
        sums = np.bincount(grouping.ids[rows], weights, minlength=len(grouping.shares))
        return sums if weights is None else sums / self.weight_of_a_row

    def shares(self, grouping: Grouping, rows: np.ndarray) -> np.ndarray:
        """What each group's class proportions should be among these rows.

        A margin's totals include the sets that are left out, whose class mix may be another.
        """
        if grouping is self.sets:
            return grouping.shares
        shares = (
            grouping.shares * (self.sizes(self.sets, rows) @ self.priors.theta) / self.priors.pi
        )
        return shares / shares.sum(axis=1, keepdims=True)

    @cached_property
    def priors(self) -> Priors:
        """Of the sets. Whether they can tell the classes apart is left to `all_groups`."""
        totals, sizes = self.totals, self.sizes(self.sets)
        theta = self.sets.expected_shares(sizes)
        return Priors(theta, sizes, totals.set_names, totals.class_names, check_rank=False)

    def all_groups(self) -> Priors:
        """Every group as if it were a set, and the labelled rows as pure sets.

        Refuses classes that not even all of these together can tell apart.
        """
        priors = self.priors
        theta, sizes = [priors.theta], [priors.sizes]
        for margin in self.margins:
            sizes.append(self.sizes(margin))
            theta.append(margin.expected_shares(sizes[-1]))
        if self.labelled:
            sizes.append(np.bincount(self.labelled.labels, minlength=priors.num_classes))
            theta.append(np.eye(priors.num_classes))
        return Priors(np.vstack(theta), np.concatenate(sizes), class_names=priors.class_names)

    def typical_rows(self, rng: np.random.Generator) -> np.ndarray:
        """Rows that, unweighted, stand for the weighted ones and hold no more evidence.

        A count's row comes once for each of its people. Survey rows are thinned by their weights.
        """
        rows = np.arange(len(self.set_ids))
        if self.weights is None:
            return rows
        if self.has_counts:
            times = self.weights * min(1, _MOST_TYPICAL_ROWS / self.weights.sum())
        else:
            times = np.minimum(self.weights / np.quantile(self.weights[self.weights > 0], 0.9), 1)
        return np.repeat(rows, (times + rng.random(len(rows))).astype(int))

    def with_labels(self, labels: np.ndarray) -> "Supervision":
        """Full supervision in the same form: each class is a set of its own."""
        classes = self.totals.class_names
        totals = Totals(np.eye(len(classes)), classes, classes, np.full(len(classes), np.nan))
        return dataclasses.replace(self, sets=Grouping.of(totals, labels), margins=())

    def arrays_beyond_priors(self) -> list[Any]:
        """Whatever else training depends on, for a checkpoint's digest."""
        arrays = [] if self.weights is None else [self.weights]
        arrays += [self.labelled.x, self.labelled.labels] if self.labelled else []
        for grouping in self.groupings if not self.is_plain else ():
            arrays += [grouping.ids, grouping.shares, grouping.noise]
        return arrays
