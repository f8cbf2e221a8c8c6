"""Loads and starts TensorFlow without its start-up messages."""

import contextlib
import functools
import importlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType


def is_starting_a_command() -> bool:
    """Whether Python is importing the package only to run `python -m mcmu_tf.<command>`.

    The command then loads TensorFlow itself, after it has read its flags and set up the process.
    """
    # While Python looks for the module to run, argv[0] is "-m", and orig_argv has its name.
    if sys.argv[:1] != ["-m"] or len(sys.orig_argv) <= len(sys.argv):
        return False
    return bool(re.fullmatch(r"(-\w*m)?mcmu_tf\.\w+", sys.orig_argv[-len(sys.argv)]))


def import_tensorflow_quietly() -> ModuleType:
    """Its first lines are written by C++, before any log level applies."""
    # The variable comes first, because Keras cannot be imported if its backend is not installed.
    _check_backend(os.environ.get("KERAS_BACKEND") or "tensorflow")
    with contextlib.nullcontext() if "tensorflow" in sys.modules else stderr_discarded():
        tensorflow = importlib.import_module("tensorflow")
        _check_backend(importlib.import_module("keras").backend.backend())
    return tensorflow


def _check_backend(name: str) -> None:
    if name != "tensorflow":
        raise ImportError(
            f"mcmu_tf needs the TensorFlow backend of Keras, which is set to {name!r}. "
            "Set KERAS_BACKEND=tensorflow before anything imports Keras."
        )


@functools.cache
def start_tensorflow_quietly() -> None:
    """It also announces its devices, and its first use of XLA or booleans. Call this first."""
    tf = import_tensorflow_quietly()
    with stderr_discarded():
        for gpu in tf.config.list_physical_devices("GPU"):  # else it takes all of a GPU's memory
            with contextlib.suppress(RuntimeError, ValueError):  # the program has set it up itself
                tf.config.experimental.set_memory_growth(gpu, True)
        tf.function(lambda x: tf.transpose(x > 0), autograph=False)(tf.zeros([1, 2]))
        tf.function(lambda x: tf.nn.relu(tf.nn.log_softmax(x)), jit_compile=True, autograph=False)(
            tf.zeros([1, 2])
        )


@contextlib.contextmanager
def stderr_discarded() -> Iterator[None]:
    if sys.__stderr__ is None:  # a program without a console
        yield
        return
    original = os.dup(2)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
