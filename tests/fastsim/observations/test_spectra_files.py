import h5py
import numpy as np
import pytest

import fastsim
from fastsim.observations.channels import as_absorption
from tests.helpers import FIDUCIAL, FOREST_MHZ, write_table

NU = np.linspace(50, 99, 50)
SKY = 1700 * (NU / 75) ** -2.5
WEIGHT = (np.arange(50) != 7) * 1.0
FLAGGED = np.where(WEIGHT > 0, SKY, np.nan)
FOREGROUND = {"a0": 3.3, "a1": -2.4, "a2": -0.08, "a3": 0.028}


@pytest.mark.parametrize(
    ("header", "columns", "options"),
    [
        ("Frequency [MHz], Weight, a: Tsky [K], b: Tres1 [K], e: T21 [K]", [NU, WEIGHT, SKY * WEIGHT, 0 * NU, -NU], {}),
        ("T_ANT_MK,FREQ_HZ", [1e3 * FLAGGED[::-1], 1e6 * NU[::-1]], {}),
        ("# nu (GHz), flag, Tb (mK)", [NU / 1e3, 1 - WEIGHT, 1e3 * SKY], {}),
        ("", [NU, SKY, WEIGHT, SKY, 0 * NU + 0.5], {}),
        ("", [1e6 * NU, 1e3 * FLAGGED], {"unit": "mK"}),
        ("freq,east,west", [NU, 2 * SKY, FLAGGED], {"column": "West"}),
        ("freq,spectral_index,T,valid", [NU, -NU, SKY, WEIGHT], {}),
        ("freq,T\nHz,mK", [1e6 * NU, 1e3 * FLAGGED], {}),
        ("freq,T", [np.delete(NU, 7), np.delete(SKY, 7)], {}),
    ],
)
def test_text_tables(tmp_path, header, columns, options):
    spectra = fastsim.read_spectra(write_table(tmp_path / "s.txt", header, *columns), **options)
    np.testing.assert_allclose(fastsim.on_channels(spectra, NU), [FLAGGED], rtol=1e-12)


@pytest.mark.parametrize("array", [FLAGGED, [FLAGGED], [NU, FLAGGED], np.c_[NU, SKY, WEIGHT]])
def test_npy(tmp_path, array):
    np.save(tmp_path / "s.npy", array)
    np.testing.assert_array_equal(fastsim.on_channels(fastsim.read_spectra(tmp_path / "s.npy"), NU), [FLAGGED])


def test_hdf5(tmp_path):
    with h5py.File(tmp_path / "s.h5", "w") as file:
        file["obs/freqs"], file["obs/spectra"], file["obs/weights"] = 1e6 * NU, [1e3 * SKY] * 3, WEIGHT
        file["obs/spectra"].attrs["units"] = "mK"
    np.testing.assert_allclose(fastsim.on_channels(fastsim.read_spectra(tmp_path / "s.h5"), NU), [FLAGGED] * 3)


def test_the_authors_binary_spectra(tmp_path):
    flux, path = 1 + 0.01 * np.random.default_rng(0).standard_normal((3, 2762)), tmp_path / "F21_x.dat"
    np.r_[6, 0.5, -2, 3, 2762, 1e6 * (FOREST_MHZ - 0.004), flux.ravel()].astype("<f4").tofile(path)
    spectra = fastsim.read_spectra(path)
    np.testing.assert_allclose(
        as_absorption(spectra, fastsim.on_channels(spectra, FOREST_MHZ), None), 1 - flux, atol=1e-6
    )
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(fastsim.InputError, match="truncated"):
        fastsim.read_spectra(path)


@pytest.mark.parametrize("channels", [4093, 2500])
def test_a_finer_grid_is_rebinned_to_within_the_noise(tmp_path, channels):
    fine, wanted = np.linspace(20, 220, channels), np.linspace(20, 220, 1024)
    path = write_table(tmp_path / "s.csv", "freq,T", fine, fastsim.global_spectrum(FIDUCIAL | FOREGROUND, fine)[0])
    error = (
        fastsim.on_channels(fastsim.read_spectra(path), wanted) / fastsim.global_spectrum(FIDUCIAL | FOREGROUND, wanted)
        - 1
    )
    assert np.abs(error).max() < 6e-8


@pytest.mark.parametrize(
    ("header", "columns", "options", "cause"),
    [
        ("freq,east,west", [NU, SKY, SKY], {}, "--column"),
        ("freq,T,mask", [NU, SKY, WEIGHT], {}, "flags most channels"),
        ("", [NU, SKY, 1 - WEIGHT], {}, "weights or flags"),
        ("freq_a,T,freq_b", [NU, SKY, 2 * NU], {}, "several frequency axes"),
        ("freq,T [K]", [NU, SKY], {"unit": "mK"}, "header says K"),
        ("freq [Hz],T", [NU, SKY], {}, "check its unit"),
        ("freq,T", [NU[5:], SKY[5:]], {}, "covers 55 to 99 MHz"),
        ("freq,T", [np.linspace(50, 99, 20), SKY[:20]], {}, "wider channels"),
        ("freq,T", [np.geomspace(50, 99, 50), SKY], {}, "not evenly spaced"),
        ("freq,T", [NU.round(-1), SKY], {}, "frequency of its own"),
    ],
)
def test_what_is_unclear_or_unfit_is_refused(tmp_path, header, columns, options, cause):
    with pytest.raises(fastsim.InputError, match=cause):
        fastsim.on_channels(fastsim.read_spectra(write_table(tmp_path / "s.csv", header, *columns), **options), NU)


def test_a_pickle_in_a_npy_file_is_not_loaded(tmp_path):
    np.save(tmp_path / "s.npy", np.array([{}] * 20))
    with pytest.raises(fastsim.InputError, match=r"s\.npy"):
        fastsim.read_spectra(tmp_path / "s.npy")


def test_a_recipe_takes_a_files_channels_flags_and_noise(tmp_path):
    nu = np.linspace(60, 160, 2001)
    sky = fastsim.global_spectrum(FIDUCIAL | FOREGROUND, nu, hours=20)[0]
    recipe = fastsim.recipe_like(
        "global", fastsim.read_spectra(write_table(tmp_path / "s.csv", "freq,T,w", nu, sky, nu != 61))
    )
    assert (recipe.band_mhz, recipe.channels, recipe.rfi.flagged_channels) == ((60, 160), 2001, (20,))
    assert recipe.hours == pytest.approx(20, rel=0.2)


def test_units_in_a_header_between_spaces_and_a_weight_for_each_sightline(tmp_path):
    np.savetxt(tmp_path / "a.txt", np.c_[NU, 1e3 * SKY, 1 - WEIGHT], header="freq [MHz]  T (mK)  flag")
    np.testing.assert_allclose(fastsim.read_spectra(tmp_path / "a.txt").values, [FLAGGED])
    path = write_table(tmp_path / "b.csv", "freq,flux1,weight1,flux2,weight2", NU, SKY, NU, SKY, WEIGHT)
    np.testing.assert_allclose(fastsim.read_spectra(path, several=True).values, [SKY, FLAGGED])
