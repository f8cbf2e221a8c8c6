"""The numbered versions of a TF Serving base path. Each appears whole, and is never replaced."""

import contextlib
import dataclasses
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from mcmu_tf.errors import unwritable_explained
from mcmu_tf.io.atomic import flush

_DRAFT_PREFIX = ".unfinished-"
_WITHHELD_PREFIX = "unreliable-"  # Serving looks only at folders whose names are numbers


@dataclasses.dataclass
class Version:
    folder: Path  # hidden while it is written, and numbered afterwards
    may_displace: bool = True  # whether a server may switch to it from an earlier version


@contextlib.contextmanager
def new_version(base_path: str | os.PathLike[str]) -> Iterator[Version]:
    """Publishes what the block writes as the next version; if the block fails, nothing.

    Serving loads a numbered folder as soon as it sees one, so the number comes last.
    """
    base = Path(base_path)
    draft = base / f"{_DRAFT_PREFIX}{uuid.uuid4().hex[:12]}"
    is_new = not os.path.lexists(base)
    try:
        with unwritable_explained(base):
            base.mkdir(parents=True, exist_ok=True)
            _remove_abandoned_drafts(base)
            with _owning(draft):
                draft.mkdir()
                version = Version(draft)
                yield version
                version.folder = _publish(draft, base, version.may_displace)
    finally:
        if is_new:
            with contextlib.suppress(OSError):
                base.rmdir()


def latest_version(base: Path, prefix: str = "") -> Path | None:
    names = (path.name for path in base.glob(f"{prefix}*"))
    numbers = [number for name in names if (number := name.removeprefix(prefix)).isdecimal()]
    return base / f"{prefix}{max(numbers, key=int)}" if numbers else None


@contextlib.contextmanager
def _owning(draft: Path) -> Iterator[None]:
    """Holds the draft's lock, which the system frees if we are killed; then removes both."""
    lock = draft.with_suffix(".lock")
    held = filelock.FileLock(lock)
    held.acquire(blocking=False)
    try:
        yield
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        held.release()
        lock.unlink(missing_ok=True)


def _remove_abandoned_drafts(base: Path) -> None:
    for draft in base.glob(f"{_DRAFT_PREFIX}*/"):
        # Its lock is held if its run is alive, and out of reach if that run is another user's.
        with contextlib.suppress(OSError), _owning(draft):
            pass


def _publish(draft: Path, base: Path, may_displace: bool) -> Path:
    for file in filter(Path.is_file, draft.rglob("*")):
        flush(file)
    while True:
        prefix = "" if may_displace or not latest_version(base) else _WITHHELD_PREFIX
        latest = latest_version(base, prefix)
        target = base / f"{prefix}{int(latest.name.removeprefix(prefix)) + 1 if latest else 1}"
        try:
            return draft.rename(target)
        except OSError:
            if not target.exists():  # else another run has just taken that number
                raise
