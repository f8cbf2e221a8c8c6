"""Writes a SavedModel for TF Serving: a plain graph from raw inputs to named outputs."""

import copy
import json
import keyword
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from mcmu_tf.encoders.base import ENCODER_LAYER
from mcmu_tf.encoders.table_layers import TableFields, input_name
from mcmu_tf.errors import cause_of

_SIGNATURE = "serving_default"


def write_saved_model(model: keras.Model, class_names: Sequence[str], folder: Path) -> None:
    inputs = _named_inputs(model)
    arguments = _argument_names(list(inputs))

    def serve(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        by_name = {spec.name: t for spec, t in zip(inputs.values(), tensors, strict=True)}
        probabilities = model(by_name if isinstance(model.input, dict) else tensors[0])
        class_id = tf.argmax(probabilities, axis=1)
        class_name = tf.gather(tf.constant(class_names), class_id)
        return {"probabilities": probabilities, "class_id": class_id, "class_name": class_name}

    archive = keras.export.ExportArchive()
    archive.track(model)
    specs = [tf.TensorSpec(t.shape, t.dtype, arguments[name]) for name, t in inputs.items()]
    archive.add_endpoint(_SIGNATURE, tf.autograph.experimental.do_not_convert(serve), specs)
    try:
        archive.write_out(str(folder), verbose=False)
        _restore_input_names(arguments, folder)
        (folder / "assets.extra").mkdir()
        with tf.io.TFRecordWriter(str(folder / "assets.extra/tf_serving_warmup_requests")) as file:
            file.write(_warm_up_request(inputs))
    except tf.errors.OpError as error:
        raise OSError(cause_of(error)) from None


def write_metrics(metrics: Mapping[str, Any], folder: Path) -> None:
    (folder / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n", encoding="utf-8")


def _named_inputs(model: keras.Model) -> dict[str, keras.KerasTensor]:
    """The model's inputs, by the names that a request uses."""
    encoder = model.get_layer(ENCODER_LAYER)
    if isinstance(encoder, TableFields):
        return {column.name: model.input[input_name(column)] for column in encoder.columns}
    return {"inputs": model.inputs[0]}


def _argument_names(names: list[str]) -> dict[str, str]:
    """A distinct ASCII identifier for each name, because TensorFlow exports no other."""
    arguments: dict[str, str] = {}
    for name in names:
        argument = re.sub(r"[^A-Za-z0-9]", "_", name)
        argument = argument if argument[0].isalpha() else f"arg_{argument}"
        taken = {"self", *map(str.lower, arguments.values())}
        while keyword.iskeyword(argument) or argument.lower() in taken:
            argument += "_"
        arguments[name] = argument
    return arguments


def _restore_input_names(arguments: Mapping[str, str], folder: Path) -> None:
    """Serving goes by the signature's keys, which may be any text: the columns' own names."""
    if all(name == argument for name, argument in arguments.items()):
        return
    path = folder / "saved_model.pb"
    saved = SavedModel.FromString(path.read_bytes())
    inputs = saved.meta_graphs[0].signature_def[_SIGNATURE].inputs
    tensors = {name: copy.deepcopy(inputs[argument]) for name, argument in arguments.items()}
    inputs.clear()
    for name, tensor in tensors.items():
        inputs[name].CopyFrom(tensor)
    path.write_bytes(saved.SerializeToString())
    (folder / "fingerprint.pb").unlink(missing_ok=True)  # optional, and no longer true


def _warm_up_request(inputs: Mapping[str, keras.KerasTensor]) -> bytes:
    """A serialised `PredictionLog` of one all-zero example, which gives no user's row away.

    It is spelled out here because the package with Serving's messages pins TensorFlow's version.
    """
    request = _field(1, _field(3, _SIGNATURE.encode()))  # model_spec.signature_name
    for name, spec in inputs.items():
        shape = [1, *(size or 3 for size in spec.shape[1:])]  # 3 suits a side, and the channels
        tensor = tf.make_tensor_proto(tf.zeros(shape, spec.dtype).numpy()).SerializeToString()
        request += _field(2, _field(1, name.encode()) + _field(2, tensor))  # inputs[name]
    return _field(6, _field(1, request))  # predict_log.request


def _field(number: int, payload: bytes) -> bytes:
    """A length-delimited protocol buffer field."""
    header, length = [number << 3 | 2], len(payload)
    while length > 0x7F:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length]) + payload
