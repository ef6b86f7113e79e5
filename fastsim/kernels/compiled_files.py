"""Checksums for Numba's cache, which has none: it would load a file with a hole in it, and crash."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fastsim.files import written_whole


def _checksums(folder: Path, name: str) -> dict[Path, int]:
    return {path: zlib.crc32(path.read_bytes()) for path in sorted(folder.glob(f"*.{name}-*.nb[ic]"))}


def _record(checksums: dict[Path, int]) -> bytes:
    return "".join(f"{checksum} {path.name}\n" for path, checksum in checksums.items()).encode()


@contextmanager
def only_sound_files(folder: Path, name: str) -> Iterator[None]:
    """Delete a kernel's files unless they are as they were written, and record any that are written inside."""
    record, found = folder / f"{name}.checksums", _checksums(folder, name)
    if not record.exists() or record.read_bytes() != _record(found):
        for path in found:
            path.unlink()
        found = {}
    yield
    if (now := _checksums(folder, name)) != found:
        with written_whole(record) as file:
            file.write(_record(now))
