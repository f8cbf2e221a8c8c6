"""Input noise and dropout that give each example a random row from a pool of noise.

On a CPU, drawing fresh numbers takes longer than all of a small network's arithmetic.
"""

import keras
import tensorflow as tf

_POOL_ROWS = 2048


class _PooledNoise(keras.Layer):
    """Does nothing outside training."""

    def __init__(self, strength: float) -> None:
        super().__init__(autocast=False)
        self.strength = strength
        self.seeds = keras.random.SeedGenerator()
        self.pool_seed = self.seeds.next()

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training or not self.strength:
            return x
        with tf.init_scope():
            pool = tf.cast(self._draw([_POOL_ROWS, *x.shape[1:]]), x.dtype)
        rows = keras.random.randint(tf.shape(x)[:1], 0, _POOL_ROWS, seed=self.seeds)
        return self._apply(x, tf.gather(pool, rows))

    def _draw(self, shape: list[int]) -> tf.Tensor:
        raise NotImplementedError

    def _apply(self, x: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError


class PooledGaussianNoise(_PooledNoise):
    def _draw(self, shape: list[int]) -> tf.Tensor:
        return tf.random.stateless_normal(shape, self.pool_seed, stddev=self.strength)

    def _apply(self, x: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        return x + noise


class PooledDropout(_PooledNoise):
    def _draw(self, shape: list[int]) -> tf.Tensor:
        return tf.nn.experimental.stateless_dropout(tf.ones(shape), self.strength, self.pool_seed)

    def _apply(self, x: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        return x * noise
