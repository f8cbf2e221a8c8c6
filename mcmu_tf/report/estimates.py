"""The chart of an estimate's intervals: in the report, or on a page of its own."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import polars as pl

from mcmu_tf.report.templates import TEMPLATES
from mcmu_tf.subgroups.summary import subgroup_names, verdicts

_MOST_CLASSES = 6
_MOST_IN_A_REPORT, _MOST_ON_A_PAGE = 8, 60  # subgroups


class Intervals(NamedTuple):
    title: str
    panels: dict[str, list[dict[str, Any]]]  # for each class, its lines of the estimate
    left_out: int  # lines
    verdicts: list[str]

    @classmethod
    def of(cls, table: pl.DataFrame, most: int = _MOST_IN_A_REPORT) -> Self:
        """Of the largest subgroups and classes."""
        is_large = pl.col("size").rank("ordinal", descending=True).over("class") <= most
        counts = table.group_by("class").agg((pl.col("share") * pl.col("size")).sum())
        classes = counts.top_k(_MOST_CLASSES, by=["share", "class"])["class"]
        shown = table.filter(is_large, pl.col("class").is_in(classes.implode()))
        panels: dict[str, list[dict[str, Any]]] = {}
        for name, line in zip(subgroup_names(shown), shown.iter_rows(named=True), strict=True):
            panels.setdefault(line["class"], []).append({**line, "name": name})
        title = " and ".join(table.columns[: table.get_column_index("class")])
        return cls(title, panels, len(table) - len(shown), verdicts(table))


def render_estimate(table: pl.DataFrame, metrics: Mapping[str, Any]) -> str:
    """`metrics` are the model's, whose verdict heads the page."""
    return TEMPLATES.get_template("estimate.html").render(
        estimates=[Intervals.of(table, _MOST_ON_A_PAGE)],
        level=metrics.get("verdict", "caution"),
        headline=metrics.get("verdict_text", ""),
    )
