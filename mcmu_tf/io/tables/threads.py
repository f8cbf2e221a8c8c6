"""Works on a table's columns side by side, when they are long enough to repay the threads."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import polars as pl

_FEWEST_ROWS = 2000


def map_columns(
    function: Callable[[Any], pl.Series], columns: Iterable, rows: int
) -> list[pl.Series]:
    if rows < _FEWEST_ROWS:
        return list(map(function, columns))
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(function, columns))
