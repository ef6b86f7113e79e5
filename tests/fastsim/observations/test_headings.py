"""A column is known by its meaning and its unit, however its heading is written. What stays unclear is refused."""

import numpy as np
import pytest

import fastsim
from fastsim.observations.channels import evened
from tests.helpers import FOREST_MHZ, write_table

NU = np.linspace(50, 99, 50)
SKY = 1700 * (NU / 75) ** -2.5
ERROR = 0.5 + 0.1 * np.sin(FOREST_MHZ)
FLUX = 56 + ERROR * np.random.default_rng(0).standard_normal(len(FOREST_MHZ))


def written(tmp_path, header, *columns, separator=" "):
    np.savetxt(tmp_path / "s.txt", np.column_stack(columns), "%.15g", separator, header=header, comments="")
    return tmp_path / "s.txt"


@pytest.mark.parametrize(
    ("header", "separator"),
    [
        ("# Frequency (GHz)   Sky temperature (mK)   Channel weight", " "),
        ("Frequency (GHz) Sky temperature (mK) weight", " "),
        ("Frequency (GHz), Sky temperature (mK), weight", "\t"),
        ("# freq[GHz] T[mK] weight", ","),
        ("Frequency [GHz]\tSky temperature [mK]\tweight", " "),
        ("freq T weight\nGHz mK -", " "),
        ("freq T weight\nGHz mK", " "),
        ("freq,T,weight\n(GHz),(mK),", ","),
        ("freq;T;weight\n[GHz];[mK];1", ";"),
        ("# freq T weight\n# GHz mK -\n# ---- --- ---", " "),
        ("|freq|T|weight|\n|double|double|int|\n|GHz|mK| |\n|null|null|null|", " "),
        ("# freq[GHz] T[mK] weight\n# from last night", " "),
        ("# Columns: freq_GHz T_mK weight", " "),
        ("# Column 1: frequency in GHz\n# Column 2: sky temperature in mK\n# Column 3: weight", " "),
        ("#  1 FREQ  Centre of the channel [GHz]\n#  2 TSKY  [mK]\n#  3 WEIGHT", " "),
        ("nu/GHz T/mK w", " "),
        ("freqGHz,tskyMk,weight", ","),
        ("freq [1e9 Hz],T [1e-3 K],weight", ","),
        ("Run 7 of 2026, with a noise of 20 mK\nfreq T_mK weight", " "),
    ],
)
def test_headers_keep_their_units(tmp_path, header, separator):
    spectra = fastsim.read_spectra(written(tmp_path, header, NU / 1e3, 1e3 * SKY, NU != 60, separator=separator))
    np.testing.assert_allclose(spectra.frequency_mhz, NU)
    np.testing.assert_allclose(spectra.values, [np.where(NU != 60, SKY, np.nan)])


@pytest.mark.parametrize(
    ("header", "axis", "values", "options"),
    [
        ("redshift,T_b[mK]", 1420.405752 / NU - 1, 1e3 * SKY, {}),
        ("z,dTb_mK", 1420.405752 / NU - 1, 1e3 * SKY, {}),
        ("1+z,T", 1420.405752 / NU, SKY, {}),
        ("", 1420.405752 / NU - 1, SKY, {"frequency_unit": "z"}),
        ("wavelength [cm],T [\u00b5K]", 29979.2458 / NU, 1e6 * SKY, {}),
        ("freq,T [deg_C]", NU, SKY - 273.15, {}),
        ("freq,T (calibrated)", NU, SKY, {}),
        ("freq,T [counts]", NU, SKY, {"unit": "K"}),
        ("x,y", 1e3 * NU, 1e6 * SKY, {"unit": "uK"}),
    ],
)
def test_axes_and_units_are_converted(tmp_path, header, axis, values, options):
    spectra = fastsim.read_spectra(write_table(tmp_path / "s.csv", header, axis, values), **options)
    np.testing.assert_allclose([spectra.frequency_mhz, spectra.values[0]], [NU, SKY], rtol=1e-10)


@pytest.mark.parametrize(
    ("header", "errors"),
    [
        ("# Frequency (MHz)   Flux density (Jy)   RMS noise (Jy)", ERROR / 1e3),
        ("Frequency (MHz) Flux density (Jy/beam) Error (uJy/beam)", 1e3 * ERROR),
        ("nu S_Jy e_S", ERROR / 1e3),
        ("nu S_Jy dS", ERROR / 1e3),
        ("nu S_Jy variance", (ERROR / 1e3) ** 2),
        ("nu S_Jy ivar", ERROR**-2),
        ("", ERROR / 1e3),
        ("# my spectrum of last night", ERROR / 1e3),
    ],
)
def test_errors_are_never_a_sightline(tmp_path, header, errors):
    spectra = fastsim.read_spectra(written(tmp_path, header, FOREST_MHZ, FLUX / 1e3, errors), several=True, unit="Jy")
    np.testing.assert_allclose([spectra.values, spectra.errors], [[FLUX], [ERROR]])


def test_sightlines_without_headings_each_keep_their_errors(tmp_path):
    spectra = fastsim.read_spectra(
        written(tmp_path, "", FOREST_MHZ, FLUX, ERROR, FLUX[::-1], ERROR[::-1]), several=True
    )
    np.testing.assert_allclose([spectra.values, spectra.errors], [[FLUX, FLUX[::-1]], [ERROR, ERROR[::-1]]])
    faint = fastsim.read_spectra(written(tmp_path, "", FOREST_MHZ, FLUX, FLUX[::-1] - 53.5), several=True)
    assert (len(faint.values), faint.errors) == (2, None)


