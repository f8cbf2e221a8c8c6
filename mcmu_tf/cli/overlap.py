"""Keeps a command's output away from its inputs."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from mcmu_tf.errors import InputError


def refuse_overlap(flag: str, output: str | Path, inputs: Iterable[str | Path | None]) -> None:
    """Refuses an output that is an input, or is inside a folder that is one.

    A file among a folder's shards or images would be read with them by the next run.
    """
    target = Path(os.path.realpath(output))
    taken = {_identity(path) for path in target.parents if path.is_dir()}
    taken |= {_identity(target)} if target.exists() else set()
    for source in filter(None, inputs):
        for path in _with_links(Path(source)):
            if path.exists() and _identity(path) in taken:
                effect = "write among the files of" if Path(source).is_dir() else "overwrite"
                raise InputError(
                    f"{flag} is {output}, which would {effect} the input {source}. "
                    "Choose another place."
                )


def _identity(path: Path) -> tuple[int, int]:
    """The same for every name of one file: its links, and other letter cases on some disks."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _with_links(source: Path) -> Iterator[Path]:
    """The input itself, and the links inside it, which may lead anywhere."""
    yield source
    for parent, folders, files in os.walk(source, followlinks=True):
        yield from filter(Path.is_symlink, (Path(parent, name) for name in folders + files))
