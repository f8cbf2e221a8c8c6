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
from mcmu_tf.estimation.trained_sets import SetNaming, TrainedSets
from mcmu_tf.export.versions import latest_version
from mcmu_tf.io.atomic import replacing
from mcmu_tf.startup import start_tensorflow_quietly
from mcmu_tf.supervision.priors import Priors

FILE_NAME = "model.keras"
FORMAT_VERSION = 4

_ENTRY = "mcmu_tf.json"
_OFFSETS = "mcmu_tf_offsets.npz"
_SETS = "mcmu_tf_sets.npz"


def save(fitted: FittedModel, settings: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Replaces the file only once the new one is complete."""
    target = Path(path) if Path(path).suffix == ".keras" else Path(path, FILE_NAME)
    # Where an encoder's folder was is no business of those who are given the model.
    if Path(settings["encoder"]).is_dir():
        settings = settings | {"encoder": Path(settings["encoder"]).resolve().name}
    entry = {
        "format_version": FORMAT_VERSION,
        "priors": fitted.priors.to_config(),
        # A user's own network is kept inside the model, and not again as a setting.
        "settings": {
            name: os.fspath(value) if isinstance(value, os.PathLike) else value
            for name, value in settings.items()
            if not isinstance(value, keras.Model)
        },
        "metrics": fitted.metrics,
        "profile": fitted.profile and fitted.profile.to_config(),
        "naming": fitted.sets and vars(fitted.sets.naming),
    }
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as draft:
            fitted.model.save(draft)
            with zipfile.ZipFile(draft, "a") as file:
                file.writestr(_ENTRY, json.dumps(entry, default=lambda v: np.asarray(v).tolist()))
                if fitted.offsets:
                    _write_arrays(file, _OFFSETS, **vars(fitted.offsets))
                if sets := fitted.sets:
                    _write_arrays(file, _SETS, weights=sets.weights, errors=sets.errors)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from None


def load(path: str | os.PathLike[str]) -> tuple[FittedModel, dict[str, Any]]:
    """The model and its settings."""
    file = find(path)
    start_tensorflow_quietly()
    try:
        with zipfile.ZipFile(file) as contents:
            entry = json.loads(contents.read(_ENTRY))
            of_offsets, of_sets = (_read_arrays(contents, name) for name in (_OFFSETS, _SETS))
        if (version := entry["format_version"]) > FORMAT_VERSION:
            raise InputError(f"it has format {version}, and needs a newer mcmu_tf")
        model = keras.models.load_model(file.absolute(), compile=False, safe_mode=True)
        profile = Profile.from_config(entry["profile"]) if entry.get("profile") else None
        offsets = SetOffsets(**of_offsets) if of_offsets else None
        sets = TrainedSets(SetNaming(**entry["naming"]), **of_sets) if of_sets else None
        priors = Priors(**entry["priors"], check_rank=False)
        fitted = FittedModel(model, priors, entry["metrics"], offsets, profile, sets)
        return fitted, entry["settings"]
    except (OSError, KeyError, ValueError, TypeError, zipfile.BadZipFile) as error:
        cause = cause_of(error)
        raise InputError(
            f"Cannot load {file}: {cause}. Expected an undamaged model saved by mcmu_tf, "
            "with any custom classes imported, and decorated by `register_keras_serializable`."
        ) from None


def _write_arrays(contents: zipfile.ZipFile, name: str, **arrays: Any) -> None:
    with contents.open(name, "w", force_zip64=True) as file:
        np.savez(file, **arrays)


def _read_arrays(contents: zipfile.ZipFile, name: str) -> dict[str, Any]:
    """Empty, for an entry that an earlier format lacks."""
    if name not in contents.namelist():
        return {}
    arrays = np.load(io.BytesIO(contents.read(name)), allow_pickle=False)
    return {key: array[()] for key, array in arrays.items()}


def find(path: str | os.PathLike[str]) -> Path:
    """The `.keras` file that a file's, a version's or a base path's name stands for."""
    path = Path(path)
    if path.is_dir():
        folder = path if (path / FILE_NAME).exists() else latest_version(path) or path
        path = folder / FILE_NAME
    if not path.is_file():
        raise InputError(f"There is no model at {path}. Give the output folder of a finished run.")
    return path


def version_of(path: str | os.PathLike[str]) -> Path | None:
    """The exported folder that holds the model, if it is in one."""
    folder = find(path).parent
    return folder if (folder / "saved_model.pb").exists() else None
