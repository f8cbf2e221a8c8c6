"""Features from an embedding: a vector whose entries mean something only together."""

from collections.abc import Sequence

import keras
import numpy as np

from mcmu_tf.encoders.base import Encoder, Encoding
from mcmu_tf.encoders.layout import Layout, Parts
from mcmu_tf.storage.compact import CompactExamples

# Of all the entries together. Beside other columns, a text counts as a few of them: with more,
# its hundreds of entries would drown them, even if it said nothing of the class.
_VARIANCE_ALONE, _VARIANCE_IN_COMPANY = 64, 4
_SAMPLE_ROWS = 20_000


def vector_factors(vectors: np.ndarray, *, is_alone: bool = True) -> np.ndarray:
    """What to multiply each entry by."""
    variance = float(vectors.var(axis=0, dtype=np.float64).sum())
    wanted = _VARIANCE_ALONE if is_alone else _VARIANCE_IN_COMPANY
    return np.full(vectors.shape[1], (wanted / variance) ** 0.5 if variance > 1e-8 else 0.0)


def vector_encoding(
    encoder: Encoder, inputs: keras.KerasTensor, x: CompactExamples, name: str, notes: Sequence[str]
) -> Encoding:
    """For compact examples that are one embedding each, which a report calls `name`."""
    sample, whole = x[:: len(x) // _SAMPLE_ROWS + 1], np.zeros(encoder.shape, int)
    factors = vector_factors(sample)
    offsets = -factors * sample.mean(axis=0, dtype=np.float64)
    features = keras.layers.Rescaling(factors.tolist(), offsets.tolist(), dtype="float32")
    layout, parts = Layout(encoder.shape, has_embedding=True), Parts([name], whole, whole)
    return Encoding(encoder, inputs, features, layout, parts, notes=notes)
