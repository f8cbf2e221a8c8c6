"""A folder of images, with a subfolder for each set or label."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image, ImageOps

from mcmu_tf.errors import InputError

PATH_COLUMN = "path"

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_IMAGES_IN_A_CHUNK = 2048
_SUFFIXES = {suffix for suffix, kind in Image.registered_extensions().items() if kind in FORMATS}


@dataclasses.dataclass(frozen=True)
class ImageFolder:
    """Image files, in order of their paths below `source`. They are decoded on demand."""

    source: str
    paths: list[Path]
    skipped: int = 0
    to_come: int = 0  # images in the later chunks, if this is one

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def notes(self) -> list[str]:
        return [f"Skipped {self.skipped:,} stray file(s) in {self.source}."] if self.skipped else []

    def text(self, name: str) -> pl.Series:
        """Each image's path if `name` is "path"; for any other name, its subfolder."""
        if name == PATH_COLUMN:
            return pl.Series(name, [path.as_posix() for path in self.paths])
        return pl.Series(name, [path.parts[0] for path in self.grouped(strict=True).paths])

    def chunks(self) -> Iterator["ImageFolder"]:
        for start in range(0, len(self), _IMAGES_IN_A_CHUNK):
            paths = self.paths[start : start + _IMAGES_IN_A_CHUNK]
            yield dataclasses.replace(self, paths=paths, to_come=len(self) - start - len(paths))

    def grouped(self, *, strict: bool = False) -> "ImageFolder":
        """Just the images in subfolders. The others count as skipped, or if `strict`, as faults."""
        inside = [path for path in self.paths if len(path.parts) > 1]
        if not inside or (strict and len(inside) < len(self)):
            raise InputError(
                f"{self.source} has images that are in no subfolder. "
                "Move each into a subfolder named after its set or label."
            )
        skipped = self.skipped + len(self) - len(inside)
        return dataclasses.replace(self, paths=inside, skipped=skipped)

    def contents(self, index: int) -> bytes:
        path = Path(self.source, self.paths[index])
        try:
            return path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read the image {path}: {error.strerror}.") from None

    def pixels(self, index: int) -> np.ndarray:
        """Height × width × 3 bytes, or 4 with transparency, turned upright."""
        path = Path(self.source, self.paths[index])
        try:
            with Image.open(path, formats=FORMATS) as stored:
                image = ImageOps.exif_transpose(stored)
                if image.mode == "F":
                    raise ValueError("its floating-point pixels have no fixed range")
                if image.mode.startswith("I"):  # 16 bits, which `convert` would clip to white
                    image = Image.fromarray(np.uint8(np.asarray(image).clip(0, 65535) >> 8))
                return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(
                f"Cannot read the image {path}: {error}. Save it again as PNG, or remove it."
            ) from None


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not any(part[0] == "." for part in path.parts)
