"""Turns dataclasses of options into flags, and back."""

import dataclasses
import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.schema import as_list
from mcmu_tf.options import check_options

_DEFINERS: dict[type, Callable[..., Any]] = {
    str: flags.DEFINE_string,
    Path: flags.DEFINE_string,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    bool: flags.DEFINE_bool,
    list: flags.DEFINE_list,
    dict: flags.DEFINE_list,
}
# An installed package holds the presets; in a checkout they are beside it.
_PRESET_HOMES = Path(__file__).parents[1:3]


def parse(usage: str, arguments: Sequence[str], classes: Sequence[type]) -> list[Any]:
    values = flags.FlagValues()  # not the global one, which libraries fill with their own
    fields = [field for cls in classes for field in dataclasses.fields(cls)]
    for field in fields:
        define, choices = _DEFINERS[field.metadata["kind"]], field.metadata["choices"]
        if choices:
            define = functools.partial(flags.DEFINE_enum, enum_values=choices)
        define(field.name, field.default, help=field.metadata["help"], flag_values=values)
    if {"-h", "--help", "-help", "--helpshort", "--helpfull"} & set(arguments):
        print(usage, *map(_help, fields), "--flagfile\n    Read flags from this file.", sep="\n")
        sys.exit(0)
    if stray := values(["mcmu_tf", *_with_files_read(arguments)])[1:]:
        raise InputError(f"Unexpected argument {quoted(stray)}. Write flags as --name=value.")
    options = [
        cls(
            **{
                field.name: _value(field, values[field.name].value)
                for field in dataclasses.fields(cls)
            }
        )
        for cls in classes
    ]
    for option in options:
        check_options(option)
    return options


def as_flagfile(*options: Any) -> str:
    """Flags that give these options again, from any working directory."""
    lines = []
    for option in options:
        for field in dataclasses.fields(option):
            value, kind = getattr(option, field.name), field.metadata["kind"]
            if field.name == "margins":  # the one list of files
                value = [str(Path(name).absolute()) for name in value]
            if field.name == "encoder" and value not in ("auto", "none") and Path(value).is_dir():
                value = Path(value).absolute()
            if kind is dict:
                value = [f"{name}={item}" for name, item in (value or {}).items()]
            if kind in (list, dict):
                value = as_list(value) or None
            elif value and (kind is Path or str(value).lower().endswith(".npz")):
                value = Path(value).absolute()
            if value is not None:
                lines.append(f"--{field.name}={value}\n")
    return "".join(lines)


def find_preset(path: str) -> Path | None:
    """A file such as flags/paper.cfg: in the working directory, or else among our own."""
    return next((home / path for home in (Path(), *_PRESET_HOMES) if (home / path).exists()), None)


def _value(field: dataclasses.Field, value: Any) -> Any:
    if field.metadata["kind"] is not dict or value is None:
        return value
    if not all("=" in item for item in value):
        raise InputError(f"Write --{field.name} as column=value, with commas between several.")
    return dict(item.split("=", 1) for item in value)


def _help(field: dataclasses.Field) -> str:
    choices = field.metadata["choices"]
    text = field.metadata["help"] + (f" One of: {', '.join(choices)}." if choices else "")
    shown = (
        ""
        if field.default is None or field.default is False or field.default == ()
        else f"={field.default}"
    )
    return f"--{field.name}{shown}\n{flags.text_wrap(text, 96, '    ')}"


def _with_files_read(arguments: Iterable[str], open_files: Sequence[Path] = ()) -> Iterator[str]:
    """Puts a `--flagfile`'s lines in its place. absl would read it in the locale's encoding."""
    arguments = iter(arguments)
    for argument in arguments:
        flag, has_value, name = argument.partition("=")
        if flag not in ("--flagfile", "-flagfile"):
            yield argument
            continue
        path = Path(name if has_value else next(arguments, "")).expanduser()
        if path.parent == Path("flags"):  # a preset works outside a checkout too
            path = find_preset(str(path)) or path
        if path.resolve() in open_files:
            raise InputError(f"The flag file {path} includes itself. Remove that line.")
        try:
            lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").split("\n")]
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", "it is not UTF-8 text")
            raise InputError(f"Cannot read the flag file {path}: {cause}.") from None
        flags_ = (line for line in lines if line and not line.startswith(("#", "//")))
        yield from _with_files_read(flags_, [*open_files, path.resolve()])
