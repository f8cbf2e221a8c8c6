"""A model that could be chosen: the calibrated average of one or more trials' networks."""

import dataclasses
from typing import Self

import keras
import numpy as np
import scipy.special

from mcmu_tf.estimation.solver import solve_bias
from mcmu_tf.networks.head import build_head, predictor_of, run_once
from mcmu_tf.selection.scores import Gains, Scorer, label_gains, maximise_over_scale
from mcmu_tf.selection.trial import Trial
from mcmu_tf.supervision.supervision import Labelled
from mcmu_tf.training.problem import Problem

_LEAST_SHARE = 0.1
_ROWS_FOR_A_BIAS = 5000
_SCALE_DOUBT = 0.35  # how far off, as a log, a scale found without labels tends to be


@dataclasses.dataclass(frozen=True, eq=False)
class Ensemble:
    """The logits are the trials' mean logits times `weights`, summed, plus `bias`.

    `gains` is None if no row was held out.
    """

    trials: list[Trial]
    weights: np.ndarray
    bias: np.ndarray | float = 0.0
    gains: Gains | None = None

    @classmethod
    def alone(cls, trial: Trial, scorer: Scorer, held_out_sets: np.ndarray) -> Self:
        return cls([trial], np.ones(1))._calibrated(scorer, held_out_sets)

    @classmethod
    def mixed(cls, parts: list[Self], scorer: Scorer, held_out_sets: np.ndarray) -> Self:
        """Averages ensembles of one trial each, giving more to those that score better.

        A part's share falls by a factor e for each tenth of the best score that it lacks.
        """
        scores = np.array([part.gains.mean if part.gains else 0.0 for part in parts])
        shares = scipy.special.softmax(10 * scores / (np.abs(scores).max() + 1e-12))
        kept = np.flatnonzero(shares >= _LEAST_SHARE)
        mixture = cls([parts[i].trials[0] for i in kept], shares[kept] / shares[kept].sum())
        return mixture._calibrated(scorer, held_out_sets)

    @property
    def method(self) -> str:
        return "+".join(dict.fromkeys(trial.recipe.method for trial in self.trials))

    @property
    def model_name(self) -> str:
        return "+".join(trial.recipe.network.name for trial in self.trials)

    @property
    def name(self) -> str:
        return f"{self.method}-{self.model_name}{self.trials[0].recipe.suffix}"

    @property
    def networks(self) -> list[keras.Model]:
        return [network for trial in self.trials for network in trial.networks]

    @property
    def logits(self) -> np.ndarray:
        """Of the held-out rows."""
        return np.tensordot(self.weights, [t.logits for t in self.trials], axes=1) + self.bias

    def build_head(self, problem: Problem) -> keras.Model:
        """Compact examples → logits."""
        is_built_in = self.trials[0].recipe.network.is_built_in
        counts = [len(trial.networks) for trial in self.trials]
        weights = np.repeat(self.weights / counts, counts).tolist()
        bias = np.broadcast_to(self.bias, problem.priors.num_classes)
        return build_head(
            problem.encoding, self.networks, weights, bias, returns_logits=is_built_in
        )

    def centred(self, problem: Problem) -> tuple[Self, np.ndarray]:
        """With a bias that makes the training rows' mean prediction π; and those rows' logits."""
        logits = run_once(self.build_head(problem), problem.x)
        change = solve_bias(logits, problem.priors.pi, problem.supervision.weights)
        logits += change
        return dataclasses.replace(self, bias=self.bias + change), logits

    def recalibrated(self, problem: Problem, labelled: Labelled) -> tuple[Self, Gains]:
        """Moves the scale as far as the number of labels warrants, and scores by them."""
        predict, pi = predictor_of(self.build_head(problem)), problem.priors.pi
        rows = np.random.default_rng(0).permutation(len(problem.x))[:_ROWS_FOR_A_BIAS]
        logits, unlabelled = predict(labelled.x), predict(problem.x[rows])
        weights = None if (every := problem.supervision.weights) is None else every[rows]

        def gains(factor: float) -> Gains:
            scaled = factor * logits + solve_bias(factor * unlabelled, pi, weights)
            return label_gains(scaled, labelled.labels, pi)

        factor = maximise_over_scale(
            lambda factor: gains(factor).values.sum() - (np.log(factor) / _SCALE_DOUBT) ** 2 / 2
        )
        bias = factor * self.bias + solve_bias(factor * unlabelled, pi, weights)
        return dataclasses.replace(self, weights=self.weights * factor, bias=bias), gains(factor)

    def _calibrated(self, scorer: Scorer, held_out_sets: np.ndarray) -> Self:
        if not len(held_out_sets):
            return self
        has_prior = all(trial.recipe.has_prior for trial in self.trials)
        doubt = _SCALE_DOUBT if has_prior else np.inf
        scale, bias, gains = scorer.calibrate(self.logits, held_out_sets, doubt)
        if has_prior:
            # Its prior has set its confidence, which the score may only lower; the noisy score
            # by proportions, only if it is sure.
            as_trained = scorer.gains(self.logits, held_out_sets)
            is_unsure = scorer.by_proportions and gains.lead(as_trained) < scorer.noise
            if scale > 1 or is_unsure or scorer.is_partial:
                return dataclasses.replace(self, gains=gains)
        return dataclasses.replace(self, weights=self.weights * scale, bias=bias, gains=gains)
