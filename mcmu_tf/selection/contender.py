"""A model that could be chosen: the calibrated average of one or more trials' networks."""

import dataclasses
from typing import Self

import keras
import numpy as np

from mcmu_tf.models.inference import HEAD, assemble, run_in_batches
from mcmu_tf.problem import Problem
from mcmu_tf.selection.scores import Gains, Judge, label_gains, maximise_over_scale
from mcmu_tf.selection.trial import Trial

_SCALE_DOUBT = 0.35  # how far off, as a log, a scale found without labels tends to be


@dataclasses.dataclass(frozen=True)
class Labelled:
    """Compact examples whose classes the user knows."""

    x: np.ndarray
    labels: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Contender:
    """`scale` multiplies the mean logits. `gains` is None if no row was held out."""

    trials: list[Trial]
    scale: float = 1.0
    gains: Gains | None = None

    @classmethod
    def calibrated(cls, trials: list[Trial], judge: Judge, held_out_sets: np.ndarray) -> Self:
        raw = cls(trials)
        return cls(trials, *judge.best_scale(raw.logits, held_out_sets)) if len(raw.logits) else raw

    @property
    def method(self) -> str:
        return self.trials[0].recipe.method

    @property
    def model_name(self) -> str:
        return "+".join(trial.recipe.model_name for trial in self.trials)

    @property
    def networks(self) -> list[keras.Model]:
        return [network for trial in self.trials for network in trial.networks]

    @property
    def logits(self) -> np.ndarray:
        """Of the held-out rows."""
        return self.scale * np.mean([trial.logits for trial in self.trials], axis=0)

    def build_model(self, problem: Problem) -> keras.Model:
        is_ours = isinstance(self.trials[0].recipe.model, str)
        return assemble(problem.preprocessing, self.networks, self.scale, returns_logits=is_ours)

    def recalibrated(self, problem: Problem, labelled: Labelled) -> tuple[Self, Gains]:
        """Moves the scale as far as the number of labels warrants, and scores by them."""
        logits = run_in_batches(self.build_model(problem).get_layer(HEAD), labelled.x)

        def gains(factor: float) -> Gains:
            return label_gains(factor * logits, labelled.labels, problem.priors.pi)

        factor = maximise_over_scale(
            lambda factor: gains(factor).values.sum() - (np.log(factor) / _SCALE_DOUBT) ** 2 / 2
        )
        return dataclasses.replace(self, scale=self.scale * factor), gains(factor)
