"""Runs every `sh` and `python` block of the README and the docs."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from mcmu_tf import MCMUClassifier

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
def test_commands(monkeypatch):
    script = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", "")
    for module, flags in re.findall(r"python -m (mcmu_tf\.\w+)(.*)", script):
        monkeypatch.setattr(sys, "argv", [module, *shlex.split(flags, comments=True)])
        runpy.run_module(module, run_name="__main__")
    assert MCMUClassifier.load("saved_models/digits/1").metrics_["test_accuracy"] >= 0.93
    assert MCMUClassifier.load("saved_models/rows").metrics_["test_accuracy"] > 0.82
    assert Path("predictions.csv").read_text().count("\n") == 401


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python(page):
    names = {}
    exec("".join(blocks(page, "python")), names)
    assert names["probabilities"].shape == (400, 3)


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text(encoding="utf-8")):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), link
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [h.lower().replace("`", "").replace(" ", "-") for h in headings]
