"""What is kept of the training rows as they were given, once they have been encoded."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from mcmu_tf.estimation.trained_sets import SetNaming
from mcmu_tf.io.examples import Examples, columns_of, has_column
from mcmu_tf.io.names import KEY_SEPARATOR, look_up
from mcmu_tf.io.tables.cells import as_text
from mcmu_tf.io.tables.reading import Table
from mcmu_tf.io.tables.sampled import SampledTable
from mcmu_tf.supervision.supervision import Supervision
from mcmu_tf.workflow.user_data import UserData

_MOST_CELLS = 5 * 10**6


class GivenRows(NamedTuple):
    """
    Attributes:
        sample: a table's rows `sampled_rows`, whose values the report divides into subgroups.
    """

    naming: SetNaming
    sample: Table | None = None
    sampled_rows: np.ndarray = np.zeros(0, int)

    @classmethod
    def of(cls, data: UserData, examples: Examples, sets: pl.Series, stated: Supervision) -> Self:
        names, spellings = stated.totals.set_names, as_text(sets.unique()).drop_nulls()
        is_by_name = isinstance(data.set_ids, str | list | tuple)
        columns = sets.name.split(KEY_SEPARATOR) if is_by_name else []
        naming = SetNaming(
            columns if all(has_column(examples, column) for column in columns) else [],
            data.sample_weight if isinstance(data.sample_weight, str) else None,
            stated.weights is not None,
            {text: i for text, i in look_up(spellings, names).items() if text != names[i]},
            columns_of(examples) if isinstance(examples, SampledTable) else [],
        )
        if not isinstance(examples, SampledTable):
            return cls(naming)
        frame = examples.sample.frame
        step = frame.height * frame.width // _MOST_CELLS + 1
        if step > 1:
            frame = pl.DataFrame([cells[np.arange(0, len(cells), step)] for cells in frame])
        sample = dataclasses.replace(examples.sample, frame=frame)
        return cls(naming, sample, examples.sampled_rows[::step])
