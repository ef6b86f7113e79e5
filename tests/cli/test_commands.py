import json
import subprocess
import sys

import pytest

import fastsim
from fastsim21_cli.observation_commands import _new_folder
from tests.helpers import ROOT, run


def test_the_main_job(tmp_path):
    def ok(*words):
        result = run(*words, cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        return result

    (tmp_path / "mine.toml").write_text(ok("fastsim", "recipe", "global", "--set", "channels=64").stdout)
    assert "disk" in ok("fastsim", "generate", "mine.toml", "--dry-run").stdout
    assert not (tmp_path / "data").exists()
    ok("fastsim", "generate", "mine.toml", "-n", "2e3", "--workers", 1)
    assert "Compiling" not in ok("fastsim", "generate", "mine.toml", "-n", 300, "--seed", 1, "-o", "test").stderr
    assert "(2000, 64)" in ok("fastsim", "info", "data/mine").stdout
    ok("learners", "fit", "data/mine", "--set", "steps=200")
    scores = json.loads(ok("learners", "evaluate", "models/mine", "test", "--json").stdout)
    assert scores["r2"]["mean"] > 0.7
    assert scores["coverage95"]["mean"] > 0.85
    assert "J_z0" in ok("learners", "evaluate", "models/mine").stdout
    assert (tmp_path / "models/mine-scores.png").stat().st_size > 20_000


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fastsim generate global --set hours=-5", "hours"),
        ("fastsim generate global -n many", "whole number"),
        ("fastsim generate global --params none.csv", "none.csv"),
        ("fastsim generate forest --set igm.source=nowhere", "nowhere"),
        ("fastsim info .", "not a dataset"),
        ("learners fit", "fastsim generate"),
        ("learners evaluate nothing", "not a model"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(tmp_path, line, cause):
    result = run(*line.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "line",
    ["fastsim generate global -n 9 -o", "fastsim generate global --params", "learners fit", "learners sample edges"],
)
def test_a_loop_of_links_gets_one_line(tmp_path, line):
    (tmp_path / "loop").symlink_to("loop")
    result = run(*line.split(), "loop", cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n"), result.stderr[:6]) == (2, 1, "error:")


def test_two_chains_cannot_share_a_named_folder(tmp_path):
    with (
        _new_folder(tmp_path / "c", tmp_path),
        pytest.raises(fastsim.InputError, match="another run"),
        _new_folder(tmp_path / "c", tmp_path),
    ):
        pass


def test_a_figure_that_is_not_named_replaces_only_our_own(global_data, tmp_path):
    theirs = tmp_path / f"{global_data.path.name}.png"
    theirs.write_bytes(b"mine")
    drawn = [run("fastsim", "plot", global_data.path, cwd=tmp_path).stdout for _ in range(2)]
    assert (theirs.read_bytes(), drawn) == (b"mine", [f"{theirs.stem}-2.png\n"] * 2)


def test_two_chains_at_once_get_a_folder_each_and_a_failed_one_leaves_none(tmp_path):
    default = tmp_path / "chains" / "sky"
    with _new_folder(None, default) as first, _new_folder(None, default) as second:
        (first / "chain.h5").touch()
    assert (first, second.name, list(default.parent.iterdir())) == (default, "sky-2", [default])


@pytest.mark.parametrize("name", ["fastsim", "learners"])
def test_help_loads_no_heavy_library(name):
    code = f"import sys, fastsim21_cli.{name}_command as c; c._parser(); print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_every_package_is_in_the_wheel():
    listed = (ROOT / "pyproject.toml").read_text()
    for path in [*ROOT.glob("fastsim/**/__init__.py"), *ROOT.glob("learners/**/__init__.py")]:
        assert f'"{".".join(path.parent.relative_to(ROOT).parts)}"' in listed


def test_compare_measures_each_model_and_draws_learning_curves(global_data, tmp_path):
    words = ["--models", "gp,paper-gpr", "--rows", "300,3000", "--memory", "30MB", "--json", "-o", tmp_path]
    result = run("learners", "compare", global_data.path, *words)
    fits = json.loads(result.stdout)
    assert [(fit["model"], fit["rows"]) for fit in fits] == [("gp", 300), ("gp", 3000), ("paper-gpr", 300)]
    assert fits[1]["r2"]["mean"] > fits[0]["r2"]["mean"]
    assert all(3e7 < fit["peak_bytes"] < 1e9 for fit in fits)
    assert "Skipping paper-gpr" in result.stderr
    assert (tmp_path / "learning-curves.png").exists()
