import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

import fastsim
from benchmarks.baselines import numpy_band_power
from fastsim.probes.forest.summaries import ForestSummaries
from tests.helpers import FOREST_MHZ, make


@given(st.integers(16, 3000), st.integers(1, 35), st.sampled_from([1e-9, 1e-2]))
@example(2762, 17, 1e-2)
def test_summaries_match_numpy_and_scipy(channels, rows, scale):
    spectra = (scale * np.random.default_rng(channels).gamma(2, size=(rows, channels))).astype(np.float32)
    summaries = ForestSummaries(channels, 0.008)
    power, moments = summaries(spectra)
    truth = numpy_band_power(spectra)
    np.testing.assert_allclose(power, truth, rtol=1e-4, atol=1e-7 * truth.max())
    for column, name in enumerate(summaries.moment_names):
        moment, width = name.split("_")
        coarse = spectra[:, : channels // int(width) * int(width)].reshape(rows, -1, int(width)).mean(2, float)
        function = {"mean": np.mean, "variance": np.var, "skewness": stats.skew, "kurtosis": stats.kurtosis}[moment]
        atol = 1e-3 * (moment in ("skewness", "kurtosis"))
        np.testing.assert_allclose(moments[:, column], function(coarse, axis=1), rtol=1e-4, atol=atol)


def test_an_empty_sightline_has_zero_summaries():
    assert not np.hstack(ForestSummaries(2762, 0.008)(np.zeros((1, 2762), np.float32))).any()


def test_stored_summaries_belong_to_the_stored_spectra(forest_data):
    np.testing.assert_allclose(forest_data["frequency_mhz"], FOREST_MHZ)
    for prefix in "", "noisy_":
        spectra = forest_data[f"{prefix}absorption"][250:270]
        spectra = np.where(np.isnan(spectra), np.nanmean(spectra, axis=1, keepdims=True), spectra)
        np.testing.assert_allclose(forest_data[f"{prefix}power"][250:270], numpy_band_power(spectra), rtol=1e-3)
        np.testing.assert_allclose(forest_data[f"{prefix}moments"][250:270, 1], spectra.var(axis=1), rtol=1e-4)


# Mean noise on F in the published data of Patil et al.
@pytest.mark.parametrize(
    ("recipe", "telescope", "hours", "rms"),
    [
        ("forest-paper", "uGMRT", 50, 0.0119),
        ("forest-paper", "ugmrt", 500, 0.00377),
        ("forest-paper", "SKA1-low", 50, 0.0021),
        ("forest", "uGMRT", 50, 0.0119 / 2**0.5),
    ],
)
def test_noise_has_the_published_level(tmp_path, gas_folder, recipe, telescope, hours, rms):
    data = make(recipe, tmp_path, 100, instrument="ideal", telescope=telescope, hours=hours, igm__source=gas_folder)
    noise = data["noisy_absorption"][:] - data["absorption"][:]
    assert noise.std() == pytest.approx(rms, rel=0.02)
    assert (noise / data["noise_rms"]).std() == pytest.approx(1, abs=0.005)


def test_a_users_sensitivity_table(tmp_path, gas_folder):
    (tmp_path / "dish.csv").write_text("Aeff/Tsys;Frequency (MHz)\n100,0;250\n100,0;150\n")
    data = make("forest", tmp_path / "d", 10, telescope=tmp_path / "dish.csv", spectral_index=0, igm__source=gas_folder)
    jansky = 2**0.5 * 1.380649e-23 / 100 / np.sqrt(8e3 * 50 * 3600) / 1e-26
    np.testing.assert_allclose(data["noise_rms"], jansky / 0.0642, rtol=1e-5)
    with pytest.raises(fastsim.InputError, match="known from 150 to 250 MHz"):
        make("forest", tmp_path / "e", 10, telescope=tmp_path / "dish.csv", channels=9000, igm__source=gas_folder)


def test_groups_share_parameters_and_sides_share_no_skewer(forest_data):
    params, held = (forest_data["params"][:600].reshape(60, 10, 2), forest_data["held_out"][:600].reshape(60, 10))
    assert not np.ptp(params, axis=1).any()
    assert not np.ptp(held, axis=1).any()
    assert sorted(set(params[:, 0, 0])) == [0.2, 0.5, 0.8]
    place = forest_data["skewers"][:600] % 2**32  # the three files hold the same skewers
    assert not set(place[held.ravel() == 1].ravel()) & set(place[held.ravel() == 0].ravel())
    mean = forest_data["absorption"][:600].reshape(60, -1).mean(axis=1)
    assert mean[params[:, 0, 0] == 0.8].max() < mean[params[:, 0, 0] == 0.5].min()


def test_the_choice_of_arrays_changes_no_bit(tmp_path, gas_folder, forest_data):
    data = make("forest", tmp_path, 100, arrays="noisy_power,moments", igm__source=gas_folder)
    assert data.array_names == ["params", "held_out", "moments", "noisy_power"]
    for name in data.array_names:
        np.testing.assert_array_equal(data[name][:], forest_data[name][:100])
