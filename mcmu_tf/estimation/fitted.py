"""A finished model with all that prediction needs, whether just trained or loaded."""

import dataclasses
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import keras
import numpy as np
import polars as pl
import scipy.special

from mcmu_tf.encoders.base import ENCODER_LAYER, Encoder
from mcmu_tf.encoders.profile import Profile, warn_of_departures
from mcmu_tf.encoders.registry import restore_encoder
from mcmu_tf.errors import InputError, UnreliableModelWarning
from mcmu_tf.estimation.adjust import Adjuster
from mcmu_tf.estimation.offsets import SetOffsets
from mcmu_tf.estimation.trained_sets import TrainedSets
from mcmu_tf.io.examples import Examples, load, load_chunks, load_tagged_chunks
from mcmu_tf.io.schema import Schema
from mcmu_tf.io.weights import read_weights, some_positive
from mcmu_tf.networks.head import HEAD, Predictor, predictor_of
from mcmu_tf.storage.compact import CompactExamples
from mcmu_tf.supervision.priors import Priors


class ScoredRows(NamedTuple):
    logits: np.ndarray
    sets: pl.Series  # their names
    weights: np.ndarray | None
    source: str  # what to call the rows in a message


@dataclasses.dataclass(frozen=True)
class FittedModel:
    """`model` goes from raw inputs to probabilities.

    Format 1 has no `offsets` or `profile`, and formats 1 and 2 have no `sets`.
    """

    model: keras.Model
    priors: Priors
    metrics: dict[str, Any]
    offsets: SetOffsets | None
    profile: Profile | None
    sets: TrainedSets | None = None

    @property
    def is_unreliable(self) -> bool:
        return self.metrics.get("verdict") == "poor"

    def warn_if_unreliable(self) -> None:
        if self.is_unreliable:
            text = self.metrics.get("verdict_text", "Do not rely on this model: see its report.")
            warnings.warn(text, UnreliableModelWarning, stacklevel=3)

    def read_all(
        self,
        x: Any,
        set_ids: Any,
        sample_weight: Any,
        encoding: str = Schema.encoding,
        look: Callable[[Examples, CompactExamples], None] = lambda chunk, compact: None,
    ) -> ScoredRows:
        """`look` is shown each chunk of `x` as it goes by."""
        is_named = isinstance(sample_weight, str)  # a vector cannot be matched to a chunk
        whole = x if is_named or sample_weight is None else load(x, encoding)
        chunks = load_tagged_chunks(whole, set_ids, "set", encoding)
        parts = [
            (logits, sets, None if sample_weight is None else read_weights(chunk, sample_weight))
            for chunk, sets, logits in self._chunk_logits(chunks, look)
        ]
        logits, sets, weights = zip(*parts, strict=True)
        source = str(x) if isinstance(x, str | os.PathLike) else "the rows"
        joined = None if sample_weight is None else some_positive(np.concatenate(weights), source)
        return ScoredRows(np.concatenate(logits), pl.concat(sets), joined, source)

    def probabilities(
        self,
        x: Any,
        class_prior: Any = None,
        set_ids: Any = None,
        priors: Any = None,
        sample_weight: Any = None,
        schema: Schema = Schema(),
    ) -> Iterator[tuple[Examples, np.ndarray]]:
        """Each chunk of `x` with its probabilities, as `MCMUClassifier.predict_proba` has them."""
        adjuster, encoding = Adjuster(self.priors, self.offsets, schema), schema.encoding
        if set_ids is None and priors is None:
            offsets = 0.0 if class_prior is None else adjuster.for_population(class_prior)
            without_sets = ((chunk, None) for chunk in load_chunks(x, encoding))
            for chunk, _, logits in self._chunk_logits(without_sets):
                yield chunk, _softmax(logits + offsets)
        elif class_prior is not None:
            raise InputError("A set's priors replace the class prior. Give one or the other.")
        elif priors is None:
            chunks = load_tagged_chunks(x, set_ids, "set", encoding)
            for chunk, sets, logits in self._chunk_logits(chunks):
                yield chunk, _softmax(logits + adjuster.for_trained_sets(sets, chunk.source))
        else:
            # A set's rows may be anywhere in the file, so it is read once before any answer.
            logits, sets, weights, source = self.read_all(x, set_ids, sample_weight, encoding)
            p = _softmax(logits + adjuster.for_given_sets(logits, sets, weights, priors, source))
            for chunk in load_chunks(x, encoding):
                yield chunk, p[: len(chunk)]
                p = p[len(chunk) :]

    @property
    def set_offsets(self) -> np.ndarray:
        """m×k; what to add to the logits of each trained set's rows."""
        return Adjuster(self.priors, self.offsets).of_trained_sets

    @property
    def features(self) -> keras.Layer:
        """From compact examples to what the networks see."""
        return self.model.get_layer(HEAD).layers[1]

    @property
    def columns(self) -> list[str]:
        """Those of a table that are features."""
        return [each.name for each in getattr(self.model.get_layer(ENCODER_LAYER), "columns", ())]

    @cached_property
    def predictor(self) -> Predictor:
        return predictor_of(self.model.get_layer(HEAD))

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out the compiled functions, which cannot be pickled."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @cached_property
    def _encoder(self) -> Encoder:
        compact = self.model.get_layer(HEAD).inputs[0]
        return restore_encoder(self.model.get_layer(ENCODER_LAYER), compact, self.profile)

    def _chunk_logits(
        self,
        chunks: Iterable[tuple[Examples, Any]],
        look: Callable[[Examples, CompactExamples], None] = lambda chunk, compact: None,
    ) -> Iterator[tuple[Examples, Any, np.ndarray]]:
        """Adds the logits to each (examples, sets). Warns at the end if the rows were unusual."""
        tallies = []
        for chunk, sets in chunks:
            x, tally = self._encoder.encode(chunk)
            tallies.append(tally)
            look(chunk, x)
            yield chunk, sets, self.predictor(x)
        warn_of_departures(self.profile, tallies, chunk.source)


def _softmax(logits: np.ndarray) -> np.ndarray:
    return scipy.special.softmax(logits, axis=1).astype(np.float32)
