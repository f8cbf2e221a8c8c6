"""What the pretrained layers share: a backbone, and a fast, cached way through many examples."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np

from mcmu_tf.encoders.pretrained.checkpoint import new_backbone
from mcmu_tf.encoders.pretrained.progress import Progress
from mcmu_tf.errors import InputError
from mcmu_tf.hardware import cpu_has_bfloat16, has_gpu
from mcmu_tf.storage.digest import digest_of
from mcmu_tf.storage.feature_cache import FeatureCache, secret_of

_EXAMPLES_IN_A_WRITE = 256


class Batch(NamedTuple):
    places: np.ndarray  # among the examples that were asked for
    vectors: np.ndarray
    work: float


class Job(NamedTuple):
    work: float  # of all the batches, in any unit that time grows with
    batches: Iterator[Batch]


class Embedder(keras.Layer):
    """Raw examples → vectors of length 1. `call` is plain float32, for serving.

    Args:
        source: the encoder's name, for messages.
        family: a key of `FAMILIES`.
        design: the backbone's config.
        backbone: one of that design, if it is at hand with its weights.
    """

    noun: ClassVar[str]

    def __init__(
        self,
        source: str,
        family: str,
        design: dict[str, Any],
        backbone: keras.Model | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32", "trainable": False})
        self.source, self.family = source, family
        self.backbone = backbone or new_backbone(family, design, "float32")
        self.width = self.backbone.hidden_dim
        self.built = True

    def compute_output_spec(self, examples: Any) -> keras.KerasTensor:
        return keras.KerasTensor((None, self.width))

    def get_config(self) -> dict[str, Any]:
        own = {"source": self.source, "family": self.family, "design": self.backbone.get_config()}
        return {**super().get_config(), **own, **self._settings()}

    def _settings(self) -> dict[str, Any]:
        """All else that the vectors depend on, beside the weights."""
        raise NotImplementedError

    def _cached(
        self, contents: Iterable[bytes], start: Callable[[np.ndarray], Job], to_come: int
    ) -> np.ndarray:
        """A vector for each of `contents`. `start` is given the indices of those that are new."""
        secrets = np.array([secret_of(self._identity, each) for each in contents], "V32")
        secrets, first, copies = np.unique(secrets, return_index=True, return_inverse=True)
        vectors = self._cache.read(secrets.tolist())
        new = np.flatnonzero(np.isnan(vectors[:, 0]))
        if len(new):
            new = new[first[new].argsort()]
            for places, found in self._run(start(first[new]), len(new), to_come):
                vectors[new[places]] = found
                self._cache.write(secrets[new[places]].tolist(), vectors[new[places]])
        return vectors[copies].astype(np.float32)

    def _run(self, job: Job, count: int, to_come: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Places and their vectors, a few batches at a time: an interruption then loses little."""
        places, vectors = [], []
        with self._progress.of(count, job.work, to_come) as advance:
            for batch in job.batches:
                if not np.isfinite(batch.vectors).all():
                    raise InputError(
                        f"The encoder {self.source} gives numbers that are not finite. "
                        "Download it again, or choose another."
                    )
                places += list(batch.places)
                vectors += list(batch.vectors)
                advance(len(batch.places), batch.work)
                count -= len(batch.places)
                if len(places) >= _EXAMPLES_IN_A_WRITE or not count:
                    yield np.array(places), np.array(vectors)
                    places, vectors = [], []

    @cached_property
    def _identity(self) -> str:
        """From the weights themselves: a name may stand for other weights tomorrow."""
        design = {**self.backbone.get_config(), "name": "", "trainable": False, "dtype": ""}
        facts = [self.family, design, self._settings(), fast_dtype()]
        return digest_of(facts, (weight.numpy() for weight in self.weights))

    @cached_property
    def _cache(self) -> FeatureCache:
        return FeatureCache(self.width)

    @cached_property
    def _progress(self) -> Progress:
        return Progress(self.noun, self.source)


def batch_factor() -> int:
    """A GPU needs larger batches than a CPU to keep busy."""
    return 16 if has_gpu() else 1


def fast_dtype() -> str:
    return "bfloat16" if cpu_has_bfloat16() and not has_gpu() else "float32"
