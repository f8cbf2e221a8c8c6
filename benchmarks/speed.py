"""Times RCM on the paper's MLP in our loop and in eager float32 PyTorch, an epoch each in turn.

    python benchmarks/speed.py [--batch_size 256] [--rounds 9]

Both get the same network, batch, bytes, weights table, Adam and weight decay. PyTorch indexes
tensors in memory, with no DataLoader, and takes one forward pass a step, as we do. Each has a
process of its own, because in one they slow each other down.
"""

import argparse
import functools
import itertools
import multiprocessing
import time
from collections.abc import Callable

import numpy as np

ROWS, CLASSES, WIDTHS = 60_000, 10, (784, 300, 300, 300, 300)


def synthetic_sets() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x, sets = rng.integers(0, 256, (ROWS, 28, 28), np.uint8), np.arange(ROWS) % CLASSES
    return x, sets, rng.dirichlet(np.ones(CLASSES), CLASSES)


def pytorch(batch_size: int) -> Callable[[], object]:
    import torch

    torch.set_flush_denormal(True)  # as TensorFlow does
    layers = []
    for inputs, outputs in itertools.pairwise(WIDTHS):
        linear = torch.nn.Linear(inputs, outputs, bias=False)
        layers += [linear, torch.nn.BatchNorm1d(outputs), torch.nn.ReLU()]
    network = torch.nn.Sequential(*layers, torch.nn.Linear(WIDTHS[-1], CLASSES))
    optimizer = torch.optim.Adam(network.parameters(), 1e-3, weight_decay=1e-5)
    x, sets, theta = map(torch.tensor, synthetic_sets())
    log_ratio, table = (theta / theta.mean(0)).log().float(), theta.float()[sets]

    def epoch() -> None:
        for rows in torch.randperm(ROWS).split(batch_size):
            log_p = network((x[rows].flatten(1).float() - 127.5) / 73.9).log_softmax(1)
            optimizer.zero_grad()
            (-(table[rows] * log_p).sum(1).mean()).backward()
            optimizer.step()
            table[rows] = (log_p.detach() + log_ratio[sets[rows]]).softmax(1)

    return epoch


def ours(batch_size: int) -> Callable[[], object]:
    from mcmu_tf.problem import Problem
    from mcmu_tf.settings import Settings
    from mcmu_tf.training.recipe import Recipe
    from mcmu_tf.training.trainer import Trainer

    problem = Problem.read(*synthetic_sets(), None, Settings())
    recipe = Recipe("rcm", "mlp", 100, batch_size, 1e-3, "constant", 1e-5, 0, 0, "none", "float32")
    trainer = Trainer(problem, recipe, ROWS, seed=0)
    run = trainer.start(np.arange(ROWS, dtype=np.int32), seed=0)
    return lambda: trainer.train(run, len(run.losses) + 1)


def products_alone(batch_size: int) -> Callable[[], object]:
    """An epoch's multiplications as a few large matrix products: a floor for any implementation."""
    import torch

    weights = np.dot(WIDTHS, (*WIDTHS[1:], CLASSES))
    side = round((ROWS * (3 * weights - WIDTHS[0] * WIDTHS[1]) / 8) ** (1 / 3))
    square = torch.randn(side, side)
    return lambda: [square @ square for _ in range(8)]


@functools.cache
def prepared(contestant: Callable, batch_size: int) -> Callable[[], object]:
    epoch = contestant(batch_size)
    epoch()  # compiles
    return epoch


def time_an_epoch(contestant: Callable, batch_size: int) -> float:
    epoch = prepared(contestant, batch_size)
    start = time.perf_counter()
    epoch()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch_size", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    pools = {contestant: context.Pool(1) for contestant in (pytorch, ours, products_alone)}
    seconds = np.array(
        [
            [pool.apply(time_an_epoch, (each, args.batch_size)) for each, pool in pools.items()]
            for _ in range(args.rounds)
        ]
    ).T
    for (contestant, pool), times in zip(pools.items(), seconds, strict=True):
        pool.terminate()
        ratios = seconds[0] / times
        print(
            f"{contestant.__name__:15} {ROWS / np.median(times):7,.0f} examples a second, "
            f"{np.median(ratios):.2f}x PyTorch ({ratios.min():.2f} to {ratios.max():.2f})"
        )


if __name__ == "__main__":
    main()
