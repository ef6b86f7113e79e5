import h5py
import numpy as np
import pytest

import fastsim
import learners
from benchmarks.baselines import numpy_foreground, numpy_signal
from tests.helpers import FIDUCIAL

FOREGROUND = {"a0": 3.3, "a1": -2.4, "a2": -0.08, "a3": 0.028}


def test_the_posterior_is_that_of_a_grid():
    free = {"J_z0": (18, 19), "T_z0": (9, 10.5), "a0": (3.29997, 3.30001)}  # the last edge cuts the posterior
    recipe = fastsim.load_recipe("global", {"channels": 32, "hours": 0.02, "priors": FIDUCIAL | FOREGROUND | free})
    frequency = np.linspace(20, 220, 32)
    spectrum = fastsim.global_spectrum(FIDUCIAL | FOREGROUND, frequency, hours=0.02)[0]
    grid = np.stack(np.meshgrid(*(low + (high - low) * (np.arange(50) + 0.5) / 50 for low, high in free.values())))
    params = np.tile(list((FIDUCIAL | FOREGROUND).values()), (50**3, 1))
    params[:, [0, 2, 6]] = grid = grid.reshape(3, -1).T
    sky = numpy_signal(params, frequency, float, block=1024) + numpy_foreground(params[:, 6:], frequency)
    weight = np.exp(-0.5 * ((1 - spectrum / sky) ** 2).sum(axis=1) * (200e6 / 31 * 0.02 * 3600))
    mean, sigma = np.average(grid, 0, weight), np.sqrt(np.cov(grid.T, aweights=weight).diagonal())
    chain = learners.sample(recipe, spectrum, samples=4000)
    assert chain.converged
    np.testing.assert_allclose((chain.samples.mean(axis=0) - mean) / sigma, 0, atol=0.06)
    np.testing.assert_allclose(chain.samples.std(axis=0), sigma, rtol=0.05)


def test_ten_parameters_from_a_models_posterior(global_data, global_model, tmp_path):
    chain = learners.sample(global_model, global_data["spectrum"][7], samples=200, save=tmp_path / "chain.h5")
    assert chain.converged
    assert chain.chi2_per_channel == pytest.approx(1, abs=0.35)
    assert (np.abs(chain.samples.mean(axis=0) - global_data["params"][7]) < 4 * chain.samples.std(axis=0)).all()
    low, high = chain.signal_band_k[[0, 4]]
    assert (np.abs(global_data["signal"][7] - (low + high) / 2) < 1.2 * (high - low) + 1e-5).all()
    with h5py.File(tmp_path / "chain.h5") as file:
        np.testing.assert_array_equal(file["chain"], chain.chain)


def test_a_short_run_says_that_it_did_not_converge_and_is_saved(global_data, tmp_path):
    chain = learners.sample(
        global_data.recipe, global_data["spectrum"][0], samples=10**6, max_seconds=0.01, save=tmp_path / "c.h5"
    )
    assert not chain.as_dict()["converged"]
    with h5py.File(tmp_path / "c.h5") as file:
        assert not file.attrs["converged"]


def test_a_signal_without_noise_has_no_likelihood():
    with pytest.raises(fastsim.InputError, match="with noise"):
        learners.sample("global-signal", np.ones(1024))
