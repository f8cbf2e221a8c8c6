"""What an encoder says of its features, so that nothing else has to guess from their shape."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Parts:
    """What a user calls "a feature": a column, some entries of a vector, a region of an image."""

    names: list[str]
    of_compact: np.ndarray  # the part that each value of a compact example belongs to
    of_features: np.ndarray  # the part that each feature belongs to


@dataclasses.dataclass(frozen=True)
class Layout:
    """
    Attributes:
        shape: of one example's features.
        is_image: whether that shape is height × width × channels.
        can_shift: whether they are images that show the same class when moved a little.
        has_embedding: whether they include the vector of a text or a photograph.
    """

    shape: tuple[int, ...]
    is_image: bool = False
    can_shift: bool = False
    has_embedding: bool = False

    @classmethod
    def of_image(cls, shape: tuple[int, ...]) -> "Layout":
        # In a smaller image, one pixel is a large move.
        return cls(shape, is_image=True, can_shift=min(shape[:2]) >= 14)

    @property
    def shift_pixels(self) -> int:
        """How far training may move an image."""
        return round(min(self.shape[:2]) / 20) if self.can_shift else 0
