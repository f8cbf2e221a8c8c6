"""Writes a SavedModel for TF Serving: a plain graph from raw inputs to named outputs."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from mcmu_tf.errors import InputError
from mcmu_tf.models.preprocessing import ENCODER
from mcmu_tf.models.table_layers import TableEncoder, input_name

_SIGNATURE = "serving_default"


def write_saved_model(model: keras.Model, class_names: Sequence[str], folder: Path) -> None:
    specs = _input_specs(model)

    def serve(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        probabilities = model(inputs if isinstance(model.input, dict) else inputs["inputs"])
        class_id = tf.argmax(probabilities, axis=1)
        class_name = tf.gather(tf.constant(class_names), class_id)
        return {"probabilities": probabilities, "class_id": class_id, "class_name": class_name}

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(_SIGNATURE, tf.autograph.experimental.do_not_convert(serve), [specs])
    try:
        archive.write_out(str(folder), verbose=False)
    except tf.errors.OpError as error:
        raise InputError(f"Cannot write the SavedModel: {error.message}.") from None
    (folder / "assets.extra").mkdir()
    with tf.io.TFRecordWriter(str(folder / "assets.extra/tf_serving_warmup_requests")) as file:
        file.write(_warm_up_request(list(specs.values())))


def write_metrics(metrics: Mapping[str, Any], folder: Path) -> None:
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n", encoding="utf-8")


def _input_specs(model: keras.Model) -> dict[str, tf.TensorSpec]:
    """By the model's name for each input. A spec bears the name that a request uses."""
    encoder = model.get_layer(ENCODER)
    columns = encoder.columns if isinstance(encoder, TableEncoder) else ()
    names = {input_name(column): column.name for column in columns}
    return {
        tensor.name: tf.TensorSpec(tensor.shape, tensor.dtype, names.get(tensor.name, "inputs"))
        for tensor in model.inputs
    }


def _warm_up_request(specs: Sequence[tf.TensorSpec]) -> bytes:
    """A serialised `PredictionLog` of one all-zero example, which gives no user's row away.

    It is spelled out here because the package with Serving's messages pins TensorFlow's version.
    """
    request = _field(1, _field(3, _SIGNATURE.encode()))  # model_spec.signature_name
    for spec in specs:
        shape = [1, *(size or 3 for size in spec.shape[1:])]  # 3 suits a side, and the channels
        tensor = tf.make_tensor_proto(tf.zeros(shape, spec.dtype).numpy()).SerializeToString()
        request += _field(2, _field(1, spec.name.encode()) + _field(2, tensor))  # inputs[name]
    return _field(6, _field(1, request))  # predict_log.request


def _field(number: int, payload: bytes) -> bytes:
    """A length-delimited protocol buffer field."""
    header, length = [number << 3 | 2], len(payload)
    while length > 0x7F:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length]) + payload
