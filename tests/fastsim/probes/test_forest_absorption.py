import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import constants

import fastsim
from benchmarks.baselines import direct_sum, numpy_band_power
from tests.helpers import FIELDS, FOREST_MHZ, REFERENCE, needs_reference, toy_gas


def absorption(gas, frequency_mhz=FOREST_MHZ, cell_kms=19.5, redshift=6):
    return fastsim.forest_absorption(*gas, cell_kms=cell_kms, redshift=redshift, frequency_mhz=frequency_mhz)


def assert_matches_direct_sum(gas, cell_kms=19.5, frequency_mhz=FOREST_MHZ):
    ours = absorption(gas, frequency_mhz, cell_kms)
    truth = np.array([direct_sum(*row, cell_kms, frequency_mhz) for row in zip(*gas, strict=True)])
    assert np.sqrt(np.mean((ours - truth) ** 2)) < 0.02 * truth.std()
    assert abs(ours.mean() / truth.mean() - 1) < 0.003
    step = frequency_mhz[1] - frequency_mhz[0]
    error = np.abs(numpy_band_power(ours, step).mean(0) / numpy_band_power(truth, step).mean(0) - 1)
    assert error[:11].max() < 0.02
    assert error.max() < 0.05


@pytest.mark.parametrize("temperature_k", [2, 15, 40, 300, 5000])
def test_toy_gas_matches_the_direct_sum(temperature_k):
    assert_matches_direct_sum(toy_gas(6, 1536, temperature_k))


@pytest.mark.parametrize("channel_mhz", [0.001, 0.02, 0.05])
def test_other_channel_widths_match_the_direct_sum(channel_mhz):
    assert_matches_direct_sum(toy_gas(6, 1536), frequency_mhz=204 + channel_mhz * np.arange(401))


@needs_reference
@pytest.mark.parametrize(("warmer", "faster"), [(0.5, 1), (1, 1), (2, 1), (0.5, 7), (150, 1)])
def test_21cmfast_gas_matches_the_direct_sum(warmer, faster):
    with h5py.File(REFERENCE / "skewers/skewers_x0.52_fx-2.0.h5") as file:
        density, neutral, temperature, velocity = (file[name][:60].reshape(10, -1) for name in FIELDS)
    assert_matches_direct_sum([density, neutral, np.where(neutral > 0, warmer, 1) * temperature, faster * velocity])


@pytest.mark.parametrize("temperature_k", [1, 20, 1e4, 1e6])
def test_uniform_gas_has_the_analytic_depth(temperature_k):
    found = absorption([np.full((1, 1600), 2.0), 0.7, temperature_k, 0.0])[0, 50:]
    np.testing.assert_allclose(found, -np.expm1(-0.15595 * 2 * 0.7 / temperature_k), rtol=5e-4)


def test_a_thin_sheet_has_the_thermal_width_of_hydrogen():
    density = np.where(np.arange(801) == 400, 1.0, 0)
    frequency_mhz = 1420.405752 / 7 + 1e-4 * np.arange(1300)
    line = absorption([density, 1, 1e4, 0], frequency_mhz, cell_kms=0.25)[0]
    u_kms = constants.c / 1e3 * (1 - 1420.405752 / 7 / frequency_mhz)
    assert np.average(u_kms, weights=line) == pytest.approx(100, abs=0.05)
    thermal = constants.k * 1e4 / (constants.m_p + constants.m_e) / 1e6
    assert np.cov(u_kms, aweights=line, ddof=0) == pytest.approx(thermal, rel=0.01)


def test_depth_follows_density_over_expansion_rate():
    found = absorption([np.ones((1, 400)), 1, 1e3, 0], 1420.405752 / 11 + 0.008 * np.arange(50, 90), redshift=10)
    hubble = np.sqrt((0.308 * 11**3 + 0.692) / (0.308 * 7**3 + 0.692))
    np.testing.assert_allclose(found, 0.15595e-3 * (11 / 7) ** 3 / hubble, rtol=1e-3)


def test_a_velocity_gradient_stretches_the_gas_and_a_positive_velocity_raises_the_frequency():
    found = absorption([np.ones((1, 300)), 1, 500, 1000 + 19.5 * np.arange(300)])[0]
    u_kms = 299792.458 * (1 - 1420.405752 / 7 / FOREST_MHZ)
    np.testing.assert_allclose(found[(u_kms > 1050) & (u_kms < 12600)], 0.15595 / 1000, rtol=1e-3)
    assert not found[(u_kms < 950) | (u_kms > 12900)].any()


@given(st.integers(2, 60), st.integers(2, 70), st.integers(0, 1000))
def test_rough_gas_stays_in_range_and_rows_do_not_interact(cells, channels, seed):
    rng = np.random.default_rng(seed)
    shape = (3, cells)
    gas = [10 ** rng.uniform(-2, 3, shape), rng.integers(0, 2, shape), 10 ** rng.uniform(-1, 7, shape)]
    gas.append(rng.normal(0, 300, shape))
    found = absorption(gas, FOREST_MHZ[:channels])
    assert ((found >= 0) & (found <= 1)).all()
    np.testing.assert_array_equal(found[2], absorption([field[2] for field in gas], FOREST_MHZ[:channels])[0])


def test_gas_beyond_the_band_that_moves_or_spreads_into_it_absorbs():
    gas = toy_gas(2, 700, x_hi=1)
    gas[3][0, 600:640], gas[2][1, 330:], gas[0][1, 330:] = -9000, 1e7, 1e6
    whole = absorption(gas)
    np.testing.assert_allclose(absorption(gas, FOREST_MHZ[:500]), whole[:, :500], rtol=0.01, atol=1e-4)


def test_two_channels_far_wider_than_the_gas_hold_its_equivalent_width():
    found = absorption([np.ones((1, 101)), 1, 1e4, 0], np.array([150.0, 450.0]))[0]
    width_mhz = 1420.405752 / 7 * 100 * 19.5 / 299792.458
    np.testing.assert_allclose(found, [0.15595e-4 * width_mhz / 300, 0], rtol=0.02, atol=1e-12)


def test_descending_channels():
    gas = toy_gas(1, 300)
    np.testing.assert_allclose(absorption(gas, FOREST_MHZ[::-1]), absorption(gas)[:, ::-1], atol=1e-7)


@pytest.mark.parametrize(("field", "value"), [(0, -1), (0, np.nan), (1, 2), (2, 0), (3, 1e6)])
def test_impossible_gas_is_named(field, value):
    gas = toy_gas(2, 50)
    gas[field][1, 7] = value
    with pytest.raises(fastsim.InputError, match=rf"{FIELDS[field]} .* skewer 1, cell 7"):
        absorption(gas)


def test_uneven_channels_are_refused():
    with pytest.raises(fastsim.InputError, match="evenly spaced"):
        absorption(toy_gas(1, 50), np.delete(FOREST_MHZ, 5))
