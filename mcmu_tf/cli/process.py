"""Runs a command: sets up its process, and shows errors without tracebacks.

Only a command changes the process. The library leaves it as it finds it.
"""

import ctypes
import gc
import importlib
import io
import os
import platform
import signal
import sys
import warnings
from collections.abc import Callable
from typing import Any

from absl import flags
from absl import logging as absl_logging

from mcmu_tf.cli.flags import parse
from mcmu_tf.errors import InputError
from mcmu_tf.startup import import_tensorflow_quietly

_MALLOC_SETTINGS = {-1: 256, -2: 64, -3: 32}  # M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD


def run(usage: str, command: Callable[..., None], *classes: type) -> None:
    """Calls `command` with an instance of each dataclass, filled in from the command line."""
    signal.signal(signal.SIGTERM, _interrupt)
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = _format_warning
    try:
        options = parse(usage, sys.argv[1:], classes)
        tune_process()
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


def tune_process() -> None:
    """Makes training faster. Call it before TensorFlow is imported."""
    # TensorFlow leaves oneDNN off on some x86 processors, which halves their convolutions' speed.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    # Otherwise glibc returns each step's buffers to the system, only to ask for them again.
    if platform.libc_ver()[0] == "glibc":
        for setting, megabytes in _MALLOC_SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, megabytes << 20)


def _format_warning(message: Warning | str, *details: Any, **more: Any) -> str:
    return f"Warning: {message}\n"


def _import_libraries() -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"  # whichever the user prefers for other programs
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    gc.disable()  # importing makes a million lasting objects, and no garbage
    import_tensorflow_quietly().get_logger().setLevel("ERROR")
    absl_logging.set_verbosity("error")
    importlib.import_module("mcmu_tf.classifier")
    gc.freeze()
    gc.enable()
