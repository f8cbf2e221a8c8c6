"""The numbered versions of a TF Serving base path. Each appears whole, and is never replaced."""

import contextlib
import dataclasses
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from mcmu_tf.errors import InputError


@dataclasses.dataclass
class Version:
    folder: Path  # hidden while it is written, and numbered afterwards


@contextlib.contextmanager
def new_version(base_path: str | os.PathLike[str]) -> Iterator[Version]:
    """Publishes what the block writes as the next version; if the block fails, nothing.

    Serving loads a numbered folder as soon as it sees one, so the number comes last.
    """
    base = Path(base_path)
    draft = base / f".unfinished-{uuid.uuid4().hex[:12]}"
    is_new = not os.path.lexists(base)
    try:
        draft.mkdir(parents=True)
        version = Version(draft)
        yield version
        version.folder = _publish(draft, base)
    except BrokenPipeError:  # of the terminal's output, which is no fault of the folder
        raise
    except OSError as error:
        raise InputError(
            f"Cannot write to {base}: {error.strerror or error}. "
            "Choose a folder that is writable and has room."
        ) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if is_new:
            with contextlib.suppress(OSError):
                base.rmdir()


def latest_version(base: Path) -> Path | None:
    numbered = [path for path in base.iterdir() if path.name.isdecimal()]
    return max(numbered, key=lambda path: int(path.name), default=None)


def _publish(draft: Path, base: Path) -> Path:
    while True:
        latest = latest_version(base)
        target = base / str(int(latest.name) + 1 if latest else 1)
        try:
            return draft.rename(target)
        except OSError:
            if not target.exists():  # else another run has just taken that number
                raise
