"""Spectra in the formats that astronomers have, each written by its own library."""

import gzip
import pickle
import zipfile

import astropy.units as u
import h5py
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table

import fastsim

NU = np.linspace(50, 99, 50)
SKY = 1700 * (NU / 75) ** -2.5
FLAGGED = np.where(NU != 57, SKY, np.nan)
TABLE = Table({"FREQ": NU * 1e6 * u.Hz, "TSKY": MaskedColumn(1e3 * SKY, mask=NU == 57, unit="mK")})
AXIS = {"CTYPE1": "FREQ", "CRVAL1": 60e6, "CRPIX1": 11, "CDELT1": 1e6}
SKY_AXES = {"CTYPE1": "RA---SIN", "CTYPE2": "DEC--SIN", "CTYPE4": "STOKES", "CTYPE3": "FREQ", "BUNIT": "MJY/BEAM"}


def check(path, expected=(FLAGGED,), **options):
    spectra = fastsim.read_spectra(path, **options)
    np.testing.assert_allclose(spectra.frequency_mhz, NU, rtol=1e-9)
    np.testing.assert_allclose(spectra.values, expected, rtol=1e-9)
    return spectra


def image(path, values, cards, *extensions):
    fits.HDUList([fits.PrimaryHDU(values, fits.Header(cards)), *extensions]).writeto(path)
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("s.fits", {}),
        ("s.fits.gz", {}),
        ("s.ecsv", {}),
        ("s.txt", {"format": "ascii.ecsv", "delimiter": ","}),
        ("s.xml", {"format": "votable"}),
        ("s.h5", {"path": "night1/table", "serialize_meta": True}),
    ],
)
def test_astropy_tables(tmp_path, name, options):
    TABLE.write(tmp_path / name, **options)
    assert check(tmp_path / name).unit == "K"


def test_a_fits_table_with_the_whole_spectrum_in_one_row(tmp_path):
    columns = fits.Column("FREQ", "50D", "MHZ", array=[NU]), fits.Column("FLUX", "50D", "JY", array=[FLAGGED / 1e3])
    assert check(image(tmp_path / "s.fits", None, {}, fits.BinTableHDU.from_columns(columns))).unit == "mJy"


@pytest.mark.parametrize(
    ("values", "cards"),
    [
        (1e3 * FLAGGED, AXIS | {"BUNIT": "mK"}),
        (FLAGGED, AXIS | {"CUNIT1": "MHz", "CRVAL1": 60, "CDELT1": 1}),
        (FLAGGED, {"CRVAL1": 50, "CRPIX1": 1, "CD1_1": 1}),
        (FLAGGED[None, ::-1, None, None], SKY_AXES | {"CRVAL3": 99e6, "CRPIX3": 1, "CDELT3": -1e6}),
        (FLAGGED, {"CTYPE1": "VRAD", "RESTFRQ": 1e8, "CRVAL1": 299792458 / 2, "CRPIX1": 1, "CDELT1": -2997924.58}),
    ],
)
def test_fits_images(tmp_path, values, cards):
    check(image(tmp_path / "s.fits", values, cards))


def test_fits_sightlines_with_errors_and_flags(tmp_path):
    errors = fits.ImageHDU(np.array([NU, 2 * NU]), fits.Header({"BUNIT": "uJy"}), "ERR")
    flags = fits.ImageHDU((NU == 57).astype(np.uint8), name="MASK")
    path = image(tmp_path / "s.fits", np.array([SKY, 2 * SKY]), AXIS | {"BUNIT": "mJy"}, errors, flags)
    np.testing.assert_allclose(check(path, [FLAGGED, 2 * FLAGGED], several=True).errors, [NU / 1e3, NU / 500])


def test_npz(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", freq=NU, tsky=FLAGGED, lst=3.5, times=np.arange(9))
    np.savez(tmp_path / "b.npz", NU, FLAGGED)
    np.savez(tmp_path / "c.npz", freq=NU, tsky=1e3 * FLAGGED, unit="mK")
    check(tmp_path / "a.npz")
    check(tmp_path / "b.npz")
    check(tmp_path / "c.npz", unit="mK")
    with pytest.raises(fastsim.InputError, match="speaks of mK"):
        fastsim.read_spectra(tmp_path / "c.npz")


def test_hdf5_datasets_that_are_known_by_their_groups(tmp_path):
    with h5py.File(tmp_path / "s.h5", "w") as file:
        file["freq/data"], file["T_east/data"], file["T_north/data"] = NU, 1e3 * FLAGGED, SKY
        file["T_east"].attrs["Unit"] = np.bytes_("mK")
    check(tmp_path / "s.h5", column="T_east")
    check(tmp_path / "s.h5", column="/T_east/data")
    check(tmp_path / "s.h5", [SKY], column="north")
    with pytest.raises(fastsim.InputError, match=r"'T_east \[mK\]', 'T_north'"):
        fastsim.read_spectra(tmp_path / "s.h5")


def test_hdf5_groups_keep_their_own_frequencies_and_flags(tmp_path):
    with h5py.File(tmp_path / "s.h5", "w") as file:
        file["low/freq"], file["low/T"], file["low/flag"] = NU, SKY, NU == 57
        file["high/freq"], file["high/T"], file["again/freq"], file["again/T"] = 2 * NU[:30], SKY[:30], NU, SKY
    check(tmp_path / "s.h5", column="low/T")
    check(tmp_path / "s.h5", [SKY], column="again")


def zipped(path):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("sheet.xml", "<a/>")


def cut_short(write):
    def written(path):
        write(path)
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])

    return written


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("s.xlsx", zipped, "a spreadsheet.*CSV"),
        ("s.zip", zipped, "zip archive"),
        ("s.csv.gz", lambda path: path.write_bytes(gzip.compress(b"1,2")), "gzip"),
        ("s.parquet", lambda path: path.write_bytes(b"PAR1\0\0"), "Parquet"),
        ("s.pkl", lambda path: path.write_bytes(pickle.dumps(NU)), "pickle"),
        ("s.json", lambda path: path.write_text('{"freq": [1, 2]}'), "JSON"),
        ("s.bin", NU.tofile, "binary"),
        ("s.csv", lambda path: path.write_text("1,2", "utf-16"), "UTF-8"),
        ("s.fits", lambda path: path.write_text("1,2"), "not the .fits file"),
        ("s.fits", lambda path: image(path, np.ones((1, 50, 4, 4)), SKY_AXES), "4 steps of RA"),
        ("s.fits", lambda path: image(path, SKY, AXIS | {"CTYPE1": "VRAD"}), "RESTFRQ"),
        ("s.fits", lambda path: image(path, None, {}), "no arrays"),
        ("s.fits", cut_short(lambda path: image(path, np.ones(5000), AXIS)), "truncated"),
        ("s.npz", cut_short(lambda path: np.savez(path, freq=NU, T=SKY)), "truncated"),
        ("s.npy", cut_short(lambda path: np.save(path, SKY)), "truncated"),
        ("s.npz", lambda path: np.savez(path, freq=NU, T=SKY[:40]), "40 values, which do not fit 50 channels"),
        ("s.npz", lambda path: np.savez(path, freq=NU, T=SKY * 1j), "real numbers"),
    ],
)
def test_other_and_damaged_files_are_named_as_such(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(fastsim.InputError, match=f"{name}: .*{cause}"):
        fastsim.read_spectra(tmp_path / name)
