"""The devices and worker processes that train together, through tf.distribute."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from mcmu_tf.errors import InputError, cause_of
from mcmu_tf.startup import start_tensorflow_quietly


@dataclasses.dataclass(frozen=True)
class Cluster:
    strategy: tf.distribute.Strategy = dataclasses.field(default_factory=tf.distribute.get_strategy)

    @property
    def replicas(self) -> int:
        return self.strategy.num_replicas_in_sync

    @property
    def is_chief(self) -> bool:
        """Whether this process is the one that writes files."""
        return not self._has_workers or self.strategy.extended.should_checkpoint

    def from_chief(self, data: bytes) -> bytes:
        """Waits for every worker to call this, and gives each the chief's `data`."""
        if not self._has_workers:
            return data
        (length,) = self._broadcast(np.array([len(data)]))
        padded = data[:length].ljust(length // 8 * 8 + 8)  # collectives carry no single bytes
        return self._broadcast(np.frombuffer(padded, np.int64)).tobytes()[:length]

    def wait_for_all(self) -> None:
        with self.lost_workers_explained():
            self.from_chief(b"")

    @contextlib.contextmanager
    def lost_workers_explained(self) -> Iterator[None]:
        lost = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError)
        try:
            yield
        except lost as error:
            if not self._has_workers:
                raise
            raise InputError(
                "Another worker has stopped. See its message, then start all of them again."
            ) from error

    def agreed(self, values: np.ndarray) -> np.ndarray:
        """The chief's values. Workers that rounded differently could stop at different epochs."""
        return np.frombuffer(self.from_chief(values.tobytes()), values.dtype).reshape(values.shape)

    def check_same(self, digest: str) -> None:
        """Fails on every worker unless all have the same digest of their data and settings."""
        differs = self.from_chief(digest.encode()) != digest.encode()
        if self._has_workers and self._sum(np.array([differs], np.int64)):
            raise InputError(
                "The workers have different data or settings. Give each the same files and flags."
            )

    @property
    def _has_workers(self) -> bool:
        return isinstance(self.strategy, tf.distribute.MultiWorkerMirroredStrategy)

    def _broadcast(self, values: np.ndarray) -> np.ndarray:
        return self._sum(values * self.is_chief)

    def _sum(self, values: np.ndarray) -> np.ndarray:
        """Over the workers, each counted once however many devices it has."""
        devices = len(self.strategy.extended.worker_devices)
        parts = self.strategy.experimental_distribute_values_from_function(
            lambda context: tf.constant(values * (context.replica_id_in_sync_group % devices == 0))
        )
        return self.strategy.reduce("sum", parts, axis=None).numpy()


@functools.cache
def find_cluster(distribute: str) -> Cluster:
    """The workers in TF_CONFIG, or else this machine's devices. Call it before any other op."""
    if distribute == "off":
        return Cluster()
    if os.environ.get("TF_CONFIG"):
        try:
            resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
            jobs = resolver.cluster_spec().as_dict()
            if len(jobs.get("chief", ())) + len(jobs.get("worker", ())) > 1:
                return Cluster(tf.distribute.MultiWorkerMirroredStrategy(resolver))
        except (ValueError, TypeError, AttributeError, RuntimeError, tf.errors.OpError) as error:
            cause = cause_of(error)
            raise InputError(
                f"Cannot join the cluster in TF_CONFIG ({cause}). Correct it, and start training "
                "before anything else uses TensorFlow; or set `distribute` to off."
            ) from None
    start_tensorflow_quietly()
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return Cluster(tf.distribute.MirroredStrategy(devices)) if len(devices) > 1 else Cluster()
