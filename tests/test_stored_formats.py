"""What each release stored still opens, with the values and answers that the release itself gave."""

import json

import numpy as np
import pytest

import fastsim
import learners
from fastsim.run.job import plan
from tests.helpers import ROOT

# The first two were written by fastsim21 0.1.0, and "realistic" by 0.3.0.
STORED = ["global", "forest", "global-0.2.0", "forest-0.2.0", "realistic"]


@pytest.mark.parametrize("probe", STORED)
def test_format_1(probe):
    folder = ROOT / "tests/data/format-1"
    expected = json.loads((folder / "expected.json").read_text())[probe]
    data, model = fastsim.open(folder / probe), learners.load(folder / f"{probe}-model")
    assert fastsim.verify(folder / probe, quiet=True)
    assert {name: np.nansum(data[name][:], dtype=float) for name in data} == pytest.approx(expected["sums"], rel=1e-12)
    observed = data["spectrum"][:2] if "spectrum" in data else data["noisy_absorption"][:].reshape(2, 10, -1)
    np.testing.assert_allclose(model.predict(observed), expected["estimates"], atol=2e-3)
    np.testing.assert_allclose(model.posterior(observed).quantile(0.16), expected["low68"], atol=2e-3)
    assert learners.evaluate(model, data).observations == 20 // data.group_size


@pytest.mark.parametrize("name", STORED)
def test_a_stored_recipe_still_names_its_own_shards(name, tmp_path):
    stored = fastsim.open(ROOT / "tests/data/format-1" / name).manifest
    job = plan(stored.recipe, tmp_path, stored.rows, stored.seed, None, None, None)
    assert job.manifest.identity == stored.identity


def test_a_unet_of_0_2_0_denoises_as_it_did():
    model = learners.load(ROOT / "tests/data/format-1/unet-0.2.0-model")
    noisy = 0.003 * np.random.RandomState(0).standard_normal((10, 256))
    power = [1.419004, 1.242758, 2.051329, 1.992974, 1.370024, 1.178819, 2.086869, 12.487, 2.613016]
    np.testing.assert_allclose(model.features(noisy), 1e-7 * np.array([power]), rtol=1e-4)
    np.testing.assert_allclose(model.predict(noisy), [[0.4825, -1.7091]], atol=1e-4)
