"""A fitted classifier as one `.keras` file: the Keras model, plus a JSON entry of our own."""

import dataclasses
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from mcmu_tf.drafts import replacing
from mcmu_tf.errors import InputError, cause_of
from mcmu_tf.priors import Priors
from mcmu_tf.versions import latest_version

FILE_NAME = "model.keras"
FORMAT_VERSION = 1

_ENTRY = "mcmu_tf.json"


@dataclasses.dataclass(frozen=True)
class Saved:
    model: keras.Model
    priors: Priors
    settings: dict[str, Any]
    metrics: dict[str, Any]


def save(saved: Saved, path: str | os.PathLike[str]) -> None:
    """Replaces the file only once the new one is complete."""
    target = Path(path) if Path(path).suffix == ".keras" else Path(path, FILE_NAME)
    # A user's own network is kept inside the model, and not again as a setting.
    settings = {name: v for name, v in saved.settings.items() if not isinstance(v, keras.Model)}
    entry = {
        "format_version": FORMAT_VERSION,
        "priors": saved.priors.to_config(),
        "settings": settings,
        "metrics": saved.metrics,
    }
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as draft:
            saved.model.save(draft)
            with zipfile.ZipFile(draft, "a") as file:
                file.writestr(_ENTRY, json.dumps(entry, default=lambda v: np.asarray(v).tolist()))
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from None


def load(path: str | os.PathLike[str]) -> Saved:
    file = find(path)
    try:
        with zipfile.ZipFile(file) as contents:
            entry = json.loads(contents.read(_ENTRY))
        if (version := entry["format_version"]) > FORMAT_VERSION:
            raise InputError(f"it has format {version}, and needs a newer mcmu_tf")
        model = keras.models.load_model(file.absolute(), compile=False, safe_mode=True)
        return Saved(model, Priors(**entry["priors"]), entry["settings"], entry["metrics"])
    except (OSError, KeyError, ValueError, TypeError, zipfile.BadZipFile) as error:
        cause = cause_of(error)
        raise InputError(
            f"Cannot load {file}: {cause}. Expected an undamaged model saved by mcmu_tf, "
            "with any custom classes imported, and decorated by `register_keras_serializable`."
        ) from None


def find(path: str | os.PathLike[str]) -> Path:
    """The `.keras` file that a file's, a version's or a base path's name stands for."""
    path = Path(path)
    if path.is_dir():
        folder = path if (path / FILE_NAME).exists() else latest_version(path) or path
        path = folder / FILE_NAME
    if not path.is_file():
        raise InputError(f"There is no model at {path}. Give the output folder of a finished run.")
    return path
