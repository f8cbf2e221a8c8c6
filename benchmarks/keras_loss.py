"""Times `model.fit` with `RCMLoss` against stock cross entropy, an epoch each in turn.

python benchmarks/keras_loss.py
"""

import time

import keras
import numpy as np
from speed import CLASSES, synthetic_sets

from mcmu_tf import RCMLoss
from mcmu_tf.encoders.layout import Layout
from mcmu_tf.networks.base import Size
from mcmu_tf.networks.blocks import Blocks
from mcmu_tf.networks.registry import find_network


def main() -> None:
    x, sets, theta = synthetic_sets("mlp")
    x = x.astype(np.float32) / 255
    for name in ("linear", "mlp"):
        rcm, stock = RCMLoss(theta, sets), keras.losses.SparseCategoricalCrossentropy(True)
        fits = []
        for loss, y in ((rcm, rcm.targets), (stock, sets)):
            model = find_network(name).build(
                Layout(x.shape[1:]), Blocks(dropout=0, fast=False), Size(CLASSES, 0)
            )
            model.compile("adam", loss)
            fits.append((model, y))
        seconds = np.zeros((8, 2))
        for row, column in np.ndindex(seconds.shape):
            model, y = fits[column]
            start = time.perf_counter()
            model.fit(x, y, batch_size=256, verbose=0)
            seconds[row, column] = time.perf_counter() - start
        ratios = seconds[1:, 0] / seconds[1:, 1]  # the first round traces
        print(
            f"{name}: {np.median(ratios):.2f}x the time ({ratios.min():.2f} to {ratios.max():.2f})"
        )


if __name__ == "__main__":
    main()
