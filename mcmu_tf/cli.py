"""What the commands share: flags from dataclasses, a quiet start, and errors without tracebacks."""

import contextlib
import dataclasses
import functools
import gc
import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from absl import flags
from absl import logging as absl_logging

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.settings import check_options

_DEFINERS: dict[type, Callable[..., Any]] = {
    str: flags.DEFINE_string,
    Path: flags.DEFINE_string,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    bool: flags.DEFINE_bool,
    list: flags.DEFINE_list,
}
# An installed package holds the presets; in a checkout they are beside it.
_PRESET_HOMES = (Path(__file__).parent, Path(__file__).parent.parent)


def run(usage: str, command: Callable[..., None], *classes: type) -> None:
    """Calls `command` with an instance of each dataclass, filled in from the command line."""
    signal.signal(signal.SIGTERM, _interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_: f"Warning: {message}\n"  # type: ignore[assignment]
    try:
        options = parse(usage, sys.argv[1:], classes)
        _import_libraries()
        command(*options)
    except (InputError, flags.Error) as error:
        sys.exit(f"Error: {error}")
    except BrokenPipeError:
        sys.exit("Stopped: nothing is reading the output.")
    except KeyboardInterrupt as interrupt:
        print("\nInterrupted.", file=sys.stderr)
        sys.exit(128 + (interrupt.args or [signal.SIGINT])[0])


def _interrupt(number: int, frame: object) -> None:
    """Lets SIGTERM clean up as Ctrl-C does."""
    raise KeyboardInterrupt(number)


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
    if stray := values(["mcmu_tf", *_with_presets_found(arguments)])[1:]:
        raise InputError(f"Unexpected argument {quoted(stray)}. Write flags as --name=value.")
    options = [
        cls(**{field.name: values[field.name].value for field in dataclasses.fields(cls)})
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
            if kind is list:
                value = ",".join('"{}"'.format(name.replace('"', '""')) for name in value) or None
            elif value and (kind is Path or str(value).lower().endswith(".npz")):
                value = Path(value).absolute()
            if value is not None:
                lines.append(f"--{field.name}={value}\n")
    return "".join(lines)


def find_preset(path: str) -> Path | None:
    """A file such as flags/paper.cfg: in the working directory, or else among our own."""
    return next((home / path for home in (Path(), *_PRESET_HOMES) if (home / path).exists()), None)


def _help(field: dataclasses.Field) -> str:
    choices = field.metadata["choices"]
    text = field.metadata["help"] + (f" One of: {', '.join(choices)}." if choices else "")
    shown = (
        ""
        if field.default is None or field.default is False or field.default == ()
        else f"={field.default}"
    )
    return f"--{field.name}{shown}\n{flags.text_wrap(text, 96, '    ')}"


def _with_presets_found(arguments: Sequence[str]) -> Iterator[str]:
    """Lets `--flagfile=flags/paper.cfg` work outside a checkout."""
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        prefix = "--flagfile=" if argument.startswith("--flagfile=") else ""
        path = argument.removeprefix(prefix)
        if (prefix or previous == "--flagfile") and Path(path).parent == Path("flags"):
            argument = f"{prefix}{find_preset(path) or path}"
        yield argument


def _import_libraries() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    gc.disable()  # importing makes a million lasting objects, and no garbage
    # TensorFlow's first lines are written by C++ before any log level applies.
    with _stderr_discarded():
        import tensorflow as tf

        tf.config.list_physical_devices()
    tf.get_logger().setLevel("ERROR")
    absl_logging.set_verbosity("error")
    importlib.import_module("mcmu_tf.classifier")
    gc.freeze()
    gc.enable()


@contextlib.contextmanager
def _stderr_discarded() -> Iterator[None]:
    original = os.dup(2)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
