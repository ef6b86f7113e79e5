"""A user's function as the signal or the foreground."""

import json
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
from astropy import units

import fastsim
import learners
from tests.helpers import FIDUCIAL, run, same_rows

CODE = """import numpy as np
from pathlib import Path

Path(__file__).with_name("loaded").touch()


def trough(params, frequency_mhz):
    offset = (frequency_mhz - params["centre_mhz"][:, None]) / 10
    return -params["depth_k"][:, None] * np.exp(-0.5 * offset**2)
"""
PRIORS = {"priors.depth_k": [0.1, 0.6], "priors.centre_mhz": [70, 90]}
SMALL = {"channels": 64, "band_mhz": [50, 120]}


def trough(params, frequency_mhz):
    offset = (frequency_mhz - params["centre_mhz"][:, None]) / 10
    return -params["depth_k"][:, None] * np.exp(-0.5 * offset**2)


def columns(data):
    return dict(zip(data.parameter_names, data["params"][:].T, strict=True))


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "mine.py").write_text(CODE)
    return {"signal": f"{tmp_path}/mine.py:trough"} | PRIORS | SMALL


def test_a_signal_goes_from_generate_to_sample(tmp_path, settings):
    data = fastsim.generate("global", tmp_path / "d", 3000, settings=settings)
    assert data.parameter_names == ["depth_k", "centre_mhz", "a0", "a1", "a2", "a3"]
    np.testing.assert_allclose(data["signal"][:], trough(columns(data), data["frequency_mhz"]), atol=1e-7)
    (tmp_path / "loaded").unlink()
    fit = run("learners", "fit", data.path, "-o", tmp_path / "m", "--set", "steps=400", "--set", "width=48")
    assert fit.returncode == 0, fit.stderr
    assert learners.evaluate(tmp_path / "m").r2[:2].min() > 0.95
    answer = json.loads(
        run("learners", "predict", tmp_path / "m", data.path, "--row", 5, "--json", cwd=tmp_path).stdout
    )
    assert answer["parameters"]["depth_k"]["estimate"] == pytest.approx(data["params"][5, 0], abs=0.05)
    assert run("fastsim", "plot", data.path, "-o", tmp_path / "d.png").returncode == 0
    assert run("fastsim", "verify", data.path).returncode == 0
    refused = run("learners", "sample", tmp_path / "m", data.path, "--row", 5, cwd=tmp_path)
    assert refused.returncode == 2 and "--set signal=FILE.py:function" in refused.stderr
    assert not (tmp_path / "loaded").exists(), "stored data ran code"

    assert "has not checked" in answer["note"]
    model, mhz = learners.load(tmp_path / "m"), data["frequency_mhz"]
    sky_k = data["spectrum"][5] - data["signal"][5]
    others = sky_k + trough({"depth_k": np.array([0, -0.2, 0.8]), "centre_mhz": np.full(3, 80)}, mhz)
    assert all("from the nearest training signals" in reason for reason in model.check(others))
    assert not any(model.check(fastsim.generate("global", tmp_path / "e", 9000, seed=1, settings=settings)["spectrum"]))

    chain = learners.sample(tmp_path / "m", data["spectrum"][5], settings={"signal": trough}, samples=300)
    pulls = (chain.samples.mean(axis=0) - data["params"][5]) / chain.samples.std(axis=0)
    assert chain.parameter_names == data.parameter_names and np.abs(pulls).max() < 4
    assert chain.samples[:, 0].std() < 0.01


def test_the_built_in_signal_as_a_function_gives_the_built_in_rows(tmp_path):
    built_in = fastsim.generate("global", tmp_path / "a", 200, settings={"channels": 64})
    priors = {name: built_in.recipe.priors[name] for name in FIDUCIAL}
    settings = {"signal": fastsim.global_signal, "priors": priors, "channels": 64}
    own = fastsim.generate("global", tmp_path / "b", 200, settings=settings)
    np.testing.assert_array_equal(own["params"][:], built_in["params"][:])
    np.testing.assert_allclose(own["spectrum"][:], built_in["spectrum"][:], rtol=0, atol=1e-6)


