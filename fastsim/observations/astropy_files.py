"""The columns of FITS, ECSV and VOTable files."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table as AstropyTable
from astropy.utils.exceptions import AstropyWarning

from fastsim.observations.columns import Column, Table, array_column, array_columns, check_size


@contextmanager
def _quiet_unless_cut_short() -> Iterator[None]:
    """astropy warns of every small breach of a standard, and also only warns of a truncated file."""
    with warnings.catch_warnings(action="ignore", category=AstropyWarning):
        warnings.filterwarnings("error", "File may have been truncated|Error validating header")
        try:
            yield
        except AstropyWarning:
            raise ValueError("it is damaged or truncated") from None


def _with_notes(table: Any) -> Table:
    return Table(array_columns(table), notes=[str(note) for note in table.meta.get("comments", [])])


def read_ecsv(path: Path) -> Table:
    with _quiet_unless_cut_short():
        return _with_notes(AstropyTable.read(path, format="ascii.ecsv"))


def read_votable(path: Path) -> Table:
    with _quiet_unless_cut_short():
        return _with_notes(AstropyTable.read(path, format="votable", use_names_over_ids=True))


def _spectral_axis(hdu: Any, group: str) -> tuple[int, Column] | None:
    """Which axis of an image's array the channels run along, and their column."""
    from astropy.wcs import WCS

    header, world = hdu.header, WCS(hdu.header, naxis=hdu.header["NAXIS"])
    lengths = hdu.shape[::-1]
    for axis, kind in enumerate(world.wcs.ctype):
        if lengths[axis] > 1 and (axis in (world.wcs.lng, world.wcs.lat) or kind.upper() == "STOKES"):
            raise ValueError(f"this is an image with {lengths[axis]} steps of {kind}; extract one spectrum from it")
    axis = max(world.wcs.spec, 0)
    line = world.sub([axis + 1])
    values, unit = line.wcs_pix2world(np.arange(lengths[axis]), 0)[0], line.wcs.cunit[0]
    if unit.is_equivalent("m/s"):
        if not (line.wcs.restfrq or line.wcs.restwav):
            raise ValueError(f"its axis is a velocity, {line.wcs.ctype[0]}, and it has no RESTFRQ")
        line.wcs.sptr("FREQ-???")
        values, unit = line.wcs_pix2world(np.arange(lengths[axis]), 0)[0], line.wcs.cunit[0]
    if f"CRVAL{axis + 1}" not in header:
        return None
    name = "redshift" if line.wcs.ctype[0].upper() in ("Z", "ZOPT", "REDSHIFT") else "frequency"
    return len(lengths) - 1 - axis, array_column(name, values, group, unit)


def _image_columns(hdu: Any, is_first: bool) -> list[Column]:
    check_size(hdu.name, hdu.shape)
    values, columns = np.array(hdu.data), []
    if found := _spectral_axis(hdu, ""):
        values, columns = np.moveaxis(values, found[0], -1), [found[1]]
    name = "spectrum" if is_first and hdu.name.upper() in ("", "PRIMARY", "SCI", "DATA") else hdu.name
    return [*columns, array_column(name, values, unit=hdu.header.get("BUNIT", "").strip())]


def read_fits(path: Path) -> Table:
    """Every table's columns, and every image as a column that has its extension's name."""
    columns: list[Column] = []
    with _quiet_unless_cut_short(), fits.open(path, memmap=False, lazy_load_hdus=False) as file:
        for number, hdu in enumerate(file):
            if isinstance(hdu, fits.GroupsHDU) or hdu.name == "SINGLE DISH":
                raise ValueError("this is UVFITS or SDFITS, which is not read; save the calibrated spectrum as a table")
            if hdu.is_image and hdu.size:
                columns += _image_columns(hdu, not columns)
            elif isinstance(hdu, fits.BinTableHDU | fits.TableHDU):
                check_size(hdu.name, (hdu.size // 8,))
                table, group = AstropyTable.read(hdu), (hdu.name or str(number)) * (len(file) > 2)
                for stored in hdu.columns:  # as written: astropy takes JY for unknown, and MJY for megajansky
                    table[stored.name].unit = None
                    columns.append(array_column(stored.name, table[stored.name], group, stored.unit))
    return Table(columns)
