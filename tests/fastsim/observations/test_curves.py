"""Telescope, beam and parameter tables, and Quantities, come in the same way as spectra."""

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.table import QTable
from astropy.utils.masked import Masked

import fastsim
from fastsim.observations.units import plain_numbers
from fastsim.probes.global_signal.recipe import GlobalRecipe
from tests.helpers import FIDUCIAL, FOREST_MHZ, SMALL_IGM, make, toy_gas, write_table

MHZ, M2_PER_K = np.array([150, 170, 190, 230.0]), np.array([570, 590, 610, 630.0])
SEFD_JY = 2 * 1380.649 / M2_PER_K
FACTOR = np.array([0.99, 1, 1.01, 1.03])


def telescope(given):
    return np.array(fastsim.load_recipe("forest", {"telescope": given}).telescope).T


def beam(given):
    return np.array(fastsim.load_recipe("global", {"beam": given, "band_mhz": [160, 220]}).beam).T


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("", [MHZ, M2_PER_K]),
        ("", [1e6 * MHZ, M2_PER_K]),
        ("freq_Hz,aeff_over_tsys_m2_per_k", [1e6 * MHZ[[2, 0, 3, 1]], M2_PER_K[[2, 0, 3, 1]]]),
        ("sensitivity,nu [GHz]", [M2_PER_K, MHZ / 1e3]),
        ("freq_MHz,SEFD[Jy]", [MHZ, SEFD_JY]),
        ("freq,sefd", [MHZ, SEFD_JY]),
        ("freq,SEFD_mJy", [MHZ, 1e3 * SEFD_JY]),
        ("freq_MHz,Aeff_m2,Tsys_K,Aeff/Tsys", [MHZ, 250 * M2_PER_K, 250 + 0 * MHZ, M2_PER_K]),
        ("freq,T_sys (K),Effective area (km^2),T_sky", [MHZ, MHZ, MHZ * M2_PER_K / 1e6, MHZ / 2]),
        ("FREQ[MHz],A/T[m^2/K],SEFD[Jy]", [MHZ, M2_PER_K, SEFD_JY]),
        ("freq,Tsys/Aeff", [MHZ, 1 / M2_PER_K]),
        ("freq,gain [K/Jy],Tsys", [MHZ, 300 / SEFD_JY, 300 + 0 * MHZ]),
        ("z,Ae/Tsys", [1420.405752 / MHZ - 1, M2_PER_K]),
    ],
)
def test_a_telescope_table(tmp_path, header, columns):
    np.testing.assert_allclose(telescope(write_table(tmp_path / "t.csv", header, *columns)), [MHZ, M2_PER_K])


