"""A table of any length, known by a random sample of its rows, and read again when needed."""

import bisect
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import numpy as np
import polars as pl

from mcmu_tf import limits
from mcmu_tf.errors import InputError
from mcmu_tf.io.tables.reading import Table, stacked

_SAMPLE_ROWS = 250_000
_SAMPLE_CELLS = 25_000_000


@dataclasses.dataclass(frozen=True)
class SampledTable:
    """
    Attributes:
        sample: the rows `sampled_rows`, which are all of a short table's.
        read: opens the table again.
        gathered: whole columns of names, from the same pass as the sample.
    """

    sample: Table
    sampled_rows: np.ndarray
    length: int
    read: Callable[[], Iterator[Table]]
    gathered: dict[str, pl.Series]

    @classmethod
    def of(
        cls, read: Callable[[], Iterator[Table]], gather: Sequence[str], source: str = ""
    ) -> Self:
        """Reads the table once, and keeps the columns `gather`. `source` names several files."""
        reservoir, places = _Reservoir(source), _Places()
        names: dict[str, list[pl.Series]] = {column: [] for column in gather}
        for chunk in read():
            if not places.length:
                limits.COLUMNS.check(chunk.frame.width, chunk.source)
                spelling, places.source = chunk.sample, source or chunk.source
            reservoir.add(chunk.frame, places.length)
            places.add(chunk)
            for column, parts in names.items():
                parts.append(chunk.text(column).cast(pl.Categorical))
        frame, rows = reservoir.sample()
        sample = Table(frame, places.source, spelling, lambda row: places.locate(int(rows[row])))
        gathered = {column: pl.concat(parts) for column, parts in names.items()}
        return cls(sample, rows, places.length, read, gathered)

    def __len__(self) -> int:
        return self.length

    @property
    def source(self) -> str:
        return self.sample.source

    def chunks(self) -> Iterator[Table]:
        """The whole table, in order."""
        if len(self.sample) == self.length:
            yield self.sample
            return
        count = 0
        for chunk in self.read():
            if (count := count + len(chunk)) > self.length:
                break
            yield chunk
        if count != self.length:
            raise InputError(f"{self.source} changed while it was being read. Start again.")

    def where(self, is_kept: np.ndarray) -> "SampledTable":
        def read() -> Iterator[Table]:
            start = 0
            for chunk in self.chunks():
                if (part := is_kept[start : start + len(chunk)]).any():
                    yield chunk.where(part)
                start += len(chunk)

        return self.of(read, [], self.source)

    def text(self, name: str) -> pl.Series:
        """A whole column as names, for sets and labels."""
        if name in self.gathered:
            return self.gathered[name]
        return pl.concat(chunk.text(name) for chunk in self.chunks())


class _Reservoir:
    """Keeps the rows that draw the lowest lots, so the sample is the same however they arrive."""

    def __init__(self, source: str) -> None:
        self._source, self._rng, self._cutoff = source, np.random.default_rng(0), 1.0
        self._frames: list[pl.DataFrame] = []
        self._rows, self._lots = np.zeros(0, int), np.zeros(0)

    def add(self, frame: pl.DataFrame, first_row: int) -> None:
        self._size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // frame.width)
        lots = self._rng.random(len(frame))
        is_kept = lots < self._cutoff
        self._frames.append(frame.filter(is_kept))
        self._rows = np.append(self._rows, first_row + np.flatnonzero(is_kept))
        self._lots = np.append(self._lots, lots[is_kept])
        if len(self._rows) > 1.5 * self._size:
            self.sample()

    def sample(self) -> tuple[pl.DataFrame, np.ndarray]:
        if len(self._rows) > self._size:
            self._cutoff = np.partition(self._lots, self._size)[self._size]
        is_kept = self._lots < self._cutoff
        self._frames = [stacked(self._frames, self._source).filter(is_kept)]
        self._rows, self._lots = self._rows[is_kept], self._lots[is_kept]
        return self._frames[0], self._rows


class _Places:
    """Where each row came from, without holding on to the chunks."""

    def __init__(self) -> None:
        self.source, self.length = "", 0
        self._origins: list[tuple[int, str, int, Callable[[int], str]]] = []

    def add(self, chunk: Table) -> None:
        self._origins.append((self.length, chunk.source, chunk.first_row, chunk.locate))
        self.length += len(chunk)

    def locate(self, row: int) -> str:
        index = bisect.bisect(self._origins, row, key=lambda origin: origin[0]) - 1
        start, file, first_row, locate = self._origins[index]
        return f"{file}, {locate(first_row + row - start)}".removeprefix(self.source).lstrip("/, ")
