"""Reads what a user says of the rows to predict, and turns it into offsets for their logits."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from mcmu_tf.data.arrays import as_names
from mcmu_tf.data.names import look_up, match_names
from mcmu_tf.data.priors_grid import Totals
from mcmu_tf.data.priors_table import PriorsSource, read_priors
from mcmu_tf.errors import InputError, quoted
from mcmu_tf.estimation.offsets import SetOffsets
from mcmu_tf.priors import Priors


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
        return self._by_bayes_rule(self._checked([class_prior], "the class prior"))[0]

    def for_trained_sets(self, sets: pl.Series, source: str) -> np.ndarray:
        """n×k offsets. A row's depend on its set alone."""
        set_ids = match_names(sets, self.trained.set_names, noun="set", source=source)
        return (self.offsets.of_sets if self.offsets else self.trained.log_ratio)[set_ids]

    def for_given_sets(
        self, logits: np.ndarray, sets: pl.Series, priors: Any, source: str
    ) -> np.ndarray:
        """n×k offsets, fitted to all these rows together."""
        theta, names, _, members = self._read(priors, sets, source)
        set_ids = match_names(sets, names, noun="set", source=source)
        if self.offsets is None:
            return self._by_bayes_rule(theta)[set_ids]
        known = look_up(names, self.trained.set_names)
        trained_as = np.array([known.get(name, -1) for name in names])
        is_same = np.isclose(theta, self.trained.theta[trained_as], atol=1e-6).all(axis=1)
        trained_as[~is_same] = -1
        return self.offsets.for_given_sets(logits, set_ids, theta, members, trained_as)[set_ids]

    def _read(self, priors: Any, sets: pl.Series, source: str) -> Totals:
        """With the classes in the model's order."""
        if isinstance(priors, PriorsSource):
            theta, names, classes, members = read_priors(priors, sets, rows_source=source)
        elif isinstance(priors, Priors):
            theta, names, classes = priors.theta, priors.set_names, priors.class_names
            members = np.full(len(theta), np.nan)
        else:
            theta, classes = self._checked(priors, "the priors"), self.trained.class_names
            names, sums = [str(index) for index in range(len(theta))], theta.sum(axis=1)
            are_counts = not (theta % 1).any() and not np.isin(sums, (1, 100)).all()
            members = sums if are_counts else np.full(len(theta), np.nan)
        theta = theta[:, self._class_order(list(classes), "the priors")]
        shares = theta / theta.sum(axis=1, keepdims=True)
        return Totals(shares, names, self.trained.class_names, members)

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

    def _checked(self, rows: Any, source: str) -> np.ndarray:
        fault = InputError(
            f"Expected {source} to hold a number for each of {quoted(self.trained.class_names)}, "
            "none negative and not all zero."
        )
        try:
            values = np.array(rows, dtype=float)
        except (TypeError, ValueError):
            raise fault from None
        if values.shape[1:] != (self.trained.num_classes,):
            raise fault
        if not (np.all(np.isfinite(values) & (values >= 0)) and values.any(axis=1).all()):
            raise fault
        return values
