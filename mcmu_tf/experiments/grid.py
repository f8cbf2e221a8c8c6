"""The paper's tables and figure, as grids of training runs."""

import csv
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from importlib import resources
from typing import NamedTuple

from mcmu_tf.experiments.drawing import MATRICES

#: By TFDS name, in the paper's order.
DATASETS = {
    "mnist": "MNIST",
    "fashion_mnist": "Fashion",
    "kmnist": "Kuzushiji",
    "cifar10": "CIFAR-10",
    "svhn_cropped": "SVHN",
}
COMPARED = {
    "supervised": "Supervised",
    "unbiased": "Unbiased",
    "u_stop": "U-Stop",
    "u_correct": "U-Correct",
    "u_flood": "U-Flood",
    "prop": "Prop",
    "u_prr": "U-PRR",
    "ccm": "CCM",
    "rcm": "RCM",
}
_UNSUPERVISED = tuple(COMPARED)[1:]
_RATES = ("0", "0.1", "0.2", "0.3", "0.5", "0.7")
_NUM_SETS = ("30", "50", "100", "200", "300", "500", "1000")
_SHARES = ("0.1", "0.2", "0.4", "0.6", "0.8", "1")


class Cell(NamedTuple):
    matrix: str
    method: str
    column: str


@dataclasses.dataclass(frozen=True)
class Grid:
    """A row for each matrix and method, and a column for each value of the flag `varied`."""

    title: str
    varied: str
    columns: Sequence[str]
    matrices: Sequence[str] = ("random",)
    methods: Sequence[str] = _UNSUPERVISED
    num_sets: int = 10
    trials: int = 5
    shared: str | None = None  # the column whose runs are also Table 2's

    def cells(self) -> Iterator[Cell]:
        return map(Cell._make, itertools.product(self.matrices, self.methods, self.columns))

    def flags(self, cell: Cell, trial: int) -> dict[str, object]:
        """What `mcmu_tf.main` needs beside the protocol. A trial's methods share their sets."""
        fixed = {"dataset": "mnist", "num_sets": self.num_sets, "seed": trial}
        return fixed | {"matrix": cell.matrix, "method": cell.method, self.varied: cell.column}


GRIDS = {
    "table2": Grid("Table 2: 10 sets", "dataset", [*DATASETS], MATRICES, [*COMPARED]),
    "table3": Grid("Table 3: 20 sets", "dataset", [*DATASETS], MATRICES, [*COMPARED], 20),
    "table4": Grid(
        "Table 4: MNIST, by the rate of random noise", "prior_noise", _RATES, shared="0"
    ),
    "table5": Grid(
        "Table 5: MNIST, by the rate of order disturbance", "order_noise", _RATES, shared="0"
    ),
    "table6": Grid("Table 6: MNIST, by the number of sets", "num_sets", _NUM_SETS, ["asymmetric"]),
    "table7": Grid("Table 7: MNIST, by the number of sets", "num_sets", _NUM_SETS),
    "figure1": Grid(
        "Figure 1: MNIST, by the share of each set",
        "set_share",
        _SHARES,
        methods=["ccm", "rcm"],
        trials=3,
        shared="1",
    ),
}


def published(name: str) -> dict[Cell, tuple[float, float]]:
    """The paper's mean and standard deviation, in percent, wherever its text gives them."""
    if name == "figure1":  # whole sets are Table 2's setting
        table = published("table2")
        return {Cell("random", m, "1"): table[Cell("random", m, "mnist")] for m in ("ccm", "rcm")}
    lines = resources.files("mcmu_tf.experiments").joinpath("published.csv").read_text("utf-8")
    values = {}
    for table_number, matrix, method, *texts in csv.reader(lines.splitlines()[1:]):
        if f"table{table_number}" == name:
            for column, text in zip(GRIDS[name].columns, texts, strict=False):
                mean, deviation = map(float, text.split())
                values[Cell(matrix, method, column)] = mean, deviation
    return values
