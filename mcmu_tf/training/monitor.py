"""Shows training as it goes: messages, a progress bar and TensorBoard scalars."""

import contextlib
import os
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf
from tqdm import tqdm

from mcmu_tf.training.recipe import Recipe


class Monitor:
    def __init__(self, verbose: bool, log_dir: str | os.PathLike[str] | None) -> None:
        self._verbose, self._log_dir = verbose, log_dir

    def say(self, text: str) -> None:
        if self._verbose:
            lines = [textwrap.fill(line, 100, subsequent_indent="  ") for line in text.splitlines()]
            print(*lines, sep="\n", flush=True)

    @contextlib.contextmanager
    def trial(self, recipe: Recipe) -> Iterator[None]:
        self._writer = tf.summary.create_noop_writer()
        if self._log_dir:
            self._writer = tf.summary.create_file_writer(str(Path(self._log_dir, recipe.name)))
        self._bar = tqdm(
            desc=recipe.name,
            total=recipe.epochs,
            unit="epoch",
            disable=not self._verbose,
            mininterval=0.1 if sys.stderr.isatty() else 30,  # a log file keeps every redraw
        )
        with self._bar, contextlib.closing(self._writer):
            yield

    def epoch(self, number: int, loss: float, score: float | None) -> None:
        scalars = {"loss": loss} if score is None else {"loss": loss, "held_out_score": score}
        self._bar.set_postfix(scalars, refresh=False)
        self._bar.update(number - self._bar.n)
        if self._log_dir:
            with self._writer.as_default(step=number):
                for name, value in scalars.items():
                    tf.summary.scalar(name, value)
