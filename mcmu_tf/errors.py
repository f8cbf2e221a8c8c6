"""The errors that a user can act on. Commands print them without a traceback."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator


class InputError(ValueError):
    """Bad data or settings. The message names the place and the remedy."""


class DivergedError(InputError):
    """Training produced numbers that are not finite."""


class UnavailableError(InputError):
    """A data set could not be downloaded."""


class UnreliableModelWarning(UserWarning):
    """The model's verdict is "poor": nothing shows that it has learned the classes."""


class UnusualInputWarning(UserWarning):
    """Rows to predict are unlike the training rows. The message names the columns."""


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


def cause_of(error: BaseException) -> str:
    """A library's message, cut to fit inside one of ours."""
    line = re.sub(r"\{\{.*?\}\} ?| ?\[Op:.*", "", str(error).strip().partition("\n")[0])
    # TensorFlow gives a file's fault as "path; cause".
    return (line.rpartition("; ")[2] if hasattr(error, "error_code") else line)[:300]


def quoted(names: Iterable[object], most: int = 8) -> str:
    """Lists names for a message: `'a', 'b' and 3 more`."""
    texts = [repr(str(name)) for name in names]
    listed = ", ".join(texts[:most])
    return f"{listed} and {len(texts) - most:,} more" if len(texts) > most else listed
