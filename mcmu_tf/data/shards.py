"""A folder of Parquet files, read in order as one table."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from mcmu_tf.data.images import holds_images
from mcmu_tf.data.tables import Table, read_shard, stacked
from mcmu_tf.errors import InputError, quoted

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def is_sharded(folder: Path) -> bool:
    """A Parquet file among images only describes them."""
    return folder.is_dir() and bool(_find_shards(folder)) and not holds_images(folder)


def _find_shards(folder: Path) -> list[Path]:
    """Without the hidden files, and those such as `_temporary/…` that Spark leaves."""
    return sorted(
        path
        for path in folder.rglob("*.[pP][aA][rR][qQ][uU][eE][tT]")
        if path.is_file() and not any(part[0] in "._" for part in path.relative_to(folder).parts)
    )


def read_all_shards(folder: Path) -> Table:
    chunks = list(read_shards(folder))
    frame = stacked((chunk.frame for chunk in chunks), str(folder))
    return Table(frame, str(folder), chunks[0].sample, lambda row: f"row {row + 1} of its files")


def read_shards(folder: Path) -> Iterator[Table]:
    """Chunks with the same columns. A subfolder such as `area=001` gives its rows a column."""
    first: Table | None = None
    for path in _find_shards(folder):
        keys = dict(
            part.split("=", 1) for part in path.parent.relative_to(folder).parts if "=" in part
        )
        for chunk in read_shard(path):
            frame = chunk.frame.with_columns(
                pl.lit(None if value == _NULL_PARTITION else unquote(value), pl.String).alias(name)
                for name, value in keys.items()
                if name not in chunk.frame.columns
            )
            chunk = dataclasses.replace(chunk, frame=frame)
            first = first or chunk
            if odd := sorted(set(first.frame.columns) ^ set(frame.columns)):
                raise InputError(
                    f"{path} and {first.source} must have the same columns, but only one has "
                    f"{quoted(odd)}. Add it to the other, or move the file out of the folder."
                )
            yield dataclasses.replace(chunk, frame=frame.select(first.frame.columns))
    if first is None:
        raise InputError(f"The Parquet files in {folder} have no rows. Export them again.")
