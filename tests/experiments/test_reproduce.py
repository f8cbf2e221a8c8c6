import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import scipy.stats
from sklearn.datasets import load_digits

from mcmu_tf import InputError, MCMUClassifier
from mcmu_tf.cli.flags import parse
from mcmu_tf.errors import UnavailableError
from mcmu_tf.experiments import labelled, running
from mcmu_tf.experiments.drawing import Drawing
from mcmu_tf.experiments.experiment import Experiment
from mcmu_tf.experiments.grid import GRIDS, Cell, published
from mcmu_tf.experiments.noise import blurred, disordered
from mcmu_tf.experiments.summary import summarise
from mcmu_tf.options import Options
from mcmu_tf.reproduce import Plan, reproduce

THETA = np.random.default_rng(0).dirichlet(np.ones(5), 7)
TABLE_2 = "--table=2", "--columns=mnist", "--matrices=asymmetric"


@pytest.fixture(autouse=True)
def with_digits_for_mnist(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = load_digits(return_X_y=True)
    np.savez("mnist.npz", x_train=x[:1500], y_train=y[:1500], x_test=x[1500:], y_test=y[1500:])


@pytest.fixture
def trained(monkeypatch):
    """The runs that were asked for. Each at once gets an accuracy made from its trial."""
    runs = []

    def train(run):
        runs.append(run)
        run.file.write_text(json.dumps({"accuracy": 0.9 + run.options.seed / 100}))

    monkeypatch.setattr(Experiment, "train", train)
    monkeypatch.setattr(running, "_usual_jobs", lambda: 1)  # another process would really train
    monkeypatch.setattr(Experiment, "seconds_an_epoch", lambda run: 0.5)
    return runs


def run(*flags):
    reproduce(*parse("", ["--data_dir=.", *flags], (Plan,)))


def test_random_noise_is_the_papers_matrix_product():
    mixing = np.where(np.eye(5, dtype=bool), 1 - 4 / 5 * 0.3, 0.3 / 5)
    np.testing.assert_allclose(blurred(THETA, 0.3), THETA @ mixing)


def test_order_disturbance_divides_each_row_by_its_own_shuffle():
    disturbed = disordered(THETA, 0.2, np.random.default_rng(0))
    divisors = THETA / disturbed / (THETA / disturbed).min(axis=1, keepdims=True)
    np.testing.assert_allclose(np.sort(divisors), np.tile([1, 1.2, 1.4, 1.6, 1.8], (7, 1)))
    np.testing.assert_allclose(disturbed.sum(axis=1), 1)
    assert len({tuple(row.argsort()) for row in divisors}) > 1


def test_a_trial_has_the_same_sets_whatever_the_method_and_noise():
    clean = Drawing().draw(Options(method="rcm", seed=3))
    noisy = Drawing(prior_noise=0.5, order_noise=0.1).draw(Options(method="u_prr", seed=3))
    np.testing.assert_array_equal(noisy["x"], clean["x"])
    np.testing.assert_array_equal(noisy["set_ids"], clean["set_ids"])
    assert np.abs(noisy["priors"].theta - clean["priors"].theta).max() > 0.2
    smaller = Drawing(set_share=0.3).draw(Options(seed=3))["priors"]
    np.testing.assert_array_equal(smaller.sizes, np.round(0.3 * clean["priors"].sizes))
    np.testing.assert_array_equal(smaller.theta, clean["priors"].theta)


def test_the_last_epochs_are_averaged_and_leave_the_model_alone():
    problem, options = Drawing().draw(Options()), {"model": "linear", "folds": 0}
    options |= {"schedule": "constant", "learning_rate": 0.01}
    watched = MCMUClassifier(**options, epochs=3, test_epochs=2).fit(**problem).metrics_
    ends = [MCMUClassifier(**options, epochs=n).fit(**problem).metrics_ for n in (2, 3)]
    assert watched["mean_test_accuracy"] == pytest.approx(
        np.mean([m["test_accuracy"] for m in ends])
    )
    assert watched["test_nll"] == ends[1]["test_nll"]


def test_an_average_of_two_kinds_is_not_scored_by_the_last_epochs_of_one():
    classifier = MCMUClassifier(method="ccm", score_by="proportions", folds=1, epochs=3)
    metrics = classifier.set_params(test_epochs=3).fit(**Drawing().draw(Options())).metrics_
    assert (metrics["model"], metrics["kept_epoch"]) == ("linear+small_mlp", 3)
    assert metrics["mean_test_accuracy"] == metrics["test_accuracy"]


def test_u_stop_is_scored_where_it_stopped():
    classifier = MCMUClassifier(method="u_stop", model="small_mlp", folds=0, epochs=60)
    metrics = classifier.set_params(test_epochs=60).fit(**Drawing().draw(Options())).metrics_
    assert metrics["kept_epoch"] < 60 and metrics["mean_test_accuracy"] == metrics["test_accuracy"]


@pytest.mark.parametrize("name", [name for name in GRIDS if name != "figure1"])
def test_the_papers_values_fill_their_tables(name):
    missing = set(GRIDS[name].cells()) - set(published(name))
    assert all((cell.method, cell.column) == ("supervised", "svhn_cropped") for cell in missing)
    assert published("table2")[Cell("random", "rcm", "cifar10")] == (50.51, 4.59)
    assert published("table5")[Cell("random", "ccm", "0.7")] == (68.91, 5.94)


@pytest.mark.parametrize("seed", range(20))
def test_bold_follows_the_paired_t_test(seed):
    rng = np.random.default_rng(seed)
    best = rng.normal(90, 5, 5)
    other = best - np.abs(rng.normal(0, 1, 5)) ** 2
    values = {"rcm": best, "ccm": other, "supervised": best + 5}
    summaries = summarise({Cell("", m, ""): dict(enumerate(v)) for m, v in values.items()})
    is_tied = scipy.stats.ttest_rel(best, other).pvalue >= 0.05
    assert [summary.is_best for summary in summaries.values()] == [True, is_tied, False]
    assert summaries[Cell("", "rcm", "")].deviation == pytest.approx(np.std(best, ddof=1))


def test_a_real_run_is_written_in_every_format_and_divergence_is_a_result(capsys):
    run(*TABLE_2, "--methods=rcm", "--trials=1", "--overrides=--epochs=12 --model=linear")
    assert "1 run(s) to go" in capsys.readouterr().out
    (row,) = pl.read_csv("reproduced/table2.csv").filter(pl.col("trials") > 0).to_dicts()
    assert (row["method"], row["paper_mean"]) == ("rcm", 96.75) and row["mean"] > 50
    assert f"| RCM | {row['mean']:.2f} [1] (96.75 ± 0.11) | not run (" in Path(
        "reproduced/table2.md"
    ).read_text("utf-8")
    assert (
        r"RCM & \begin{tabular}[t]{@{}c@{}}"
        rf"{row['mean']:.2f} [1]\\[-4pt]\scriptsize (96.75 $\pm$ 0.11)\end{{tabular}} &"
        in Path("reproduced/table2.tex").read_text()
    )

    diverging = "--overrides=--epochs=2 --learning_rate=1e30 --model=small_mlp"
    run(*TABLE_2, "--methods=ccm", "--trials=2", "--jobs=2", diverging)
    assert "| CCM | diverged [2]" in capsys.readouterr().out
    assert [file.suffix for file in Path("reproduced/runs").iterdir()] == [".json"] * 3


def test_no_run_is_repeated_across_restarts_shards_or_tables(trained, capsys):
    for shard in ("1/3", "1/3", "3/3", "2/3", "1/1"):
        run("--table=4", "--methods=ccm,rcm", "--columns=0,0.7", "--trials=2", f"--shard={shard}")
    assert len(trained) == len({each.file for each in trained}) == 8
    assert {each.drawing.prior_noise for each in trained} == {0, 0.7}
    assert "3 run(s) to go, which will take about 0:03:00" in capsys.readouterr().out
    run("--table=2", "--tables_only")
    assert "| random | RCM | **90.50 ± 0.71** [2] (95.04 ± 0.58)" in capsys.readouterr().out
    run("--figure=1", "--columns=0.2,1", "--trials=2")
    assert len(trained) == 12 and Path("reproduced/figure1.png").stat().st_size > 5000


def test_a_new_method_gains_a_row_and_an_estimate_trains_nothing(trained, capsys):
    run(*TABLE_2, "--estimate_only")
    assert "45 run(s)" in capsys.readouterr().out and not Path("reproduced").exists()
    run(*TABLE_2, "--methods=projected_rcm", "--trials=1")
    assert "| asymmetric | projected_rcm | 90.00 [1] | not run |" in capsys.readouterr().out
    run(*TABLE_2, "--methods=projected_rcm", "--trials=7")
    written = Path("reproduced/table2.md").read_bytes()
    reproduce(Plan(table=2, tables_only=True))
    assert b"[7]" in written and Path("reproduced/table2.md").read_bytes() == written


def test_a_method_run_only_for_table_2_stays_out_of_the_figure(trained):
    run("--table=2", "--columns=mnist", "--matrices=random", "--methods=prop,u_prr", "--trials=1")
    run("--figure=1", "--columns=0.4", "--methods=prop", "--trials=1")
    run("--figure=1", "--tables_only")
    shown = pl.read_csv("reproduced/figure1.csv").group_by("method").agg(pl.sum("trials"))
    assert dict(shown.rows()) == {"ccm": 0, "rcm": 0, "prop": 2}


def test_a_method_that_is_not_shown_does_not_take_the_bold(trained, capsys):
    run("--table=2", "--columns=mnist", "--matrices=random", "--methods=ccm,rcm,prop", "--trials=2")
    for each in trained[2::3]:
        each.file.write_text(json.dumps({"accuracy": 0.98 + each.options.seed / 100}))
    assert {each.options.method for each in trained[2::3]} == {"prop"}
    capsys.readouterr()
    run("--figure=1", "--tables_only")
    assert "**90.50 ± 0.71**" in capsys.readouterr().out


def test_a_search_never_sees_the_test_split_and_its_best_setting_is_used(trained, monkeypatch):
    def train(run):
        trained.append(run)
        is_best = (run.options.learning_rate, run.options.batch_size) == (1e-4, 128)
        run.file.write_text(json.dumps({"accuracy": 0.9 if is_best else None}))

    monkeypatch.setattr(Experiment, "train", train)
    run(*TABLE_2, "--methods=u_stop", "--trials=2", "--search")
    searches, trials = trained[:10], trained[10:]
    assert [(t.options.seed, t.options.learning_rate, t.options.batch_size) for t in trials] == [
        (0, 1e-4, 128),
        (1, 1e-4, 128),
    ]
    assert "Run with --search" in Path("reproduced/table2.md").read_text("utf-8")
    drawn = searches[0].drawing.draw(searches[0].options)
    held_back, in_sets, real_test = (
        {row.tobytes() for row in np.float32(x)}
        for x in (drawn["test_data"][0], drawn["x"], np.load("mnist.npz")["x_test"])
    )
    assert len(held_back) == 300 and not held_back & (in_sets | real_test)


def test_overrides_change_the_protocol_and_never_the_grid(trained):
    run(*TABLE_2, "--methods=rcm", "--trials=2", "--overrides=--flagfile=flags/quick.cfg --seed=7")
    found = [(r.options.method, r.options.seed, r.options.model) for r in trained]
    assert found == [("rcm", 0, "cnn"), ("rcm", 1, "cnn")]


@pytest.mark.parametrize("suffix", [".csv", ".md", ".tex"])
def test_a_table_says_when_its_protocol_is_not_the_papers(trained, suffix):
    table = Path("reproduced/table2").with_suffix(suffix)
    run(*TABLE_2, "--methods=rcm", "--trials=1", "--overrides=--batch_size=6000")
    assert "Run with --batch_size=6000" in table.read_text("utf-8")
    run(*TABLE_2, "--tables_only")
    assert "Run with" not in table.read_text("utf-8")


def test_data_that_cannot_be_had_is_left_as_not_run(monkeypatch, capsys):
    def offline(name, resize):
        raise UnavailableError(f"Could not download {name!r}.")

    monkeypatch.setattr(labelled, "_from_tfds", offline)
    run("--table=3", "--columns=kmnist")
    assert "Leaving kmnist as not run" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "either --table or --figure"),
        (["--table=6", "--columns=mnist"], "--columns has 'mnist'. Choose from '30'"),
        (["--table=2", "--shard=3/2"], "--shard must be"),
        (["--table=2", "--overrides=--epochs='3"], "Cannot split --overrides"),
        (["--table=2", "--data_dir=none"], "no such folder"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, message):
    with pytest.raises(InputError, match=message):
        run(*flags)
