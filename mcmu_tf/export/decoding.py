"""Decodes image files in the graph, as `io/images.py` does for training."""

import numpy as np
import tensorflow as tf

from mcmu_tf.encoders.image_layers import FitImages

_FIRST_BYTES = (b"\xff\xd8\xff", b"\x89PN")  # of JPEG and of PNG
_OTHER_FORMAT = "Only JPEG and PNG files are accepted in `images`. Convert other formats first."
_EXIF_BYTES = 2**17  # in which to look
# The EXIF entry for the orientation, up to its value, in the two byte orders.
_ENTRIES = (b"\x01\x12\x00\x03\x00\x00\x00\x01\x00", b"\x12\x01\x03\x00\x01\x00\x00\x00")


def decode_images(files: tf.Tensor, fit: FitImages) -> tf.Tensor:
    """The contents of JPEG or PNG files, of any sizes → one batch of pixels."""

    def decode(file: tf.Tensor) -> tf.Tensor:
        is_accepted = tf.reduce_any(tf.strings.substr(file, 0, 3) == tf.constant(_FIRST_BYTES))
        with tf.control_dependencies([tf.Assert(is_accepted, [_OTHER_FORMAT])]):
            # This op reads PNG too, and is the only one that can round JPEG as Pillow does.
            pixels = tf.io.decode_jpeg(file, dct_method="INTEGER_ACCURATE")
        return fit.call(_upright(pixels, _orientation(file))[None])[0]

    return tf.map_fn(decode, files, fn_output_signature=tf.TensorSpec(fit.shape, tf.uint8))


def _orientation(file: tf.Tensor) -> tf.Tensor:
    """A camera stores a photograph as its sensor lay, with a number from 1 to 8 for the way up."""
    head = tf.io.decode_raw(file, tf.uint8, fixed_length=_EXIF_BYTES)
    starts = tf.cast(tf.where(head[:-16] == 0x12)[:, 0], tf.int32)  # a byte that both entries hold
    found = []
    for entry in _ENTRIES:
        places = tf.maximum(starts[:, None] - entry.index(0x12), 0) + tf.range(len(entry) + 1)
        windows = tf.gather(head, places)
        is_entry = tf.reduce_all(windows[:, :-1] == np.frombuffer(entry, np.uint8), axis=1)
        found.append(tf.cast(windows[:, -1], tf.int32)[is_entry])
    return tf.concat([*found, [1]], axis=0)[0]


def _upright(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    def is_among(*numbers: int) -> tf.Tensor:
        return tf.reduce_any(orientation == tf.constant(numbers))

    pixels = tf.transpose(pixels, tf.where(is_among(5, 6, 7, 8), [1, 0, 2], [0, 1, 2]))
    flipped = tf.where(tf.stack([is_among(3, 4, 7, 8), is_among(2, 3, 6, 7)]))[:, 0]
    return tf.ensure_shape(tf.reverse(pixels, flipped), [None, None, None])
