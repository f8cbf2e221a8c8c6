"""Reads what a user says of the rows to predict, and turns it into offsets for their logits."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.estimation.offsets import SetOffsets
from mcmu_tf.io.arrays import as_names
from mcmu_tf.io.names import look_up, match_names
from mcmu_tf.io.schema import Schema
from mcmu_tf.io.totals.forms import describe_unmatched, match_sets, match_totals
from mcmu_tf.io.totals.grid import TotalsRequest
from mcmu_tf.io.totals.table import PriorsSource
from mcmu_tf.supervision.priors import Priors
from mcmu_tf.supervision.totals import Totals, as_shares


@dataclasses.dataclass(frozen=True)
class Adjuster:
    """A model of format 1 has no `offsets`, and adjusts by the paper's Eq. 6."""

    trained: Priors
    offsets: SetOffsets | None
    schema: Schema = dataclasses.field(default_factory=Schema)

    def for_population(self, class_prior: Any) -> np.ndarray:
        """k offsets, for a population with these class fractions, percentages or counts."""
        if isinstance(class_prior, Mapping | pd.Series):
            given = dict(class_prior)
            values = list(given.values())
            class_prior = [values[i] for i in self._class_order([*given], "the class prior")]
        shares = as_shares(class_prior, self.trained.class_names, "the class prior")
        return self._by_bayes_rule(shares)

    @property
    def of_trained_sets(self) -> np.ndarray:
        return self.offsets.of_sets if self.offsets else self.trained.log_ratio

    def for_trained_sets(self, sets: pl.Series, source: str) -> np.ndarray:
        """n×k offsets. A row's depend on its set alone."""
        set_ids = match_sets(sets, self.trained.set_names, source, self.schema)
        return _by_row(self.of_trained_sets, sets, set_ids, source)

    def for_given_sets(
        self, logits: np.ndarray, sets: pl.Series, weights: Any, priors: Any, source: str
    ) -> np.ndarray:
        """n×k offsets, fitted to all these rows together."""
        totals, set_ids = self.read(priors, sets, source)
        rows = set_ids >= 0
        weights = None if weights is None else weights[rows]
        of_sets = self.fit(logits[rows], set_ids[rows], weights, totals)
        return _by_row(of_sets, sets, set_ids, source)

    def fit(
        self, logits: np.ndarray, set_ids: np.ndarray, weights: Any, totals: Totals
    ) -> np.ndarray:
        """The offsets of each set of `totals`."""
        if self.offsets is None:
            return self._by_bayes_rule(totals.theta)
        trained_as = self.trained_as(totals)
        return self.offsets.for_given_sets(logits, set_ids, weights, totals, trained_as)

    def trained_as(self, totals: Totals) -> np.ndarray:
        """Each set's index in training, if it had the same priors there; else −1."""
        known = look_up(totals.set_names, self.trained.set_names)
        places = np.array([known.get(name, -1) for name in totals.set_names])
        is_same = np.isclose(totals.theta, self.trained.theta[places], atol=1e-6).all(axis=1)
        return np.where(is_same, places, -1)

    def read(self, priors: Any, sets: pl.Series, source: str) -> tuple[Totals, np.ndarray]:
        """Totals with the classes in the model's order, and each row's set, or −1 if skipped."""
        request = TotalsRequest(source, self.schema, classes=self.trained.class_names)
        noisy = dataclasses.replace(request, noise=self.offsets.count_noise if self.offsets else 0)
        try:
            totals, set_ids = match_totals(priors, sets, noisy)
        except InputError:  # proportions have no noise in counts; any other fault recurs here
            totals, set_ids = match_totals(priors, sets, request)
        if (set_ids < 0).all():
            raise InputError(f"{describe_unmatched(sets, set_ids, source)}. Give their priors.")
        if isinstance(priors, PriorsSource | Priors):
            order = self._class_order(list(totals.class_names), "the priors")
            return totals.with_classes(order), set_ids
        as_shares(totals.theta[0], self.trained.class_names, "the priors")  # has it every class?
        return totals, set_ids

    def _by_bayes_rule(self, shares: np.ndarray) -> np.ndarray:
        pi = self.offsets.mean_prediction if self.offsets else self.trained.pi
        with np.errstate(divide="ignore"):
            return np.log(shares) - np.log(pi)

    def _class_order(self, names: list[Any], source: str) -> np.ndarray:
        """Where in `names` each trained class is."""
        trained = self.trained.class_names
        classes = match_names(as_names(names), trained, noun="class", source=source)
        if sorted(classes) != list(range(len(trained))):
            raise InputError(f"Expected {source} to name each of {quoted(trained)} once.")
        return np.argsort(classes)


def _by_row(of_sets: np.ndarray, sets: pl.Series, set_ids: np.ndarray, source: str) -> np.ndarray:
    """A row whose set was skipped still needs a prediction, so it gets no offsets."""
    if (set_ids < 0).any():
        note = describe_unmatched(sets, set_ids, source)
        warnings.warn(f"{note}, and are predicted from their features alone.", stacklevel=2)
    return np.where(set_ids[:, None] < 0, 0, of_sets[set_ids])
