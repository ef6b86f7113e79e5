"""What every model promises."""

import subprocess
import sys

import numpy as np
import pytest

import learners
from tests.helpers import IDEAL_SKA, make

QUICK = {
    "posterior": {"steps": 300, "width": 48},
    "gp": {"centres": 500},
    "svr": {"centres": 500, "passes": 2},
    "random-forest": {"trees": 4},
    "xgboost": {"rounds": 20, "learning_rate": 0.3, "depth": 4},
    "paper-rfr": {"trees": 20, "encoder": "whiten"},
    "paper-gpr": {"optimise": False, "length": 10, "noise": 1e-3, "encoder": "whiten"},
    "paper-svr": {"encoder": "whiten", "epsilon": 0.05},
    "paper-ann": {"steps": 500, "components": 16},
    "paper-moments": {"steps": 500, "components": 16},
}
QUICK_FOREST = {
    "posterior": {"steps": 250, "width": 48, "batch": 64},
    **{name: {} for name in ("a1", "a2", "b1")},
    **{name: {"unet_steps": 25, "width": 4, "rounds": 15} for name in ("b2", "b3")},
}
IN_A_NEW_PROCESS = """
import sys, numpy, learners
numpy.save(sys.argv[2], learners.load(sys.argv[1]).predict(numpy.load(sys.argv[2])))
print("torch" in sys.modules)
"""
# Calibrated on one in so many of the training examples.
CALIBRATED = {("global", "posterior"): 10, ("global", "gp"): 20, ("forest", "posterior"): 10}
# The papers' methods have no calibration. These are the ranges of their 68% intervals' mean coverage at our sizes.
MISCALIBRATED = {
    ("global", "paper-gpr"): (0.80, 0.87),  # one width serves all parameters: 55% for J_dz, 100% for the foreground
    ("global", "paper-moments"): (0.51, 0.61),  # too narrow even on its training rows, with some widths near zero
    ("forest", "a1"): (0.33, 0.43),  # it takes the noise's power for the forest's
    ("forest", "a2"): (0.61, 0.68),  # the power of a few sightlines is not Gaussian
}
WITH_ERROR_BARS = {name for _, name in CALIBRATED | MISCALIBRATED}
LEVELS = np.array([0.68, 0.95])


@pytest.mark.parametrize(
    ("probe", "name"), [(probe, name) for probe, names in learners.list_models().items() for name in names]
)
def test_a_model_learns_saves_and_loads(request, tmp_path, probe, name):
    if probe == "global":
        data, options = request.getfixturevalue("global_data"), {"rows": 2000, "settings": QUICK[name]}
        observations = data["spectrum"][data["held_out"][:] == 1][:10]
    else:
        data, options = request.getfixturevalue("built_in_data"), {"settings": QUICK_FOREST[name]}
        observations = data["noisy_absorption"][data["held_out"][:] == 1].reshape(-1, 10, 1024)[:10]
    model, scores = learners.fit(data, tmp_path / "m", name, **options), learners.evaluate(tmp_path / "m")
    assert (scores.r2.mean() if probe == "global" else scores.r2[1]) > 0.4 or name == "a1"  # A1 ignores the noise
    assert (scores.coverage is not None) == (name in WITH_ERROR_BARS)
    estimates, path = model.predict(observations), tmp_path / "observations.npy"
    np.testing.assert_allclose(model.predict(observations[3]), estimates[[3]], rtol=1e-3, atol=1e-4)
    np.save(path, observations)
    printed = subprocess.check_output([sys.executable, "-c", IN_A_NEW_PROCESS, tmp_path / "m", path], text=True)
    np.testing.assert_allclose(np.load(path), estimates, rtol=1e-6)
    assert printed.strip() == str(name in ("b2", "b3"))
    assert {path.suffix for path in (tmp_path / "m").glob("[!.]*")} == {".json", ".safetensors"}


@pytest.fixture(scope="module")
def large_data(tmp_path_factory):
    """For each probe, a training set and a test set that shares no noise or box with it."""
    sizes = {"global": (30_000, 10_000), "forest": (60_000, 8000)}
    settings = {"global": {"channels": 200}, "forest": IDEAL_SKA | {"channels": 512, "group_size": 4, "igm__boxes": 12}}
    return {
        probe: [make(probe, tmp_path_factory.mktemp(probe), n, seed=i, **settings[probe]) for i, n in enumerate(rows)]
        for probe, rows in sizes.items()
    }


def chance_limits(*counts):
    """3.5 binomial standard deviations at each of LEVELS, from independent samples of these sizes."""
    return 3.5 * np.sqrt(LEVELS * (1 - LEVELS) * sum(1 / count for count in counts))


@pytest.mark.parametrize(("probe", "name"), CALIBRATED)
def test_calibrated_intervals_cover_within_binomial_limits(large_data, tmp_path, probe, name):
    train, test = large_data[probe]
    model = learners.fit(train, tmp_path, name, settings=(QUICK if probe == "global" else QUICK_FOREST)[name])
    scores = learners.evaluate(model, test)
    limits = chance_limits(scores.observations, 0.9 * len(train) / train.group_size / CALIBRATED[probe, name])
    assert limits[0] < 0.06
    for level, found, limit in zip(LEVELS, scores.coverage[[68, 95]], limits, strict=True):
        np.testing.assert_allclose(found, level, atol=limit)
        # Errors are correlated, so the mean counts two parameters as one.
        assert found.mean() == pytest.approx(level, abs=limit / np.sqrt(len(found) / 2))


@pytest.mark.parametrize(("probe", "name"), MISCALIBRATED)
def test_the_papers_intervals_miss_by_what_is_known(large_data, tmp_path, probe, name):
    train, test = large_data[probe]
    options = {"rows": 2000, "settings": QUICK[name]} if probe == "global" else {}
    low, high = MISCALIBRATED[probe, name]
    assert low < learners.evaluate(learners.fit(train, tmp_path, name, **options), test).coverage[68].mean() < high


def test_a2_covers_when_the_power_is_as_gaussian_as_it_assumes(large_data, tmp_path):
    train, test = large_data["forest"]
    model = learners.fit(train, tmp_path, "a2")
    truth = (test["params"][:: test.group_size] - model.prior.low) / (model.prior.high - model.prior.low)
    mean, covariance = model.learner.gaussians(truth)
    normals = np.random.default_rng(0).standard_normal(mean.shape)
    power = mean + np.vecdot(np.linalg.cholesky(covariance), normals[:, None])
    features = np.tile(power, 3)  # only training reads the other two thirds
    ranks = np.vstack(
        [model.learner.predict(features[i : i + 100]).cdf(truth[i : i + 100]) for i in range(0, len(truth), 100)]
    )
    for level, limit in zip(LEVELS, chance_limits(len(truth)), strict=True):
        np.testing.assert_allclose(np.mean(np.abs(2 * ranks - 1) < level, axis=0), level, atol=limit)
