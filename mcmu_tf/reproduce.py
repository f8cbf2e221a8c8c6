"""Reruns a table or the figure of the paper, and writes its results beside the paper's.

python -m mcmu_tf.reproduce --table=2 --columns=mnist --methods=ccm,rcm --trials=3
python -m mcmu_tf.reproduce --figure=1
"""

import dataclasses
import itertools
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mcmu_tf.cli import process
from mcmu_tf.errors import InputError, quoted, unwritable_explained
from mcmu_tf.experiments.grid import GRIDS, Cell, Grid, published
from mcmu_tf.losses.registry import METHODS
from mcmu_tf.options import option

if TYPE_CHECKING:
    from mcmu_tf.experiments.experiment import Experiment
    from mcmu_tf.experiments.output import Results
    from mcmu_tf.experiments.protocol import Protocol

_ALL_METHODS = ("auto", *METHODS)


@dataclasses.dataclass(frozen=True)
class Plan:
    table: int | None = option(None, "The table to run, from 2 to 7.", int, least=2, below=8)
    figure: int | None = option(None, "The figure to run: 1.", int, least=1, below=2)
    columns: Sequence[str] = option(
        (), "Run only these columns: data sets by TFDS name, rates or numbers of sets.", list
    )
    matrices: Sequence[str] = option((), "Run only these prior matrices.", list)
    methods: Sequence[str] = option((), "Run only these methods. A new one gains a row.", list)
    trials: int | None = option(None, "Trials of a cell; by default, the paper's.", int, least=1)
    shard: str = option("1/1", "Run only this part of the work: 2/3 is the second of three.")
    overrides: str = option("", "Flags of mcmu_tf.main to change the protocol by: '--epochs=20'.")
    search: bool = option(False, "First search for each cell's best rate and batch size.", bool)
    batch_sizes: str = option("128,256", "The batch sizes that --search tries.")
    jobs: int | None = option(
        None, "Runs to train side by side; by default, one for each core.", int, least=1
    )
    data_dir: str | None = option(None, "A folder whose NAME.npz files replace downloads.", Path)
    output_dir: str = option("reproduced", "Where the runs' results and the tables go.", Path)
    estimate_only: bool = option(False, "Say how long it would take, and stop.", bool)
    tables_only: bool = option(False, "Write the tables from the results so far.", bool)


def reproduce(plan: Plan) -> None:
    from mcmu_tf.experiments.protocol import Protocol
    from mcmu_tf.experiments.running import likely_seconds, train_all

    if (plan.table is None) == (plan.figure is None):
        raise InputError("Give either --table or --figure.")
    if plan.data_dir and not Path(plan.data_dir).is_dir():
        raise InputError(f"--data_dir is {plan.data_dir}, but there is no such folder.")
    name = f"table{plan.table}" if plan.table else f"figure{plan.figure}"
    grid = _selected(GRIDS[name], plan)
    sizes = plan.batch_sizes.split(",") if plan.search else ()
    protocol = Protocol(grid, plan.overrides, plan.data_dir, Path(plan.output_dir, "runs"), sizes)

    def train(runs: list["Experiment"]) -> None:
        seconds = likely_seconds([run for run in _shard(runs, plan.shard) if not run.result()])
        if not plan.estimate_only:
            protocol.folder.mkdir(parents=True, exist_ok=True)
            train_all(seconds, plan.jobs)

    with unwritable_explained(plan.output_dir):
        if plan.search and not plan.tables_only:
            train([run for cell in grid.cells() for run in protocol.searches(cell)])
        if not plan.tables_only:
            # Trial by trial, so that a part of the work already gives a whole table.
            runs = [protocol.trial(cell, t) for t in range(grid.trials) for cell in grid.cells()]
            train([run for run in runs if run])
        if plan.estimate_only:
            return
        protocol.folder.mkdir(parents=True, exist_ok=True)
        results = _results(name, plan, protocol)
        files = results.write(Path(plan.output_dir, name), with_figure=bool(plan.figure))
    print(results.markdown(), f"Wrote {', '.join(map(str, files))}", sep="\n")


def _selected(paper: Grid, plan: Plan) -> Grid:
    def chosen(flag: str, known: Collection[str]) -> Sequence[str]:
        given = list(dict.fromkeys(getattr(plan, flag)))
        if unknown := [each for each in given if each not in known]:
            raise InputError(f"--{flag} has {quoted(unknown)}. Choose from {quoted(known, 20)}.")
        return given or getattr(paper, flag)

    return dataclasses.replace(
        paper,
        columns=chosen("columns", paper.columns),
        matrices=chosen("matrices", paper.matrices),
        methods=chosen("methods", _ALL_METHODS),
        trials=plan.trials or paper.trials,
    )


def _shard(runs: list["Experiment"], shard: str) -> list["Experiment"]:
    match = re.fullmatch(r"(\d+)/(\d+)", shard)
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise InputError(f"--shard must be a part of a whole, such as 2/3: {shard}")
    # In order of name, which starts with the data set, so that each shard gets its share of each.
    own = sorted(run.file for run in runs)[int(match[1]) - 1 :: int(match[2])]
    return [run for run in runs if run.file in own]


def _results(name: str, plan: Plan, protocol: "Protocol") -> "Results":
    """All that has been run of a grid, by this call or another: further methods and trials too."""
    from mcmu_tf.experiments.output import Results
    from mcmu_tf.experiments.summary import summarise

    paper = GRIDS[name]
    least_trials = max(plan.trials or 0, paper.trials)

    def accuracies(cell: Cell) -> dict[int, float | None]:
        found = {}
        for trial in itertools.count():
            if result := (run := protocol.trial(cell, trial)) and run.result():
                found[trial] = result["accuracy"] and 100 * result["accuracy"]
            elif trial >= least_trials:
                break
        return found

    methods = list(dict.fromkeys([*paper.methods, *_ALL_METHODS]))
    found = {cell: accuracies(cell) for cell in dataclasses.replace(paper, methods=methods).cells()}
    run_here = (cell.method for cell in found if found[cell] and cell.column != paper.shared)
    shown = dict.fromkeys([*paper.methods, *run_here, *plan.methods])
    grid = dataclasses.replace(paper, methods=list(shown))
    summaries = summarise({cell: found[cell] for cell in grid.cells()})
    searched = f" --search --batch_sizes={plan.batch_sizes}" if plan.search else ""
    return Results(grid, summaries, published(name), plan.overrides + searched)


if __name__ == "__main__":
    process.run(__doc__, reproduce, Plan)
