"""Times RCM in our loop and in PyTorch, an epoch each in turn, and prints the ratios.

    python benchmarks/speed.py [--models mlp resnet] [--batch_size 256] [--rounds 7]

All get the same network, batch, bytes, weights table, Adam and weight decay. Each has a process
of its own, because in one they slow each other down.
"""

import argparse
import functools
import multiprocessing
import os
import time
from collections.abc import Callable

import numpy as np

CLASSES = 10
SHAPES = {"mlp": (60_160, 28, 28), "resnet": (1024, 32, 32, 3)}
#: Multiplications an example in the forward pass: in all, and in the first layer.
PRODUCTS = {"mlp": (508_200, 235_200), "resnet": (40_813_184, 442_368)}


def synthetic_sets(model: str, num_sets: int = CLASSES) -> tuple[np.ndarray, ...]:
    rng, shape = np.random.default_rng(0), SHAPES[model]
    x, sets = rng.integers(0, 256, shape, np.uint8), np.arange(shape[0]) % num_sets
    return x, sets, rng.dirichlet(np.ones(CLASSES), num_sets)


def pytorch(model: str, batch_size: int, form: str) -> Callable[[], object]:
    from pytorch_rcm import trainer

    return trainer(*synthetic_sets(model), batch_size, form)


def ours(model: str, batch_size: int, method: str, num_sets: int) -> Callable[[], object]:
    from mcmu_tf.cli.process import tune_process
    from mcmu_tf.diagnostics.shift import Shift
    from mcmu_tf.options import Options
    from mcmu_tf.selection.candidates import candidates
    from mcmu_tf.training.cluster import Cluster
    from mcmu_tf.training.trainer import Trainer
    from mcmu_tf.workflow.prepare import read_problem
    from mcmu_tf.workflow.user_data import UserData

    tune_process()
    plain = {"schedule": "constant", "augment": "none", "dropout": 0, "warmup_epochs": 0}
    settings = Options(method=method, model=model, batch_size=batch_size, **plain)
    x, sets, theta = synthetic_sets(model, num_sets)
    problem, *_ = read_problem(UserData(x, sets, theta, labels=sets % CLASSES), settings)
    trainer = Trainer(problem, candidates(problem, settings, Shift())[0], len(x), 0, Cluster())
    run = trainer.start(np.arange(len(x), dtype=np.int32), seed=0)
    return lambda: trainer.train(run, len(run.losses) + 1)


def products_alone(model: str, batch_size: int) -> Callable[[], object]:
    """An epoch's multiplications as a few large matrix products: a floor for any implementation."""
    import torch

    total, first = PRODUCTS[model]  # backward takes twice the forward's, less the inputs' gradient
    side = round((SHAPES[model][0] * (3 * total - first) / 8) ** (1 / 3))
    is_half = torch.cpu._is_avx512_bf16_supported()
    square = torch.randn(side, side, dtype=torch.bfloat16 if is_half else torch.float32)
    return lambda: [square @ square for _ in range(8)]


CONTESTANTS = {
    "ours, RCM": (ours, "rcm", CLASSES),
    "ours, supervised": (ours, "supervised", CLASSES),
    "ours, RCM, 10,000 sets": (ours, "rcm", 10_000),
    "PyTorch, eager": (pytorch, "eager"),
    "PyTorch, tuned": (pytorch, "tuned"),
    "PyTorch, compiled": (pytorch, "compiled"),
    "products alone": (products_alone,),
}


@functools.cache
def prepared(name: str, model: str, batch_size: int) -> Callable[[], object]:
    prepare, *arguments = CONTESTANTS[name]
    epoch = prepare(model, batch_size, *arguments)
    epoch()  # compiles
    return epoch


def time_an_epoch(name: str, model: str, batch_size: int) -> float:
    epoch = prepared(name, model, batch_size)
    start = time.perf_counter()
    epoch()
    return time.perf_counter() - start


def race(model: str, batch_size: int, rounds: int) -> None:
    pools = {name: multiprocessing.get_context("spawn").Pool(1) for name in CONTESTANTS}
    seconds = np.array(
        [
            [pool.apply(time_an_epoch, (name, model, batch_size)) for name, pool in pools.items()]
            for _ in range(rounds)
        ]
    ).T
    print(f"{model}, batch {batch_size}: examples a second, and time as a multiple of ours")
    for (name, pool), times in zip(pools.items(), seconds, strict=True):
        pool.close()
        pool.join()
        ratios = times / seconds[0]
        print(
            f"  {name:24} {SHAPES[model][0] / np.median(times):7,.0f} "
            f"{np.median(ratios):6.2f} ({ratios.min():.2f} to {ratios.max():.2f})",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=SHAPES, default=[*SHAPES])
    parser.add_argument("--batch_size", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # as the commands do
    for model in args.models:
        race(model, args.batch_size, args.rounds)


if __name__ == "__main__":
    main()
