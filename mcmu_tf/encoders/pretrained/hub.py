"""Finds an encoder's files: in a folder, in Hugging Face's cache, or on the hub."""

import hashlib
from pathlib import Path

from mcmu_tf.encoders.pretrained.checkpoint import SETTINGS, WEIGHTS, Checkpoint
from mcmu_tf.encoders.pretrained.progress import say
from mcmu_tf.errors import InputError, UnavailableError, cause_of

_SHA256_DIGITS = 64


def fetch(name: str) -> Checkpoint:
    """Only settings in JSON and weights in safetensors are ever downloaded or read."""
    if Path(name).is_dir():
        # The folder's path is no business of those who are given the model.
        return Checkpoint.open(Path(name).resolve().name, Path(name).absolute())
    from huggingface_hub import errors, try_to_load_from_cache

    try:
        weights = try_to_load_from_cache(name, WEIGHTS)
        file = Path(weights if isinstance(weights, str) else _download(name))
    except errors.HFValidationError:
        raise InputError(
            f"The encoder {name!r} is neither a folder nor a Hugging Face name. Give auto, none, "
            "a folder, or a name such as facebook/dinov2-small."
        ) from None
    _refuse_damaged(name, file)
    return Checkpoint.open(name, file.parent)


def _download(name: str) -> str:
    """The weights come last, so that a cache which holds them holds the rest too."""
    import huggingface_hub as hub
    from huggingface_hub import constants, errors, utils

    try:
        # Offline, this request fails at once, where the others would try again and again.
        size = hub.get_hf_file_metadata(hub.hf_hub_url(name, WEIGHTS)).size or 0
        with utils.disable_progress_bars():
            folder = Path(hub.snapshot_download(name, allow_patterns=list(SETTINGS)))
        Checkpoint.open(name, folder)  # a model that we cannot use is not worth the wait
        say(f"Downloading {name} ({size / 1e6:,.0f} MB) to {constants.HF_HUB_CACHE}.")
        return hub.hf_hub_download(name, WEIGHTS)
    except InputError:
        raise
    except errors.RemoteEntryNotFoundError:
        raise InputError(
            f"The encoder {name} has no {WEIGHTS}, and other formats can run code. Choose another."
        ) from None
    except Exception as error:  # the hub's client passes on those of its HTTP libraries
        is_unknown = isinstance(error, errors.RepositoryNotFoundError)
        cause = "it has no such public model" if is_unknown else cause_of(error).rstrip(".")
        raise UnavailableError(
            f"Cannot download the encoder {name} from Hugging Face: {cause}."
        ) from None


def _refuse_damaged(name: str, file: Path) -> None:
    """The hub's cache names a file after its checksum, but its client checks only the size."""
    stored = file.resolve()
    if len(stored.name) == _SHA256_DIGITS:
        with stored.open("rb") as opened:
            if hashlib.file_digest(opened, "sha256").hexdigest() != stored.name:
                raise InputError(
                    f"The download of {name} is damaged. Delete {stored}, and run again."
                )
