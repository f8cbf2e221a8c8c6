"""The package as a whole: what importing it does, and what depends on what."""

import ast
import dataclasses
import doctest
import graphlib
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

import mcmu_tf
from mcmu_tf import MCMUClassifier
from mcmu_tf.options import Options, values_of

ROOT = Path(mcmu_tf.__file__).parent
PROGRAM = """
import os, signal, sys, warnings
before = dict(os.environ), signal.getsignal(signal.SIGTERM), warnings.formatwarning
import numpy as np
from mcmu_tf import MCMUClassifier
sets = np.arange(400) % 4
x = np.random.default_rng(0).normal(size=(400, 2)) + 3 * (np.arange(400) // 100 < sets)[:, None]
priors = [[1 - share, share] for share in np.arange(4) / 4]
MCMUClassifier(model="linear", folds=1).fit(x, sets, priors).predict(x)
assert "TF_ENABLE_ONEDNN_OPTS" not in os.environ and "TF_CPP_MIN_LOG_LEVEL" not in os.environ
assert before[1:] == (signal.getsignal(signal.SIGTERM), warnings.formatwarning)
"""


def imports_by_folder():
    """What each folder of the package imports: our own folders, and other libraries."""
    found = {}
    for file in ROOT.glob("*/**/*.py"):
        names = found.setdefault(file.relative_to(ROOT).parts[0], set())
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            modules += [node.module] if isinstance(node, ast.ImportFrom) else []
            names |= {module.removeprefix("mcmu_tf.").partition(".")[0] for module in modules}
    return found


def test_a_library_fit_is_quiet_and_leaves_the_process_alone(tmp_path):
    (tmp_path / "try_mcmu_tf").mkdir()
    (tmp_path / "try_mcmu_tf/__init__.py").write_text("from mcmu_tf import RCMLoss")
    (tmp_path / "try_mcmu_tf/run.py").write_text(PROGRAM)
    env = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    command = [sys.executable, "-m", "try_mcmu_tf.run"]
    result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_folders_depend_on_each_other_one_way():
    imports = imports_by_folder()
    assert not imports["io"] & {"tensorflow", "keras"}
    assert not imports["diagnostics"] & {"tensorflow", "keras", "encoders"}
    libraries = imports["supervision"] - sys.stdlib_module_names
    assert libraries <= {"numpy", "mcmu_tf", "errors", "supervision"}
    graph = {folder: (names & set(imports)) - {folder} for folder, names in imports.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_the_classifier_has_and_documents_every_option():
    assert values_of(MCMUClassifier(), Options) == vars(Options())
    for field in dataclasses.fields(MCMUClassifier):
        assert f"    {field.name}: " in MCMUClassifier.__doc__


@pytest.mark.parametrize("name", ["MCMUClassifier", "CCMLoss", "RCMLoss", "Priors"])
def test_the_examples_in_docstrings_run(name, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1])
    names = {**vars(mcmu_tf), "np": np, "keras": keras}
    example = doctest.DocTestParser().get_doctest(names[name].__doc__, names, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
