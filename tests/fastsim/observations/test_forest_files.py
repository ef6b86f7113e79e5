"""What an observer's forest file holds beside the spectrum, and what a recipe takes from it."""

import numpy as np
import pytest
from scipy.ndimage import convolve1d

import fastsim
from fastsim.probes.forest.faults import without_shared_faults
from fastsim.probes.forest.sightlines import as_sightlines
from tests.helpers import FOREST_MHZ, write_table

NU = FOREST_MHZ
CONTINUUM = 30 * (NU / 147) ** -0.9
ERROR = np.where((NU > 210) & (NU < 212), 0.4, 0.2)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal((*shape, len(NU)))


FLUX = CONTINUUM + ERROR * noise()


def read(tmp_path, header, *columns, **options):
    return fastsim.read_spectra(write_table(tmp_path / "s.csv", header, *columns), several=True, **options)


@pytest.mark.parametrize(
    ("header", "columns", "options"),
    [
        ("freq_Hz,flux_Jy,err_Jy", [1e6 * NU, FLUX / 1e3, ERROR / 1e3], {}),
        ("Freq M Hz,RMS [Jy],Flux M Jy", [NU[::-1], ERROR[::-1] / 1e3, FLUX[::-1]], {}),
        ("freq,flux_mJy,flux_err,model_rms", [NU, FLUX, ERROR, NU], {}),
        ("freq,flux_mJy,weight", [NU, FLUX, ERROR**-2], {}),
        ("freq,a_mJy,a_err,b_mJy,b_err", [NU, FLUX[::-1], ERROR[::-1], FLUX, ERROR], {"column": "b_mJy"}),
        ("freq,a_mJy,a_err,b_mJy,b_err", [NU, FLUX[::-1], ERROR[::-1], FLUX, ERROR], {"row": 1}),
    ],
)
def test_errors_and_weights(tmp_path, header, columns, options):
    sightlines = as_sightlines(read(tmp_path, header, *columns, **options), NU)
    np.testing.assert_allclose(sightlines.absorption, [1 - FLUX / np.median(FLUX)], atol=1e-9)
    np.testing.assert_allclose(sightlines.errors, [ERROR / np.median(FLUX)], rtol=1e-9)


@pytest.mark.parametrize(
    ("header", "columns", "cause"),
    [
        ("freq,flux,err", [NU, FLUX, -ERROR], "must be positive"),
        ("freq,flux_mJy,err_K", [NU, FLUX, ERROR], "is in k"),
        ("freq,flux1,flux2,flux3,err1,err2", [NU, FLUX, FLUX, FLUX, ERROR, ERROR], "which errors go with"),
    ],
)
def test_unusable_errors_are_refused(tmp_path, header, columns, cause):
    with pytest.raises(fastsim.InputError, match=cause):
        read(tmp_path, header, *columns)


def test_finer_channels_keep_a_lines_area_and_a_missing_part_is_flagged(tmp_path):
    fine = np.arange(209, 222.5, 0.0061)
    line = 0.3 * np.exp(-0.5 * ((fine - 215) / 0.02) ** 2)
    (absorption,) = as_sightlines(read(tmp_path, "freq,absorption", fine, line), NU).absorption
    assert np.nansum(absorption) * 8 == pytest.approx(line.sum() * 6.1, rel=1e-6)
    assert np.nansum(absorption * NU) / np.nansum(absorption) == pytest.approx(215, abs=2e-4)
    assert abs(np.count_nonzero(np.isnan(absorption) != ((NU < 209) | (NU > 222.5)))) <= 2
    with pytest.raises(fastsim.InputError, match="no data in the model's band"):
        as_sightlines(read(tmp_path, "freq,absorption", fine - 50, line), NU)


def test_filled_channels_are_flagged(tmp_path):
    flux = FLUX.round(2)
    flux[100], flux[500:520] = 0, 21.5
    (absorption,) = as_sightlines(read(tmp_path, "freq,flux_mJy", NU, flux), NU).absorption
    assert np.flatnonzero(np.isnan(absorption)).tolist() == [100, *range(500, 520)]


