import polars as pl
import pytest

from mcmu_tf.errors import InputError
from mcmu_tf.io.tables.writing import write_table

CHUNK = pl.DataFrame({"=id": ["=1+1", "-5", "@x", None], "p": [-0.5, 1.0, 0.0, 0.25]})


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.TSV", "\t")])
def test_formulas_stay_text(tmp_path, name, separator):
    assert write_table([CHUNK, CHUNK], tmp_path / name) == 8
    expected = "'=id,p\n" + "'=1+1,-0.5\n-5,1.0\n'@x,0.0\n,0.25\n" * 2
    assert (tmp_path / name).read_text() == expected.replace(",", separator)


def test_parquet_is_unchanged_and_has_normal_permissions(tmp_path):
    assert write_table([CHUNK, CHUNK], tmp_path / "out.parquet") == 8
    assert pl.read_parquet(tmp_path / "out.parquet").equals(pl.concat([CHUNK, CHUNK]))
    (tmp_path / "plain").touch()
    assert (tmp_path / "out.parquet").stat().st_mode == (tmp_path / "plain").stat().st_mode


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_leaves_the_old_file_alone(tmp_path, name):
    def chunks():
        yield CHUNK
        raise InputError("bad row")

    (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match="bad row"):
        write_table(chunks(), tmp_path / name)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


@pytest.mark.parametrize("name", ["out.xlsx", "nowhere/out.csv", "folder.csv"])
def test_a_bad_place_is_refused_before_any_work(tmp_path, name):
    (tmp_path / "folder.csv").mkdir()
    chunks = iter([CHUNK])
    with pytest.raises(InputError, match=f"Cannot write .*{name}"):
        write_table(chunks, tmp_path / name)
    assert next(chunks) is CHUNK
