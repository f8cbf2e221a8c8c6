"""The runs behind each cell of a grid, with or without the paper's search for settings."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mcmu_tf.experiments.experiment import Experiment
from mcmu_tf.experiments.grid import Cell, Grid

_RATES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
_SEARCH_SEED = 1000  # which no trial has


@dataclasses.dataclass(frozen=True)
class Protocol:
    """Each rate is tried with each of `batch_sizes`. If there are none, nothing is searched."""

    grid: Grid
    overrides: str
    data_dir: str | None
    folder: Path
    batch_sizes: Sequence[str] = ()

    def searches(self, cell: Cell) -> Iterator[Experiment]:
        """They draw sets of their own, and are marked on training examples that no set holds."""
        flags = self.grid.flags(cell, _SEARCH_SEED) | {"hold_back": True}
        return (self._run(flags | setting) for setting in self._settings)

    def trial(self, cell: Cell, number: int) -> Experiment | None:
        """None until the cell's search is complete."""
        accuracies = []
        for run in self.searches(cell):
            if not (result := run.result()):
                return None
            accuracies.append(result["accuracy"] or 0)
        best = self._settings[accuracies.index(max(accuracies))] if accuracies else {}
        return self._run(self.grid.flags(cell, number) | best)

    @property
    def _settings(self) -> list[dict[str, object]]:
        pairs = itertools.product(_RATES, self.batch_sizes)
        return [{"learning_rate": rate, "batch_size": size} for rate, size in pairs]

    def _run(self, flags: Mapping[str, object]) -> Experiment:
        return Experiment.of(flags, self.overrides, self.data_dir, self.folder)
