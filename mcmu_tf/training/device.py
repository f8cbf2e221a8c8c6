"""What is fastest on this machine: the precision, and whether to use XLA."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import keras
import tensorflow as tf


def choose_precision(is_convolutional: bool) -> str:
    """The fastest Keras policy. On a CPU, only convolutions gain from bfloat16."""
    if gpus := tf.config.get_visible_devices("GPU"):
        capability = tf.config.experimental.get_device_details(gpus[0]).get("compute_capability")
        return "mixed_bfloat16" if capability and capability >= (8, 0) else "mixed_float16"
    return "mixed_bfloat16" if is_convolutional and cpu_has_bfloat16() else "float32"


def cpu_has_bfloat16() -> bool:
    """Only Linux is asked. Elsewhere, float32 is the safe answer."""
    features = Path("/proc/cpuinfo")
    return features.exists() and b"avx512_bf16" in features.read_bytes()


def xla_wins(is_convolutional: bool) -> bool:
    """On a CPU, XLA speeds dense layers up, but its convolutions are far slower than oneDNN's."""
    return bool(tf.config.get_visible_devices("GPU")) or not is_convolutional


@contextlib.contextmanager
def precision_policy(name: str) -> Iterator[None]:
    """Layers built inside take this policy; the caller's global one is then put back."""
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)
