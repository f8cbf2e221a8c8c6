"""The errors that a user can act on. Commands print them without a traceback."""

import contextlib
import os
from collections.abc import Iterable, Iterator


class InputError(ValueError):
    """Bad data or settings. The message names the place and the remedy."""


class DivergedError(InputError):
    """Training produced numbers that are not finite."""


class UnavailableError(InputError):
    """A data set could not be downloaded."""


@contextlib.contextmanager
def unwritable_explained(folder: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # of the terminal's output, which is no fault of the folder
        raise
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror or error}. "
            "Choose a folder that is writable and has room."
        ) from None


def quoted(names: Iterable[object], most: int = 8) -> str:
    """Lists names for a message: `'a', 'b' and 3 more`."""
    texts = [repr(str(name)) for name in names]
    listed = ", ".join(texts[:most])
    return f"{listed} and {len(texts) - most:,} more" if len(texts) > most else listed
