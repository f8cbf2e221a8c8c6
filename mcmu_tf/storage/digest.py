"""A short name for some data, which no other data has."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from mcmu_tf.storage.compact import CompactExamples, pieces


def digest_of(facts: Any, arrays: Iterable[CompactExamples] = ()) -> str:
    """Of JSON values and arrays. It is the same in every process and release."""
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True, default=str).encode())
    for array in arrays:
        digest.update(str(array.shape).encode())
        for piece in pieces(array if array.shape else array[None]) if array.size else ():
            digest.update(np.ascontiguousarray(piece).data)
    return digest.hexdigest()[:20]
