import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import tensorflow as tf
from PIL import Image

from mcmu_tf import InputError
from mcmu_tf.encoders import table_layers
from mcmu_tf.encoders.image_layers import FitImages
from mcmu_tf.io.arrays import read_arrays
from mcmu_tf.io.folders import open_folder
from mcmu_tf.io.tables.columns import Column


def learned(kind, cells):
    frame = pl.DataFrame({"c": cells})
    return table_layers.TableFields.learn([Column("c", kind)], frame, "encoder", None), frame


def test_a_skewed_number_becomes_its_rank():
    values = np.random.default_rng(0).lognormal(0, 3, 5000).astype(np.float32)
    encoder, frame = learned("number", values)
    ranks = (values.argsort().argsort() + 0.5) / len(values)
    np.testing.assert_allclose(encoder.encode(frame)[:, 0], ranks, atol=0.016)
    extremes = encoder({"c": tf.constant([-np.inf, 1e38, np.nan])})
    np.testing.assert_allclose(extremes[:, 0], [0, 1, -1], atol=1e-3)


def test_categories_ignore_case_and_forget_rare_values():
    encoder, _ = learned("category", ["Été"] * 4 + ["ÉTÉ"] * 4 + [""] * 6 + ["Jane Doe"] * 4)
    codes = encoder({"c": tf.constant([" été", "", "Jane Doe", "unseen"])})
    assert codes[:, 0].numpy().tolist() == [0, 1, -1, -1]
    assert "jane" not in json.dumps(encoder.get_config()).lower()


def test_dates_are_taken_apart_as_pandas_does():
    minutes = np.random.default_rng(0).integers(-60_000_000, 60_000_000, 500)
    times = pd.Timestamp("2000-01-01") + pd.to_timedelta(minutes, "min")
    texts = [*times.strftime("%Y-%m-%dT%H:%M:%S"), "2000-01-02", ""]
    fields = table_layers._date_parts(tf.constant(texts)).numpy()
    expected = [minutes / 1440, times.month, times.day_of_week, times.hour + times.minute / 60]
    np.testing.assert_allclose(fields[:-2], np.transpose(expected), atol=0.01)
    np.testing.assert_array_equal(fields[-2:], [[1, 1, 6, 0], [np.nan] * 4])


def test_images_are_upright_on_white_and_in_eight_bits(tmp_path):
    turned = Image.fromarray(np.uint8([[0, 255]]))
    exif = turned.getexif()
    exif[0x0112] = 6
    turned.save(tmp_path / "a.png", exif=exif)
    Image.new("RGBA", (3, 3), (0, 0, 0, 0)).save(tmp_path / "b.png")
    Image.fromarray(np.full((4, 4), 100 * 257, np.uint16)).save(tmp_path / "c.png")
    images = FitImages((2, 1, 3)).read(open_folder(tmp_path))
    assert images[:, :, 0, 0].tolist() == [[0, 255], [255, 255], [100, 100]]


def test_a_damaged_image_is_named(tmp_path):
    (tmp_path / "broken.png").write_text("not a picture")
    with pytest.raises(InputError, match=r"broken\.png"):
        FitImages((8, 8, 3)).read(open_folder(tmp_path))


def test_npz_files_give_examples_and_names_and_run_no_code(tmp_path):
    path = tmp_path / "rows.npz"
    np.savez(path, embeddings=np.eye(2), area=["007", "NA"])
    arrays = read_arrays(path)
    assert (arrays.x.dtype, arrays.text("area").to_list()) == (np.float32, ["007", "NA"])
    with pytest.raises(InputError, match=r"no array 'set'.* has 'area'"):
        arrays.text("set")
    np.savez(path, x=np.eye(2), area=np.array(["a", "b"], object))
    with pytest.raises(InputError, match="could run code"):
        read_arrays(path)
