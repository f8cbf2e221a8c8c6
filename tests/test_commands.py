import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from conftest import EXAMPLES, THETA, blobs

from mcmu_tf import InputError, MCMUClassifier
from mcmu_tf.cli.flags import as_flagfile, parse
from mcmu_tf.main import Job, train
from mcmu_tf.options import Options
from mcmu_tf.predict import Request, predict

QUICK = ["--model=linear", "--folds=1", "--epochs=30"]
OWN = [f"--data={EXAMPLES}/rows.csv", "--set_column=area", f"--priors={EXAMPLES}/priors.csv"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_main(*flags):
    train(*parse("", flags, (Job, Options)))


def run_predict(*flags):
    predict(*parse("", flags, (Request,)))
    return pd.read_csv("predictions.csv")


def spawn(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("command", ["main", "predict"])
def test_help_shows_our_flags_without_loading_tensorflow(command):
    result = spawn("-X", "importtime", "-m", f"mcmu_tf.{command}", "--help")
    assert "--set_column" in result.stdout and "logtostderr" not in result.stdout
    assert result.returncode == 0 and "tensorflow" not in result.stderr


@pytest.mark.parametrize("flag", ["--epochs=0", "--epoch=3", "stray", "--dataset=none.npz"])
def test_a_fault_is_one_line_and_leaves_nothing(flag, tmp_path):
    result = spawn("-m", "mcmu_tf.main", flag, "--output_dir=out")
    assert result.returncode == 1 and result.stderr.startswith("Error: ")
    assert result.stderr.count("\n") == 1 and not list(tmp_path.iterdir())


def test_a_run_writes_a_version_whose_flags_rerun_it(tmp_path, capsys):
    run_main("--method=rcm", "--matrix=asymmetric", *QUICK)
    assert "Test accuracy: " in capsys.readouterr().out
    base = tmp_path / "saved_models/digits"
    names = {path.name for path in (base / "1").iterdir()}
    assert {"saved_model.pb", "model.keras", "flags.cfg", "report.html", "metrics.json"} <= names
    assert list(base.glob("1/logs/*/events.out.tfevents.*"))
    run_main(f"--flagfile={base}/1/flags.cfg")
    first, second = (json.loads((base / n / "metrics.json").read_text()) for n in "12")
    assert first["method"] == "rcm" and first["test_accuracy"] > 0.85
    assert first["train_seconds"] > 0 and first["examples_per_second"] > 0
    assert second["test_nll"] == first["test_nll"]


def test_presets_are_found_from_any_folder_and_can_be_overridden():
    (settings,) = parse("", ["--flagfile=flags/paper.cfg", "--method=ccm"], (Options,))
    assert (settings.epochs, settings.folds, settings.method) == (100, 0, "ccm")


def test_a_flag_file_of_the_first_release_still_opens():
    saved = EXAMPLES.parent / "tests/formats/1-flags.cfg"
    job, settings = parse("", [f"--flagfile={saved}"], (Job, Options))
    assert (job.num_sets, settings.method, settings.epochs) == (20, "rcm", 7)


def test_a_flag_file_keeps_odd_column_names(tmp_path):
    (tmp_path / "run.cfg").write_text(as_flagfile(Options(columns=["a, b", 'the "c"'])))
    assert parse("", ["--flagfile=run.cfg"], (Options,))[0].columns == ["a, b", 'the "c"']


def test_the_commands_give_the_classifiers_probabilities(table_classifier, capsys):
    run_main(*OWN, *QUICK)
    assert "Left out 'id': identifies rows" in capsys.readouterr().out
    new = EXAMPLES / "new.csv"
    table = run_predict("--model_dir=saved_models/rows", f"--data={new}", "--id_column=id")
    assert list(table) == ["id", "prediction", "p_owns", "p_rents", "p_shares"]
    assert table.id.equals(pd.read_csv(new).id)
    assert table.prediction.tolist() == table_classifier.predict(new).tolist()
    np.testing.assert_allclose(table.iloc[:, 2:], table_classifier.predict_proba(new), atol=1e-6)


def test_predict_adjusts_and_protects_its_input(table_classifier):
    table_classifier.save("model")
    rows = EXAMPLES / "rows.csv"
    flags = "--model_dir=model", f"--data={rows}"
    sharpened = run_predict(*flags, "--set_column=area").iloc[:, 1:]
    expected = table_classifier.predict_proba(rows, set_ids="area")
    np.testing.assert_allclose(sharpened, expected, atol=1e-6)
    adjusted = run_predict(*flags, "--class_prior=shares=0,owns=0,rents=1")
    assert set(adjusted.prediction) == {"rents"}
    with pytest.raises(InputError, match="overwrite the input"):
        run_predict("--model_dir=model", "--data=predictions.csv")


def test_predict_names_each_image(image_classifier, image_files):
    image_classifier.save("model")
    table = run_predict("--model_dir=model", f"--data={image_files[0]}")
    assert (table.path[0], table.prediction[0], len(table)) == ("007/00-dark.png", "dark", 120)


def test_npz_rows_with_named_sets():
    x, sets, labels = blobs()
    np.savez("rows.npz", x=x, batch=np.array([*"dcba"])[sets], label=np.array([*"xyz"])[labels])
    pd.DataFrame(THETA, [*"dcba"], [*"xyz"]).rename_axis("batch").to_csv("priors.csv")
    own = "--data=rows.npz", "--set_column=batch", "--priors=priors.csv", "--test_data=rows.npz"
    run_main(*own, *QUICK)
    assert MCMUClassifier.load("saved_models/rows").metrics_["test_accuracy"] > 0.97


def test_check_only_trains_and_writes_nothing(tmp_path, capsys):
    run_main(*OWN, "--check_only")
    assert "Check: Learnable" in capsys.readouterr().out and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (OWN[:1], "needs --priors"),
        (OWN[2:], "--priors needs --data"),
        ([*OWN, "--num_sets=4"], "cannot go with --data"),
        ([*OWN, "--label_column=tenur"], "no column 'tenur'"),
        ([*OWN, f"--output_dir={EXAMPLES}/rows.csv/out"], "Cannot write to"),
        (["--num_sets=9"], "9 sets cannot tell 10 classes apart"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, message):
    with pytest.raises(InputError, match=message):
        run_main(*flags)
