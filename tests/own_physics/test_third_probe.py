"""A probe that shared code has never heard of: an emission line of some height and place."""

import numpy as np
import pytest

import fastsim
import learners
from fastsim.probes import registry
from tests.helpers import ROOT, run, same_rows

CHANNELS = np.arange(32.0)


class LineRecipe(fastsim.Recipe):
    probe: str = "line"
    noise_jy: float = 0.05

    def parameters(self):
        return {"height": fastsim.Parameter((1, 2), units="Jy"), "place": fastsim.Parameter((8, 24))}

    def array_names(self):
        return ("flux",)


class LineSimulator(fastsim.Simulator):
    axes = {"channel": fastsim.Axis(CHANNELS, "1")}
    arrays = {"flux": fastsim.Array(CHANNELS.shape, "float32", "Jy")}

    def fill(self, rows, out, scratch):
        for offset, (height, place) in enumerate(rows.params):
            noise = np.random.default_rng([self.seed, rows.first + offset]).normal(0, self.recipe.noise_jy, 32)
            out["flux"][offset] = height * np.exp(-0.5 * ((CHANNELS - place) / 3) ** 2) + noise


class LineProbe(fastsim.Probe):
    name, recipe_class, observed_arrays = "line", LineRecipe, ("flux",)
    built_in = {"line": ("an emission line", {})}

    def simulator(self, recipe, seed):
        return LineSimulator(recipe, seed)


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_probes", dict(registry._probes))
    fastsim.register_probe(LineProbe())
    return fastsim.generate("line", tmp_path / "d", 3000, settings={"noise_jy": 0.04}, shard_rows=1000)


def test_it_is_generated_plotted_fitted_and_evaluated(tmp_path, data):
    assert fastsim.verify(data.path) and fastsim.open(data.path).recipe.noise_jy == 0.04
    axes, _ = fastsim.plot(data).axes
    assert axes.lines[0].get_ydata().tolist() in data["flux"][:].tolist()
    learners.fit(data, tmp_path / "m", settings={"steps": 600, "width": 48})
    model, scores = learners.load(tmp_path / "m"), learners.evaluate(tmp_path / "m")
    assert scores.r2.min() > 0.97 and scores.to_dataframe()["coverage68"].between(0.58, 0.78).all()
    assert len(learners.plot_scores(scores).axes) >= 2
    line = 1.5 * np.exp(-0.5 * ((CHANNELS - 12) / 3) ** 2) + np.random.default_rng(0).normal(0, 0.04, 32)
    np.testing.assert_allclose(model.predict(line).ravel(), [1.5, 12], rtol=0.05)
    with pytest.raises(learners.RefusedError):
        model.predict(1000 * line)


def test_an_installed_probe_serves_the_commands(tmp_path, data):
    info = tmp_path / "line_probe-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: line-probe\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[fastsim21.probes]\nline = {__name__}:LineProbe\n")
    refused = run("fastsim", "info", data.path)
    assert refused.returncode == 2 and "line" in refused.stderr
    for words in (
        "fastsim generate line -n 3000 --set noise_jy=0.04 --workers 2",
        "fastsim plot data/line",
        "learners fit data/line --model gp --set centres=100",
        "learners evaluate models/line",
    ):
        result = run(*words.split(), cwd=tmp_path, env={"PYTHONPATH": f"{tmp_path}:{ROOT}"})
        assert result.returncode == 0, result.stderr
    assert same_rows(fastsim.open(tmp_path / "data/line"), data) and "height" in result.stdout
