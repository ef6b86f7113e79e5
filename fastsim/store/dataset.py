"""Reading a dataset. Objects hold paths, never open files, so they can be pickled and survive a fork."""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import h5py
import numpy as np

from fastsim.errors import DamagedShardError, InputError
from fastsim.recipes import designs
from fastsim.recipes.recipe import Recipe
from fastsim.store.chunks import Chunks, blank_chunks, compiled_checksum, read_rows
from fastsim.store.computing import should_be_zero
from fastsim.store.manifest import FINISHED, UNFINISHED, Manifest, Shard, required_manifest
from fastsim.store.shards import open_shard

if TYPE_CHECKING:
    import pandas as pd

_AxisName = Literal["frequency_mhz", "k", "noise_rms", "gas_models"]  # only for type checkers
_WINDOW_BYTES = 2**23
_LARGE_BYTES = 2**30  # of a dataset whose reader saves more with our checksum than it takes to load Numba


class StoredArray:
    """One array of a dataset, on disk. Index it as a NumPy array; only the rows asked for are read.

    Attributes
    ----------
    shape : tuple
    dtype : numpy.dtype
    units : str
    columns : tuple of str
        Their names, for `params` and `moments`.
    """

    def __init__(self, data: "Dataset", name: str) -> None:
        self._data, self.name = data, name
        array = data.manifest.arrays[name]
        self.shape, self.dtype = (len(data), *array.shape), np.dtype(array.dtype)
        self.units, self.columns, self.row_bytes = array.units, array.columns, array.row_bytes

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"<{self.name}: {self.dtype} {self.shape} in {self.units}>"

    def __getitem__(self, key: Any) -> np.ndarray:
        rows, *rest = (key or (slice(None),)) if isinstance(key, tuple) else (key,)
        if rows is ...:
            rows, rest = slice(None), [..., *rest] if rest else []
        if isinstance(rows, int | np.integer) and not isinstance(rows, bool) and 0 <= rows < len(self):
            return self[int(rows) : int(rows) + 1][(0, *rest)]
        if isinstance(rows, slice):
            span = range(len(self))[rows]
            if span.step == 1 and not rest:
                return self._data.read([self.name], [(span.start, span.start + len(span))])[self.name]
            index = np.arange(span.start, span.stop, span.step)
        else:
            index = self._row_numbers(np.asarray(rows))
        if any(np.ndim(part) for part in rest) and index.ndim and not isinstance(rows, slice):
            raise IndexError("index rows or columns with a list, not both")
        return self._gather(index.ravel(), rest).reshape(index.shape + self._row_shape(rest))[()]

    def _row_shape(self, rest: list) -> tuple[int, ...]:
        return np.empty(self.shape[1:], bool)[tuple(rest)].shape

    def _row_numbers(self, index: np.ndarray) -> np.ndarray:
        if index.dtype == bool and index.shape == (len(self),):
            return np.flatnonzero(index)
        if index.size and (index.dtype.kind not in "iu" or index.min() < -len(self) or index.max() >= len(self)):
            raise IndexError(f"rows of {self.name} are whole numbers below {len(self)}")
        return index.astype(np.int64) % len(self)

    def _gather(self, index: np.ndarray, rest: list) -> np.ndarray:
        out = np.empty((len(index), *self._row_shape(rest)), self.dtype)
        order = np.argsort(index, kind="stable")
        # Rows are read in spans that leave out the chunks between them, and `place` counts along those spans.
        steps = np.diff(index[order], prepend=index[order[:1]])
        skips = steps > self._data.chunk_rows
        place = np.where(skips, 1, steps).cumsum()
        window = place // max(1, _WINDOW_BYTES // self.row_bytes)
        for part in np.split(np.arange(len(index)), np.flatnonzero(np.diff(window)) + 1) if len(index) else []:
            runs = np.split(index[order[part]], np.flatnonzero(skips[part[1:]]) + 1)
            block = self._data.read([self.name], [(int(run[0]), int(run[-1]) + 1) for run in runs])[self.name]
            out[order[part]] = block[(slice(None), *rest)][place[part] - place[part[0]]]
        return out