def test_a_foreground_sets_the_noise_and_is_inferred(tmp_path):
    def power_law(params, frequency_mhz):
        return params["level_k"][:, None] * (frequency_mhz / 80) ** -params["index"][:, None]

    settings = {"foreground": power_law, "priors.level_k": [1500, 2500], "priors.index": [2.4, 2.6], "hours": 100}
    data = fastsim.generate("global", tmp_path / "d", 2000, settings=settings | SMALL)
    sky_k, width_hz = power_law(columns(data), data["frequency_mhz"]), np.diff(data["frequency_mhz"])[0] * 1e6
    noise = (data["spectrum"][:] - sky_k - data["signal"][:]) / sky_k
    assert noise.std() == pytest.approx((width_hz * 100 * 3600) ** -0.5, rel=0.01)
    scores = learners.evaluate(learners.fit(data, tmp_path / "m", settings={"steps": 300, "width": 48}))
    assert scores.to_dataframe().loc[["level_k", "index"], "r2"].min() > 0.95


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_foreground_of_either_precision_is_sampled(tmp_path, dtype):
    def power_law(params, frequency_mhz):
        return (params["level_k"][:, None] * (frequency_mhz / 80) ** -params["index"][:, None]).astype(dtype)

    settings = {"signal": "trough", "foreground": power_law, "priors.level_k": [1500, 2500], "priors.index": [2.4, 2.6]}
    data = fastsim.generate("global", tmp_path, 3, settings=settings | SMALL)
    for truth, spectrum in zip(data["params"][:], data["spectrum"][:], strict=True):
        chain = learners.sample("global", spectrum, settings=settings | SMALL, samples=300, max_seconds=20)
        assert chain.converged and np.abs((chain.samples.mean(axis=0) - truth) / chain.samples.std(axis=0)).max() < 4


def test_workers_make_the_same_rows_and_a_slurm_task_names_the_function(tmp_path, settings):
    alone = fastsim.generate("global", tmp_path / "a", 2500, settings=settings)
    for name, signal in ("file", settings["signal"]), ("lambda", lambda *given: trough(*given)):
        options = {"settings": settings | {"signal": signal}, "shard_rows": 1000, "workers": 2}
        assert same_rows(alone, fastsim.generate("global", tmp_path / name, 2500, **options))
    words = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    scripts = run("fastsim", "submit", "global", "-n", 2500, "-o", tmp_path / "s", "--tasks", 1, "--dry-run", *words)
    (task,) = re.findall(r"(?m)^.*fastsim_command task .*$", scripts.stdout)
    assert f"--set=signal={settings['signal']}" in shlex.split(task)


