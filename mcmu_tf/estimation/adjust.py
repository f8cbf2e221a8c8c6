"""Reads what a user says of the rows to predict, and turns it into offsets for their logits."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.estimation.offsets import SetOffsets
from mcmu_tf.io.arrays import as_names
from mcmu_tf.io.names import look_up, match_names
from mcmu_tf.io.totals.forms import read_totals
from mcmu_tf.io.totals.table import PriorsSource
from mcmu_tf.supervision.priors import Priors
from mcmu_tf.supervision.totals import Totals, as_shares


@dataclasses.dataclass(frozen=True)
class Adjuster:
    """A model of format 1 has no `offsets`, and adjusts by the paper's Eq. 6."""

    trained: Priors
    offsets: SetOffsets | None

    def for_population(self, class_prior: Any) -> np.ndarray:
        """k offsets, for a population with these class fractions, percentages or counts."""
        if isinstance(class_prior, Mapping | pd.Series):
            given = dict(class_prior)
            values = list(given.values())
            class_prior = [values[i] for i in self._class_order([*given], "the class prior")]
        shares = as_shares(class_prior, self.trained.class_names, "the class prior")
        return self._by_bayes_rule(shares)

    def for_trained_sets(self, sets: pl.Series, source: str) -> np.ndarray:
        """n×k offsets. A row's depend on its set alone."""
        set_ids = match_names(sets, self.trained.set_names, noun="set", source=source)
        return (self.offsets.of_sets if self.offsets else self.trained.log_ratio)[set_ids]

    def for_given_sets(
        self, logits: np.ndarray, sets: pl.Series, weights: Any, priors: Any, source: str
    ) -> np.ndarray:
        """n×k offsets, fitted to all these rows together."""
        totals = self._read(priors, sets, source)
        theta, names = totals.theta, totals.set_names
        set_ids = match_names(sets, names, noun="set", source=source)
        if self.offsets is None:
            return self._by_bayes_rule(theta)[set_ids]
        known = look_up(names, self.trained.set_names)
        trained_as = np.array([known.get(name, -1) for name in names])
        is_same = np.isclose(theta, self.trained.theta[trained_as], atol=1e-6).all(axis=1)
        trained_as[~is_same] = -1
        return self.offsets.for_given_sets(logits, set_ids, weights, totals, trained_as)[set_ids]

    def _read(self, priors: Any, sets: pl.Series, source: str) -> Totals:
        """With the classes in the model's order. Those of a bare matrix are in it already."""
        try:
            totals = read_totals(
                priors, sets, source, self.offsets.count_noise if self.offsets else 0
            )
        except InputError:  # proportions have no noise in counts; any other fault recurs here
            totals = read_totals(priors, sets, source)
        if isinstance(priors, PriorsSource | Priors):
            return totals.with_classes(self._class_order(list(totals.class_names), "the priors"))
        as_shares(totals.theta[0], self.trained.class_names, "the priors")  # has it every class?
        return totals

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
