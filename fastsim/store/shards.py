"""Writing and opening one shard."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np

from fastsim.errors import DamagedShardError
from fastsim.files import syncing_behind, written_whole
from fastsim.store.chunks import Chunks, compiled_checksum
from fastsim.store.manifest import LIBRARY_VERSIONS, Manifest, Shard, describe


class _Sink:
    """A file that keeps its errors from HDF5, which cannot close a file cleanly after one."""

    def __init__(self, file: IO[bytes]) -> None:
        self.descriptor, self.position, self.size = file.fileno(), 0, 0
        self.error: OSError | None = None

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def tell(self) -> int:
        return self.position

    def read(self, size: int) -> bytes:
        return os.pread(self.descriptor, size, self.position).ljust(size, b"\0")

    def write(self, data: Any) -> int:
        view, done = memoryview(data), 0
        try:
            while done < len(view) and not self.error:
                done += os.pwrite(self.descriptor, view[done:], self.position + done)
        except OSError as error:
            self.error = error
        self.position += len(view)
        self.size = max(self.size, self.position)
        return len(view)

    def truncate(self, size: int) -> None:
        self.size = size

    def flush(self) -> None:
        pass


def _stamp(manifest: Manifest, shard: Shard) -> np.bytes_:
    return np.bytes_(f"{manifest.identity} {shard.start} {shard.stop}")


def write_shard(folder: Path, manifest: Manifest, shard: Shard, blocks: Iterable[Mapping[str, np.ndarray]]) -> None:
    """Store consecutive `blocks` of `manifest.chunk_rows` rows; the last may be shorter."""
    rows, checksum = shard.stop - shard.start, compiled_checksum()
    chunk_rows = min(manifest.chunk_rows, rows)
    with written_whole(folder / shard.name) as partial, syncing_behind(partial) as sync:
        sink = _Sink(partial)
        with h5py.File(sink, "w", libver=LIBRARY_VERSIONS) as file:
            file.attrs["identity"] = _stamp(manifest, shard)
            chunks = {}
            for name, array in manifest.arrays.items():
                dataset = file.create_dataset(
                    name, (rows, *array.shape), array.dtype, chunks=(chunk_rows, *array.shape), fletcher32=True
                )
                describe(dataset, array)
                chunks[name] = Chunks(dataset.id, checksum)
            for start, block in zip(range(0, rows, chunk_rows), blocks, strict=True):
                for name, values in block.items():
                    chunks[name].write(start, values)
                if sink.error:
                    break
                sync(sink.size)
        if sink.error:
            raise sink.error
        partial.truncate(sink.size)


@contextmanager
def open_shard(folder: Path, manifest: Manifest, shard: Shard) -> Iterator[h5py.File]:
    """The open shard. Whatever fails while it is read becomes a DamagedShardError."""
    try:
        with h5py.File(folder / shard.name, locking=False, rdcc_nbytes=0) as file:
            if file.attrs["identity"] != _stamp(manifest, shard):
                raise DamagedShardError(folder, shard.name, "belongs to another dataset or other rows")
            yield file
    except FileNotFoundError:
        raise DamagedShardError(folder, shard.name, "is missing") from None
    except (OSError, KeyError, RuntimeError) as error:
        if getattr(error, "errno", None):  # a limit or a permission, which says nothing about the file
            raise
        raise DamagedShardError(folder, shard.name, "is damaged") from error
