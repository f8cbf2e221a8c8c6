"""Writes a grid's results beside the paper's: as CSV, Markdown and LaTeX, and as a figure."""

import dataclasses
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from mcmu_tf.experiments.grid import COMPARED, DATASETS, Cell, Grid
from mcmu_tf.experiments.summary import Summary
from mcmu_tf.io.atomic import replacing
from mcmu_tf.io.tables.writing import write_table

_LEGEND = (
    "Test accuracy in percent: mean ± standard deviation [trials], then (the paper's). Bold is "
    "the best method, and any that a paired t-test at 5% does not put behind it."
)
_LATEX = str.maketrans({"±": r"$\pm$", "%": r"\%", "_": r"\_"})

_ONE_ABOVE_ANOTHER = r"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{}\\[-4pt]\scriptsize {}\end{{tabular}}"
_OUR_POINTS: dict[str, Any] = {"fmt": ".-"}
_THEIR_POINTS: dict[str, Any] = {"fmt": "s", "fillstyle": "none", "markersize": 9}  # hide nothing


@dataclasses.dataclass(frozen=True)
class Results:
    grid: Grid
    ours: Mapping[Cell, Summary]
    theirs: Mapping[Cell, tuple[float, float]]
    overrides: str  # shown with the results, which else would pass for the paper's protocol

    def write(self, stem: Path, *, with_figure: bool) -> list[Path]:
        write_table([self._frame()], stem.with_suffix(".csv"))
        for suffix, text in {".md": self.markdown(), ".tex": self.latex()}.items():
            with replacing(stem.with_suffix(suffix)) as draft:
                draft.write_text(text, encoding="utf-8")
        pictures = (".png", ".pdf") if with_figure else ()
        for suffix in pictures:
            with replacing(stem.with_suffix(suffix)) as draft:
                self._draw(draft)
        return [stem.with_suffix(suffix) for suffix in (".csv", ".md", ".tex", *pictures)]

    def markdown(self) -> str:
        header, *rows = self._rows(bold="**{}**", pair="{} {}")
        lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
        changed = [f"    {self._change}", ""] if self._change else []
        return "\n".join([f"**{self.grid.title}.** {_LEGEND}", "", *changed, *lines, ""])

    def latex(self) -> str:
        cells = self._rows(bold=r"\textbf{{{}}}", pair=_ONE_ABOVE_ANOTHER)
        header, *rows = (" & ".join(row).translate(_LATEX) + r" \\" for row in cells)
        caption = f"{self.grid.title.partition(': ')[2]}. {_LEGEND}".translate(_LATEX)
        for first in range(0, len(rows), len(self.grid.methods)):
            rows[first] = rf"\hline {rows[first]}"
        lines = [
            r"% Needs \usepackage{graphicx}.",
            r"\begin{table}",
            rf"\caption{{{caption}}}",
            *([r"\begin{verbatim}", self._change, r"\end{verbatim}"] if self._change else []),
            r"\resizebox{\linewidth}{!}{",
            rf"\begin{{tabular}}{{ll{'c' * len(self.grid.columns)}}}",
            rf"\hline {header}",
            *rows,
            r"\hline \end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join([*lines, ""])

    @property
    def _change(self) -> str:
        flags = " ".join(self.overrides.split())
        return flags and f"Run with {flags}"

    def _rows(self, bold: str, pair: str) -> list[list[str]]:
        """`bold` formats the best figure, and `pair` ours with the paper's."""

        def text(cell: Cell) -> str:
            ours = _stated(self.ours[cell], bold)
            theirs = self.theirs.get(cell)
            return pair.format(ours, "({:.2f} ± {:.2f})".format(*theirs)) if theirs else ours

        columns = self.grid.columns
        rows = [["matrix", "method", *(DATASETS.get(column, column) for column in columns)]]
        for matrix, method in itertools.product(self.grid.matrices, self.grid.methods):
            texts = [text(Cell(matrix, method, column)) for column in columns]
            rows.append([matrix, COMPARED.get(method, method), *texts])
        return rows

    def _frame(self) -> pl.DataFrame:
        def row(cell: Cell) -> dict[str, object]:
            mean, deviation = self.theirs.get(cell, (None, None))
            place = {"matrix": cell.matrix, "method": cell.method, self.grid.varied: cell.column}
            theirs = {"paper_mean": mean, "paper_deviation": deviation}
            return place | vars(self.ours[cell]) | theirs | {"note": self._change or None}

        return pl.DataFrame(map(row, self.grid.cells()), infer_schema_length=None)

    def _draw(self, file: Path) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(6, 4), dpi=130, layout="constrained")
        axes = figure.subplots()
        for index, method in enumerate(self.grid.methods):
            cells = [cell for cell in self.grid.cells() if cell.method == method]
            ours = {c: (s.mean, s.deviation or 0) for c in cells if (s := self.ours[c]).mean}
            theirs = {cell: self.theirs[cell] for cell in cells if cell in self.theirs}
            name = COMPARED.get(method, method)
            for points, style, label in (
                (ours, _OUR_POINTS, name),
                (theirs, _THEIR_POINTS, f"{name}, in the paper"),
            ):
                if points:
                    means, deviations = zip(*points.values(), strict=True)
                    x = [float(cell.column) for cell in points]
                    axes.errorbar(x, means, deviations, c=f"C{index}", label=label, **style)
        axes.set_title(f"{self.grid.title}\n{self._change}".strip(), parse_math=False)
        axes.set(xlabel=self.grid.varied.replace("_", " "), ylabel="test accuracy, %")
        axes.legend()
        figure.savefig(file)


def _stated(summary: Summary, bold: str) -> str:
    if summary.mean is None:
        return f"diverged [{summary.trials}]" if summary.trials else "not run"
    spread = "" if summary.deviation is None else f" ± {summary.deviation:.2f}"
    figure = f"{summary.mean:.2f}{spread}"
    failures = f", {summary.diverged} diverged" if summary.diverged else ""
    return f"{bold.format(figure) if summary.is_best else figure} [{summary.trials}{failures}]"
