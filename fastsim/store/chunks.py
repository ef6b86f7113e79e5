"""Rows into and out of the chunks of one HDF5 array, each of which ends with its checksum."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial

import h5py
import numpy as np

_LARGE_CHUNK_BYTES = 2**16  # HDF5 reads smaller ones faster than a loop in Python can


def _corner(row: int, rows: np.ndarray) -> tuple[int, ...]:
    return row, *(0 for _ in rows.shape[1:])


@cache
def compiled_checksum() -> Callable[[np.ndarray], int]:
    """Ready to run, so that no fault of Numba's passes for one of a shard."""
    from fastsim.kernels.checksum import fletcher32

    fletcher32(np.zeros(1, np.uint8))
    return fletcher32


class Chunks:
    def __init__(self, dataset: h5py.h5d.DatasetID, checksum: Callable[[np.ndarray], int]) -> None:
        shape, dtype = dataset.get_create_plist().get_chunk(), dataset.dtype
        self._id, self._rows = dataset, shape[0]
        self._raw = np.empty(dtype.itemsize * math.prod(shape) + 4, np.uint8)
        self._values = self._raw[:-4].view(dtype).reshape(shape)
        self._sum, self._checksum = partial(checksum, self._raw[:-4]), self._raw[-4:].view("<u4")

    def write(self, start: int, rows: np.ndarray) -> None:
        """Store the chunk that begins at row `start`."""
        self._values[: len(rows)], self._values[len(rows) :] = rows, 0
        self._checksum[0] = self._sum()
        self._id.write_direct_chunk(_corner(start, rows), self._raw)

    def read(self, start: int, out: np.ndarray) -> None:
        """As `read_rows`, with our own checksum where that is faster. HDF5 has the last word on any that fails."""
        if len(self._raw) < _LARGE_CHUNK_BYTES:
            return read_rows(self._id, start, out)
        for first in range(start - start % self._rows, start + len(out), self._rows):
            low, high = max(first, start), min(first + self._rows, start + len(out))
            _, raw = self._id.read_direct_chunk(_corner(first, out), out=self._raw)
            if len(raw) == len(self._raw) and self._sum() == self._checksum[0]:
                out[low - start : high - start] = self._values[low - first : high - first]
            else:
                read_rows(self._id, low, out[low - start : high - start])


def blank_chunks(
    dataset: h5py.h5d.DatasetID, chunk_rows: int, start: int, out: np.ndarray
) -> Iterator[tuple[int, int]]:
    """The first row and the byte of each chunk under `out` that is all 0x00 or all 0xFF: both pass their checksum."""
    stored = out.reshape(len(out), -1).view(f"u{out.itemsize}")
    firsts = np.arange(start - start % chunk_rows, start + len(out), chunk_rows)
    # One value rules out nearly every chunk, and only the rest are read again with their checksums. 0xFF + 1 is 0.
    for first in firsts[stored[np.maximum(firsts - start, 0), -1] + 1 <= 1].tolist():
        part = stored[max(first - start, 0) : first - start + chunk_rows]
        if part.item(0) == part.item(-1) == part.item(part.size // 2) and not np.ptp(part):
            raw = dataset.read_direct_chunk(_corner(first, out))[1]
            if raw[0] in (0, 0xFF) and raw == raw[:1] * len(raw):
                yield first, raw[0]


def read_rows(dataset: h5py.h5d.DatasetID, start: int, out: np.ndarray) -> None:
    """Read len(out) rows from `start`, with the calls that h5py's slicing spends its time preparing."""
    space = dataset.get_space()
    space.select_hyperslab(_corner(start, out), out.shape)
    dataset.read(h5py.h5s.create_simple(out.shape), space, out)
