"""RCM in PyTorch, on the networks of the paper: what our speed is compared with.

    python benchmarks/pytorch_rcm.py SETS.npz EPOCHS

It indexes tensors in memory, with no DataLoader, and takes one forward pass a step, as we do.
"""

import itertools
import sys
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

MLP_WIDTHS = (784, 300, 300, 300, 300)


def mlp(classes: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in itertools.pairwise(MLP_WIDTHS):
        layers += [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(True)]
    return nn.Sequential(*layers, nn.Linear(MLP_WIDTHS[-1], classes))


def normed(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> list[nn.Module]:
    return [
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False),
        nn.BatchNorm2d(outputs),
    ]


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        first, second = normed(inputs, outputs, stride=stride), normed(outputs, outputs)
        self.branch = nn.Sequential(*first, nn.ReLU(True), *second)
        self.shortcut = nn.Sequential(*(normed(inputs, outputs, 1, stride) if stride > 1 else []))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu_(self.branch(x) + self.shortcut(x))


def resnet(classes: int) -> nn.Module:
    widths = (16, 16, 16, 16, 32, 32, 32, 64, 64, 64)
    blocks = itertools.starmap(Residual, itertools.pairwise(widths))
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes)
    return nn.Sequential(*normed(3, 16), nn.ReLU(True), *blocks, *head)


def trainer(
    x: np.ndarray, sets: np.ndarray, theta: np.ndarray, batch_size: int, form: str = "eager"
) -> Callable[[], None]:
    """A function that trains an epoch.

    "eager" is plain float32. "tuned" adds fused Adam, channels_last and, where the processor has
    it, bfloat16. "compiled" adds `torch.compile` to that.
    """
    torch.set_flush_denormal(True)  # as TensorFlow does
    is_colour, is_tuned = x.ndim == 4, form != "eager"
    layout = torch.channels_last if is_tuned and is_colour else torch.contiguous_format
    network = (resnet if is_colour else mlp)(theta.shape[1]).to(memory_format=layout)
    optimizer = torch.optim.Adam(network.parameters(), 1e-2, weight_decay=1e-5, fused=is_tuned)
    is_half = is_tuned and torch.cpu._is_avx512_bf16_supported()
    mean, spread = float(x[:1000].mean()), float(x[:1000].std())
    log_ratio = torch.tensor(theta / theta[sets].mean(axis=0)).log().float()[sets]
    table = torch.tensor(theta[sets]).float()

    examples = torch.tensor(x).permute(0, 3, 1, 2) if is_colour else torch.tensor(x)
    examples = examples.contiguous(memory_format=layout)

    def forward(pixels: torch.Tensor, stored: torch.Tensor, ratio: torch.Tensor) -> tuple:
        with torch.autocast("cpu", enabled=is_half):
            log_p = network((pixels.float() - mean) / spread).float().log_softmax(1)
        return -(stored * log_p).sum(1).mean(), (log_p.detach() + ratio).softmax(1)

    step = torch.compile(forward) if form == "compiled" else forward

    def epoch() -> None:
        for rows in torch.randperm(len(x)).split(batch_size):
            loss, table[rows] = step(examples[rows], table[rows], log_ratio[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return epoch


if __name__ == "__main__":
    data = np.load(sys.argv[1])
    train_an_epoch = trainer(data["x"], data["sets"], data["theta"], batch_size=256)
    for _ in range(int(sys.argv[2])):
        train_an_epoch()
