"""Data beyond memory. With the thresholds lowered, small data takes the large data path."""

import shutil
from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import EXAMPLES, QUICK, problem_of

from mcmu_tf import InputError, MCMUClassifier
from mcmu_tf.io.examples import load_tagged
from mcmu_tf.io.tables import reading, sampled
from mcmu_tf.storage import compact
from mcmu_tf.storage.compact import DiskArray, collect
from mcmu_tf.storage.copies import find_copies
from mcmu_tf.training import batches

ROWS = pl.read_csv(EXAMPLES / "rows.csv", schema_overrides={"area": pl.String}).sort("area")
PRIORS, NEW = EXAMPLES / "priors.csv", EXAMPLES / "new.csv"


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(sampled, "_SAMPLE_ROWS", 700)
    monkeypatch.setattr(reading, "_CHUNK_ROWS", 300)
    monkeypatch.setattr(compact, "_MOST_BYTES_IN_MEMORY", 1000)
    monkeypatch.setattr(compact, "_PIECE_BYTES", 5000)
    monkeypatch.setattr(batches, "_WINDOW_BYTES", 32_000)
    monkeypatch.setattr(batches, "_BLOCK_BYTES", 160)


def write_shards(folder, frame=ROWS):
    for index, part in enumerate([*frame.iter_slices(500), frame.clear()]):
        part.write_parquet(folder / f"part-{index:02}.parquet")
    (folder / "_SUCCESS").touch()
    (folder / ".part-00.parquet").write_text("a checksum")
    return folder


def read(x):
    return problem_of(x, "area", PRIORS)


def test_a_spool_reads_like_its_array(little_memory):
    rng = np.random.default_rng(0)
    array = rng.integers(0, 256, (900, 4, 5), np.uint8)
    array[800:] = array[:100]
    stored = collect(np.array_split(array, 7), 900)
    assert isinstance(stored, DiskArray) and (len(stored), stored.size) == (900, array.size)
    for index in (0, slice(None, None, 7), slice(890, 999), rng.integers(900, size=(3, 50))):
        np.testing.assert_array_equal(stored[index], array[index])
    np.testing.assert_array_equal(find_copies(stored), np.arange(900) % 800)


def test_a_spool_without_room_is_refused(little_memory, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(10))
    with pytest.raises(InputError, match="Set TMPDIR"):
        collect([np.zeros((500, 9))], 500)


def test_shards_a_file_and_a_frame_give_the_same_problem(little_memory, tmp_path):
    ROWS.write_csv(tmp_path / "rows.csv")
    expected = read(ROWS)
    assert isinstance(expected.x, DiskArray) and len(expected.x) == len(ROWS)
    assert expected.encoding.left_out["id"] == "identifies rows"
    for same in (read(tmp_path / "rows.csv"), read(write_shards(tmp_path))):
        assert same.digest == expected.digest


def test_a_row_number_is_seen_through_a_sample(little_memory):
    assert read(ROWS.with_row_index("n")).encoding.left_out["n"] == "identifies rows"


def test_partition_folders_name_the_sets(tmp_path):
    for (area,), part in ROWS.partition_by("area", as_dict=True, include_key=False).items():
        (tmp_path / f"area={area}").mkdir()
        part.write_parquet(tmp_path / f"area={area}/0.parquet")
    assert read(tmp_path).digest == read(ROWS).digest


def test_shards_sorted_by_set_train_and_predict(little_memory, tmp_path):
    classifier = MCMUClassifier(**QUICK).fit(write_shards(tmp_path), "area", PRIORS)
    assert np.mean(classifier.predict(NEW) == pd.read_csv(NEW).tenure) > 0.82
    for options in ({}, {"set_ids": "area"}):
        expected = classifier.predict_proba(ROWS, **options)
        np.testing.assert_allclose(
            classifier.predict_proba(tmp_path, **options), expected, atol=1e-6
        )


