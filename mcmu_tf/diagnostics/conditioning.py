"""How much the priors and the set sizes can teach, whatever the features are."""

import dataclasses
from typing import Self

import numpy as np

from mcmu_tf.supervision.priors import Priors


@dataclasses.dataclass(frozen=True)
class Conditioning:
    """
    Attributes:
        number: the condition number of θ, weighted by ρ and π; 1 when every set is pure.
        weakest_rows: how many labelled rows the weakest contrast between classes is worth.
        weakest_classes: the classes that make up most of that contrast.
        hardest_pairs: (class, class, labelled rows of each that the sets are worth), worst first.
    """

    number: float
    weakest_rows: float
    weakest_classes: list[str]
    hardest_pairs: list[tuple[str, str, float]]

    @classmethod
    def measure(cls, priors: Priors) -> Self:
        names, rows = priors.class_names, priors.sizes.sum()
        # Its singular values are the canonical correlations of set and class; the first is 1.
        scaled = np.sqrt(priors.rho)[:, None] * priors.theta / np.sqrt(priors.pi)
        _, strengths, contrasts = np.linalg.svd(scaled, full_matrices=False)
        shares = contrasts[-1] ** 2
        weakest = [names[j] for j in np.argsort(-shares)[:4] if shares[j] > 0.05 * shares.max()]

        # Two classes are told apart as far as their rows fall in different sets (Hellinger).
        spread = np.sqrt(priors.rho[:, None] * priors.theta / priors.pi)
        first, second = np.triu_indices(len(names), 1)
        separation = 1 - (spread.T @ spread)[first, second] ** 2
        worth = separation * 2 * rows / (1 / priors.pi[first] + 1 / priors.pi[second])
        pairs = [(names[first[i]], names[second[i]], float(worth[i])) for i in worth.argsort()[:3]]
        return cls(float(1 / strengths[-1]), float(rows * strengths[-1] ** 2), weakest, pairs)
