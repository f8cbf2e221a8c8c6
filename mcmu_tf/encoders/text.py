"""Chooses the layer that turns a table's texts into vectors."""

import polars as pl

from mcmu_tf.encoders.ngrams import NGrams
from mcmu_tf.encoders.pretrained.choice import choose, default_for
from mcmu_tf.encoders.pretrained.texts import TextEmbedder
from mcmu_tf.errors import quoted


def learn_embedder(
    texts: pl.DataFrame, encoder: str
) -> tuple[NGrams | TextEmbedder | None, list[str]]:
    """One layer for all the columns of `texts`, if there are any, and a note on it."""
    if not texts.width:
        return None, []
    distinct = pl.concat(texts.get_columns()).unique(maintain_order=True)
    checkpoint = choose(encoder, "texts", default_for(distinct))
    layer = TextEmbedder.load(checkpoint) if checkpoint else NGrams.learn(distinct.to_list())
    means = f"the pretrained encoder {checkpoint.name}" if checkpoint else "its common n-grams"
    return layer, [f"Reading {quoted(texts.columns)} as text, by {means}."]
