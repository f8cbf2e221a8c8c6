"""Keeps an encoder's vectors between runs, so that no example is encoded twice.

A vector gives much of its example away. So each is stored under a pad that is made from the
example itself: without the example, an entry cannot be read.
"""

import contextlib
import hashlib
import os
import sqlite3
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

FOLDER_VARIABLE = "MCMU_TF_CACHE"

_MOST_BYTES = 2 * 2**30
_NAME_BYTES = 16
_SECONDS_TO_WAIT = 60  # for another run that is writing


def secret_of(encoder: str, example: bytes) -> bytes:
    """What it takes to find and read the vector that this encoder gives this example."""
    return hashlib.sha256(encoder.encode() + example).digest()


class FeatureCache:
    """Holds float16 vectors of one width. If its file fails, it says so once and holds nothing."""

    def __init__(self, width: int) -> None:
        folder = os.environ.get(FOLDER_VARIABLE) or os.path.expanduser("~/.cache/mcmu_tf")  # noqa: PTH111
        self._file, self._size = Path(folder, "features.sqlite"), 2 * width
        self._has_failed = False

    def read(self, secrets: Sequence[bytes]) -> np.ndarray:
        """A row for each secret, of NaN if there is no entry."""
        vectors = np.full((len(secrets), self._size // 2), np.nan, np.float16)
        if self._has_failed:
            return vectors
        with self._surviving_faults(), self._opened() as database:
            for vector, secret in zip(vectors, secrets, strict=True):
                name, pad = self._name_and_pad(secret)
                for (stored,) in database.execute("SELECT data FROM vectors WHERE name=?", [name]):
                    vector[:] = (np.frombuffer(stored, np.uint8) ^ pad).view(np.float16)
        return vectors

    def write(self, secrets: Sequence[bytes], vectors: np.ndarray) -> None:
        if self._has_failed:
            return
        entries = [
            (name, (vector.view(np.uint8) ^ pad).tobytes())
            for (name, pad), vector in zip(map(self._name_and_pad, secrets), vectors, strict=True)
        ]
        with self._surviving_faults(), self._opened() as database:
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", entries)
            query = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, "
            (used,) = database.execute(query + "pragma_freelist_count, pragma_page_size").fetchone()
            if used > _MOST_BYTES:
                oldest_tenth = "SELECT (9 * min(rowid) + max(rowid)) / 10 FROM vectors"
                database.execute(f"DELETE FROM vectors WHERE rowid <= ({oldest_tenth})")

    def _name_and_pad(self, secret: bytes) -> tuple[bytes, np.ndarray]:
        stream = hashlib.shake_256(secret).digest(_NAME_BYTES + self._size)
        return stream[:_NAME_BYTES], np.frombuffer(stream[_NAME_BYTES:], np.uint8)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not self._file.exists():
            self._file.touch(0o600)
        database = sqlite3.connect(self._file, _SECONDS_TO_WAIT)
        with contextlib.closing(database), database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (name BLOB UNIQUE, data BLOB)")
            yield database

    @contextlib.contextmanager
    def _surviving_faults(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self._has_failed = True
            warnings.warn(
                f"Cannot use the cache {self._file} ({error}), so the next run will encode these "
                f"examples again. Delete that file, or set {FOLDER_VARIABLE} to another folder.",
                RuntimeWarning,
                stacklevel=1,
            )
