"""Runs every `sh` and `python` block of the manual, and holds its reference to the code."""

import dataclasses
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import mcmu_tf
from mcmu_tf import MCMUClassifier
from mcmu_tf.losses.registry import METHODS
from mcmu_tf.networks.registry import NETWORKS
from mcmu_tf.options import Options

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def text_of(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_commands(monkeypatch):
    script = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", "")
    lines = re.findall(r"python -m (mcmu_tf\..*)", script)
    # The tutorial repeats the README's commands, which need to run only once.
    for command in dict.fromkeys(tuple(shlex.split(line, comments=True)) for line in lines):
        monkeypatch.setattr(sys, "argv", list(command))
        runpy.run_module(command[0], run_name="__main__")
    assert MCMUClassifier.load("saved_models/digits/1").metrics_["test_accuracy"] >= 0.93
    assert MCMUClassifier.load("saved_models/rows").metrics_["test_accuracy"] > 0.82
    assert Path("predictions.csv").read_text().count("\n") == 401


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python(page):
    names = {}
    exec("".join(blocks(page, "python")), names)
    assert names["probabilities"].shape == (400, 3)


def test_links_lead_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "saved_models/README.md"]:
        for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text(encoding="utf-8")):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), link
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [
                    re.sub("[`,'.]", "", h).lower().replace(" ", "-") for h in headings
                ]


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize(
    ("heading", "module", "name"),
    [
        ("train", "main", "Job"),
        ("predict", "predict", "Request"),
        ("estimate", "estimate", "Request"),
        ("reproduce", "reproduce", "Plan"),
    ],
)
def test_the_reference_lists_exactly_the_flags(heading, module, name):
    classes = [runpy.run_module(f"mcmu_tf.{module}")[name], *[Options] * (module == "main")]
    section = text_of("commands.md").split(f"## The {heading} command")[1].split("\n## ")[0]
    listed = re.findall(r"^\| `--(\w+)`", section, re.MULTILINE)
    assert sorted(listed) == sorted(f.name for each in classes for f in dataclasses.fields(each))


def test_the_reference_names_every_class_method_and_network():
    assert [name for name in mcmu_tf.__all__ if f"`{name}" not in text_of("api.md")] == []
    assert [
        name for name in METHODS | NETWORKS if f"| `{name}` |" not in text_of("methods.md")
    ] == []


def test_the_code_map_names_real_files_and_every_folder():
    package = ROOT / "mcmu_tf"
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", text_of("code_map.md"))
    assert [
        path for path in paths if not ((package / path).exists() or (ROOT / path).exists())
    ] == []
    folders = {file.parent.name for file in package.glob("*/__init__.py")}
    assert folders <= {path.partition("/")[0] for path in paths}
