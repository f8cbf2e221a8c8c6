"""A fitted classifier as one `.keras` file: the Keras model, plus entries of our own."""

import io
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from mcmu_tf.encoders.profile import Profile
from mcmu_tf.errors import InputError, cause_of
from mcmu_tf.estimation.fitted import FittedModel
from mcmu_tf.estimation.offsets import SetOffsets
from mcmu_tf.export.versions import latest_version
from mcmu_tf.io.atomic import replacing
from mcmu_tf.startup import start_tensorflow_quietly
from mcmu_tf.supervision.priors import Priors

FILE_NAME = "model.keras"
FORMAT_VERSION = 2

_ENTRY = "mcmu_tf.json"
_OFFSETS = "mcmu_tf_offsets.npz"


def save(fitted: FittedModel, settings: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Replaces the file only once the new one is complete."""
    target = Path(path) if Path(path).suffix == ".keras" else Path(path, FILE_NAME)
    entry = {
        "format_version": FORMAT_VERSION,
        "priors": fitted.priors.to_config(),
        # A user's own network is kept inside the model, and not again as a setting.
        "settings": {name: v for name, v in settings.items() if not isinstance(v, keras.Model)},
        "metrics": fitted.metrics,
        "profile": fitted.profile and fitted.profile.to_config(),
    }
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as draft:
            fitted.model.save(draft)
            with zipfile.ZipFile(draft, "a") as file:
                file.writestr(_ENTRY, json.dumps(entry, default=lambda v: np.asarray(v).tolist()))
                if fitted.offsets:
                    with file.open(_OFFSETS, "w", force_zip64=True) as arrays:
                        np.savez(arrays, **vars(fitted.offsets))
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from None


def load(path: str | os.PathLike[str]) -> tuple[FittedModel, dict[str, Any]]:
    """The model and its settings."""
    file = find(path)
    start_tensorflow_quietly()
    try:
        with zipfile.ZipFile(file) as contents:
            entry = json.loads(contents.read(_ENTRY))
            offsets = _read_offsets(contents) if _OFFSETS in contents.namelist() else None
        if (version := entry["format_version"]) > FORMAT_VERSION:
            raise InputError(f"it has format {version}, and needs a newer mcmu_tf")
        model = keras.models.load_model(file.absolute(), compile=False, safe_mode=True)
        profile = Profile.from_config(entry["profile"]) if entry.get("profile") else None
        fitted = FittedModel(
            model, Priors(**entry["priors"], check_rank=False), entry["metrics"], offsets, profile
        )
        return fitted, entry["settings"]
    except (OSError, KeyError, ValueError, TypeError, zipfile.BadZipFile) as error:
        cause = cause_of(error)
        raise InputError(
            f"Cannot load {file}: {cause}. Expected an undamaged model saved by mcmu_tf, "
            "with any custom classes imported, and decorated by `register_keras_serializable`."
        ) from None


def _read_offsets(contents: zipfile.ZipFile) -> SetOffsets:
    arrays = np.load(io.BytesIO(contents.read(_OFFSETS)), allow_pickle=False)
    return SetOffsets(**{name: array[()] for name, array in arrays.items()})


def find(path: str | os.PathLike[str]) -> Path:
    """The `.keras` file that a file's, a version's or a base path's name stands for."""
    path = Path(path)
    if path.is_dir():
        folder = path if (path / FILE_NAME).exists() else latest_version(path) or path
        path = folder / FILE_NAME
    if not path.is_file():
        raise InputError(f"There is no model at {path}. Give the output folder of a finished run.")
    return path
