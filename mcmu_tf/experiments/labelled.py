"""Labelled data sets to draw sets from: the digits, TensorFlow Datasets, and `.npz` files."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from mcmu_tf.errors import InputError, UnavailableError, quoted
from mcmu_tf.io.arrays import as_arrays, read_npz

_NPZ_KEYS = ("x_train", "y_train", "x_test", "y_test")
_WAIT_SECONDS = 5


@dataclasses.dataclass(frozen=True)
class LabelledData:
    """Labels are indices into `class_names`."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    class_names: list[str]

    def without_its_test_split(self) -> "LabelledData":
        """A part of the training examples takes that split's place."""
        x_train, y_train, x_test, y_test = _split(self.x_train, self.y_train)
        return LabelledData(x_train, y_train, x_test, y_test, self.class_names)


def load_labelled(name: str, resize: Callable[[tf.Tensor], tf.Tensor]) -> LabelledData:
    """Loads "digits", a path that ends in .npz, or a TFDS name.

    `resize` brings one image to a fixed shape, for a data set whose images vary.
    """
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        return _indexed(name, *_split(digits.images.astype(np.uint8), digits.target))
    if name.lower().endswith(".npz"):
        arrays = read_npz(name)
        if missing := [key for key in _NPZ_KEYS if key not in arrays]:
            raise InputError(f"{name} lacks the arrays {quoted(missing)}. Add them, or use --data.")
        return _indexed(name, *(arrays[key] for key in _NPZ_KEYS))
    return _from_tfds(name, resize)


def _split(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
    """Sets a fifth aside for testing, the same whatever the run's seed."""
    test, train = np.split(np.random.default_rng(0).permutation(len(y)), [round(len(y) / 5)])
    return x[train], y[train], x[test], y[test]


def _indexed(source: str, *arrays: np.ndarray, names: list[str] | None = None) -> LabelledData:
    x_train, y_train, x_test, y_test = arrays
    x_train, x_test = as_arrays(x_train, source).x, as_arrays(x_test, source).x
    if (y_train.size, y_test.size) != (len(x_train), len(x_test)):
        raise InputError(f"{source} must have one label for each example, not one-hot rows.")
    if x_train.shape[1:] != x_test.shape[1:]:
        raise InputError(f"{source} must have training and test examples of the same shape.")
    classes, y_train = np.unique(y_train.ravel(), return_inverse=True)
    if not 2 <= len(classes) <= np.sqrt(len(y_train)) * 10:
        raise InputError(f"{source} has {len(classes):,} different labels. Expected classes.")
    if len(unseen := np.setdiff1d(y_test, classes)):
        raise InputError(f"{source} has test labels that no training row has: {quoted(unseen)}.")
    class_names = [names[label] for label in classes] if names else classes.astype(str).tolist()
    y_test = np.searchsorted(classes, y_test.ravel())
    return LabelledData(x_train, y_train, x_test, y_test, class_names)


def _from_tfds(name: str, resize: Callable[[tf.Tensor], tf.Tensor]) -> LabelledData:
    import tensorflow_datasets as tfds

    try:
        builder = tfds.builder(name, try_gcs=False)
    except (tfds.core.DatasetNotFoundError, ValueError, TypeError):
        raise InputError(
            f"Unknown data set {name!r}. Use 'digits', a TensorFlow Datasets name such as "
            "'mnist', or the path of an .npz file."
        ) from None
    features = builder.info.features
    image, label = builder.info.supervised_keys or ("image", "label")
    if not (
        {image, label} <= set(features.keys())
        and isinstance(features[image], tfds.features.Image)
        and isinstance(features[label], tfds.features.ClassLabel)
    ):
        raise InputError(f"The data set {name!r} does not pair an image with a class label.")
    if not builder.is_prepared():
        _download(builder)

    def read(split: str) -> tuple[np.ndarray, np.ndarray]:
        fixed = resize if None in features[image].shape else tf.identity
        pairs = builder.as_dataset(split).map(lambda row: (fixed(row[image]), row[label]))
        x, y = map(np.concatenate, zip(*pairs.batch(4096).as_numpy_iterator(), strict=True))
        return x[y >= 0], y[y >= 0]  # a withheld label is -1

    splits = builder.info.splits
    train = "train" if "train" in splits else next(iter(splits))
    others = (read(s) for s in ("test", "validation") if s in splits and s != train)
    test = next((pair for pair in others if len(pair[1])), None)
    arrays = (*read(train), *test) if test else _split(*read(train))
    names = features[label].names
    return _indexed(name, *arrays, names=names if len(set(names)) == len(names) else None)


def _download(builder: Any) -> None:
    import requests
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.download import downloader

    # TFDS sets no time-out, and by default retries for minutes.
    usual_retries, downloader.MAX_RETRIES = downloader.MAX_RETRIES, 3
    try:
        for url in [url for url in builder.url_infos or () if url.startswith("http")][:1]:
            requests.head(url, timeout=_WAIT_SECONDS)
        config = tfds.download.DownloadConfig(try_download_gcs=False)
        builder.download_and_prepare(download_config=config)
    except Exception as error:  # each data set's own code runs here, and may raise anything
        raise UnavailableError(
            f"Could not download {builder.name!r} ({type(error).__name__}: {str(error)[:150]}). "
            "To work offline, use --dataset=digits, or --dataset=FILE.npz with the arrays "
            f"{quoted(_NPZ_KEYS)}, or set TFDS_DATA_DIR to a folder prepared on another machine."
        ) from None
    finally:
        downloader.MAX_RETRIES = usual_retries
