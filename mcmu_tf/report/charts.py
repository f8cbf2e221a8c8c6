"""Where each mark of a chart goes, and in what colour. The template draws them."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

# One hue that only darkens, so that it survives colour blindness and a grey printer.
_SHADES = np.array([(246, 249, 252), (137, 186, 222), (8, 62, 124)])
_DARK = 0.72  # from here on, white text is the easier to read


@dataclasses.dataclass(frozen=True)
class Axis:
    """Runs from its first tick to its last. `style` is the ticks' format specification."""

    label: str
    ticks: list[float]
    style: str

    @classmethod
    def over(cls, label: str, values: ArrayLike, least_step: float = 0, style: str = ",g") -> Self:
        """At most six round steps that cover the finite `values`."""
        finite = np.extract(np.isfinite(values), values)
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0, 1)
        rough = max((high - low) / 5 or abs(high) / 5 or 1, abs(high) / 1e4, least_step)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * n for n in (1, 2, 5, 10) if power * n >= rough * (1 - 1e-9))
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return cls(label, [n * step for n in range(first, max(last, first + 1) + 1)], style)

    @classmethod
    def of_shares(cls, label: str, values: ArrayLike = (0, 1)) -> Self:
        return cls.over(label, values, least_step=0.01, style=".0%")

    def fraction(self, value: float) -> float:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


@dataclasses.dataclass(frozen=True)
class Plot:
    """Series of (x, y, weight) on two axes. A weight runs from 0 to 1, and sizes its dot."""

    x: Axis
    y: Axis
    series: dict[str, list[tuple[float, float, float]]]

    # Narrow enough for its text to keep its size on a phone.
    width, height = 360, 270
    left, right, top, bottom = 64, 342, 12, 226

    def across(self, value: float) -> float:
        return round(self.left + self.x.fraction(value) * (self.right - self.left), 1)

    def up(self, value: float) -> float:
        return round(self.bottom - self.y.fraction(value) * (self.bottom - self.top), 1)

    def marks(self, name: str) -> list[tuple[float, float, float]]:
        """The centre and the radius of each finite point of a series."""
        return [
            (self.across(x), self.up(y), round(2 + 4 * math.sqrt(weight), 1))
            for x, y, weight in self.series[name]
            if math.isfinite(y)
        ]


@dataclasses.dataclass(frozen=True)
class HeatMap:
    """Shares in a grid, with each row's size. A share of `darkest` or more gets the last shade."""

    row_names: Sequence[str]
    column_names: Sequence[str]
    shares: np.ndarray
    sizes: np.ndarray
    darkest: float = 1.0

    def colours(self, share: float) -> str:
        """A cell's CSS."""
        depth = min(share / self.darkest, 1)
        shade = bytes(round(np.interp(depth, (0, 0.5, 1), channel)) for channel in _SHADES.T)
        return f"background:#{shade.hex()}" + (";color:#fff" if depth >= _DARK else "")


def points(x: ArrayLike, y: ArrayLike, sizes: ArrayLike = 0) -> list[tuple[float, float, float]]:
    """A series whose weights are relative to the largest of `sizes`."""
    weights = np.divide(sizes, np.max(sizes, initial=1))
    return list(zip(*(part.tolist() for part in np.broadcast_arrays(x, y, weights)), strict=True))