def test_an_sefd_gives_the_noise_of_the_radiometer_equation(tmp_path):
    path = write_table(tmp_path / "t.csv", "freq,SEFD [Jy]", MHZ, 4 + 0 * MHZ)
    recipe = fastsim.load_recipe("forest", {"telescope": path, "flux_density_mjy": 50, "spectral_index": 0})
    expected = 4e3 / np.sqrt(2 * 8e3 * 50 * 3600) / 50
    np.testing.assert_allclose(fastsim.ForestInstrument(recipe, FOREST_MHZ).noise_rms, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (telescope, "freq,Aeff\n150,9e4\n230,8e4", "how 'Aeff' gives"),
        (telescope, "freq,Tsys\n150,300\n230,200", "how 'Tsys' gives"),
        (telescope, "freq,rms\n150,3\n230,2", "how 'rms' gives"),
        (telescope, "freq,sensitivity [mJy]\n150,3\n230,2", "is in mJy"),
        (telescope, "# the SEFD of our array\n150,3\n230,2", "how 'value' gives"),
        (telescope, "freq,uGMRT,LOFAR\n150,50,70\n230,140,60", "how 'uGMRT', 'LOFAR' gives"),
        (telescope, "freq,sefd_x,sefd_y\n150,3,4\n230,2,3", "could each be SEFD"),
        (telescope, "freq,A/T,SEFD\n150,570,2480\n230,630,2240", "must agree"),
        (telescope, "150,50\n190,90\n230,140\n151,570\n191,610\n231,630", "several curves"),
        (telescope, "telescope,freq,A/T\nlow,150,570\nlow,230,630\nmid,400,900", "telescope: low, mid"),
        (telescope, "id,freq,A/T\na,150,50\nb,151,570\na,190,90\nb,191,610\na,230,99\nb,231,630", "id: a, b"),
        (telescope, "freq,A/T\n150,570\n190,-1\n230,630", "line 3: the value must be positive"),
        (telescope, "freq,A/T\n150,570\n190,\n230,630", "line 3: A/T needs a number"),
        (beam, "freq,gain [dB]\n150,7\n230,6", "only 'gain"),
        (beam, "freq,beam_fwhm\n150,70\n230,60", "only 'beam_fwhm'"),
        (beam, "150,70\n230,60", "near 1"),
        (beam, "freq,factor_east,factor_north\n150,1,1\n230,1,1", "could each be"),
    ],
)
def test_an_unclear_curve_is_refused(tmp_path, read, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(fastsim.InputError, match=f"t.csv.*{cause}"):
        read(tmp_path / "t.csv")


def test_curves_in_other_forms(tmp_path):
    table = QTable({"frequency": (MHZ * u.MHz).to(u.GHz), "SEFD": (SEFD_JY * u.Jy).to(u.mJy)})
    table.write(tmp_path / "t.fits")
    pairs = [(f * 1e6 * u.Hz, value * 1e4 * u.cm**2 / u.K) for f, value in zip(MHZ, M2_PER_K, strict=True)]
    for given in table, tmp_path / "t.fits", pairs, np.c_[MHZ, M2_PER_K]:
        np.testing.assert_allclose(telescope(given), [MHZ, M2_PER_K])
    np.savetxt(tmp_path / "rows.txt", [1e6 * MHZ, FACTOR])
    for given in (
        tmp_path / "rows.txt",
        write_table(tmp_path / "b.csv", "nu_Hz,fwhm,C [%]", 1e6 * MHZ, MHZ, 100 * FACTOR),
    ):
        np.testing.assert_allclose(beam(given), [MHZ, FACTOR])


def test_parameter_tables_of_every_kind(tmp_path):
    values = np.array([[0.5, 78], [0.25, 70.5]])
    table = QTable({"Depth": 1e3 * values[:, 0] * u.mK, "centre_mhz": values[:, 1] * 1e6 * u.Hz, "name": ["a", "b"]})
    table.write(tmp_path / "p.ecsv")
    table.write(tmp_path / "p.fits")
    np.save(tmp_path / "chain.npy", values)
    np.savez(tmp_path / "p.npz", centre_mhz=values[:, 1], depth_k=values[:, 0])
    (tmp_path / "rows.csv").write_text("depth_k [mK],500,250\ncentre_mhz,78,70.5")
    fixed = {f"priors__b{i}": 2000 * (i == 0) for i in range(5)} | {"priors__width_mhz": 20, "priors__flattening": 7}
    frame = pd.DataFrame({"depth_k": values[:, 0], "centre_mhz": values[:, 1]}, index=[7, 3])
    for number, source in enumerate([table, values, frame, *tmp_path.iterdir()]):
        data = make("edges", tmp_path / str(number), None, params=source, **fixed)
        np.testing.assert_allclose(data["params"][:, :2], values, err_msg=str(source))


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        (np.ones((5, 3)), "3 columns without headings.*x_hi, log_fx"),
        ({"x_hi": [0.5] * u.K}, "cannot be converted to a pure number"),
        ({"x_hi": [0.5, 0.6], "log_fx": [-2, -2, -2]}, "different lengths"),
        ({"x_hi": np.ma.array([0.5, 0.6], mask=[0, 1])}, "entry 1: x_hi needs a number"),
    ],
)
def test_an_unclear_parameter_table_is_refused(tmp_path, params, cause):
    with pytest.raises(fastsim.InputError, match=cause):
        make("forest", tmp_path, None, params=params, **SMALL_IGM)


def test_quantities_are_converted():
    nu, sky = np.linspace(50, 99, 50), FIDUCIAL | {"a0": 3.3, "a1": -2.4, "a2": -0.08, "a3": 0.028}
    expected = fastsim.global_spectrum(sky, nu, hours=2)
    for given in (nu * u.MHz).to(u.kHz), [f * 1e6 * u.Hz for f in nu], (nu * u.MHz).to(u.m, u.spectral()):
        np.testing.assert_allclose(fastsim.global_spectrum(sky, given, hours=120 * u.min), expected, rtol=1e-9)
    density, neutral, kelvin, kms = gas = toy_gas(2, 400)
    np.testing.assert_allclose(
        fastsim.forest_absorption(
            *(density, 100 * neutral * u.percent, 1e3 * kelvin * u.mK, 1e5 * kms * u.cm / u.s),
            cell_kms=19500 * u.m / u.s,
            redshift=6,
            frequency_mhz=FOREST_MHZ / 1e3 * u.GHz,
        ),
        fastsim.forest_absorption(*gas, cell_kms=19.5, redshift=6, frequency_mhz=FOREST_MHZ),
        atol=1e-6,
    )
    settings = {"hours": 2 * u.day, "band_mhz": [0.05, 0.1] * u.GHz, "priors.depth_k": (100 * u.mK, 1 * u.K)}
    recipe = fastsim.load_recipe("edges", settings)
    assert (recipe.hours, *recipe.band_mhz, *recipe.priors["depth_k"]) == pytest.approx((48, 50, 100, 0.1, 1))
    with pytest.raises(fastsim.InputError, match="frequency_mhz is in K, which cannot be converted to MHz"):
        fastsim.global_signal(FIDUCIAL, nu * u.K)
    with pytest.raises(fastsim.InputError, match="hours is in m,"):
        fastsim.load_recipe("global", {"hours": 2 * u.m})


@pytest.mark.parametrize("masked", [Masked, np.ma.masked_array])
def test_a_masked_quantity_keeps_its_mask_and_its_unit(masked):
    np.testing.assert_allclose(plain_numbers(masked([1, 2] * u.mK, mask=[True, False]), "t_k"), [np.nan, 2e-3])


def test_a_recipe_class_with_code_of_its_own_is_refused(tmp_path):
    class Mine(GlobalRecipe):
        def build(self, seed):
            raise NotImplementedError

    with pytest.raises(fastsim.InputError, match="Mine is a class of your own"):
        fastsim.generate(Mine(probe="global"), tmp_path / "d", 10)
