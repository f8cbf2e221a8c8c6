"""Tells the user of a long wait. It writes to stderr, even when nothing else is shown."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from tqdm import tqdm

_SECONDS_TO_MEASURE = 1.0
_LONG_WAIT = 10  # seconds


def say(text: str) -> None:
    tqdm.write(text, file=sys.stderr)


class Progress:
    """Says once how long all will take, if that is long, and from then on shows a bar."""

    def __init__(self, noun: str, encoder: str) -> None:
        self._noun, self._encoder, self._has_spoken = noun, encoder, False

    @contextlib.contextmanager
    def of(self, count: int, work: float, to_come: int) -> Iterator[Callable[[int, float], None]]:
        """Yields a function to call with the examples and the work of each finished batch.

        `to_come` is the number of examples that later calls will bring.
        """
        bar = tqdm(
            desc=f"encoding {self._noun}s",
            total=count,
            unit=self._noun,
            delay=_LONG_WAIT,
            mininterval=0.1 if sys.stderr.isatty() else 30,  # a log file keeps every redraw
        )
        start, timed_work = None, 0.0

        def advance(examples: int, their_work: float) -> None:
            nonlocal start, timed_work
            now = time.perf_counter()
            if start is None:  # the first batch also pays for compiling
                start = now
            elif not self._has_spoken:
                timed_work += their_work
                seconds = (now - start) / timed_work * work * (1 + to_come / count)
                if now - start > _SECONDS_TO_MEASURE and seconds > _LONG_WAIT:
                    self._announce(count + to_come, seconds)
            bar.update(examples)

        with bar:
            yield advance

    def _announce(self, count: int, seconds: float) -> None:
        self._has_spoken = True
        say(
            f"Encoding {count:,} {self._noun}s with {self._encoder} will take about "
            f"{_rounded(seconds)}. The result is kept for later runs."
        )


def _rounded(seconds: float) -> str:
    if seconds < 90:
        return f"{round(seconds, -1):.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.1f} hours"
