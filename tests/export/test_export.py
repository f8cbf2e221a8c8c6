import json
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
import zipfile
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from conftest import EXAMPLES, QUICK, THETA, blobs, photographs, topics
from PIL import Image
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from mcmu_tf import InputError, MCMUClassifier
from mcmu_tf.encoders.image_layers import FitImages
from mcmu_tf.export import versions
from mcmu_tf.export.decoding import decode_images
from mcmu_tf.export.without_xla import remove_xla
from mcmu_tf.io.folders import open_folder

needs_the_cpp_library = pytest.mark.skipif(sys.platform != "linux", reason="loads a .so file")


def meta_graph(version):
    return SavedModel.FromString((version / "saved_model.pb").read_bytes()).meta_graphs[0]


def served_by_cpp(version, inputs, name="serving_default"):
    signature = meta_graph(version).signature_def[name]
    assert set(signature.inputs) == set(inputs)
    request, result = version.parent / "request.npz", version.parent / "result.npy"
    np.savez(request, **{signature.inputs[name].name: value for name, value in inputs.items()})
    output = signature.outputs["probabilities"]
    arguments = [version, request, output.name, str(output.tensor_shape.dim[1].size), result]
    subprocess.run(
        [sys.executable, Path(__file__).with_name("cpp_loader.py"), *arguments], check=True
    )
    return np.load(result)


def raw_columns(frame):
    return {
        name: cells.to_numpy(np.float32)
        if cells.dtype.kind in "if"
        else np.array(cells.fillna(""), str)
        for name, cells in frame.items()
    }


@needs_the_cpp_library
def test_a_table_model_takes_raw_columns_in_the_cpp_loader(table_classifier, tmp_path):
    rows = pd.read_csv(EXAMPLES / "new.csv").drop(columns=["id", "tenure"])
    rows.loc[0, ["home", "moved_in"]] = None
    rows.loc[1:2, "home"] = ["houseboat", " FLAT"]
    served = served_by_cpp(table_classifier.export(tmp_path), raw_columns(rows))
    np.testing.assert_allclose(served, table_classifier.predict_proba(rows), atol=1e-5)


@needs_the_cpp_library
def test_the_second_signature_takes_a_set(table_classifier, tmp_path):
    rows = pd.read_csv(EXAMPLES / "rows.csv", dtype={"area": str}).drop(columns="id")[::200]
    expected = table_classifier.predict_proba(rows, set_ids="area")
    expected[0] = table_classifier.predict_proba(rows[:1])
    inputs, version = raw_columns(rows.drop(columns="area")), table_classifier.export(tmp_path)
    sets = np.array(["", f" {rows.area.iloc[1]}", *rows.area[2:]])
    served = served_by_cpp(version, inputs | {"set": sets}, "with_set")
    np.testing.assert_allclose(served, expected, atol=1e-5)
    loaded = tf.saved_model.load(version)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Unknown set.*nowhere"):
        loaded.signatures["with_set"](**inputs, set=["nowhere"] * len(rows))


@needs_the_cpp_library
def test_bins_and_large_codes_work_in_the_cpp_loader(tmp_path):
    classifier = MCMUClassifier.load(Path(__file__).parents[1] / "formats/2-array.keras")
    rows = np.c_[4_000_000_000 + np.arange(4), np.arange(4) / 2]
    served = served_by_cpp(classifier.export(tmp_path), {"inputs": rows})
    np.testing.assert_allclose(served, classifier.predict_proba(rows), atol=1e-5)


@needs_the_cpp_library
def test_columns_keep_their_odd_names(tmp_path):
    x, sets, _ = blobs(dims=8)
    names = ["Age (years)", "km/h", "km-h", "größe", "self", "class", "2024", "inputs"]
    rows = pd.DataFrame(x, columns=names)
    classifier = MCMUClassifier(**QUICK).fit(rows, sets, THETA)
    served = served_by_cpp(classifier.export(tmp_path), raw_columns(rows))
    np.testing.assert_allclose(served, MCMUClassifier.load(tmp_path).predict_proba(rows), atol=1e-5)


