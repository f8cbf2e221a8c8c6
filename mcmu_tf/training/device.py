"""What is fastest on this machine: the precision, whether to use XLA, and the allocator."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

import keras
import tensorflow as tf
from numpy._core._multiarray_umath import __cpu_features__

_MALLOC_SETTINGS = {-1: 256, -2: 64, -3: 32}  # M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD


def choose_precision(is_convolutional: bool) -> str:
    """The fastest Keras policy. On a CPU, only convolutions gain from bfloat16."""
    if gpus := tf.config.get_visible_devices("GPU"):
        capability = tf.config.experimental.get_device_details(gpus[0]).get("compute_capability")
        return "mixed_bfloat16" if capability and capability >= (8, 0) else "mixed_float16"
    has_bfloat16 = __cpu_features__.get("AVX512BF16", False)
    return "mixed_bfloat16" if is_convolutional and has_bfloat16 else "float32"


def xla_wins(is_convolutional: bool) -> bool:
    """On a CPU, XLA speeds dense layers up, but its convolutions are far slower than oneDNN's."""
    return bool(tf.config.get_visible_devices("GPU")) or not is_convolutional


def keep_freed_memory() -> None:
    """Stops glibc from returning each step's buffers to the system, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for setting, megabytes in _MALLOC_SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, megabytes << 20)


@contextlib.contextmanager
def precision_policy(name: str) -> Iterator[None]:
    """Layers built inside take this policy; the caller's global one is then put back."""
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)