class Dataset:
    """A finished dataset. ``data["spectrum"][1000:2000]`` reads rows, and ``data["frequency_mhz"]`` is an axis.

    It holds no open file, so it can be pickled and used after a fork.

    Attributes
    ----------
    path : Path
    recipe : Recipe
    seed : int
    parameter_names : list of str
        The columns of ``data["params"]``.
    array_names : list of str
    axes : dict of ndarray
    group_size : int
        How many consecutive rows share their parameters.
    """

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest
        self.recipe: Recipe = manifest.recipe
        self.seed, self.group_size, self.chunk_rows = manifest.seed, manifest.group_size, manifest.chunk_rows
        self.parameter_names = list(manifest.arrays["params"].columns)
        self.array_names = list(manifest.arrays)
        self.axes = {name: axis.values for name, axis in manifest.axes.items()}

    def __len__(self) -> int:
        return self.manifest.rows

    def __iter__(self) -> Iterator[str]:
        return iter([*self.array_names, *self.axes])

    def __repr__(self) -> str:
        return f"<{self.recipe.probe} dataset of {len(self):,} rows at {self.path}: {', '.join(self)}>"

    @overload
    def __getitem__(self, name: _AxisName) -> np.ndarray: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, name: str) -> StoredArray: ...
    def __getitem__(self, name: str) -> StoredArray | np.ndarray:
        if name in self.axes:
            return self.axes[name]
        if name not in self.array_names:
            raise KeyError(f"{self.path} has no array {name!r}; it has {', '.join(self)}")
        return StoredArray(self, name)

    def buffers(self, names: Sequence[str], rows: int) -> dict[str, np.ndarray]:
        """Empty arrays for `read` to fill again and again."""
        return {name: np.empty((rows, *self[name].shape[1:]), self[name].dtype) for name in names}

    def read(
        self, names: Sequence[str], spans: Sequence[tuple[int, int]], buffers: dict[str, np.ndarray] | None = None
    ) -> dict[str, np.ndarray]:
        """The rows of each (start, stop) span in turn, for each named array. Sorted spans read fastest.

        `buffers` offers arrays like the stored ones, with enough rows, to read into.
        """
        manifest, by_shard, filled = self.manifest, dict[int, list[tuple[int, int, int]]](), 0
        for start, stop in spans:
            if not 0 <= start <= stop <= len(self):
                raise IndexError(f"rows {start} to {stop} are not within 0 to {len(self)}")
            while start < stop:
                number = int(manifest.edges.searchsorted(start, "right")) - 1
                count = min(stop, int(manifest.edges[number + 1])) - start
                by_shard.setdefault(number, []).append((start, count, filled))
                start, filled = start + count, filled + count
        buffers = buffers or self.buffers(names, filled)
        out = {name: buffers[name][:filled] for name in names}
        is_bulk = len(self) * manifest.row_bytes > _LARGE_BYTES and sum(a.nbytes for a in out.values()) > _WINDOW_BYTES
        checksum = compiled_checksum() if is_bulk or "fastsim.kernels.jit" in sys.modules else None
        for number, runs in by_shard.items():
            shard = manifest.shard(number)
            with open_shard(self.path, manifest, shard) as file:
                for name in names:
                    stored = h5py.h5d.open(file.id, name.encode())
                    read = Chunks(stored, checksum).read if checksum else partial(read_rows, stored)
                    for start, count, place in runs:
                        read(start - shard.start, rows := out[name][place : place + count])
                        if self._has_hole(stored, name, shard, start, rows):
                            raise DamagedShardError(self.path, shard.name, "has a hole")
        return out

    def _has_hole(self, stored: h5py.h5d.DatasetID, name: str, shard: Shard, start: int, rows: np.ndarray) -> bool:
        """Whether any of the `rows` that were read from `start` on is from a blank chunk that should hold data."""
        if name == "held_out" and not self.manifest.table:  # whose chunks are often zero, and quick to work out
            groups = np.arange(start, start + len(rows)) // self.group_size
            return bool((rows != designs.held_out(self.seed, groups, self.recipe.held_out_every)).any())
        for first, byte in blank_chunks(stored, self.chunk_rows, start - shard.start, rows):
            span = first + shard.start, min(first + shard.start + self.chunk_rows, shard.stop)
            if byte or not self._should_be_zero(name, *span):
                return True
        return False

    def _should_be_zero(self, name: str, start: int, stop: int) -> bool:
        if name not in ("params", "held_out") and self.recipe.is_surely_zero(name, self["params"][start:stop]):
            return True
        return should_be_zero(self.path, self.manifest, name, start, stop)

    def to_dataframe(self) -> "pd.DataFrame":
        """The parameters of every row, and whether it is held out."""
        import pandas as pd

        return pd.DataFrame(self["params"][:], columns=self.parameter_names).assign(held_out=self["held_out"][:] == 1)


def open(path: str | os.PathLike[str]) -> Dataset:
    """Open a dataset.

    Parameters
    ----------
    path : path
        Its folder.

    Returns
    -------
    Dataset

    Raises
    ------
    InputError
        If it is unfinished or lacks a shard.

    Examples
    --------
    >>> _ = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
    >>> data = fastsim.open("data/sky")
    >>> data["spectrum"][:10].shape, data["spectrum"].units
    ((10, 64), 'K')
    >>> data.to_dataframe().shape
    (2000, 11)
    """
    folder = Path(path).absolute()
    if folder.name == FINISHED and folder.is_file():
        folder = folder.parent
    if (folder / UNFINISHED).exists():
        raise InputError(f"{path}: this dataset is unfinished; run the command that started it again")
    manifest = required_manifest(folder)
    if missing := missing_shards(folder, manifest):
        raise DamagedShardError(folder, manifest.shard(missing[0]).name, "is missing")
    return Dataset(folder, manifest)


def missing_shards(folder: Path, manifest: Manifest) -> list[int]:
    present = {f"{path.parent.name}/{path.name}" for path in folder.glob("shards/*.h5")}
    return [number for number, shard in enumerate(manifest.shards()) if shard.name not in present]
