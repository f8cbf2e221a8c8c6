"""Shows training as it goes: messages, a progress bar and TensorBoard scalars."""

import contextlib
import os
import sys
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf
from tqdm import tqdm

from mcmu_tf.errors import cause_of
from mcmu_tf.training.recipe import Recipe


class Monitor:
    def __init__(self, verbose: bool, log_dir: str | os.PathLike[str] | None) -> None:
        self._verbose, self._log_dir = verbose, log_dir

    def say(self, text: str) -> None:
        if self._verbose:
            lines = [textwrap.fill(line, 100, subsequent_indent="  ") for line in text.splitlines()]
            # The stream's encoding may lack a letter of a user's name for a class or column.
            encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
            print(
                "\n".join(lines).encode(encoding, "backslashreplace").decode(encoding), flush=True
            )

    def warn(self, text: str) -> None:
        """Of a fault that training survives. It is shown even when nothing else is."""
        if self._verbose:
            self.say(text)
        else:
            warnings.warn(text, RuntimeWarning, stacklevel=2)

    @contextlib.contextmanager
    def trial(self, recipe: Recipe) -> Iterator[None]:
        self._writer = tf.summary.create_noop_writer()
        if self._log_dir:
            with self._logging():
                self._writer = tf.summary.create_file_writer(str(Path(self._log_dir, recipe.name)))
        self._bar = tqdm(
            desc=recipe.name,
            total=recipe.epochs,
            unit="epoch",
            disable=not self._verbose,
            mininterval=0.1 if sys.stderr.isatty() else 30,  # a log file keeps every redraw
        )
        try:
            with self._bar:
                yield
        finally:
            with self._logging():
                self._writer.close()

    def epoch(self, number: int, loss: float, score: float | None) -> None:
        scalars = {"loss": loss} if score is None else {"loss": loss, "held_out_score": score}
        self._bar.set_postfix(scalars, refresh=False)
        self._bar.update(number - self._bar.n)
        if self._log_dir:
            with self._logging(), self._writer.as_default(step=number):
                for name, value in scalars.items():
                    tf.summary.scalar(name, value)

    @contextlib.contextmanager
    def _logging(self) -> Iterator[None]:
        """A full disk costs the logs, and not the training."""
        try:
            yield
        except tf.errors.OpError as error:
            if self._log_dir:
                self.warn(f"Cannot write to {self._log_dir} ({cause_of(error)}). Logging stops.")
            self._log_dir = None