@pytest.mark.parametrize("third", [ERROR**-2 * 1e3, 56 + 0 * ERROR], ids=["weights", "continuum"])
def test_another_column_without_a_heading_is_refused_unless_one_is_chosen(tmp_path, third):
    path = written(tmp_path, "", FOREST_MHZ, FLUX, third)
    with pytest.raises(fastsim.InputError, match="'column 2' and 'column 3' are too unlike"):
        fastsim.read_spectra(path, several=True)
    np.testing.assert_allclose(fastsim.read_spectra(path, several=True, column="2").values, [FLUX])


def test_channel_numbers_polarisation_and_errors_after_weights(tmp_path):
    path = written(tmp_path, "", np.arange(len(FLUX)), FOREST_MHZ, FLUX, FLUX > 0, ERROR)
    spectra = fastsim.read_spectra(path, several=True)
    np.testing.assert_allclose([spectra.frequency_mhz, *spectra.values, *spectra.errors], [FOREST_MHZ, FLUX, ERROR])
    path = written(tmp_path, "freq I Q U V", FOREST_MHZ, FLUX, *[FLUX - 56] * 3)
    np.testing.assert_allclose(fastsim.read_spectra(path, several=True).values, [FLUX])


def test_optical_depth_and_per_cent(tmp_path):
    for header, values in ("nu tau", -np.log(FLUX / 56)), ("nu absorption[%]", 100 * (1 - FLUX / 56)):
        spectra = fastsim.read_spectra(written(tmp_path, header, FOREST_MHZ, values), several=True)
        assert spectra.unit == "absorption"
        np.testing.assert_allclose(spectra.values, [1 - FLUX / 56], atol=1e-12)


@pytest.mark.parametrize("labels", [("", ""), ("freq_MHz,", "T_K,")])
def test_two_long_rows(tmp_path, labels):
    nu = np.linspace(50, 99, 9000)
    rows = (label + ",".join(map(repr, row.tolist())) for label, row in zip(labels, [nu, nu**-2], strict=True))
    (tmp_path / "s.csv").write_text("\n".join(rows))
    spectra = fastsim.read_spectra(tmp_path / "s.csv")
    np.testing.assert_allclose([spectra.frequency_mhz, spectra.values[0]], [nu, nu**-2])


def test_many_smooth_skies_are_not_taken_for_an_axis(tmp_path):
    np.save(tmp_path / "s.npy", skies := SKY * np.linspace(0.1, 0.2, 20)[:, None] ** 3)
    np.testing.assert_array_equal(fastsim.read_spectra(tmp_path / "s.npy").values, skies)


@pytest.mark.parametrize(
    ("header", "columns", "cause"),
    [
        ("freq,T [dB]", [NU, SKY], "is in dB"),
        ("freq,flux [MJy/sr]", [NU, SKY], "is in MJy/sr"),
        ("freq,flux_Jy/sr", [NU, SKY], "is in jy/sr"),
        ("freq,spectrumK", [NU, SKY], "mK or K"),
        ("freq,log10_T", [NU, np.log10(SKY)], "logarithm"),
        ("# temperatures in mK\nfreq,T", [NU, SKY], "speaks of mK"),
        ("# frequency and then the sky's mK", [NU, SKY], "speaks of mK"),
        ("freq,T", [NU, SKY, SKY], "line 1: there are 2 headings for 3 columns"),
        ("velocity [km/s],flux", [NU, SKY], "does not give the channels' frequencies"),
        ("freq [m/s],T", [NU, SKY], "no unit of frequency"),
        ("", [np.linspace(6, 30, 50), -np.sin(NU / 30)], "MHz or a redshift"),
        ("", [np.geomspace(50, 99, 50), SKY], "not evenly spaced in frequency: from 50 to 99 MHz"),
        ("", [SKY, NU], "second column looks more like frequencies"),
        ("", [np.r_[NU[:20], NU[19:-1]], SKY], "line 21: 69 MHz comes twice"),
        ("freq,T", [np.where(NU == 55, np.nan, NU), SKY], "line 7: every channel needs a positive"),
        (",".join(f"c{i}" for i in range(300)), [NU] + [SKY] * 299, "'c8' and 291 more"),
    ],
)
def test_what_is_unclear_is_refused_by_name(tmp_path, header, columns, cause):
    with pytest.raises(fastsim.InputError, match=cause) as refusal:
        fastsim.on_channels(fastsim.read_spectra(write_table(tmp_path / "s.csv", header, *columns)), NU)
    assert len(str(refusal.value).replace(str(tmp_path), "")) < 250


def test_a_signal_on_a_grid_of_redshifts(tmp_path):
    redshift = np.arange(15, 30.1, 0.5)
    spectra = fastsim.read_spectra(written(tmp_path, "# redshift T_b[mK]", redshift, -100 * np.sin(redshift / 10)))
    recipe = fastsim.recipe_like("global-signal", spectra)
    assert recipe.band_mhz == pytest.approx((45.8195, 88.7754), abs=1e-4)
    even_mhz = np.linspace(*recipe.band_mhz, recipe.channels)
    expected_k = -0.1 * np.sin((1420.405752 / even_mhz - 1) / 10)
    np.testing.assert_allclose(fastsim.on_channels(evened(spectra), even_mhz), [expected_k], atol=1e-6)
    with pytest.raises(fastsim.InputError, match="not evenly spaced"):  # interpolating would smooth its noise
        fastsim.recipe_like("global", spectra)
