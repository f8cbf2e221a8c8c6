"""Keeps XLA out of an export, because TF Serving refuses it by default.

Keras compiles some layers with it unasked, such as a grouped convolution.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from mcmu_tf.errors import InputError, cause_of

_MUST_COMPILE = "_XlaMustCompile"
_REMEDY = "Replace the layer that needs it, or keep the model with `save` instead of `export`."


def remove_xla(graph: tf.compat.v1.GraphDef) -> bool:
    """Makes the graph's functions run as plain ops, and says whether any was compiled."""
    functions = graph.library.function
    nodes = [*graph.node, *(node for function in functions for node in function.node_def)]
    for node in nodes:
        if node.op.startswith("Xla"):
            raise InputError(f"The model's op {node.op} needs XLA, which a server lacks. {_REMEDY}")
    compiled = [
        each
        for each in (*functions, *nodes)
        if _MUST_COMPILE in each.attr and each.attr[_MUST_COMPILE].b
    ]
    for each in compiled:
        del each.attr[_MUST_COMPILE]
    return bool(compiled)


def check_runs(folder: Path, signature: str, request: Mapping[str, np.ndarray]) -> None:
    """In a session on the CPU, as a server would run it."""
    on_cpu = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    with tf.compat.v1.Session(graph=tf.Graph(), config=on_cpu) as session:
        loaded = tf.compat.v1.saved_model.load(session, ["serve"], str(folder))
        definition = loaded.signature_def[signature]
        feeds = {definition.inputs[name].name: value for name, value in request.items()}
        try:
            session.run([output.name for output in definition.outputs.values()], feeds)
        except tf.errors.OpError as error:
            raise InputError(
                f"The model does not run without XLA, which a server lacks: {cause_of(error)}. "
                + _REMEDY
            ) from None
