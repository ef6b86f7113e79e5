import numpy as np
import pytest
from scipy.integrate import quad

import fastsim
from benchmarks.baselines import numpy_band_power, numpy_foreground
from fastsim.probes.global_signal.systematics import gaussian_chromaticity
from tests.helpers import make

QUIET = {"noise": False, "channels": 50, "band_mhz": (50, 100)}


def test_the_trough_has_its_depth_width_and_shape(tmp_path):
    data = make("edges", tmp_path, 20, noise=False)
    depth, centre, width, tau = data["params"][:, :4].T[..., None]
    b = 4 * (data["frequency_mhz"] - centre) ** 2 / width**2 * np.log(-np.log((1 + np.exp(-tau)) / 2) / tau)
    np.testing.assert_allclose(
        data["signal"][:], -depth * (1 - np.exp(-tau * np.exp(b))) / (1 - np.exp(-tau)), atol=3e-6
    )
    x, foreground = data["frequency_mhz"] / 75, (data["spectrum"][:] - data["signal"][:]).T
    published = np.stack([x**-2.5, x**-2.5 * np.log(x), x**-2.5 * np.log(x) ** 2, x**-4.5, x**-2], axis=1)
    np.testing.assert_allclose(published @ np.linalg.lstsq(published, foreground)[0], foreground, rtol=1e-10)
    assert foreground.min() > 0


def test_another_foreground_order(tmp_path):
    data = make("global", tmp_path, 10, foreground_order=6, **QUIET)
    truth = numpy_foreground(data["params"][:, 6:], data["frequency_mhz"]) + data["signal"][:]
    assert data.parameter_names[-1] == "a6"
    np.testing.assert_allclose(data["spectrum"][:], truth, rtol=1e-9)


def test_the_ionosphere_absorbs_and_emits_and_the_beam_scales_all_but_the_cmb(tmp_path):
    (tmp_path / "beam.csv").write_text("Freq [MHz], C\n40, 0.98\n110, 1.05\n")
    data = make(
        "global", tmp_path / "d", 10, ionosphere=True, beam=tmp_path / "beam.csv", priors__ion_plasma_mhz=0, **QUIET
    )
    nu, params = data["frequency_mhz"], data["params"][:]
    sky = 2.7255 + (0.98 + (nu - 40) / 1000) * (numpy_foreground(params[:, 6:10], nu) - 2.7255) + data["signal"][:]
    through = np.exp(-params[:, [10]] * (75**2 + 100) / (nu**2 + 100))
    np.testing.assert_allclose(data["spectrum"][:], sky * through + params[:, [11]] * (1 - through), rtol=1e-9)


def test_refraction_against_snells_law(tmp_path):
    theta, index = np.radians(np.arange(0.05, 90, 0.1)), np.sqrt(1 - (6.35 / 100) ** 2)
    inner, outer = (6371 * np.sin(theta) / (6371 + height) for height in (200, 400))
    bend = np.arcsin(inner / index) - np.arcsin(inner) + np.arcsin(outer) - np.arcsin(outer / index)
    gain = np.sum(np.cos(theta + bend) ** 2 * np.sin(theta)) / np.sum(np.cos(theta) ** 2 * np.sin(theta)) - 1
    data = make("global", tmp_path, 5, ionosphere=True, priors__ion_tau=0, priors__ion_plasma_mhz=6.35, **QUIET)
    sky = numpy_foreground(data["params"][:, 6:10], data["frequency_mhz"]) + data["signal"][:]
    np.testing.assert_allclose(
        data["spectrum"][:] / sky - 1, [gain * (100 / data["frequency_mhz"]) ** 2] * 5, rtol=0.03
    )


def test_a_chromatic_beam_changes_nothing_on_a_uniform_sky():
    nu = np.array([40.0, 80, 160])
    np.testing.assert_allclose(gaussian_chromaticity(nu, 70, 0), 1)
    low, pivot, high = gaussian_chromaticity(nu, 70, 0.1)
    assert low < pivot == 1 < high


def test_a_gaussian_beam_has_half_its_gain_at_half_its_width(tmp_path):
    def seen(mhz):
        def gain(theta):
            return 0.5 ** (np.degrees(theta) / (30 * 80 / mhz)) ** 2 * np.sin(theta)

        return 1 + 0.3 * quad(lambda t: gain(t) * np.cos(t) ** 2, 0, np.pi / 2)[0] / quad(gain, 0, np.pi / 2)[0]

    data = make("global", tmp_path, 5, beam="gaussian", beam_fwhm_deg=60, sky_contrast=0.3, **QUIET)
    foreground = numpy_foreground(data["params"][:, 6:10], data["frequency_mhz"])
    found = (data["spectrum"][:] - data["signal"][:] - 2.7255) / (foreground - 2.7255)
    np.testing.assert_allclose(found, [[seen(mhz) / seen(80) for mhz in data["frequency_mhz"]]] * 5, rtol=1e-5)


def test_flags_and_spikes_come_at_their_rates_over_the_same_noise(tmp_path):
    rfi = {"flagged_channels": [3], "flagged_fraction": 0.1, "spike_fraction": 0.02, "spike_sigma": 5}
    clean, dirty = (make("global", tmp_path / str(i), 300, rfi=r)["spectrum"][:] for i, r in enumerate(({}, rfi)))
    assert np.isnan(dirty[:, 3]).all()
    assert np.isnan(dirty).mean() == pytest.approx(0.101, abs=0.003)
    spikes = (dirty / clean - 1)[dirty > clean]
    assert len(spikes) / dirty.size == pytest.approx(0.02, abs=0.001)
    assert spikes.mean() == pytest.approx(5 / np.sqrt(200e6 / 1023 * 3.6e6), rel=0.01)


def test_each_source_has_its_own_noise_and_flags_count_as_the_mean(tmp_path, gas_folder):
    settings = {"sources": [{}, {"hours": 200}, {"flux_density_mjy": 6.42}], "rfi.flagged_fraction": 0.1}
    data = make("forest", tmp_path / "d", 90, shard_rows=20, instrument="ideal", igm__source=gas_folder, **settings)
    noise = np.nanstd((data["noisy_absorption"][:] - data["absorption"][:]).reshape(30, 3, -1), axis=(0, 2))
    np.testing.assert_allclose(noise / noise[0], [1, 0.5, 10], rtol=0.02)
    noisy = data["noisy_absorption"][:]
    filled = np.where(np.isnan(noisy), np.nanmean(noisy, axis=1, keepdims=True), noisy)
    np.testing.assert_allclose(data["noisy_power"][:], numpy_band_power(filled), rtol=2e-3)
    (tmp_path / "r.toml").write_text(fastsim.recipe_toml(data.recipe))
    assert fastsim.load_recipe(tmp_path / "r.toml") == data.recipe
