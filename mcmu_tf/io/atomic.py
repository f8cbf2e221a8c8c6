"""Files that appear whole or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yields a path to write. It replaces `target` once the block ends and it is on the disk."""
    # A file made inside a temporary folder has normal permissions; a temporary file does not.
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=target.parent) as folder:
        draft = Path(folder, target.name)
        yield draft
        flush(draft)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)


def flush(file: Path) -> None:
    """Without this, a power cut could keep a rename and lose the contents."""
    with file.open("rb+") as opened:
        os.fsync(opened.fileno())
