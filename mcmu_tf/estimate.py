"""Estimates what share of each subgroup is in each class, with intervals and bounds.

python -m mcmu_tf.estimate --model_dir=saved_models/rows --data=rows.csv --set_column=area --by=race
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from mcmu_tf.cli import process
from mcmu_tf.cli.overlap import refuse_overlap
from mcmu_tf.errors import InputError, unwritable_explained
from mcmu_tf.io.atomic import replacing
from mcmu_tf.options import EstimateOptions, ReadingOptions, option


@dataclasses.dataclass(frozen=True)
class Request(EstimateOptions, ReadingOptions):
    model_dir: str = option(None, "A run's output folder, or one version in it.", Path)
    data: str = option(None, "The rows of the sets; usually the training rows.", Path)
    by: Sequence[str] = option(
        (), "The columns that make the subgroups. Add the set's for shares within each set.", list
    )
    output: str = option("estimates.csv", "A .csv, .tsv or .parquet file to write.", Path)
    chart: str | None = option(None, "An .html file to draw the intervals in.", Path)
    set_column: str | None = option(None, "Names each row's set; by default, as in training.")
    weight_column: str | None = option(None, "The rows' weights; by default, as in training.")
    priors: str | None = option(None, "The sets' totals, if not the ones trained with.", Path)


def estimate(request: Request) -> None:
    from mcmu_tf.export import archive
    from mcmu_tf.io.tables.writing import write_table
    from mcmu_tf.report.estimates import render_estimate
    from mcmu_tf.subgroups.summary import as_text
    from mcmu_tf.workflow import estimate as workflow

    if not (request.model_dir and request.data and request.by):
        raise InputError("Give --model_dir, --data and --by.")
    inputs = [request.data, request.priors, archive.version_of(request.model_dir)]
    refuse_overlap("--output", request.output, inputs)
    if request.chart:
        refuse_overlap("--chart", request.chart, inputs)
        if Path(request.chart).suffix.lower() != ".html":
            raise InputError(f"--chart is {request.chart}. End its name with .html.")
    fitted, settings = archive.load(request.model_dir)
    fitted.warn_if_unreliable()
    question = workflow.Question(
        request.data,
        list(request.by),
        request.set_column or None,
        request.weight_column or None,
        request.priors or None,
        request.versus,
        request.bands,
        settings.get("weight_kind", "auto"),
    )
    table = workflow.estimate(fitted, question, request.schema_after(settings))
    write_table([table], request.output)
    print(f"{as_text(table)}\nWrote {len(table):,} estimates to {request.output}")
    if request.chart:
        with unwritable_explained(request.chart), replacing(Path(request.chart)) as draft:
            draft.write_text(render_estimate(table, fitted.metrics), encoding="utf-8")
        print(f"Drew them in {request.chart}")


if __name__ == "__main__":
    process.run(__doc__, estimate, Request)
