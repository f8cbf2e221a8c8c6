"""The errors that a user can act on. Commands print them without a traceback."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad data or settings. The message names the place and the remedy."""


class DivergedError(InputError):
    """Training produced numbers that are not finite."""


def quoted(names: Iterable[object], most: int = 8) -> str:
    """Lists names for a message: `'a', 'b' and 3 more`."""
    texts = [repr(str(name)) for name in names]
    listed = ", ".join(texts[:most])
    return f"{listed} and {len(texts) - most:,} more" if len(texts) > most else listed
