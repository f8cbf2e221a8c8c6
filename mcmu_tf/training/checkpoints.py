"""A trial's state on disk, so that an interrupted run goes on from where it was."""

import io
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from mcmu_tf.errors import InputError, unwritable_explained
from mcmu_tf.io.atomic import replacing
from mcmu_tf.training.cluster import Cluster

FORMAT_VERSION = 1

_FILE_NAME = "state.npz"
_SECONDS_APART = 20.0
_MOST_TIME_SHARE = 0.02  # a large state is saved less often


class Checkpoints:
    """Keeps one state, a tree of JSON values and arrays, for each trial.

    A trial's name includes a digest of all that its result depends on, so no other finds it.
    Without a folder, nothing is kept.
    """

    def __init__(
        self, folder: str | os.PathLike[str] | None, cluster: Cluster, warn: Callable[[str], None]
    ) -> None:
        self._folder = Path(folder) if folder and cluster.is_chief else None
        self._cluster, self._warn = cluster, warn
        if self._folder:
            with unwritable_explained(self._folder):
                self._folder.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=self._folder).close()
        self.used: list[Path] = []
        self._due = time.monotonic() + _SECONDS_APART

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def load(self, name: str) -> Any:
        """The saved state, on every worker; or None."""
        data, file = b"", (self._folder or Path()) / name / _FILE_NAME
        try:
            if self._folder:
                self.used.append(file.parent)
                data = file.read_bytes() if file.exists() else b""
        except OSError as error:
            self._warn(f"Cannot read {file} ({error.strerror}), so that training starts again.")
        if not (data := self._cluster.from_chief(data)):
            return None
        try:
            version, state = _unpack(data)
        except Exception:  # a flipped bit can make zipfile raise nearly anything
            self._warn(f"The checkpoint {file} is damaged, so that training starts again.")
            return None
        if version > FORMAT_VERSION:
            raise InputError(f"{file} has format {version}. Upgrade mcmu_tf, or delete the file.")
        return state

    def save(self, name: str, state: Callable[[], Any]) -> None:
        """A failure leaves the last checkpoint as it was, and does not stop the training."""
        start = time.monotonic()
        if self._folder:
            file = self._folder / name / _FILE_NAME
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                with replacing(file) as draft:
                    _pack(state(), draft)
            except OSError as error:
                self._warn(f"Cannot write {file} ({error.strerror}). Training goes on without it.")
        now = time.monotonic()
        self._due = now + max(_SECONDS_APART, (now - start) / _MOST_TIME_SHARE)


def discard(folders: Iterable[Path]) -> None:
    """Deletes these checkpoints."""
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def _pack(state: Any, file: Path) -> None:
    arrays: list[np.ndarray] = []

    def set_aside(array: np.ndarray) -> dict[str, int]:
        arrays.append(array)
        return {"array": len(arrays) - 1}

    tree = json.dumps(state, default=set_aside).encode()
    np.savez(file, *arrays, tree=tree, format_version=FORMAT_VERSION, allow_pickle=False)


def _unpack(data: bytes) -> tuple[int, Any]:
    """The archive's checksums catch any damage."""
    with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as arrays:

        def put_back(node: dict[str, Any]) -> Any:
            return arrays[f"arr_{node['array']}"] if "array" in node else node

        if (version := int(arrays["format_version"])) > FORMAT_VERSION:
            return version, None
        return version, json.loads(arrays["tree"].item(), object_hook=put_back)
