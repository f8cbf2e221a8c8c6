"""What a folder of examples holds: images, or the Parquet files of one table."""

import os
from pathlib import Path

from mcmu_tf.errors import InputError
from mcmu_tf.io.images import FORMATS, ImageFolder, is_image
from mcmu_tf.io.tables.shards import Shards, is_shard


def open_folder(folder: str | os.PathLike[str]) -> ImageFolder | Shards:
    """Lists the files once, in order. A Parquet file among images only describes them."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.")

    files = sorted(
        Path(parent, name).relative_to(folder)
        for parent, _, names in os.walk(folder, onerror=refuse, followlinks=True)
        for name in names
    )
    if images := list(filter(is_image, files)):
        return ImageFolder(str(folder), images, len(files) - len(images))
    if shards := list(filter(is_shard, files)):
        return Shards(Path(folder), shards)
    raise InputError(f"{folder} holds no images ({', '.join(FORMATS)}) and no Parquet files.")
