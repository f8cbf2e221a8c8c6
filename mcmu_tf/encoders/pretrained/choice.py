"""Turns the option `encoder` into a checkpoint, or into none."""

import os
import re
import warnings

import polars as pl

from mcmu_tf.encoders.pretrained.checkpoint import Checkpoint
from mcmu_tf.encoders.pretrained.hub import fetch
from mcmu_tf.errors import InputError, UnavailableError
from mcmu_tf.io.tables.texts import count_words, non_latin_share

FOR_PHOTOGRAPHS = "facebook/dinov2-small"
FOR_ENGLISH = "intfloat/e5-small-v2"
FOR_OTHER_LANGUAGES = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# Words that nearly every English sentence has one of, and that other languages rarely use.
_ENGLISH = re.sub(
    r"\s+",
    "|",
    """the and of to for with that this it you your my from at on not are
    have has had be but they we our its after what how just can get""",
)
_SENTENCE_WORDS = 8
_ENGLISH_SHARE = 0.9


def is_named(encoder: str | os.PathLike[str]) -> bool:
    return encoder not in ("auto", "none")


def choose(encoder: str | os.PathLike[str], takes: str, default: str) -> Checkpoint | None:
    """`takes` is "texts" or "images". Only `default` may be out of reach without an error."""
    if encoder == "none":
        return None
    try:
        checkpoint = fetch(os.fspath(encoder) if is_named(encoder) else default)
    except UnavailableError as error:
        if is_named(encoder):
            raise UnavailableError(
                f"{error} Check the name and the connection, or give a folder that holds it."
            ) from None
        warnings.warn(
            f"{error} Learning from the {takes} alone, which is less accurate.",
            RuntimeWarning,
            stacklevel=1,
        )
        return None
    if checkpoint.takes != takes:
        raise InputError(
            f"The encoder {checkpoint.name} takes {checkpoint.takes}, but the examples are "
            f"{takes}. Use auto, or one such as {default}."
        )
    return checkpoint


def default_for(texts: pl.Series) -> str:
    """In doubt, the multilingual one: it reads English too, and only takes longer."""
    is_latin = non_latin_share(texts) < 0.5
    sentences = texts.filter((count_words(texts) >= _SENTENCE_WORDS) | ~is_latin)
    is_english = sentences.str.contains(rf"(?i)\b({_ENGLISH})\b").sum()
    return FOR_ENGLISH if is_english > _ENGLISH_SHARE * len(sentences) else FOR_OTHER_LANGUAGES
