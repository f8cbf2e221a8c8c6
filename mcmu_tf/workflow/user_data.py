"""The arguments of `MCMUClassifier.fit`, and which columns they keep from being features."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from mcmu_tf.errors import InputError
from mcmu_tf.io.arrays import as_names
from mcmu_tf.io.examples import Examples
from mcmu_tf.io.names import KEY_SEPARATOR
from mcmu_tf.io.tables.cells import to_numbers
from mcmu_tf.io.tables.reading import is_plain
from mcmu_tf.io.tables.sampled import SampledTable
from mcmu_tf.io.totals.table import PriorsSource

HOLDS_WEIGHTS = "holds the weights"

_COMPARED_ROWS = 1000


@dataclasses.dataclass(frozen=True)
class UserData:
    """As they were given. Only their form is checked here."""

    x: Any
    set_ids: Any = None
    priors: Any = None
    sample_weight: Any = None
    margins: Sequence[Any] = ()
    labelled_data: tuple[Any, Any] | None = None
    labels: Any = None
    validation_data: tuple[Any, Any] | None = None
    test_data: tuple[Any, Any] | None = None
    sets_are_drawn: bool = False

    def __post_init__(self) -> None:
        if not all(isinstance(p, tuple | list) and len(p) == 2 for p in self.labelled_pairs):
            raise InputError(
                "Give `labelled_data`, `validation_data` and `test_data` as pairs: (x, labels)."
            )
        if not isinstance(self.margins, list | tuple):
            raise InputError("Give `margins` as a list of tables, even if there is only one.")
        for margin in self.margins:
            is_pair = isinstance(margin, tuple) and len(margin) == 2
            if not (is_pair or isinstance(margin, PriorsSource)):
                raise InputError(
                    "Give each margin as a table, or as a pair: (each row's group, totals)."
                )

    @property
    def labelled_pairs(self) -> list[tuple[Any, Any]]:
        given = (self.labelled_data, self.validation_data, self.test_data)
        return [pair for pair in given if pair is not None]

    @property
    def weight_names(self) -> list[str]:
        return _column_names(self.sample_weight)

    def where(self, is_kept: np.ndarray) -> "UserData":
        """With the labels and the margins' groups of only some rows, if they are vectors."""

        def cut(tags: Any) -> Any:
            is_vector = np.shape(tags)[:1] == is_kept.shape
            return as_names(tags).filter(is_kept) if is_vector else tags

        margins = [(cut(m[0]), m[1]) if isinstance(m, tuple) else m for m in self.margins]
        return dataclasses.replace(self, labels=cut(self.labels), margins=margins)

    def reserved_columns(
        self, examples: Examples, sets: pl.Series, weights: np.ndarray | None
    ) -> dict[str, str]:
        """The columns that are never features, with the reason for each."""
        others = _column_names(*(pair[1] for pair in self.labelled_pairs))
        if isinstance(self.labels, str) and self.labels not in others:
            # It must exist: misspelt, it would let the true column in.
            (examples.sample if isinstance(examples, SampledTable) else examples).text(self.labels)
        reserved = dict.fromkeys(
            _column_names(self.labels) + others or ["label"], "holds the labels"
        )
        reserved |= dict.fromkeys(self.weight_columns(examples, weights), HOLDS_WEIGHTS)
        key = _column_names(sets, *sets.name.split(KEY_SEPARATOR))
        return reserved | dict.fromkeys(key, "names the set")

    def weight_columns(self, examples: Examples, weights: np.ndarray | None) -> list[str]:
        """The one that was named, or else any that equals the vector of weights."""
        names = self.weight_names
        if names or weights is None or not isinstance(examples, SampledTable):
            return names
        first = weights[examples.sampled_rows[:_COMPARED_ROWS]]
        columns = filter(is_plain, examples.sample.frame.head(_COMPARED_ROWS))
        numbers = {cells.name: to_numbers(cells).to_numpy() for cells in columns}
        return [
            name for name, values in numbers.items() if np.ptp(first) and np.allclose(values, first)
        ]


def _column_names(*given: Any) -> list[str]:
    """Of those that are a column's name, or a named series."""
    return [name for each in given if isinstance(name := getattr(each, "name", each), str) and name]