@needs_the_cpp_library
@pytest.mark.parametrize("index", [0, 1, 2], ids=["rgb", "grey", "rgba"])
def test_an_image_model_takes_pixels_as_stored(image_classifier, image_files, tmp_path, index):
    path = sorted((image_files[0] / "007").iterdir())[index]
    pixels = np.atleast_3d(Image.open(path))[None]
    served = served_by_cpp(image_classifier.export(tmp_path), {"inputs": pixels})
    np.testing.assert_allclose(
        served[0], image_classifier.predict_proba(image_files[0])[index], atol=1e-5
    )


@needs_the_cpp_library
@pytest.mark.parametrize("is_pretrained", [False, True], ids=["n_grams", "pretrained"])
def test_a_text_model_is_served_and_holds_no_text(
    is_pretrained, text_classifier, tiny_bert, tmp_path
):
    (rows, sets, _), classifier = topics(), text_classifier
    rows = rows[["review", "shop"]]
    if is_pretrained:
        folder = shutil.copytree(tiny_bert, tmp_path / "encoder")
        classifier = MCMUClassifier(**QUICK, encoder=folder).fit(rows, sets, THETA)
        shutil.rmtree(folder)
    rows.loc[:3, "review"] = [None, "goal " * 5000, "银行 спасибо 👍", "Café TEAMS"]
    version = classifier.export(tmp_path / "model")
    served = served_by_cpp(version, raw_columns(rows[:50]))
    expected = MCMUClassifier.load(version).predict_proba(rows)[:50]
    # Only a server keeps a pretrained encoder in float32.
    np.testing.assert_allclose(served, expected, atol=0.05 if is_pretrained else 1e-5)
    stored = sum(file.stat().st_size for file in (version / "variables").iterdir())
    assert stored < 1.2 * (version / "model.keras").stat().st_size
    with zipfile.ZipFile(version / "model.keras") as archive:
        contents = [archive.read(name) for name in archive.namelist()]
    contents += [file.read_bytes() for file in version.rglob("*") if file.is_file()]
    assert not any(word in each for each in contents for word in (b"drizzle", b"ticket17"))


@needs_the_cpp_library
def test_image_files_of_mixed_sizes_work_in_the_cpp_loader(photo_classifier, tmp_path):
    (tmp_path / "files").mkdir()
    paths = [tmp_path / "files" / name for name in ("a.jpg", "b.png", "c.png")]
    for side, (path, pixels) in enumerate(zip(paths, photographs()[0], strict=False), 1):
        Image.fromarray(pixels).resize((20 * side, 50)).save(path)
    files = {"images": np.array([path.read_bytes() for path in paths])}
    served = served_by_cpp(photo_classifier.export(tmp_path / "model"), files, "image_files")
    np.testing.assert_allclose(
        served, photo_classifier.predict_proba(tmp_path / "files"), atol=0.05
    )


def test_a_server_names_the_formats_that_it_accepts(image_classifier, tmp_path):
    saved = tf.saved_model.load(image_classifier.export(tmp_path / "model"))
    serve, paths = saved.signatures["image_files"], [tmp_path / "a.png", tmp_path / "a.webp"]
    for path in paths:
        Image.new("RGB", (9, 9)).save(path)
    png, webp = (path.read_bytes() for path in paths)
    assert len(serve(images=tf.constant([png]))["class_id"]) == 1
    for other in (webp, b"", b"a.jpg"):
        with pytest.raises(tf.errors.InvalidArgumentError, match="Only JPEG and PNG"):
            serve(images=tf.constant([png, other]))


def test_a_server_decodes_files_as_training_does(tmp_path):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 14, 4), np.uint8))
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112], exif.endian = orientation, "<>"[orientation % 2]
        image.convert("RGB").save(tmp_path / f"{orientation}.jpg", exif=exif)
    for mode in ("RGBA", "LA", "L", "P", "1"):
        image.convert(mode).save(tmp_path / f"{mode}.png")
    for mode in ("L", "CMYK"):
        image.convert(mode).save(tmp_path / f"{mode}.jpg")
    folder, fit = open_folder(tmp_path), FitImages((10, 12, 3))
    files = tf.constant([folder.contents(index) for index in range(len(folder))])
    np.testing.assert_allclose(np.int32(decode_images(files, fit)), fit.read(folder), atol=1)


