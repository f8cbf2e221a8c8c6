"""A folder of Parquet files, read in order as one table."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.tables.reading import Table, read_shard, stacked

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclasses.dataclass(frozen=True)
class Shards:
    folder: Path
    paths: list[Path]  # below the folder

    def whole(self) -> Table:
        chunks, source = list(self.chunks()), str(self.folder)
        frame = stacked((chunk.frame for chunk in chunks), source)
        return Table(frame, source, chunks[0].sample, lambda row: f"row {row + 1} of its files")

    def chunks(self) -> Iterator[Table]:
        """All with the same columns, in the same order."""
        first: Table | None = None
        for path in self.paths:
            for chunk in read_shard(self.folder / path):
                frame = _with_partitions(chunk.frame, path)
                first = first or dataclasses.replace(chunk, frame=frame)
                if odd := sorted(set(first.frame.columns) ^ set(frame.columns)):
                    raise InputError(
                        f"{chunk.source} and {first.source} must have the same columns, but only "
                        f"one has {quoted(odd)}. Add it to the other, or move the file away."
                    )
                yield dataclasses.replace(chunk, frame=frame.select(first.frame.columns))
        if first is None:
            raise InputError(f"The Parquet files in {self.folder} have no rows. Export them again.")


def is_shard(path: Path) -> bool:
    """Not if hidden, or like the `_temporary/…` that Spark leaves."""
    return path.suffix.lower() == ".parquet" and not any(part[0] in "._" for part in path.parts)


def _with_partitions(frame: pl.DataFrame, path: Path) -> pl.DataFrame:
    """A subfolder such as `area=001` gives its rows a column."""
    keys = dict(part.split("=", 1) for part in path.parent.parts if "=" in part)
    return frame.with_columns(
        pl.lit(None if value == _NULL_PARTITION else unquote(value), pl.String).alias(name)
        for name, value in keys.items()
        if name not in frame.columns
    )
