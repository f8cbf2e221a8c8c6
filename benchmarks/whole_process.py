"""Times whole processes on the same random sets: flags/quick.cfg, and the paper's protocol.

    python benchmarks/whole_process.py DATA_DIR WORK_DIR [--datasets mnist ...]

The protocol is 100 epochs of eager PyTorch. CIFAR-10 would take hours, so it is timed on four
epochs of a twentieth of the rows, and scaled up.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from accuracy import run

from mcmu_tf.experiments.drawing import Drawing
from mcmu_tf.experiments.grid import Cell, published
from mcmu_tf.settings import Settings

DATASETS = ("mnist", "fashion_mnist", "cifar10")


def pytorch(problem: dict, rows: int, epochs: int, work: Path) -> tuple[float, float]:
    """The process's seconds, and its test accuracy."""
    x_test, y_test = (part[:rows] for part in problem["test_data"])
    arrays = {"x": problem["x"][:rows], "sets": problem["set_ids"][:rows], "x_test": x_test}
    np.savez(work / "sets.npz", theta=problem["priors"].theta, y_test=y_test.astype(int), **arrays)
    command = [sys.executable, Path(__file__).with_name("pytorch_rcm.py"), work / "sets.npz"]
    start = time.perf_counter()
    accuracy = float(subprocess.check_output([*command, str(epochs)]))
    return time.perf_counter() - start, accuracy


def protocol(dataset: Path, work: Path) -> tuple[float, str]:
    problem = Drawing(str(dataset), "random").draw(Settings())
    rows = len(problem["x"])
    if dataset.stem != "cifar10":
        seconds, accuracy = pytorch(problem, rows, 100, work)
        return seconds, f"{accuracy:.2%}"
    short, long = (pytorch(problem, rows // 20, epochs, work)[0] for epochs in (1, 5))
    return short + 100 * 20 * (long - short) / 4, "scaled up"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--datasets", nargs="+", choices=DATASETS, default=DATASETS)
    args = parser.parse_args()
    for name in args.datasets:
        dataset = args.data / f"{name}.npz"
        flags = ["--flagfile=flags/quick.cfg", f"--dataset={dataset}", "--matrix=random"]
        # Ours runs before and after PyTorch, in case the machine's speed drifts.
        runs = [run(args.work / "quick" / name, flags, seed) for seed in (0, 1)]
        seconds, outcome = protocol(dataset, args.work)
        runs.append(run(args.work / "quick" / name, flags, 2))
        ours, accuracy = (np.mean([r[key] for r in runs]) for key in ("seconds", "test_accuracy"))
        print(
            f"{name}: the paper {published('table2')[Cell('random', 'rcm', name)][0]}%; "
            f"PyTorch {seconds:.0f} s ({outcome}); ours {ours:.1f} s ({accuracy:.2%}, "
            f"worst {min(r['test_accuracy'] for r in runs):.2%}); {seconds / ours:.1f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