def test_off_source_spectra_give_errors_flags_and_a_shared_pattern(tmp_path):
    pattern, line = 0.05 * noise(seed=1).cumsum(), 3.0 * (np.arange(len(NU)) == 2000)
    pattern[500] -= 4
    blank = pattern + ERROR * noise(4, seed=2)
    spectra = read(tmp_path, "freq,flux_mJy,off1,off2,off3,off4", NU, 20 + pattern - line + ERROR * noise(), *blank)
    sightlines = as_sightlines(spectra, NU)
    (absorption,), (errors,) = sightlines.absorption, sightlines.errors
    assert (np.isnan(absorption[500]), np.nanargmax(np.abs(np.diff(absorption, 2))) + 1) == (True, 2000)
    assert np.nanmedian(errors[ERROR > 0.3]) / np.nanmedian(errors) == pytest.approx(2, rel=0.1)
    assert np.nanstd(absorption[16:] - absorption[:-16]) < 0.85 * np.std(np.diff(spectra.values[0, ::16]) / 20)


def test_what_sightlines_share_is_removed_and_independent_ones_are_untouched():
    own = noise(10) + 0.1 * noise(10, seed=1).cumsum(axis=1)
    np.testing.assert_array_equal(without_shared_faults(own), own)
    pattern = 8.0 * (noise(seed=2) > 2.5) + convolve1d(noise(seed=3), np.ones(9))
    left = without_shared_faults(noise(10) + pattern * np.linspace(0.5, 2, 10)[:, None])
    assert np.nanstd(np.diff(left[:, ::8]).mean(axis=0)) < 0.1 * np.diff(pattern[::8]).std()
    own[:, 700] += 5
    assert np.isnan(without_shared_faults(own)[:, 700]).all()


def like(tmp_path, flux_mjy, recipe="forest", **options):
    header = ",".join(["freq", *(f"flux{i}_mJy" for i in range(len(flux_mjy)))])
    return fastsim.recipe_like(recipe, read(tmp_path, header, NU, *flux_mjy), **options)


def recorded(hours, rows=1):
    recipe = fastsim.load_recipe("forest", {"hours": hours, "flux_density_mjy": 30, "spectral_index": -0.9})
    return fastsim.ForestInstrument(recipe, NU).noise_rms * noise(rows)


@pytest.mark.parametrize("weights", [[1], [0.25, 0.5, 0.25]], ids=["white", "Hanning"])
def test_a_recipe_takes_the_source_and_the_hours_before_any_smoothing(tmp_path, weights):
    recipe = like(tmp_path, CONTINUUM * (1 + convolve1d(recorded(400), weights)))
    assert (recipe.flux_density_mjy, recipe.spectral_index) == pytest.approx((30, -0.9), rel=0.01)
    assert recipe.hours == pytest.approx(400, rel=0.25)
    assert recipe.systematics == fastsim.load_recipe("forest").systematics
    assert like(tmp_path, CONTINUUM * (1 + recorded(400)), keep=["Spectral_Index"]).spectral_index == -0.44


def test_a_recipe_widens_its_ranges_to_the_files_faults_and_keeps_their_low_ends(tmp_path):
    relative = recorded(400, 2) * [[1], [30]]
    relative[1] += 0.06 * np.sin(2 * np.pi * NU / 0.1)
    relative[0, 1000] += 0.6
    sizes, usual = like(tmp_path, CONTINUUM * (1 + relative)).systematics, fastsim.load_recipe("forest").systematics
    assert (sizes.ripple[0], sizes.spike_sigma[0]) == (usual.ripple[0], usual.spike_sigma[0])
    assert sizes.ripple[1] > 0.08
    assert sizes.ripple_period_mhz[0] < 0.1
    assert sizes.spike_sigma[1] > 40
    assert sizes.noise_range > 4
