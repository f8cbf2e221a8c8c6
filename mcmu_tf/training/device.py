"""What is fastest on this machine: the precision, and whether to use XLA."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import keras
import tensorflow as tf
from tensorflow.python.framework.config import is_op_determinism_enabled

from mcmu_tf.errors import InputError
from mcmu_tf.hardware import cpu_has_bfloat16, has_gpu

IDLE_GPU = (
    "This machine has an NVIDIA GPU that TensorFlow cannot use, so the CPU does the training. "
    'Install the CUDA libraries with `pip install ".[gpu]"`, and check the driver.'
)

_STEPS_TO_REPAY_XLA = 3000  # of the smallest kind
_VALUES_TO_DOUBLE_A_STEP = 50_000
_NVIDIA_CARDS = Path("/proc/driver/nvidia/gpus")


def choose_precision(is_light: bool) -> str:
    """The fastest Keras policy. On a CPU, a light network gains too little from bfloat16."""
    if gpus := tf.config.get_visible_devices("GPU"):
        capability = tf.config.experimental.get_device_details(gpus[0]).get("compute_capability")
        return "mixed_bfloat16" if capability and capability >= (8, 0) else "mixed_float16"
    return "mixed_bfloat16" if not is_light and cpu_has_bfloat16() else "float32"


def xla_wins(is_convolutional: bool) -> bool:
    """On a CPU, XLA speeds dense layers up, but its convolutions are far slower than oneDNN's."""
    # On a GPU, it has no deterministic gradient of pooling.
    return not is_convolutional or (has_gpu() and not is_op_determinism_enabled())


def is_too_short_for_xla(steps: int, values_in_a_batch: int) -> bool:
    """Whether a light network would be trained sooner without it. XLA also holds on to memory."""
    work = steps * (1 + values_in_a_batch / _VALUES_TO_DOUBLE_A_STEP)
    return work < _STEPS_TO_REPAY_XLA and not has_gpu()


@contextlib.contextmanager
def precision_policy(name: str) -> Iterator[None]:
    """Layers built inside take this policy; the caller's global one is then put back."""
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)


def describe_devices(replicas: int, precisions: Iterable[str]) -> str:
    gpus = tf.config.get_visible_devices("GPU")
    name = tf.config.experimental.get_device_details(gpus[0]).get("device_name") if gpus else None
    place = f"the GPU {name or gpus[0].name}" if gpus else "the CPU"
    others = f", with {replicas} devices in all" if replicas > 1 else ""
    return f"Training on {place}{others}, in {' and '.join(dict.fromkeys(precisions))}."


def has_idle_gpu() -> bool:
    """Whether there is an NVIDIA card that TensorFlow cannot find, and nobody has hidden it."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    has_card = any(_NVIDIA_CARDS.glob("*"))
    return has_card and not is_hidden and not tf.config.list_physical_devices("GPU")


@contextlib.contextmanager
def lack_of_memory_explained() -> Iterator[None]:
    try:
        yield
    except tf.errors.ResourceExhaustedError:
        raise InputError(
            "The device ran out of memory. Lower `batch_size`, `width` or `image_size`, or close "
            "other programs that use the GPU. CUDA_VISIBLE_DEVICES=-1 trains on the CPU."
        ) from None
