"""Runs a SavedModel through the C++ loader that TF Serving uses, with no TensorFlow for Python.

Usage: cpp_loader.py SAVED_MODEL REQUEST.npz OUTPUT_TENSOR NUM_CLASSES RESULT.npy
The request's arrays are named after the graph's tensors.
"""

import ctypes
import importlib.util
import sys
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

DTYPES = {"f": 1, "u": 4, "U": 7, "S": 7}
DOUBLE = 2
STRING_BYTES = 24


class Port(ctypes.Structure):
    _fields_ = [("operation", c_void_p), ("index", c_int)]


home = Path(importlib.util.find_spec("tensorflow").origin).parent
ctypes.CDLL(str(home / "libtensorflow_framework.so.2"), ctypes.RTLD_GLOBAL)
library = ctypes.CDLL(str(home / "libtensorflow_cc.so.2"))


def call(name, *arguments):
    function = getattr(library, name)
    function.restype = c_void_p
    return c_void_p(function(*arguments))


def checked(name, *arguments):
    status = call("TF_NewStatus")
    result = call(name, *arguments, status)
    if library.TF_GetCode(status):
        sys.exit(ctypes.string_at(call("TF_Message", status)).decode())
    return result


def tensor(array):
    is_text = array.dtype.kind in "US"
    size = c_size_t(array.size * STRING_BYTES if is_text else array.nbytes)
    shape = (c_int64 * array.ndim)(*array.shape)
    dtype = DOUBLE if array.dtype == np.float64 else DTYPES[array.dtype.kind]
    result = call("TF_AllocateTensor", dtype, shape, array.ndim, size)
    data = call("TF_TensorData", result).value
    if not is_text:
        ctypes.memmove(data, array.tobytes(), array.nbytes)
    for index, text in enumerate(array.tolist() if is_text else ()):
        cell = c_void_p(data + index * STRING_BYTES)
        encoded = text.encode() if isinstance(text, str) else text
        call("TF_StringInit", cell)
        call("TF_StringCopy", cell, encoded, c_size_t(len(encoded)))
    return result


def port(graph, name):
    operation, index = name.split(":")
    return Port(call("TF_GraphOperationByName", graph, operation.encode()), int(index))


def main(folder, request, output, num_classes, result):
    graph, tags = call("TF_NewGraph"), (c_char_p * 1)(b"serve")
    loading = call("TF_NewSessionOptions"), None, folder.encode(), tags, 1, graph, None
    session = checked("TF_LoadSessionFromSavedModel", *loading)
    arrays, answer = dict(np.load(request)), c_void_p()
    ports = (Port * len(arrays))(*(port(graph, name) for name in arrays))
    feeds = ports, (c_void_p * len(arrays))(*map(tensor, arrays.values())), len(arrays)
    fetches = byref(port(graph, output)), byref(answer), 1
    checked("TF_SessionRun", session, None, *feeds, *fetches, None, 0, None)
    values = ctypes.cast(call("TF_TensorData", answer), POINTER(ctypes.c_float))
    shape = len(next(iter(arrays.values()))), int(num_classes)
    np.save(result, np.ctypeslib.as_array(values, shape))


if __name__ == "__main__":
    main(*sys.argv[1:])
