"""What this machine's processors can do."""

from pathlib import Path

import tensorflow as tf


def has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))


def cpu_has_bfloat16() -> bool:
    """Only Linux is asked. Elsewhere, float32 is the safe answer."""
    features = Path("/proc/cpuinfo")
    return features.exists() and b"avx512_bf16" in features.read_bytes()