def test_a_version_is_a_plain_graph_with_named_outputs(array_classifier, tmp_path):
    version, x = array_classifier.export(tmp_path), blobs()[0]
    outputs = tf.saved_model.load(version).signatures["serving_default"](inputs=x)
    np.testing.assert_allclose(
        outputs["probabilities"], array_classifier.predict_proba(x), atol=1e-5
    )
    np.testing.assert_array_equal(outputs["class_id"], array_classifier.predict(x))
    np.testing.assert_array_equal(outputs["class_name"].numpy().astype(int), outputs["class_id"])
    functions = meta_graph(version).graph_def.library.function
    assert not any(function.attr["_XlaMustCompile"].b for function in functions)


@pytest.mark.parametrize("fixture", ["table_classifier", "image_classifier"])
def test_the_warm_up_requests_are_synthetic_and_run(fixture, request, tmp_path):
    version = request.getfixturevalue(fixture).export(tmp_path)
    records = tf.data.TFRecordDataset(str(version / "assets.extra/tf_serving_warmup_requests"))
    requests = [PredictionLog.FromString(r.numpy()).predict_log.request for r in records]
    assert [each.model_spec.signature_name for each in requests] == ["serving_default", "with_set"]
    loaded = tf.saved_model.load(version)
    for each in requests:
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in each.inputs.items()}
        assert not any(any(value.ravel()) for value in inputs.values())
        outputs = loaded.signatures[each.model_spec.signature_name](**inputs)
        assert np.sum(outputs["probabilities"]) == pytest.approx(1, abs=1e-5)


def test_a_grouped_convolution_is_exported_without_xla(tmp_path):
    layers = [keras.layers.Conv2D(4, 3, groups=2), keras.layers.Flatten(), keras.layers.Dense(2)]
    x = np.random.default_rng(0).normal(size=(64, 8, 8, 2)).astype(np.float32)
    classifier = MCMUClassifier(method="ccm", model=keras.Sequential(layers), epochs=1, folds=0)
    classifier.fit(x, np.arange(64) % 2, [[1, 9], [9, 1]], sets_are_drawn=True)
    version = classifier.export(tmp_path)
    assert not remove_xla(meta_graph(version).graph_def)
    served = tf.saved_model.load(version).signatures["serving_default"](inputs=x)["probabilities"]
    np.testing.assert_allclose(served, classifier.predict_proba(x), atol=1e-5)


def test_xla_is_found_in_a_graph():
    compiled = tf.function(tf.exp, jit_compile=True)
    graph = tf.function(lambda: compiled(1.0)).get_concrete_function().graph.as_graph_def()
    assert remove_xla(graph) and not remove_xla(graph)
    graph.node.add(op="XlaConvV2")
    with pytest.raises(InputError, match="XlaConvV2 needs XLA"):
        remove_xla(graph)


def test_versions_count_up_and_appear_only_when_whole(tmp_path):
    (tmp_path / "9").mkdir()
    with versions.new_version(tmp_path) as slow:
        with versions.new_version(tmp_path) as quick:
            (quick.folder / "file").touch()
            assert versions.latest_version(tmp_path).name == "9"
        (slow.folder / "file").touch()
    assert (quick.folder.name, slow.folder.name) == ("10", "11")
    with pytest.raises(InputError, match="No space left"), versions.new_version(tmp_path):
        raise OSError(28, "No space left on device")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["10", "11", "9"]


@pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="needs TF Serving")
def test_rest(table_classifier, tmp_path):
    table_classifier.export(tmp_path)
    with socket.socket() as rest, socket.socket() as grpc:
        for each in (rest, grpc):
            each.bind(("127.0.0.1", 0))
        rest_port, grpc_port = rest.getsockname()[1], grpc.getsockname()[1]
    row = {"age": 61, "income": np.nan, "home": "house", "has_car": "", "moved_in": "2009-05-01"}
    url = f"http://127.0.0.1:{rest_port}/v1/models/default:predict"
    flags = [f"--port={grpc_port}", f"--rest_api_port={rest_port}", f"--model_base_path={tmp_path}"]
    answer = None
    with subprocess.Popen(["tensorflow_model_server", *flags]) as server:
        try:
            for _ in range(60):
                try:
                    body = json.dumps({"instances": [row]}).encode()
                    answer = json.load(urllib.request.urlopen(url, body, timeout=10))
                    break
                except OSError:
                    time.sleep(0.5)
        finally:
            server.terminate()
    expected = table_classifier.predict_proba(pd.DataFrame([row]))[0]
    np.testing.assert_allclose(answer["predictions"][0]["probabilities"], expected, atol=1e-5)
