"""Tells a column of free text from one of categories or names, in any script."""

import re
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from mcmu_tf.errors import InputError
from mcmu_tf.io.tables.reading import Table, as_table

#: A column of this name is text whatever it holds, and a list of strings becomes one.
TEXT_COLUMN = "text"

LIST_OF_TEXTS = "the list of texts"

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Chinese characters.
_UNSPACED = (
    "[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]"
)
_UNSPACED_LETTER = re.compile(_UNSPACED)
_LETTERS_IN_A_WORD = 2  # in those scripts
_FEWEST_WORDS = 4
_SENTENCE_WORDS = 10
_FEW_LEVELS = 20


def as_texts(x: Any) -> Table | None:
    """A table of one column, if `x` is a list, vector or series of strings."""
    is_vector = isinstance(x, np.ndarray) and x.ndim == 1 and x.dtype.kind in "OUT"
    if not (is_vector or isinstance(x, list | tuple | pd.Series | pl.Series)):
        return None
    is_all_missing = len(x) and all(each is None for each in x)
    if not (is_all_missing or any(isinstance(each, str) for each in x)):
        return None
    texts = [each if isinstance(each, str) else None for each in x]
    for row, each in enumerate(x):
        if texts[row] is None and pd.isna(each) is not True:
            raise InputError(
                f"Item {row} (counting from 0) of {LIST_OF_TEXTS} is of the type "
                f"{type(each).__name__}. Give a string, or None if it is missing."
            )
    # Half an emoji, as a text that was cut short may end in, is not valid UTF-8.
    whole = [text and text.encode(errors="replace").decode() for text in texts]
    return as_table(pl.DataFrame({TEXT_COLUMN: whole}), LIST_OF_TEXTS)


def is_unspaced(letter: str) -> bool:
    """Whether its script puts no spaces between words."""
    return bool(_UNSPACED_LETTER.match(letter))


def count_words(texts: pl.Series) -> pl.Series:
    unspaced = texts.str.count_matches(_UNSPACED) / _LETTERS_IN_A_WORD
    return texts.str.count_matches(r"\S+") + (unspaced - 1).clip(0)


def non_latin_share(texts: pl.Series) -> pl.Series:
    """Of each text's letters."""
    return texts.str.count_matches(r"[\p{L}--\p{Latin}]") / texts.str.count_matches(r"\p{L}").clip(
        1
    )


def is_free_text(cells: pl.Series, *, is_chosen: bool) -> bool:
    """Whether cells have several words and mostly differ, or are sentences of many kinds.

    In a column that the user chose, short texts count too: as categories, they would be no use.
    """
    present = cells.drop_nulls()
    distinct = present.unique()
    if len(distinct) <= _FEW_LEVELS:
        return False
    words = count_words(distinct).to_numpy().mean()
    if is_chosen and words >= 2 and len(distinct) > 0.9 * len(present):
        return True
    # A stock answer such as "Good" may fill most cells of a column that is otherwise free.
    do_differ = 2 * len(distinct) > len(present) or 4 * present.is_unique().sum() > len(present)
    if do_differ and words >= _FEWEST_WORDS:
        return bool(words >= _SENTENCE_WORDS or not _are_names(distinct))
    return bool(words >= _SENTENCE_WORDS)


def _are_names(texts: pl.Series) -> bool:
    """Those of people, streets and days start most of their words with a capital or a digit."""
    lower, upper = (
        texts.str.count_matches(rf"(^|\s)[{start}]").sum() for start in (r"\p{Ll}", r"\p{Lu}\d")
    )
    return bool(upper > 3 * lower and upper > 2 * len(texts))
