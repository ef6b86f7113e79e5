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
WITH_ERROR_BARS = {"posterior", "gp", "paper-gpr", "paper-moments"}


@pytest.mark.parametrize("name", learners.MODELS["global"])
def test_a_global_model_learns_saves_and_loads(global_data, tmp_path, name):
    model = learners.fit(global_data, tmp_path / "m", name, rows=2000, settings=QUICK[name])
    scores = learners.evaluate(tmp_path / "m")
    assert scores.r2.mean() > 0.4
    assert (scores.coverage is not None) == (name in WITH_ERROR_BARS)
    if name in WITH_ERROR_BARS:
        assert scores.coverage[68].mean() == pytest.approx(0.68, abs=0.06 if name in ("posterior", "gp") else 0.25)
    spectra = global_data["spectrum"][-20:]
    np.testing.assert_allclose(model.predict(spectra[3]), model.predict(spectra)[[3]], rtol=1e-4)
    code = "import sys, fastsim, learners, numpy; m, d, out = sys.argv[1:]; "
    code += "numpy.save(out, learners.load(m).predict(fastsim.open(d)['spectrum'][-20:])); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, tmp_path / "m", global_data.path, tmp_path / "p.npy"], check=True)
    np.testing.assert_allclose(np.load(tmp_path / "p.npy"), model.predict(spectra), rtol=1e-6)
    assert {path.suffix for path in (tmp_path / "m").glob("[!.]*")} == {".json", ".safetensors"}
