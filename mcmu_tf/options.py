"""Every option, with its default and help. They are both flags and the classifier's parameters.

Nothing here may import TensorFlow, because `--help` reads it.
"""

import dataclasses
import math
import os
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Self, TypeVar

from mcmu_tf.errors import InputError, quoted
from mcmu_tf.io.schema import Schema
from mcmu_tf.losses.registry import METHODS
from mcmu_tf.networks.registry import NETWORKS

_Group = TypeVar("_Group")

PRECISIONS = ("auto", "float32", "mixed_float16", "mixed_bfloat16")


def option(
    default: Any,
    help: str,
    kind: type = str,
    *,
    choices: Collection[str] = (),
    least: float = 0,
    below: float = math.inf,
) -> Any:
    """A dataclass field that can become a flag. `least` and `below` bound a number."""
    about = {"help": help, "kind": kind, "choices": choices, "least": least, "below": below}
    return dataclasses.field(default=default, metadata=about)


def check_options(options: Any) -> None:
    """Checks the fields of a dataclass against the limits that `option` gave them."""
    for field in dataclasses.fields(options):
        value, about = getattr(options, field.name), field.metadata
        if not about or (value is None and field.default is None):
            continue
        if about["choices"] and isinstance(value, str) and value not in about["choices"]:
            raise InputError(f"`{field.name}` must be one of {quoted(about['choices'], 20)}.")
        if about["kind"] is list and isinstance(value, str):
            raise InputError(f"`{field.name}` must be a list of names, such as [{value!r}].")
        if about["kind"] is dict and not isinstance(value, Mapping):
            raise InputError(f"`{field.name}` must be a dict, such as {{'office': 'Mayor'}}.")
        if number := {int: Integral, float: Real}.get(about["kind"]):
            least, below = about["least"], about["below"]
            if not (isinstance(value, number) and least <= value < below):
                noun = "a whole number" if number is Integral else "a number"
                upper = f" and below {below}" if below < math.inf else ""
                raise InputError(f"`{field.name}` must be {noun}, at least {least}{upper}: {value}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadingOptions:
    """What the files mean. Every command that reads totals has these, as a `Schema`."""

    encoding: str = option(
        Schema.encoding, "Of text files: cp1252 for all of them, or priors.csv=cp1252 for one."
    )
    classes: Sequence[str] = option(
        Schema.classes, "The priors' class columns, or class values in a long table.", list
    )
    priors_where: Mapping[str, Any] | None = option(
        Schema.priors_where, "The rows of the priors to use: office=Mayor,year=2024.", dict
    )
    value_column: str | None = option(Schema.value_column, "The numbers of a long table of priors.")
    skip_unmatched: bool = option(
        Schema.skip_unmatched, "Go on without the sets that have no usable totals.", bool
    )

    def schema_after(self, saved: Mapping[str, Any]) -> Schema:
        """These options, and a saved model's for the rest. New files need their own encoding."""
        given = values_of(self, Schema)
        return Schema(**{name: value or saved.get(name, value) for name, value in given.items()})


@dataclasses.dataclass(frozen=True, kw_only=True)
class InputOptions:
    """Which of the input to use, and how to take it."""

    columns: Sequence[str] = option((), "Use only these columns of a table.", list)
    drop_columns: Sequence[str] = option((), "Never use these columns of a table.", list)
    weight_kind: str = option(
        "auto",
        "Whether weights are counts of people or survey weights; auto judges by the rows.",
        choices=("auto", "counts", "survey"),
    )
    count_noise: float = option(
        0.0, "The standard deviation of privacy noise that was added to each count.", float
    )
    encoder: str = option(
        "auto",
        "A pretrained encoder for text or images: auto, none, a Hugging Face name or a folder.",
    )
    image_size: int | None = option(
        None,
        "The side that images are brought to: by default 224 for a pretrained encoder, and else "
        "at most 64.",
        int,
        least=8,
        below=1025,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """How to train each network. An option left at None is chosen from the data."""

    method: str = option(
        "auto", "The objective; auto chooses one without labels.", choices=("auto", *METHODS)
    )
    model: Any = option(
        "auto",
        "The network; paper is resnet for colour images, else mlp.",
        choices=("auto", *NETWORKS, "paper"),
    )
    width: int = option(32, "Filters in the first block of a cnn.", int, least=4, below=1025)
    epochs: int | None = option(None, "The most passes over the rows.", int, least=1)
    batch_size: int | None = option(None, "Rows in a step.", int, least=2)
    optimizer: str = option(
        "auto",
        "auto is muon for cnn and deep_cnn, except by prop, blend or counts; else adam.",
        choices=("auto", "adam", "muon"),
    )
    learning_rate: float | None = option(None, "The peak rate.", float, least=1e-12)
    schedule: str = option("cosine", "How the rate changes.", choices=("cosine", "constant"))
    weight_decay: float | None = option(None, "L2 penalty, added to kernels' gradients.", float)
    warmup_epochs: int | None = option(None, "Epochs of CCM before RCM's weights are used.", int)
    dropout: float | None = option(None, "Dropout rate of hidden dense layers.", float, below=1)
    augment: str = option(
        "auto",
        "Vectors get noise. Images get shifts; auto also turns them a little, flip mirrors them, "
        "and strong does both, blanks a patch and varies the light.",
        choices=("auto", "none", "shift", "flip", "strong"),
    )
    bags: bool = option(True, "Batch a set's rows together, for counts, prop and blend.", bool)
    precision: str = option("auto", "The arithmetic of training.", choices=PRECISIONS)
    xla: bool = option(True, "Compile training with XLA, where that is faster.", bool)


@dataclasses.dataclass(frozen=True, kw_only=True)
class SelectionOptions:
    """How to hold rows out, and choose between networks by them."""

    folds: int | None = option(
        None,
        "Models to train and average, each with other rows held out to stop, select and "
        "calibrate by. 0 trains one on all rows, with none of these guards.",
        int,
        below=21,
    )
    score_by: str = option(
        "auto",
        "The label-free score; auto is proportions if the check finds a shift.",
        choices=("auto", "likelihood", "proportions"),
    )
    seed: int = option(0, "Seeds everything that is random.", int, below=2**31)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(ReadingOptions, InputOptions, SelectionOptions, TrainingOptions):
    """All of them, checked. Hand on only the `part` that the receiver reads."""

    distribute: str = option(
        "auto",
        "auto trains on the workers in TF_CONFIG, or else on all GPUs; off, on one device.",
        choices=("auto", "off"),
    )
    test_epochs: int = option(
        0, "Also report the test accuracy in each of this many last epochs, and its mean.", int
    )

    def __post_init__(self) -> None:
        check_options(self)
        if not (self.encoder and isinstance(self.encoder, str | os.PathLike)):
            raise InputError("`encoder` must be 'auto', 'none', a Hugging Face name or a folder.")

    def without_default_encoder(self) -> Self:
        """For results that are compared with the paper's, which uses no outside data."""
        return dataclasses.replace(self, encoder="none") if self.encoder == "auto" else self

    def part(self, group: type[_Group]) -> _Group:
        return group(**values_of(self, group))


@dataclasses.dataclass(frozen=True, kw_only=True)
class EstimateOptions:
    """How to divide the rows into subgroups, and compare them."""

    bands: int = option(
        4, "Put a column of many numbers in this many bands; 0 keeps every value.", int, below=1001
    )
    versus: str | None = option(
        None, "The value of the last --by column to compare with; by default the commonest."
    )


def values_of(holder: Any, group: type) -> dict[str, Any]:
    """The attributes of `holder` that are fields of the dataclass `group`."""
    return {field.name: getattr(holder, field.name) for field in dataclasses.fields(group)}
