"""When to look at the held-out score, when to stop, and which epoch to keep."""

import dataclasses
import math
from typing import Any, Self

import numpy as np

from mcmu_tf.selection.scores import Gains

_CHECKS = 15
_PATIENCE = 8  # checks


@dataclasses.dataclass(frozen=True)
class KeptEpoch:
    """An epoch's weights for each fold, and the logits of the rows that they held out."""

    epoch: int
    weights: list[list[np.ndarray]]
    logits: np.ndarray


@dataclasses.dataclass
class Stopper:
    """Keeps the latest epoch that scores within noise of the best.

    The best alone would often be a lucky early epoch, from before the rate has decayed.
    """

    kept: KeptEpoch | None = None
    best: Gains | None = None
    misses: int = 0

    def consider(self, latest: KeptEpoch, gains: Gains | None, noise: float) -> None:
        if gains:
            if self.best is None or gains.mean > self.best.mean:
                self.best = gains
            self.misses = self.misses + 1 if self.best.lead(gains) > noise else 0
        if not self.misses:
            self.kept = latest

    @property
    def has_given_up(self) -> bool:
        return self.misses >= _PATIENCE

    def to_state(self) -> dict[str, Any]:
        parts = {"kept": self.kept, "best": self.best}
        return {name: part and vars(part) for name, part in parts.items()} | {"misses": self.misses}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        kept, best = state["kept"], state["best"]
        return cls(kept and KeptEpoch(**kept), best and Gains(**best), state["misses"])


def check_epochs(epochs: int) -> list[int]:
    """The epochs to score. They thin out, but a long run is watched as closely at its start."""
    checks = [1]
    while checks[-1] < epochs:
        checks.append(min(epochs, checks[-1] + math.ceil(min(checks[-1] / 3, epochs / _CHECKS))))
    return checks
