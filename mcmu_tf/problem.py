"""A learning problem, checked and ready: compact examples, their sets, and the sets' priors."""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow
import tensorflow as tf

from mcmu_tf import limits
from mcmu_tf.data.copies import find_copies
from mcmu_tf.data.digest import digest_of
from mcmu_tf.data.names import match_names
from mcmu_tf.data.priors_table import PriorsSource, match_priors
from mcmu_tf.data.sources import Examples, load_tagged
from mcmu_tf.data.spool import Compact
from mcmu_tf.data.survey import Survey
from mcmu_tf.diagnostics.sample import CheckSample
from mcmu_tf.encoders.base import Encoding, EncodingRequest
from mcmu_tf.encoders.contrasts import SetContrasts
from mcmu_tf.encoders.registry import learn_encoding
from mcmu_tf.errors import InputError
from mcmu_tf.models.networks import is_convolutional
from mcmu_tf.priors import Priors
from mcmu_tf.settings import Settings

_MOST_CHECKED_VALUES = 2 * 10**7
_CHECKED_IMAGE_SIDE = 8


@dataclasses.dataclass(frozen=True)
class Problem:
    x: Compact
    set_ids: np.ndarray
    priors: Priors
    encoding: Encoding
    # As the user gave them. "supervised" trains on other sets: one for each class.
    stated_set_ids: np.ndarray
    stated_priors: Priors

    @classmethod
    def read(
        cls,
        x: Any,
        set_ids: Any,
        priors: Any,
        labels: Any,
        settings: Settings,
        other_labels: Sequence[Any] = (),
    ) -> Self:
        """Takes the arguments of `MCMUClassifier.fit`. Only "supervised" reads the labels.

        A column named like `labels`, or like the `other_labels` of test rows, is no feature.
        """
        examples, sets = load_tagged(x, set_ids, "set", survey=True, skip_loose=True)
        priors, ids = _match(priors, sets, examples.source)
        limits.WEIGHTS.check(len(ids) * priors.num_classes, examples.source)
        reserved = dict.fromkeys(_label_columns(examples, labels, other_labels), "holds the labels")
        if sets.name:
            reserved[sets.name] = "names the set"
        stated_ids, stated_priors = ids, priors
        if settings.method == "supervised":
            if labels is None:
                raise InputError("The method 'supervised' needs the true `labels`.")
            classes, names = priors.class_names, load_tagged(examples, labels, "label")[1]
            ids = match_names(names, classes, noun="label", source=examples.source)
            priors = Priors.from_set_ids(np.eye(len(classes)), ids, classes, classes)
        if (settings.columns or settings.drop_columns) and not isinstance(examples, Survey):
            source = examples.source
            raise InputError(f"Columns can be chosen only in a table, which {source} is not.")
        request = EncodingRequest(
            stated_ids,
            SetContrasts.of(priors, ids),
            reserved,
            settings.columns,
            settings.drop_columns,
            settings.image_size,
            settings.augment,
            standardise=isinstance(settings.model, str),
            needs_images=is_convolutional(settings.model),
        )
        encoding, compact = learn_encoding(examples, request)
        del examples
        pyarrow.default_memory_pool().release_unused()  # it would keep a table's text for good
        return cls(compact, ids, priors, encoding, stated_ids, stated_priors)

    @cached_property
    def sources(self) -> np.ndarray:
        """An id for each row, which copies of one source row share."""
        return find_copies(self.x)

    def sample_for_check(self, rng: np.random.Generator) -> CheckSample:
        encoding, owners = self.encoding, self.encoding.parts.of_features
        # A row that is repeated in its set is no fresh draw, and would pass for a shift.
        rows = np.unique(self.sources * self.priors.num_sets + self.set_ids, return_index=True)[1]
        rows = np.sort(rng.permutation(rows)[: max(2000, _MOST_CHECKED_VALUES // owners.size)])
        values = self.x[rows]
        features = encoding.features(values)
        if encoding.layout.is_image and min(owners.shape[:2]) >= _CHECKED_IMAGE_SIDE:
            size = (_CHECKED_IMAGE_SIDE, _CHECKED_IMAGE_SIDE)
            values = features = tf.image.resize(features, size, "area")
            owners = tf.image.resize(owners, size, "nearest").numpy()
        features = np.reshape(features, (len(rows), -1))
        return CheckSample(
            features - features.mean(axis=0),
            np.reshape(values, (len(rows), -1)),
            owners.ravel(),
            encoding.parts.names,
            self.set_ids[rows],
            self.sources[rows],
            self.priors,
            any(bins.follows_priors for bins in encoding.bins),
        )

    @cached_property
    def digest(self) -> str:
        """Of the examples, their sets and the priors."""
        return digest_of(None, [self.x, self.set_ids, self.priors.theta.astype(np.float32)])


def _label_columns(examples: Examples, labels: Any, other_labels: Sequence[Any]) -> list[str]:
    def names(*given: Any) -> list[str]:
        return [n for each in given if isinstance(n := getattr(each, "name", each), str) and n]

    if isinstance(labels, str) and labels not in names(*other_labels):
        # It must exist: misspelt, it would let the true column in.
        (examples.sample if isinstance(examples, Survey) else examples).text(labels)
    return names(labels, *other_labels) or ["label"]


def _match(priors: Any, sets: pl.Series, source: str) -> tuple[Priors, np.ndarray]:
    """A table of priors is matched by name; a bare matrix has sets named 0 to m − 1."""
    if priors is None:
        raise InputError("Pass the sets' class proportions: `fit(x, set_ids, priors)`.")
    if isinstance(priors, PriorsSource):
        return match_priors(priors, sets, rows_source=source)
    if not isinstance(priors, Priors):
        priors = Priors(priors, np.ones(len(priors)) if hasattr(priors, "__len__") else ())
    ids = match_names(sets, priors.set_names, noun="set", source=source)
    return Priors.from_set_ids(priors.theta, ids, priors.set_names, priors.class_names), ids
