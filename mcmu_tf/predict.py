"""Predicts the class of each row of a table, an .npz file or a folder of images.

python -m mcmu_tf.predict --model_dir=saved_models/rows --data=new.csv --output=predictions.csv
"""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mcmu_tf.cli import process
from mcmu_tf.cli.overlap import refuse_overlap
from mcmu_tf.errors import InputError
from mcmu_tf.options import ReadingOptions, option

if TYPE_CHECKING:
    import polars as pl


@dataclasses.dataclass(frozen=True)
class Request(ReadingOptions):
    model_dir: str = option(None, "A run's output folder, or one version in it.", Path)
    data: str = option(None, "The rows to classify.", Path)
    output: str = option("predictions.csv", "A .csv, .tsv or .parquet file to write.", Path)
    id_column: str | None = option(None, "A column to copy to the output; for images, path.")
    class_prior: Sequence[str] = option(
        (), "The rows' class proportions, if not as in training: owns=0.6,rents=0.4.", list
    )
    set_column: str | None = option(
        None, "Use the totals of each row's set, named in this column or these."
    )
    priors: str | None = option(None, "Those sets' priors, if not the ones trained with.", Path)
    weight_column: str | None = option(None, "How much each row counts towards those priors.")


def predict(request: Request) -> None:
    from mcmu_tf.export import archive
    from mcmu_tf.io.tables.writing import write_table

    if not (request.model_dir and request.data):
        raise InputError("Give both --model_dir and --data.")
    version = archive.version_of(request.model_dir)
    refuse_overlap("--output", request.output, [request.data, request.priors, version])
    rows = write_table(_predictions(request), request.output)
    print(f"Wrote {rows:,} predictions to {request.output}")


def _predictions(request: Request) -> Iterator["pl.DataFrame"]:
    import polars as pl

    from mcmu_tf.export import archive
    from mcmu_tf.io.images import PATH_COLUMN, ImageFolder

    fitted, settings = archive.load(request.model_dir)
    fitted.warn_if_unreliable()
    classes, class_prior = fitted.priors.class_names, _parse_class_prior(request.class_prior)
    id_column, notes = request.id_column, []
    for chunk, probabilities in fitted.probabilities(
        request.data,
        class_prior,
        request.set_column or None,
        request.priors or None,
        request.weight_column or None,
        request.schema_after(settings),
    ):
        if isinstance(chunk, ImageFolder):
            id_column, notes = id_column or PATH_COLUMN, chunk.notes
        columns = [pl.Series("prediction", classes).gather(probabilities.argmax(axis=1))]
        columns += [pl.Series(f"p_{c}", p) for c, p in zip(classes, probabilities.T, strict=True)]
        if id_column:
            ids = chunk.text(id_column)
            is_taken = any(ids.name == column.name for column in columns)
            columns.insert(0, ids.alias(f"input_{ids.name}") if is_taken else ids)
        yield pl.DataFrame(columns)
    for note in notes:
        print(note)


def _parse_class_prior(entries: Sequence[str]) -> dict[str, str] | Sequence[str] | None:
    """`a=0.6,b=0.4` by name, or `0.6,0.4` in the order of the output's columns."""
    if not all("=" in entry for entry in entries):
        return entries
    return dict(entry.rsplit("=", 1) for entry in entries) or None


if __name__ == "__main__":
    process.run(__doc__, predict, Request)
