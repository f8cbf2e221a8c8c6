import gc
import os
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import pandas as pd
import pytest
import tiny_encoders
from PIL import Image

from mcmu_tf import MCMUClassifier
from mcmu_tf.options import Options
from mcmu_tf.storage.feature_cache import FOLDER_VARIABLE
from mcmu_tf.workflow.prepare import read_problem
from mcmu_tf.workflow.user_data import UserData

gc.set_threshold(100_000)  # tracing makes many objects, and collecting them is slow

EXAMPLES = Path(__file__).parent.parent / "examples"
THETA = np.array([[0.7, 0.2, 0.1], [0.1, 0.9, 0.0], [0.2, 0.1, 0.7], [0.4, 0.3, 0.3]])
QUICK = {"model": "linear", "folds": 1, "epochs": 30}


def blobs(theta=THETA, per_set=150, seed=0, spread=1.0, dims=5):
    """(x, set ids, labels) in which a class looks the same in every set."""
    rng = np.random.default_rng(seed)
    set_ids = rng.permutation(np.repeat(np.arange(len(theta)), per_set))
    labels = (rng.random((len(set_ids), 1)) > theta[set_ids].cumsum(axis=1)[:, :-1]).sum(axis=1)
    x = 4 * np.eye(theta.shape[1], dims)[labels] + rng.normal(0, spread, (len(labels), dims))
    return x.astype(np.float32), set_ids, labels


def topics(words=("goal match team", "bank shares profit", "rain drizzle wind"), **sizes):
    """(a table with a column of text, set ids, labels). Each class has words of its own."""
    x, set_ids, labels = blobs(**sizes)
    rng = np.random.default_rng(sizes.get("seed", 0))
    reviews = [
        " ".join(
            [*rng.choice(words[label].split(), 3), *rng.choice(list("abcdef"), 3), f"ticket{n}"]
        )
        for n, label in enumerate(labels)
    ]
    shops, weights = np.where(x[:, 4] > 0, "north", "south"), rng.uniform(1, 2, len(x))
    table = {"review": reviews, "shop": shops, "weight": weights, "area": set_ids}
    return pd.DataFrame(table), set_ids, labels


def photographs():
    """(smooth colour images, set ids, labels). Each class is bright in a channel of its own."""
    x, set_ids, labels = blobs()
    slope = np.add.outer(np.arange(32), np.arange(32))[..., None]
    return np.uint8((60 + 20 * x[:, None, None, :3] + slope).clip(0, 255)), set_ids, labels


def problem_of(x, set_ids, priors, **options):
    return read_problem(UserData(x, set_ids, priors), Options(**options))[0]


@pytest.fixture(scope="session")
def table_classifier():
    return MCMUClassifier(**QUICK).fit(EXAMPLES / "rows.csv", "area", EXAMPLES / "priors.csv")


@pytest.fixture(scope="session")
def array_classifier():
    x, set_ids, _ = blobs()
    return MCMUClassifier(**QUICK).fit(x, set_ids, THETA)


@pytest.fixture(scope="session")
def image_files(tmp_path_factory):
    """A folder of dark and light images in many sizes, formats and modes, and its priors."""
    root, rng = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    kinds = [("RGB", "png"), ("L", "JPG"), ("RGBA", "png"), ("P", "gif"), ("CMYK", "tiff")]
    for name, dark in {"007": 32, "NA": 8, "mixed": 20}.items():
        (root / "sets" / name).mkdir(parents=True)
        for index in range(40):
            shade, (mode, suffix) = "dark" if index < dark else "light", kinds[index % 5]
            pixels = rng.integers(0, 100, (*rng.integers(14, 30, 2), 3)) + 150 * (shade == "light")
            image = Image.fromarray(pixels.astype(np.uint8)).convert(mode)
            image.save(root / "sets" / name / f"{index:02}-{shade}.{suffix}")
    (root / "sets/007/notes.txt").write_text("stray")
    (root / "sets/NA/._00.png").write_text("stray")
    (root / "priors.csv").write_text("batch,dark,light\nNA,20%,80%\n007,80%,20%\nmixed,50%,50%\n")
    return root / "sets", root / "priors.csv"


@pytest.fixture(scope="session")
def image_classifier(image_files):
    folder, priors = image_files
    return MCMUClassifier(epochs=10).fit(folder, priors=priors)


@pytest.fixture(scope="session", autouse=True)
def a_feature_cache_of_our_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(FOLDER_VARIABLE, str(tmp_path_factory.mktemp("features")))
        yield


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    return tiny_encoders.write_bert(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def tiny_dinov2(tmp_path_factory):
    return tiny_encoders.write_dinov2(tmp_path_factory.mktemp("dinov2"))


@pytest.fixture(scope="session")
def text_classifier():
    classifier = MCMUClassifier(**QUICK, encoder="none")
    return classifier.fit(topics()[0], "area", THETA, sample_weight="weight")


@pytest.fixture(scope="session")
def photo_classifier(tiny_dinov2):
    images, set_ids, _ = photographs()
    return MCMUClassifier(**QUICK, encoder=tiny_dinov2, image_size=32).fit(images, set_ids, THETA)
