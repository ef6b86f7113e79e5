import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastsim
from benchmarks.baselines import numpy_foreground, numpy_signal
from fastsim.probes.global_signal.physics import background
from tests.helpers import FIDUCIAL, REFERENCE, make, needs_reference, prior_draws


def test_spot_values_of_ares():
    # ARES at commit fd77c4a, fiducial parameters, in mK.
    ares = {20: -38.5058, 50: -5.9915, 70: -125.2174, 80: -76.1696, 100: 14.9915, 150: 10.8449, 200: 2.9140}
    np.testing.assert_allclose(1e3 * fastsim.global_signal(FIDUCIAL, list(ares))[0], list(ares.values()), atol=0.01)


# ARES again, at two corners of the prior: late and cold, and early and hot.
@pytest.mark.parametrize(
    ("params", "ares_mk"),
    [
        ((9.27, 1.65, 4.89, 1.41, 4.34, 1.42), [-4.4688, -0.3783, -2.4004, -91.6969, -155.7982, -22.6455, 12.8636]),
        ((27.81, 1.65, 14.65, 1.41, 13.02, 1.42), [-28.1284, -161.6647, 25.1852, 3.4729, 0.1926, 0.0220, 0.0042]),
    ],
)
def test_corners_of_ares(params, ares_mk):
    signal = fastsim.global_signal(dict(zip(FIDUCIAL, params, strict=True)), np.linspace(20, 220, 64)[8:51:7])
    np.testing.assert_allclose(1e3 * signal[0], ares_mk, atol=0.01)


def test_the_unheated_gas_is_that_of_recfast():
    _, gas_k, _, electrons, *_ = background(1420.4057 / (1 + np.array([5, 10, 20, 40, 70, 100])))
    # CAMB 2.0.5, at the best fit of Planck 2018 and without reionisation.
    np.testing.assert_allclose(gas_k, [0.779509, 2.60232, 9.30879, 33.7315, 92.0241, 167.643], rtol=1e-4)
    np.testing.assert_allclose(1e4 * electrons, [1.8973, 1.9895, 2.1205, 2.3091, 2.5312, 2.7282], rtol=2e-3)


@needs_reference
def test_reference_grid_of_ares():
    table = np.genfromtxt(REFERENCE / "ares_tanh.csv", delimiter=",", names=True).reshape(24, 64)
    signal = fastsim.global_signal({name: table[name][:, 0] for name in FIDUCIAL}, table["frequency_mhz"][0])
    assert np.abs(1e3 * signal - table["dTb_mk"]).max() < 0.01


@given(st.integers(1, 100), st.integers(1, 5), st.integers(0, 1000))
def test_any_shape_and_channel_order_matches_float64(channels, rows, seed):
    params, frequency = prior_draws(rows, seed), np.random.default_rng(seed).uniform(14.1, 236.7, channels)
    truth = numpy_signal(np.stack(list(params.values()), 1), frequency, float)
    np.testing.assert_allclose(fastsim.global_signal(params, frequency), truth, atol=1e-6)
    sky = truth + numpy_foreground(np.stack(list(params.values())[6:], 1), frequency)
    np.testing.assert_allclose(fastsim.global_spectrum(params, frequency), sky, rtol=1e-9, atol=1e-6)


def test_step_heights_are_settings(tmp_path):
    heights = {"lyman_alpha_height": 2.0, "heating_height_k": 3e4, "ionised_height": 0.5}
    data = make("global-signal", tmp_path, 50, priors__T_dz=0.01, **heights)
    truth = numpy_signal(data["params"][:], data["frequency_mhz"], float, tuple(heights.values()))
    np.testing.assert_allclose(data["signal"][:], truth, atol=2e-5)


@pytest.mark.parametrize("hours", [1000, 200_000])
def test_stored_spectra_hold_radiometer_noise_and_nothing_else(tmp_path, hours):
    data = make("global", tmp_path / "noisy", 500, hours=hours)
    sky = numpy_foreground(data["params"][:, 6:], data["frequency_mhz"]) + data["signal"][:]
    sigma = sky / np.sqrt(200e6 / 1023 * hours * 3600)
    z = (data["spectrum"][:] - sky) / sigma
    assert abs(z.std() - 1) < 0.005
    assert abs(z.mean()) < 0.006
    params = dict(zip(data.parameter_names, data["params"][:].T, strict=True))
    exact = fastsim.global_spectrum(params, data["frequency_mhz"], hours=hours)
    assert (np.abs(data["spectrum"][:] - exact) / sigma).max() < 0.1


@pytest.mark.parametrize(
    ("params", "frequency", "cause"),
    [
        (FIDUCIAL, [10.0], "frequency_mhz"),
        (FIDUCIAL, [np.nan], "frequency_mhz"),
        (FIDUCIAL | {"T_dz": 0}, [50], "T_dz"),
        (FIDUCIAL | {"J_z0": np.nan}, [50], "J_z0"),
        (FIDUCIAL | {"Jz0": 1}, [50], "Jz0"),
        (FIDUCIAL | {"J_z0": [1, 2], "T_z0": [1, 2, 3]}, [50], "same length"),
        ({"J_z0": 18}, [50], "J_dz is missing"),
    ],
)
def test_bad_input_is_named(params, frequency, cause):
    with pytest.raises(fastsim.InputError, match=cause):
        fastsim.global_signal(params, frequency)
