"""The columns of NumPy and HDF5 files, and of the binary spectra of Soltinsky et al."""

from functools import partial
from pathlib import Path

import h5py
import numpy as np

from fastsim.observations.columns import Column, Table, array_column, array_columns, check_size

_MOST_UNPACKED_BYTES = 2**31
_UNIT_ATTRIBUTES = ("unit", "units", "bunit")
_NAMELESS = ("data", "value", "values", "array")  # a dataset of such a name is known by its group's
_ASTROPY_META = ".__table_column_meta__"


def read_npy(path: Path) -> Table:
    try:
        shape = np.load(path, mmap_mode="r", allow_pickle=False).shape
    except ValueError as error:
        raise ValueError(f"it is truncated, or not an array of numbers ({error})") from None
    check_size("", shape)
    return Table(array_columns(np.load(path, allow_pickle=False)))


def read_npz(path: Path) -> Table:
    with np.load(path, allow_pickle=False) as file:
        if not all(name.endswith(".npy") for name in file.zip.namelist()):
            raise ValueError("this is a zip archive; unpack it, and give the file that it holds")
        if sum(entry.file_size for entry in file.zip.infolist()) > _MOST_UNPACKED_BYTES:
            raise ValueError("it unpacks to more than 2 GiB; save the part that you want in a file of its own")
        arrays = dict(file)
    notes = [f"{name}: {array}" for name, array in arrays.items() if not array.ndim]
    arrays = {name: array for name, array in arrays.items() if array.ndim}
    if list(arrays) == [f"arr_{number}" for number in range(len(arrays))]:  # saved without names
        return Table(array_columns(np.column_stack(list(arrays.values()))), notes=notes)
    lists = (array_columns(array if array.dtype.names else {name: array}) for name, array in arrays.items())
    return Table([column for columns in lists for column in columns], notes=notes)


def _texts(item: h5py.HLObject) -> dict[str, str]:
    """Its attributes that are one piece of text, by their names in lower case."""
    values = {name.lower(): np.asarray(value) for name, value in item.attrs.items()}
    return {name: str(v.astype(str).item()) for name, v in values.items() if v.dtype.kind in "SUO" and v.size == 1}


def _read_dataset(path: Path, name: str) -> np.ndarray:
    with h5py.File(path, locking=False) as file:
        check_size(name, file[name].shape)
        return array_column(name, file[name][()]).read()


def _dataset_columns(path: Path, dataset: h5py.Dataset) -> list[Column]:
    name = dataset.name.lstrip("/")
    if dataset.dtype.names:
        check_size(name, dataset.shape)
        if name + _ASTROPY_META not in dataset.file:
            return array_columns(dataset[()], name)
        from astropy.table import Table as AstropyTable

        return array_columns(AstropyTable.read(dataset.file, path=name), name)
    place, _, heading = name.rpartition("/")
    texts = _texts(dataset)
    if place and heading.lower() in _NAMELESS:
        (place, _, heading), texts = place.rpartition("/"), _texts(dataset.parent) | texts
    unit = next((texts[key] for key in _UNIT_ATTRIBUTES if texts.get(key)), None)
    return [Column(f"{heading} [{unit}]" if unit else heading, partial(_read_dataset, path, name), place)]


def read_hdf5(path: Path) -> Table:
    def take(_: str, item: h5py.HLObject) -> None:
        if isinstance(item, h5py.Group) and not (item.name != "/" and set(map(str.lower, item)) & set(_NAMELESS)):
            table.notes.extend(f"{name}: {text}" for name, text in _texts(item).items())
        elif isinstance(item, h5py.Dataset) and item.ndim and item.dtype.kind in "fiubcV":
            table.columns.extend(_dataset_columns(path, item))

    table = Table([])
    with h5py.File(path, locking=False) as file:
        take("", file)
        file.visititems(take)
    return table


def read_binary_spectra(path: Path) -> Table:
    """z, x_hi, log_fx, sightlines, channels; frequencies in Hz; F. All little-endian float32."""
    header, size = np.fromfile(path, "<f4", 5).astype(float), path.stat().st_size
    if len(header) < 5 or not all(count.is_integer() and count > 0 for count in header[3:]):
        raise ValueError("this is neither text nor an F21_*.dat file of spectra")
    sightlines, channels = int(header[3]), int(header[4])
    check_size("", (sightlines, channels))
    if size != 4 * (5 + channels * (1 + sightlines)):
        raise ValueError(f"it is truncated, or not {sightlines} sightlines of {channels} channels as it says")
    rows = np.fromfile(path, "<f4", offset=20).reshape(-1, channels)
    return Table(array_columns({"frequency [Hz]": rows[0], "flux": rows[1:]}))
