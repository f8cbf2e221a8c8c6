"""What the user says of how to read the files. Whatever it leaves open is guessed."""

import csv
import dataclasses
import io
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mcmu_tf.errors import InputError


@dataclasses.dataclass(frozen=True, kw_only=True)
class Schema:
    """Each field is the option of that name."""

    encoding: str = "utf-8"
    classes: Sequence[str] = ()
    priors_where: Mapping[str, Any] | None = None
    value_column: str | None = None
    skip_unmatched: bool = False

    def where_flag(self, column: str, value: str) -> str:
        """A flag replaces an earlier one, so this one repeats the conditions that were given."""
        where = {**(self.priors_where or {}), column: value}
        return as_flag("priors_where", [f"{name}={each}" for name, each in where.items()])


def as_flag(name: str, value: str | Iterable[str]) -> str:
    """As it is typed in a shell, between backticks."""
    return f"`--{name}={shlex.quote(value if isinstance(value, str) else as_list(value))}`"


def as_list(items: Iterable[str]) -> str:
    """The value of a flag that takes several items."""
    line = io.StringIO()
    csv.writer(line).writerow(items)
    return line.getvalue().removesuffix("\r\n")


def encoding_of(path: Path, encoding: str) -> str:
    """`encoding` is a name for all files, or lists `file=name` for some of them."""
    found = Schema.encoding
    for file, _, name in sorted(item.rpartition("=") for item in _items(encoding)):
        try:
            "a".encode(name)
        except (LookupError, UnicodeError):
            raise InputError(
                f"Unknown `encoding` {name!r}. Give a name such as cp1252, latin-1 or utf-16."
            ) from None
        if not file or Path(file).name == path.name:
            found = name
    return found


def undecodable(path: Path, encoding: str) -> InputError:
    """Its remedy names the file, because the other files are often UTF-8."""
    others = [item for item in _items(encoding) if Path(item.rpartition("=")[0]).name != path.name]
    others = [item for item in others if item != Schema.encoding]
    windows, wide = (
        as_flag("encoding", [*others, f"{path.name}={name}"]) for name in ("cp1252", "utf-16")
    )
    return InputError(
        f"{path} is not {encoding_of(path, encoding).upper()} text. Name its encoding, such as "
        f'{windows} for a Western Windows CSV or {wide} for "Unicode Text". '
        'Or save it again as "CSV UTF-8".'
    )


def _items(encoding: str) -> list[str]:
    return [item.strip() for item in next(csv.reader([encoding or ""]))]
