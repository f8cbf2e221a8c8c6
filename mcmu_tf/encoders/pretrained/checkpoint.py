"""A folder in Hugging Face's format, and the KerasHub backbone that it holds."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, NamedTuple, Self

import keras

from mcmu_tf.errors import InputError, cause_of, quoted
from mcmu_tf.startup import stderr_discarded

WEIGHTS = "model.safetensors"
SETTINGS = (
    "config.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
)


class Family(NamedTuple):
    backbone: str  # its class in KerasHub
    takes: Literal["texts", "images"]


#: By `model_type`. The features of each were checked against its publisher's own code.
FAMILIES = {
    "bert": Family("BertBackbone", "texts"),
    "xlm-roberta": Family("XLMRobertaBackbone", "texts"),
    "dinov2": Family("DINOV2Backbone", "images"),
    "vit": Family("ViTBackbone", "images"),
}


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: Path

    @classmethod
    def open(cls, name: str, folder: Path) -> Self:
        checkpoint = cls(name, folder)
        with checkpoint.faults_explained():
            config = checkpoint.settings("config.json")
            # KerasHub would take a "registered_name" for a class to import.
            if config.get("model_type") not in FAMILIES or "registered_name" in config:
                raise InputError(
                    f"The encoder {name} is not of a kind that can be used. Choose one whose "
                    f"config.json has the model_type {quoted(FAMILIES)}."
                )
        return checkpoint

    @property
    def family(self) -> str:
        return self.settings("config.json")["model_type"]

    @property
    def takes(self) -> str:
        return FAMILIES[self.family].takes

    def settings(self, file: str, *, is_optional: bool = False) -> dict[str, Any]:
        if is_optional and not (self.folder / file).exists():
            return {}
        return json.loads((self.folder / file).read_bytes())

    def backbone(self, **changes: Any) -> keras.Model:
        kind = getattr(_keras_hub().models, FAMILIES[self.family].backbone)
        return kind.from_preset(str(self.folder), dtype="float32", **changes)

    @contextlib.contextmanager
    def faults_explained(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # any of three libraries may trip over a damaged file
            cause = f"{error} is missing" if isinstance(error, KeyError) else cause_of(error)
            raise InputError(
                f"Cannot load the encoder in {self.folder}: {cause.rstrip('.')}. It needs whole "
                f"copies of {WEIGHTS} and its JSON files. Delete it, and download it again."
            ) from None


def new_backbone(family: str, config: dict[str, Any], dtype: str) -> keras.Model:
    """Of the same design as one whose config this is, and with random weights."""
    kind = getattr(_keras_hub().models, FAMILIES[family].backbone)
    return kind.from_config({**config, "dtype": dtype})


def _keras_hub() -> ModuleType:
    """It is slow to import, and its C++ parts announce themselves."""
    with stderr_discarded():
        import keras_hub

    return keras_hub
