"""Times RCM on the paper's MLP in our loop and in eager float32 PyTorch, an epoch each in turn.

    python benchmarks/speed.py [--batch_size 256] [--rounds 9]

Both get the same network, batch, bytes, weights table, Adam and weight decay. PyTorch indexes
tensors in memory, with no DataLoader, and takes one forward pass a step, as we do.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch

from mcmu_tf.problem import Problem
from mcmu_tf.settings import Settings
from mcmu_tf.training.recipe import Recipe
from mcmu_tf.training.trainer import Trainer

ROWS, CLASSES, WIDTHS = 60_000, 10, (784, 300, 300, 300, 300)


def our_epoch(problem: Problem, batch_size: int) -> Callable[[], None]:
    recipe = Recipe(
        "rcm", "mlp", 100, batch_size, 1e-3, "constant", 1e-5, 0, 0.0, "none", "float32"
    )
    trainer = Trainer(problem, recipe, ROWS, seed=0)
    run = trainer.start(np.arange(ROWS, dtype=np.int32), seed=0)
    return lambda: trainer.train(run, len(run.losses) + 1)


def torch_epoch(problem: Problem, batch_size: int) -> Callable[[], None]:
    layers = []
    for inputs, outputs in zip(WIDTHS, WIDTHS[1:], strict=False):
        linear = torch.nn.Linear(inputs, outputs, bias=False)
        layers += [linear, torch.nn.BatchNorm1d(outputs), torch.nn.ReLU()]
    network = torch.nn.Sequential(*layers, torch.nn.Linear(WIDTHS[-1], CLASSES))
    optimizer = torch.optim.Adam(network.parameters(), 1e-3, weight_decay=1e-5)
    x, sets = torch.tensor(problem.x).flatten(1), torch.tensor(problem.set_ids).long()
    log_ratio = torch.tensor(problem.priors.log_ratio).float()
    table = torch.tensor(problem.priors.theta).float()[sets]

    def epoch() -> None:
        for rows in torch.randperm(ROWS).split(batch_size):
            log_p = network((x[rows].float() - 127.5) / 73.9).log_softmax(1)
            optimizer.zero_grad()
            (-(table[rows] * log_p).sum(1).mean()).backward()
            optimizer.step()
            table[rows] = (log_p.detach() + log_ratio[sets[rows]]).softmax(1)

    return epoch


def matrix_products() -> Callable[[], None]:
    """An epoch's multiplications as large square products: a floor for any implementation."""
    weights = np.dot(WIDTHS, (*WIDTHS[1:], CLASSES))
    side = round((ROWS * (3 * weights - WIDTHS[0] * WIDTHS[1]) / 8) ** (1 / 3))
    square = torch.randn(side, side)
    return lambda: [square @ square for _ in range(8)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch_size", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    x, sets = rng.integers(0, 256, (ROWS, 28, 28), np.uint8), rng.integers(0, CLASSES, ROWS)
    problem = Problem.read(x, sets, rng.dirichlet(np.ones(CLASSES), CLASSES), None, Settings())
    epochs = {
        "PyTorch": torch_epoch(problem, args.batch_size),
        "mcmu_tf": our_epoch(problem, args.batch_size),
        "products alone": matrix_products(),
    }
    seconds = {name: [] for name in epochs}
    for _ in range(1 + args.rounds):
        for name, epoch in epochs.items():
            start = time.perf_counter()
            epoch()
            seconds[name].append(time.perf_counter() - start)
    for name, times in seconds.items():
        ratios = np.divide(seconds["PyTorch"], times)[1:]  # the first round compiles
        print(
            f"{name:15} {ROWS / statistics.median(times[1:]):7,.0f} examples a second, "
            f"{np.median(ratios):.2f}x PyTorch ({ratios.min():.2f} to {ratios.max():.2f})"
        )


if __name__ == "__main__":
    main()
