"""Times whole processes on the same random sets: flags/quick.cfg, and the paper's protocol.

    python benchmarks/whole_process.py DATA_DIR WORK_DIR [--datasets mnist ...]

The protocol is 100 epochs of eager PyTorch, scaled up from ten; on CIFAR-10, where it takes hours,
from four on a twentieth of the rows.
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
from mcmu_tf.options import Options

DATASETS = ("mnist", "fashion_mnist", "cifar10")


def protocol_seconds(dataset: Path, work: Path) -> float:
    """A short and a longer process give the start-up, and the time of an epoch."""
    problem = Drawing(str(dataset), "random").draw(Options())
    stride, extra_epochs = (20, 4) if dataset.stem == "cifar10" else (1, 10)
    arrays = {"x": problem["x"][::stride], "sets": problem["set_ids"][::stride]}
    np.savez(work / "sets.npz", theta=problem["priors"].theta, **arrays)

    def seconds(epochs: int) -> float:
        script, start = Path(__file__).with_name("pytorch_rcm.py"), time.perf_counter()
        subprocess.run([sys.executable, script, work / "sets.npz", str(epochs)], check=True)
        return time.perf_counter() - start

    short, longer = seconds(1), seconds(1 + extra_epochs)
    return short + (100 * stride - 1) * (longer - short) / extra_epochs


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
        seconds = protocol_seconds(dataset, args.work)
        runs.append(run(args.work / "quick" / name, flags, 2))
        ours, accuracy = (np.mean([r[key] for r in runs]) for key in ("seconds", "test_accuracy"))
        print(
            f"{name}: the paper {published('table2')[Cell('random', 'rcm', name)][0]}%; "
            f"PyTorch {seconds:.0f} s; ours {ours:.1f} s ({accuracy:.2%}, "
            f"worst {min(r['test_accuracy'] for r in runs):.2%}); {seconds / ours:.1f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
