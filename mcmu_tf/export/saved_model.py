"""Writes a SavedModel for TF Serving: a plain graph from raw inputs to named outputs."""

import copy
import itertools
import json
import keyword
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from mcmu_tf.encoders.base import ENCODER_LAYER
from mcmu_tf.encoders.image import has_image_shape
from mcmu_tf.encoders.image_layers import FitImages
from mcmu_tf.encoders.pretrained.images import ImageEmbedder
from mcmu_tf.encoders.table_layers import TableFields, input_name
from mcmu_tf.errors import cause_of
from mcmu_tf.estimation.fitted import FittedModel
from mcmu_tf.export.decoding import decode_images
from mcmu_tf.export.set_lookup import SetLookup
from mcmu_tf.export.without_xla import check_runs, remove_xla
from mcmu_tf.networks.head import HEAD

_DEFAULT = "serving_default"
_STRINGS = tf.TensorSpec([None], tf.string)


class _Signature(NamedTuple):
    inputs: Mapping[str, Any]  # each has a shape and a dtype, under the name that a request uses
    logits: Callable[..., tf.Tensor]  # of those inputs, in order


def write_saved_model(fitted: FittedModel, folder: Path) -> None:
    signatures, archive = _signatures(fitted), keras.export.ExportArchive()
    # This finds any lookup tables. Tracking the model itself would store each weight twice.
    archive.track(tf.train.Checkpoint(model=fitted.model))
    for name, (inputs, logits) in signatures.items():
        arguments = _argument_names(list(inputs))
        specs = [tf.TensorSpec(t.shape, t.dtype, arguments[key]) for key, t in inputs.items()]
        archive.add_endpoint(name, _with_outputs(logits, fitted.priors.class_names), specs)
    try:
        archive.write_out(str(folder), verbose=False)
        _finish_graph(signatures, folder)
        (folder / "assets.extra").mkdir()
        with tf.io.TFRecordWriter(str(folder / "assets.extra/tf_serving_warmup_requests")) as file:
            for name in (_DEFAULT, "with_set"):
                file.write(_warm_up_request(name, signatures[name].inputs))
    except tf.errors.OpError as error:
        raise OSError(cause_of(error)) from None


def _signatures(fitted: FittedModel) -> dict[str, _Signature]:
    model, inputs = fitted.model, _named_inputs(fitted.model)

    @tf.function(autograph=False)  # so that it is traced once for all the signatures
    def logits(*tensors: tf.Tensor) -> tf.Tensor:
        by_name = {spec.name: t for spec, t in zip(inputs.values(), tensors, strict=True)}
        raw = by_name if isinstance(model.input, dict) else tensors[0]
        return model.get_layer(HEAD)(model.get_layer(ENCODER_LAYER)(raw))

    places = {name: index for index, name in enumerate(fitted.priors.set_names)}
    other_names = fitted.sets.naming.other_names if fitted.sets else {}
    offsets_of = SetLookup(other_names | places, fitted.set_offsets)
    key = next(name for n in itertools.count() if (name := "set" + n * "_") not in inputs)

    def with_set(plain: _Signature) -> _Signature:
        return _Signature(
            {**plain.inputs, key: _STRINGS},
            lambda *tensors: plain.logits(*tensors[:-1]) + offsets_of(tensors[-1]),
        )

    default = _Signature(inputs, logits)
    signatures = {_DEFAULT: default, "with_set": with_set(default)}
    if fit := _image_fitter(model):
        files = _Signature({"images": _STRINGS}, lambda files: logits(decode_images(files, fit)))
        signatures |= {"image_files": files, "image_files_with_set": with_set(files)}
    return signatures


def _image_fitter(model: keras.Model) -> FitImages | None:
    """The layer that gives any image the model's shape, if the model takes pixels as bytes."""
    encoder, first = model.get_layer(ENCODER_LAYER), model.inputs[0]
    if isinstance(encoder, ImageEmbedder):
        return encoder.fit
    if isinstance(encoder, FitImages):
        return encoder
    shape = first.shape[1:]
    is_of_images = (
        first.dtype == "uint8" and has_image_shape(shape) and shape[2:] in [(), (1,), (3,)]
    )
    return FitImages(shape) if is_of_images else None


def _with_outputs(logits: Callable[..., tf.Tensor], class_names: Sequence[str]) -> Callable:
    @tf.autograph.experimental.do_not_convert
    def serve(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        probabilities = tf.nn.softmax(logits(*tensors))
        class_id = tf.argmax(probabilities, axis=1)
        class_name = tf.gather(tf.constant(class_names), class_id)
        return {"probabilities": probabilities, "class_id": class_id, "class_name": class_name}

    return serve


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


def _finish_graph(signatures: Mapping[str, _Signature], folder: Path) -> None:
    path = folder / "saved_model.pb"
    saved = SavedModel.FromString(path.read_bytes())
    was_compiled = remove_xla(saved.meta_graphs[0].graph_def)
    if _restore_input_names(signatures, saved.meta_graphs[0].signature_def) or was_compiled:
        path.write_bytes(saved.SerializeToString())
        (folder / "fingerprint.pb").unlink(missing_ok=True)  # optional, and no longer true
    if was_compiled:
        check_runs(folder, _DEFAULT, _zeros(signatures[_DEFAULT].inputs))


def _restore_input_names(signatures: Mapping[str, _Signature], definitions: Any) -> bool:
    """Serving goes by a signature's keys, which may be any text: the columns' own names."""
    renamed = {name: _argument_names(list(each.inputs)) for name, each in signatures.items()}
    if all(list(arguments) == list(arguments.values()) for arguments in renamed.values()):
        return False
    for signature, arguments in renamed.items():
        inputs = definitions[signature].inputs
        tensors = {name: copy.deepcopy(inputs[argument]) for name, argument in arguments.items()}
        inputs.clear()
        for name, tensor in tensors.items():
            inputs[name].CopyFrom(tensor)
    return True


def _zeros(inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """One example that gives no user's row away. An open size is 3, which suits channels too."""
    return {
        name: tf.zeros([1, *(size or 3 for size in spec.shape[1:])], spec.dtype).numpy()
        for name, spec in inputs.items()
    }


def _warm_up_request(signature: str, inputs: Mapping[str, Any]) -> bytes:
    """A serialised `PredictionLog` of one all-zero example.

    It is spelled out here because the package with Serving's messages trails TensorFlow's releases.
    """
    request = _field(1, _field(3, signature.encode()))  # model_spec.signature_name
    for name, value in _zeros(inputs).items():
        tensor = tf.make_tensor_proto(value).SerializeToString()
        request += _field(2, _field(1, name.encode()) + _field(2, tensor))  # inputs[name]
    return _field(6, _field(1, request))  # predict_log.request


def _field(number: int, payload: bytes) -> bytes:
    """A length-delimited protocol buffer field."""
    header, length = [number << 3 | 2], len(payload)
    while length > 0x7F:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length]) + payload