def test_a_recipe_file_finds_the_function_beside_it(tmp_path, settings):
    recipe = 'probe = "global"\nsignal = "mine.py:trough"\n[priors]\ndepth_k = 0.5\ncentre_mhz = [70, 90]\n'
    (tmp_path / "mine.toml").write_text(recipe)
    assert run("fastsim", "generate", tmp_path / "mine.toml", "-n", 20, "-o", tmp_path / "d").returncode == 0
    assert fastsim.open(tmp_path / "d")["signal"][:].min(axis=1) == pytest.approx(-0.5, abs=1e-4)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda p, f: 1 / 0, r"failed at line \d+ of test_functions.py: ZeroDivisionError"),
        (lambda p, f: p["width"], "'width'.*needs an entry in priors"),
        (lambda p, f: trough(p, f).T, r"returned shape \(64, 16\)"),
        (lambda p, f: trough(p, f)[0], r"returned shape \(64,\)"),
        (lambda p, f: None, "returned None"),
        (lambda p, f: np.where(f > 100, np.nan, trough(p, f)), "returned nan at 101.1.* MHz for depth_k = "),
        (lambda p, f: 1000 * trough(p, f), "looks like mK"),
        (lambda p, f: trough(p, f) * units.m, "is in m, which cannot be converted to K"),
        (lambda p, f: trough(p, f) * np.random.default_rng().normal(1, 0.02), "other values at each call"),
        ("mine.py:Path", "is a class"),
        ("missing.py:trough", "missing.py"),
        ("mine.py:peak", "has no function peak"),
    ],
)
def test_a_faulty_function_is_named_before_anything_is_written(tmp_path, settings, monkeypatch, function, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(fastsim.InputError, match=cause):
        fastsim.generate("global", tmp_path / "d", 100, settings=settings | {"signal": function})
    assert not (tmp_path / "d" / "shards").exists()


def test_what_does_nothing_is_named(tmp_path, settings, capsys):
    fastsim.generate(
        "global", tmp_path / "d", 10, settings=settings | {"priors.J_zO": [1e-4, 20], "ionised_height": 0.5}
    )
    said = capsys.readouterr().err
    assert "Nothing seems to depend on J_zO" in said and "a small J_zO" in said and ": ionised_height." in said


def test_a_quantity_in_millikelvin_is_converted(tmp_path, settings):
    in_mk = settings | {"signal": lambda *given: 1000 * trough(*given) * units.mK}
    data = fastsim.generate("global", tmp_path / "d", 10, settings=in_mk)
    np.testing.assert_allclose(data["signal"][:], trough(columns(data), data["frequency_mhz"]), atol=1e-7)


def test_a_nan_in_a_corner_of_the_prior_stops_the_workers_with_one_error(tmp_path, settings):
    rare = "    return np.where(params['depth_k'][:, None] > 0.5995, np.nan, 1) * -params"
    (tmp_path / "mine.py").write_text(CODE.replace("    return -params", rare))
    words = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    result = run("fastsim", "generate", "global", "-n", 9000, "-o", tmp_path / "d", "--workers", 2, *words)
    assert result.returncode == 2 and "for depth_k = 0.599" in result.stderr and "Traceback" not in result.stderr


def test_a_resume_notices_changed_code_but_not_a_comment(tmp_path, settings):
    def grown(rows):
        return fastsim.generate("global", tmp_path / "d", rows, settings=settings)

    first = grown(100)["signal"][:]
    (tmp_path / "mine.py").write_text(CODE.replace("/ 10", "/ 11"))
    with pytest.raises(fastsim.InputError, match="code"):
        grown(200)
    (tmp_path / "mine.py").write_text("# A trough.\n" + CODE)
    np.testing.assert_array_equal(grown(200)["signal"][:100], first)


def test_a_resume_notices_a_change_in_what_the_function_calls(tmp_path, settings):
    weights = {"gain": 1.0}
    settings |= {"signal": lambda *given: weights["gain"] * trough(*given)}
    fastsim.generate("global", tmp_path / "d", 100, settings=settings)
    weights["gain"] = 1.01
    with pytest.raises(fastsim.InputError, match="other"):
        fastsim.generate("global", tmp_path / "d", 200, settings=settings)
    assert len(fastsim.open(tmp_path / "d")) == 100


def test_a_repair_asks_for_the_function(tmp_path, settings):
    data = fastsim.generate("global", tmp_path / "d", 2500, settings=settings, shard_rows=1000)
    before = data["spectrum"][:]
    min((data.path / "shards").iterdir()).unlink()
    (tmp_path / "loaded").unlink()
    refused = run("fastsim", "verify", data.path, "--repair")
    assert "give it again" in refused.stderr and not (tmp_path / "loaded").exists()
    assert run("fastsim", "verify", data.path, "--repair", "--set", f"signal={settings['signal']}").returncode == 0
    np.testing.assert_array_equal(fastsim.open(data.path)["spectrum"][:], before)


def test_a_script_that_is_its_own_signal_file_is_told_to_guard_its_run(tmp_path, settings):
    start = f"import fastsim\nfastsim.generate('global', 'd', 10, settings={settings!r})\n"
    (tmp_path / "mine.py").write_text(CODE + start)
    result = subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, capture_output=True, text=True)
    assert '__name__ == "__main__"' in result.stderr
