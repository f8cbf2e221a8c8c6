"""Prints the megabytes that each further `fit` leaves in the process. It needs Linux and glibc."""

import ctypes
import gc
from pathlib import Path

from mcmu_tf import MCMUClassifier

EXAMPLES = Path(__file__).parents[1] / "examples"
FITS = 4


def megabytes_after_a_fit(**options: object) -> float:
    MCMUClassifier(**options).fit(EXAMPLES / "rows.csv", "area", EXAMPLES / "priors.csv")
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) / 256


for options in ({"method": "counts"}, {"folds": 1}, {"folds": 1, "model": "mlp", "epochs": 2}):
    sizes = [megabytes_after_a_fit(**options) for _ in range(FITS + 2)]
    print(f"{options}: {(sizes[-1] - sizes[1]) / FITS:.1f} MB")
