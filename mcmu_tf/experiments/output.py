"""Writes a grid's results beside the paper's: as CSV, Markdown and LaTeX, and as a figure."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping
from pathlib import Path

import polars as pl

from mcmu_tf.data.writers import write_table
from mcmu_tf.drafts import replacing
from mcmu_tf.experiments.grid import COMPARED, DATASETS, Cell, Grid
from mcmu_tf.experiments.summary import Summary

_LEGEND = (
    "Test accuracy in percent: mean ± standard deviation [trials], then (the paper's). Bold is "
    "the best method, and any that a paired t-test at 5% does not put behind it."
)
_LATEX = str.maketrans({"±": r"$\pm$", "%": r"\%", "_": r"\_"})


@dataclasses.dataclass(frozen=True)
class Results:
    grid: Grid
    ours: Mapping[Cell, Summary]
    theirs: Mapping[Cell, tuple[float, float]]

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
        header, *rows = self._rows(lambda text: f"**{text}**")
        lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
        return "\n".join([f"**{self.grid.title}.** {_LEGEND}", "", *lines, ""])

    def latex(self) -> str:
        header, *rows = (" & ".join(row) for row in self._rows(lambda text: rf"\textbf{{{text}}}"))
        lines = [
            r"\begin{table}",
            rf"\caption{{{self.grid.title.partition(': ')[2]}. {_LEGEND}}}",
            r"\resizebox{\linewidth}{!}{",
            rf"\begin{{tabular}}{{ll{'c' * len(self.grid.columns)}}}",
            rf"\hline {header} \\ \hline",
            *(rf"{row} \\" for row in rows),
            r"\hline \end{tabular}}",
            r"\end{table}",
        ]
        return "% Needs \\usepackage{graphicx}.\n" + "\n".join(lines).translate(_LATEX) + "\n"

    def _rows(self, bold: Callable[[str], str]) -> list[list[str]]:
        columns = self.grid.columns
        rows = [["matrix", "method", *(DATASETS.get(column, column) for column in columns)]]
        for matrix, method in itertools.product(self.grid.matrices, self.grid.methods):
            texts = [self._text(Cell(matrix, method, column), bold) for column in columns]
            rows.append([matrix, COMPARED.get(method, method), *texts])
        return rows

    def _text(self, cell: Cell, bold: Callable[[str], str]) -> str:
        ours = self.ours[cell]
        if ours.mean is None:
            text = f"diverged [{ours.trials}]" if ours.trials else "not run"
        else:
            text = f"{ours.mean:.2f}" + (
                "" if ours.deviation is None else f" ± {ours.deviation:.2f}"
            )
            failures = f", {ours.diverged} diverged" if ours.diverged else ""
            text = f"{bold(text) if ours.is_best else text} [{ours.trials}{failures}]"
        return text + (
            " ({:.2f} ± {:.2f})".format(*self.theirs[cell]) if cell in self.theirs else ""
        )

    def _frame(self) -> pl.DataFrame:
        def row(cell: Cell) -> dict[str, object]:
            mean, deviation = self.theirs.get(cell, (None, None))
            place = {"matrix": cell.matrix, "method": cell.method, self.grid.varied: cell.column}
            return (
                place | vars(self.ours[cell]) | {"paper_mean": mean, "paper_deviation": deviation}
            )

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
                (ours, "o-", name),
                (theirs, "x", f"{name}, in the paper"),
            ):
                if points:
                    means, deviations = zip(*points.values(), strict=True)
                    x = [float(cell.column) for cell in points]
                    axes.errorbar(x, means, deviations, fmt=style, c=f"C{index}", label=label)
        axes.set(title=self.grid.title, xlabel=self.grid.varied, ylabel="test accuracy, %")
        axes.legend()
        figure.savefig(file)
