"""The named columns of a text table, a .npy or HDF5 file, or a binary file of Patil et al."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from fastsim.tables import read_table

_MOST_VALUES = 2**27
LEAST_CHANNELS = 8


@dataclass(frozen=True)
class Column:
    name: str  # with its unit, if the file gives one
    read: Callable[[], np.ndarray]


def matching(columns: Sequence[Column], pattern: str) -> list[Column]:
    return [column for column in columns if re.search(pattern, column.name.strip(), re.IGNORECASE)]


def looks_like_frequency(values: np.ndarray) -> bool:
    """Steps of one size, or multiples of it where rows are missing."""
    steps = np.abs(np.diff(np.sort(values)))
    return (
        len(values) >= LEAST_CHANNELS
        and np.median(steps) > 0
        and np.percentile(np.abs(steps / np.median(steps) - 1), 60) < 0.03
    )


def _unnamed(columns: list[Column]) -> list[Column]:
    """Without a header: frequency, then values; a column of 0 and 1 holds weights, and ends the values."""
    named = (
        [Column("frequency", columns[0].read)] if len(columns) > 1 and looks_like_frequency(columns[0].read()) else []
    )
    role = "spectrum"
    for number, column in enumerate(columns[len(named) :], len(named) + 1):
        is_weight = role == "spectrum" and np.isin(column.read(), (0, 1)).all() and number > 1
        if is_weight and column.read().mean() < 0.5:
            raise ValueError(f"column {number} could hold weights or flags; add a header that names it weight or flag")
        named.append(Column(f"{'weight' if is_weight else role} {number}", column.read))
        role = "derived fit" if is_weight and matching(named, "spectrum") else role
    return named


def _text_columns(path: Path) -> list[Column]:
    table = read_table(path)
    used = [i for i, name in enumerate(table.names) if name or not (any(table.names) or table.cells[i].isna().all())]
    columns = [Column(table.names[i], partial(table.numbers, i, gaps=True)) for i in used]
    return columns if any(table.names) else _unnamed(columns)


def _array_columns(path: Path) -> list[Column]:
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if not isinstance(array, np.ndarray) or not array.size or array.dtype.kind not in "fiubV":
        raise ValueError("it does not hold one array of real numbers")
    if array.size > _MOST_VALUES or array.ndim not in (1, 2):
        raise ValueError(f"an array of one or two axes and at most 2^27 values is needed, not shape {array.shape}")
    if array.dtype.names:
        return [Column(name, partial(np.array, array[name], float)) for name in array.dtype.names]
    rows = np.atleast_2d(array)
    if rows.shape[1] < LEAST_CHANNELS or (rows.shape[1] < len(rows) and looks_like_frequency(rows[:, 0])):
        rows = rows.T
    if len(rows) > 1 and looks_like_frequency(rows[0]):
        return _unnamed([Column("", partial(np.array, row, float)) for row in rows])
    return [Column("spectrum", partial(np.array, rows, float))]


def _hdf5_columns(path: Path) -> list[Column]:
    def read(name: str) -> np.ndarray:
        with h5py.File(path, locking=False) as file:
            if file[name].size > _MOST_VALUES:
                raise ValueError(
                    f"{name} has more than 2^27 values; save the spectra that you want in a file of their own"
                )
            return np.asarray(file[name][()], float)

    def note(name: str, item: h5py.HLObject) -> None:
        if isinstance(item, h5py.Dataset) and item.ndim in (1, 2):
            unit = np.asarray(item.attrs.get("units", item.attrs.get("unit", ""))).astype(str)
            columns.append(Column(f"{name.rpartition('/')[2]} [{unit}]".removesuffix(" []"), partial(read, name)))

    columns: list[Column] = []
    with h5py.File(path, locking=False) as file:
        file.visititems(note)
    return columns


def _binary_columns(path: Path) -> list[Column]:
    """z, x_hi, log_fx, sightlines, channels; frequencies in Hz; F. All little-endian float32."""
    header, size = np.fromfile(path, "<f4", 5).astype(float), path.stat().st_size
    if len(header) < 5 or not all(count.is_integer() and count > 0 for count in header[3:]):
        raise ValueError("this is neither text nor an F21_*.dat file of spectra")
    sightlines, channels = int(header[3]), int(header[4])
    if size != 4 * (5 + channels * (1 + sightlines)) or size > 4 * _MOST_VALUES:
        raise ValueError(
            f"it is truncated, too large, or not {sightlines} sightlines of {channels} channels as it says"
        )
    rows = np.fromfile(path, "<f4", offset=20).reshape(-1, channels)
    return [Column("frequency hz", lambda: rows[0].astype(float)), Column("flux", lambda: rows[1:].astype(float))]


def read_columns(path: Path) -> list[Column]:
    if path.suffix.lower() == ".npy":
        return _array_columns(path)
    if path.suffix.lower() in (".h5", ".hdf5", ".hdf"):
        return _hdf5_columns(path)
    with path.open("rb") as file:
        is_binary = path.suffix.lower() == ".dat" and b"\0" in file.read(20)
    return _binary_columns(path) if is_binary else _text_columns(path)
