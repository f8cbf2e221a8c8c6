"""Names a trial's checkpoint by a digest of all that the trial's result depends on."""

import dataclasses
import itertools

import numpy as np

from mcmu_tf.selection.folds import Fold
from mcmu_tf.storage.compact import CompactExamples
from mcmu_tf.storage.digest import digest_of
from mcmu_tf.training.problem import Problem
from mcmu_tf.training.recipe import Recipe


@dataclasses.dataclass(frozen=True)
class CheckpointNames:
    """What a trial depends on, beside its recipe and its first weights."""

    problem: Problem
    folds: list[Fold]
    seed: int
    by_proportions: bool
    replicas: int
    test_epochs: int
    test_x: CompactExamples | None

    def of(self, recipe: Recipe, weights: list[np.ndarray]) -> list[str]:
        """The name to save under, and then any others that the trial can go on from."""
        # A checkpoint in float32 holds the same variables as one in bfloat16.
        precisions = [recipe.precision] + ["float32"] * (recipe.precision == "mixed_bfloat16")
        scores = [self.by_proportions]
        if not any(len(fold.held_out) for fold in self.folds):  # so the score is never used
            scores.append(not self.by_proportions)
        return [
            self._name(dataclasses.replace(recipe, precision=precision), weights, by_proportions)
            for by_proportions, precision in itertools.product(scores, precisions)
        ]

    def _name(self, recipe: Recipe, weights: list[np.ndarray], by_proportions: bool) -> str:
        facts = {
            "data": self.problem.digest,
            "recipe": recipe.description(),
            "seed": int(self.seed),
            "shapes": [weight.shape for weight in weights],
            "by_proportions": bool(by_proportions),
            "replicas": self.replicas,
            "watched_epochs": int(self.test_epochs),
        }
        if self.problem.encoding.variant:
            facts["features"] = self.problem.encoding.variant
        arrays: list[CompactExamples] = [fold.held_out for fold in self.folds]
        if not recipe.network.is_built_in:  # it may come with weights
            arrays += weights
        if self.test_epochs and self.test_x is not None:
            arrays.append(self.test_x)
        return f".checkpoint-{recipe.name}-{digest_of(facts, arrays)}"
