"""Reruns a table or the figure of the paper, and writes its results beside the paper's.

python -m mcmu_tf.reproduce --table=2 --columns=mnist --methods=ccm,rcm --trials=3
python -m mcmu_tf.reproduce --figure=1
"""

import dataclasses
import datetime
import itertools
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mcmu_tf.cli import process
from mcmu_tf.errors import InputError, UnavailableError, quoted, unwritable_explained
from mcmu_tf.experiments.grid import GRIDS, Cell, Grid, published
from mcmu_tf.losses.registry import METHODS
from mcmu_tf.options import option

if TYPE_CHECKING:
    from mcmu_tf.experiments.experiment import Experiment
    from mcmu_tf.experiments.output import Results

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
    data_dir: str | None = option(None, "A folder whose NAME.npz files replace downloads.", Path)
    output_dir: str = option("reproduced", "Where the runs' results and the tables go.", Path)
    estimate_only: bool = option(False, "Say how long it would take, and stop.", bool)
    tables_only: bool = option(False, "Write the tables from the results so far.", bool)


def reproduce(plan: Plan) -> None:
    from mcmu_tf.experiments.experiment import Experiment

    if (plan.table is None) == (plan.figure is None):
        raise InputError("Give either --table or --figure.")
    if plan.data_dir and not Path(plan.data_dir).is_dir():
        raise InputError(f"--data_dir is {plan.data_dir}, but there is no such folder.")
    name = f"table{plan.table}" if plan.table else f"figure{plan.figure}"
    grid = _selected(GRIDS[name], plan)
    folder = Path(plan.output_dir, "runs")

    def run_of(cell: Cell, trial: int) -> Experiment:
        return Experiment.of(grid.flags(cell, trial), plan.overrides, plan.data_dir, folder)

    with unwritable_explained(plan.output_dir):
        # Trial by trial, so that a part of the work already gives a whole table.
        runs = [run_of(cell, t) for t in range(grid.trials) for cell in grid.cells()]
        runs = [run for run in _shard(runs, plan.shard) if not run.result()]
        seconds = [] if plan.tables_only else _estimate(runs)
        if plan.estimate_only:
            return
        folder.mkdir(parents=True, exist_ok=True)
        _train(seconds)
        results = _results(name, plan, run_of)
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


def _estimate(runs: list["Experiment"]) -> list[tuple["Experiment", float]]:
    """The runs whose data can be had, each with its likely seconds."""
    paces = {}
    for dataset, run in {run.drawing.dataset: run for run in runs}.items():
        try:
            paces[dataset] = run.seconds_an_epoch()
        except UnavailableError as error:
            print(f"Leaving {dataset} as not run. {error}")
    seconds = [
        (run, run.estimate(paces[run.drawing.dataset]))
        for run in runs
        if run.drawing.dataset in paces
    ]
    total = datetime.timedelta(seconds=round(sum(each for _, each in seconds)))
    print(f"{len(seconds):,} run(s) to go, which will take about {total} (h:mm:ss).", flush=True)
    return seconds


def _train(seconds: list[tuple["Experiment", float]]) -> None:
    from tqdm import tqdm

    layout = "{percentage:3.0f}%|{bar:20}| {elapsed} gone, {remaining} to go {desc}"
    total = sum(each for _, each in seconds)
    with tqdm(total=total, bar_format=layout, disable=not total) as bar:
        for number, (run, estimate) in enumerate(seconds, 1):
            bar.set_description_str(f"({number} of {len(seconds)}: {run.label})")
            if not run.result():  # another process may share the folder
                run.train()
            bar.update(min(estimate, bar.total - bar.n))


def _results(name: str, plan: Plan, run_of: Callable[[Cell, int], "Experiment"]) -> "Results":
    """All that has been run of a grid, by this call or another: further methods and trials too."""
    from mcmu_tf.experiments.output import Results
    from mcmu_tf.experiments.summary import summarise

    paper = GRIDS[name]
    least_trials = max(plan.trials or 0, paper.trials)

    def accuracies(cell: Cell) -> dict[int, float | None]:
        found = {}
        for trial in itertools.count():
            if result := run_of(cell, trial).result():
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
    return Results(grid, summaries, published(name), plan.overrides)


if __name__ == "__main__":
    process.run(__doc__, reproduce, Plan)
