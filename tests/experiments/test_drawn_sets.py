import socket

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

from mcmu_tf import InputError
from mcmu_tf.experiments.labelled import load_labelled
from mcmu_tf.experiments.matrices import draw_sets, prior_matrix


@pytest.mark.parametrize("kind", ["symmetric", "asymmetric", "random"])
@pytest.mark.parametrize("num_sets", [10, 25, 1000])
def test_matrices_follow_the_paper(kind, num_sets):
    theta = prior_matrix(kind, num_sets, 10, np.random.default_rng(num_sets))
    assert theta.shape == (num_sets, 10) and theta.min() >= 0
    np.testing.assert_allclose(theta.sum(axis=1), 1)
    is_diagonal = np.eye(10, dtype=bool)[np.arange(num_sets) % 10]
    others = theta[~is_diagonal].reshape(num_sets, 9)
    assert np.all(theta[is_diagonal] > others.max(axis=1)) == (kind != "random")
    assert np.allclose(others, others[:, :1]) == (kind == "symmetric")


def test_drawn_sets_have_their_stated_proportions_and_no_repeats():
    labels, rng = np.repeat([0, 1, 2], [100, 400, 400]), np.random.default_rng(0)
    wanted = np.array([[0.8, 0.1, 0.1], [0.1, 0.6, 0.3], [0.0, 0.25, 0.75]])
    rows, sets, theta = draw_sets(labels, wanted, rng)
    assert np.bincount(sets).tolist() == [125, 300, 300]
    np.testing.assert_allclose(theta, wanted, atol=0.01)
    for index in range(3):
        own = rows[sets == index]
        assert len(set(own)) == len(own)
        np.testing.assert_allclose(np.bincount(labels[own]) / len(own), theta[index])


def test_digits_are_split_for_testing():
    data = load_labelled("digits", tf.identity)
    assert (data.x_train.shape, data.x_test.shape) == ((1438, 8, 8), (359, 8, 8))


def test_npz_labels_may_be_any_values(tmp_path):
    path, x = str(tmp_path / "set.npz"), np.ones((3, 2))
    np.savez(path, x_train=x, y_train=[[7], [3], [7]], x_test=x[:1], y_test=[7])
    data = load_labelled(path, tf.identity)
    assert (data.class_names, data.y_train.tolist(), data.y_test) == (["3", "7"], [1, 0, 1], [1])
    np.savez(path, x_train=x)
    with pytest.raises(InputError, match="lacks the arrays 'y_train'"):
        load_labelled(path, tf.identity)


class TinyShades(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    side = 8
    address = None

    def _info(self):
        features = {
            "picture": tfds.features.Image(shape=(self.side, self.side, 1)),
            "shade": tfds.features.ClassLabel(names=["dark", "light"]),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("picture", "shade"),
        )

    def _split_generators(self, dl_manager):
        if self.address:
            dl_manager.download(self.address)
        return {"train": self._generate_examples(20), "test": self._generate_examples(6)}

    def _generate_examples(self, count):
        for index in range(count):
            side, shade = self.side or 8 + index, index % 2
            yield index, {"picture": np.full((side, side, 1), 200 * shade, "uint8"), "shade": shade}


@pytest.fixture
def tfds_home(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path))


@pytest.mark.parametrize("side", [8, None])
def test_tfds_by_name(tfds_home, monkeypatch, side):
    monkeypatch.setattr(TinyShades, "side", side)
    data = load_labelled("tiny_shades", lambda image: image[:8, :8])
    assert data.class_names == ["dark", "light"]
    assert (data.x_train.shape, len(data.x_test)) == ((20, 8, 8, 1), 6)
    np.testing.assert_array_equal(data.x_train[:, 0, 0, 0], 200 * data.y_train)


def test_a_failed_download_names_the_offline_ways(tfds_home, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{refusing.getsockname()[1]}/shades.zip"
        monkeypatch.setattr(TinyShades, "address", address)
        with pytest.raises(InputError, match=r"Could not download.*digits.*npz.*TFDS_DATA_DIR"):
            load_labelled("tiny_shades", tf.identity)


def test_an_unknown_name_is_refused(tfds_home):
    with pytest.raises(InputError, match="Unknown data set 'mnst'"):
        load_labelled("mnst", tf.identity)