def test_images_stream(little_memory, image_files):
    folder, priors = image_files
    assert isinstance(problem_of(folder, None, priors).x, DiskArray)
    shades = [path.stem.split("-")[1] for path in sorted(folder.glob("*/[0-9]*"))]
    classifier = MCMUClassifier(epochs=10).fit(folder, priors=priors)
    assert np.mean(classifier.predict(folder) == shades) > 0.95


def first_epoch(sets, bag_size):
    rows = np.arange(len(sets), dtype=np.int32)
    x, shape = collect([np.float32(rows[:, None])], len(rows)), batches.EpochShape(1, 100, 400)
    stacks = batches.stacks_of_batches(x, sets, rows, shape, bag_size=bag_size, seed=0)
    x, (sets, index, _) = next(stacks.as_numpy_iterator())
    assert sorted(index.ravel()) == list(rows) and (x[..., 0] == index).all()
    return sets, index


def test_sorted_sets_are_well_mixed_though_read_a_window_at_a_time(little_memory):
    sets, index = first_epoch(np.arange(40_000, dtype=np.int32) // 4000, bag_size=1)
    shares = np.array([np.bincount(batch, minlength=10) / 400 for batch in sets])
    assert shares.min() > 0.02 and shares.std() < 0.03
    assert len(np.unique(index[:20] // 40)) == 200  # a fifth of the epoch reads a fifth of the file


def test_windows_never_break_up_tiny_sets(little_memory):
    sets, _ = first_epoch(np.arange(40_000, dtype=np.int32) % 4000, bag_size=64)
    assert all(len(np.unique(batch)) == 40 for batch in sets)


@pytest.mark.parametrize("row", range(1203, 1209))  # some are in the sample, and some not
def test_a_bad_cell_is_placed_in_its_shard(little_memory, tmp_path, row):
    ages = ROWS["age"].cast(pl.String).scatter(row, "forty")
    with pytest.raises(InputError, match=rf"part-02\.parquet, row {row - 999}, column 'age'"):
        read(write_shards(tmp_path, ROWS.with_columns(ages)))


def test_shards_with_other_columns_are_refused(tmp_path):
    ROWS.drop("age").write_parquet(write_shards(tmp_path) / "part-01.parquet")
    with pytest.raises(InputError, match=r"part-01\.parquet .* only one has 'age'"):
        read(tmp_path)


def test_linked_subfolders_are_read(tmp_path):
    for name in ("near", "far"):
        (tmp_path / name).mkdir()
    write_shards(tmp_path / "near", ROWS[:900])
    (tmp_path / "near/rest").symlink_to(write_shards(tmp_path / "far", ROWS[900:]))
    assert read(tmp_path / "near").digest == read(ROWS).digest


@pytest.mark.parametrize("rows", [400, 600])
def test_a_file_that_changes_between_the_two_reads_is_refused(little_memory, tmp_path, rows):
    surveyed, _ = load_tagged(write_shards(tmp_path), "area", "set", sample_tables=True)
    ROWS[:rows].write_parquet(tmp_path / "part-01.parquet")
    with pytest.raises(InputError, match="changed while it was being read"):
        list(surveyed.chunks())


def test_weights_and_margins_are_streamed(little_memory, tmp_path):
    rows = ROWS.with_columns(weight=1.5 + pl.col("age") % 2)
    totals = pd.read_csv(PRIORS).iloc[:24, 1:4].sum()
    margin = pd.DataFrame([totals / totals.sum()] * 2, pd.Index(["no", "yes"], name="has_car"))
    fits = [
        MCMUClassifier(**QUICK).fit(x, "area", PRIORS, sample_weight="weight", margins=[margin])
        for x in (rows, write_shards(tmp_path, rows))
    ]
    np.testing.assert_array_equal(fits[0].predict_proba(NEW), fits[1].predict_proba(NEW))
    assert np.mean(fits[1].predict(NEW) == pd.read_csv(NEW).tenure) > 0.7
