"""Files that appear whole or not at all, and locks that end with their process."""

import errno
import fcntl
import io
import os
import secrets
import struct
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from fastsim.errors import InputError

LOCK, PARTIAL_SUFFIX = ".lock", ".partial"
_SYNC_BYTES = 2**22


@contextmanager
def written_whole(path: Path) -> Iterator[IO[bytes]]:
    """An open file that takes the name `path` only once it is complete and on disk."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(6)}{PARTIAL_SUFFIX}")
    try:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def written_hdf5(path: Path, **options: Any) -> Iterator[Any]:
    """As `written_whole`, for a small HDF5 file. It is built in memory, since HDF5 can crash on a failed write."""
    import h5py

    # Before HDF5 2.0 the image of an open file has a wrong checksum, so the file is closed first.
    with h5py.File(image := io.BytesIO(), "w", **options) as file:
        yield file
    with written_whole(path) as out:
        out.write(image.getbuffer())


@contextmanager
def syncing_behind(file: IO[bytes]) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the file's size as it grows. The disk then works while the caller does."""
    with ThreadPoolExecutor(1) as thread:
        syncs, synced_bytes = list[Future](), 0

        def sync(size: int) -> None:
            nonlocal synced_bytes
            if size >= synced_bytes + _SYNC_BYTES and (not syncs or syncs[-1].done()):
                synced_bytes = size
                syncs.append(thread.submit(os.fsync, file.fileno()))

        yield sync
    for each in syncs:
        each.result()  # a failed write is reported only once, so the last fsync may not tell


def sync_folder(folder: Path) -> None:
    """Make the renames in a folder survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _lock(file: IO[bytes], shared: bool, wait: bool) -> None:
    """GPFS grants flock on each node separately, and record locks across its cluster. Linux has a kind of those that
    belongs to the open file, as flock does, and so also keeps one process's threads apart."""
    if hasattr(fcntl, "F_OFD_SETLK"):
        whole_file = struct.pack("hhqqq", fcntl.F_RDLCK if shared else fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
        fcntl.fcntl(file, fcntl.F_OFD_SETLKW if wait else fcntl.F_OFD_SETLK, whole_file)
    else:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))


@contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Hold a lock on `path`. Without `wait`, raises BlockingIOError if another process has it."""
    with path.open("a+b") as file:
        try:
            _lock(file, shared, wait)
        except PermissionError:  # how some systems say that it is taken
            raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN)) from None
        except OSError as error:
            # Some parallel file systems have no locks. Work may then be done twice, but files stay whole.
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, 524):
                raise
        yield


@contextmanager
def claimed(folder: Path, *, shared: bool = False, wait: bool = False) -> Iterator[None]:
    """Make the folder, and keep other runs out of it. The tasks of a job array share their claim."""
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(folder / LOCK, shared=shared, wait=wait))
        except BlockingIOError:
            raise InputError(f"{folder}: another run is writing here; wait for it to end") from None
        except OSError as error:
            raise InputError(f"{folder}: cannot write here ({error.strerror}); choose another folder") from None
        yield
