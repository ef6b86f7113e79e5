"""What every model promises."""

import subprocess
import sys

import numpy as np
import pytest

import learners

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
WITH_ERROR_BARS = {"a1", "a2", "posterior", "gp", "paper-gpr", "paper-moments"}


@pytest.mark.parametrize(
    ("probe", "name"), [(probe, name) for probe, names in learners.MODELS.items() for name in names]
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
    if name in WITH_ERROR_BARS - {"a1"}:
        tolerance = 0.06 if probe == "global" and name in ("posterior", "gp") else 0.25
        assert scores.coverage[68].mean() == pytest.approx(0.68, abs=tolerance)
    estimates, path = model.predict(observations), tmp_path / "observations.npy"
    np.testing.assert_allclose(model.predict(observations[3]), estimates[[3]], rtol=1e-3, atol=1e-4)
    np.save(path, observations)
    printed = subprocess.check_output([sys.executable, "-c", IN_A_NEW_PROCESS, tmp_path / "m", path], text=True)
    np.testing.assert_allclose(np.load(path), estimates, rtol=1e-6)
    assert printed.strip() == str(name in ("b2", "b3"))
    assert {path.suffix for path in (tmp_path / "m").glob("[!.]*")} == {".json", ".safetensors"}
