"""Draws accuracy against time on Fashion-MNIST, from seed 0 of the other benchmarks' runs.

python benchmarks/plot.py WORK_DIR docs/accuracy.png
"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

from mcmu_tf.experiments.grid import Cell, published

RUNS = {
    "quick.cfg": "quick/fashion_mnist",
    "default flags": "images/default_fashion-random",
    "fashion_mnist.cfg": "images/fashion_mnist-random",
}


def main(work: str, picture: str) -> None:
    def result(name: str) -> dict:
        return json.loads(Path(work, name, "seed_0.json").read_text())

    figure = Figure(figsize=(7, 3.6), dpi=120, layout="constrained")
    axes = figure.subplots()
    curve = result("ablation/paper")["test_curve"]
    seconds, accuracies = ([point[key] for point in curve] for key in ("seconds", "accuracy"))
    axes.plot(seconds, [100 * a for a in accuracies], c="C1", label="paper.cfg, epoch by epoch")
    theirs = published("table2")[Cell("random", "rcm", "fashion_mnist")][0]
    axes.axhline(theirs, c="grey", ls=":", label="RCM in the paper")
    points = [(r["seconds"], 100 * r["test_accuracy"]) for r in map(result, RUNS.values())]
    axes.plot(*zip(*points, strict=True), "o", c="C0", label="a whole run of the command")
    for name, point in zip(RUNS, points, strict=True):
        axes.annotate(name, point, xytext=(-8, 7), textcoords="offset points")
    axes.set(xlabel="seconds on two CPU cores", ylabel="test accuracy, %", ylim=(70, 93))
    axes.set_title("Fashion-MNIST, from 10 sets with random priors")
    axes.margins(x=0.25)
    axes.set_xlim(left=0)
    axes.legend(loc="lower right")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
