"""What users import: its types, its names and its docstrings."""

import doctest
import inspect
import pydoc
import re
import subprocess
import sys

import numpy as np
import pytest

import fastsim
import learners
from fastsim.probes import registry as probes
from learners import registry as inferences

PUBLIC = {
    f"{package.__name__}.{name}": getattr(package, name) for package in (fastsim, learners) for name in package.__all__
}
SCRIPT = """import fastsim
import learners

data = fastsim.generate("global", "d", 100, seed=1)
learners.fit(data, "m").posterior(data["spectrum"][:2]).quantile(0.5).shape
fastsim.genrate("global", "d")
fastsim.generate("global", "d", sead=1)
learners.load("m").predicts(data)
"""


def test_mypy_finds_mistakes_in_a_users_script(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    words = [sys.executable, "-m", "mypy", "script.py"]
    output = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True).stdout
    found = re.findall(r"(?m)^script.py:(\d+): error: .*\[(.*)\]$", output)
    assert found == [("6", "attr-defined"), ("7", "call-arg"), ("8", "attr-defined")], output


@pytest.mark.parametrize("package", [fastsim, learners])
def test_dir_and_help_have_every_name(package):
    text = pydoc.render_doc(package, renderer=pydoc.plaintext)
    assert len(package.__all__) > 30 and set(package.__all__) <= set(dir(package))
    assert [name for name in package.__all__ if name != "__version__" and name not in text] == []


@pytest.mark.parametrize("name", [name for name, value in PUBLIC.items() if inspect.isfunction(value)])
def test_a_function_documents_its_parameters_and_has_an_example(name):
    text = inspect.getdoc(PUBLIC[name])
    documented = {
        word for line in re.findall(r"(?m)^([\w*, ]+?)(?: : .*)?$", text) for word in re.findall(r"\w+", line)
    }
    assert set(inspect.signature(PUBLIC[name]).parameters) <= documented and ">>> " in text


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(probes, "_probes", dict(probes._probes))
    monkeypatch.setattr(inferences, "_inferences", dict(inferences._inferences))
    runner, names = doctest.DocTestRunner(), {"np": np, "fastsim": fastsim, "learners": learners}
    for name, value in sorted(PUBLIC.items(), key=lambda item: "register" in item[0]):
        for example in doctest.DocTestFinder().find(value, name, globs=names) if callable(value) else ():
            runner.run(example)
    assert runner.failures == 0 and runner.tries > 100
