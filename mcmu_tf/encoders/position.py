"""Tests, without labels, whether moving an example by a pixel or two would change its class."""

import numpy as np

from mcmu_tf.encoders.base import Encoding
from mcmu_tf.storage.compact import CompactExamples
from mcmu_tf.supervision.contrasts import SetContrasts

_MOST_VALUES = 10**7
_CLEAR_LEAD = 5.0  # standard errors
_LEAST_SURVIVING_SHARE = 0.4


def depends_on_position(x: CompactExamples, encoding: Encoding, contrasts: SetContrasts) -> bool:
    """Whether the pattern that tells the classes apart is mostly lost when it is moved.

    The pattern is how each pixel follows the priors: by its value, or else by its spread.
    Without a clear pattern, the answer is no.
    """
    rows = np.random.default_rng(0).permutation(len(x))[: max(200, _MOST_VALUES // x[0].size)]
    features = np.asarray(encoding.features(x[rows]))
    targets = contrasts.of_rows(rows)[0].astype(np.float32)
    targets -= targets.mean(axis=0)
    deviations = features - features.mean(axis=0)
    for values in (deviations, np.abs(deviations)):
        share = _surviving_share(
            values - values.mean(axis=0), targets, encoding.layout.shift_pixels
        )
        if share is not None:
            return share < _LEAST_SURVIVING_SHARE
    return False


def _surviving_share(values: np.ndarray, targets: np.ndarray, pixels: int) -> float | None:
    """How well the pattern matches itself when moved along its worse axis; None if it is unclear.

    It is measured on two halves of the rows, so that their noise does not match.
    """
    first, second = (np.tensordot(targets[half::2].T, values[half::2], axes=1) for half in (0, 1))
    products = first * second
    if products.sum() <= _CLEAR_LEAD * np.sqrt(np.sum(((first - second) ** 2 / 2) ** 2) / 3):
        return None
    matches = [
        np.sum(first * (np.roll(second, pixels, axis) + np.roll(second, -pixels, axis))) / 2
        for axis in (1, 2)
    ]
    return float(min(matches) / products.sum())
