"""Where things that can be rebuilt are kept between runs."""

import io
import mmap
import os
import shutil
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs

from fastsim.files import locked, written_whole

_CRC_RESIDUE = 0x2144DF1C  # the CRC-32 of any data followed by their own CRC-32
_MOST_MAPS = 48  # each holds a file open
_mapped: dict[Path, np.ndarray] = {}  # least recently used first
_checked: set[Path] = set()


def cache_folder(name: str) -> Path | None:
    """A writable folder under $FASTSIM_CACHE or the user's cache, or None on a read-only home."""
    folder = Path(os.environ.get("FASTSIM_CACHE") or platformdirs.user_cache_dir("fastsim21")) / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def _is_sound(path: Path) -> bool:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return zlib.crc32(data) == _CRC_RESIDUE
    except (FileNotFoundError, ValueError):
        return False


def build_once(path: Path, build: Callable[[], np.ndarray]) -> None:
    """Save what `build` returns as `path`, unless some process has or is about to."""
    if (path in _checked and path.exists()) or _is_sound(path):
        _checked.add(path)
        return
    path.parent.mkdir(parents=True, exist_ok=True)  # the cache may be cleared at any time
    with locked(path.with_suffix(".lock")):
        if not _is_sound(path):
            contents = io.BytesIO()
            np.save(contents, build())
            with written_whole(path) as file:
                file.write(contents.getbuffer())
                file.write(zlib.crc32(contents.getbuffer()).to_bytes(4, "little"))


def shared_array(path: Path, build: Callable[[], np.ndarray]) -> np.ndarray:
    """The array of `build_once`, in memory that all workers on the node share."""
    array = _mapped.pop(path, None)
    if array is None:
        build_once(path, build)
        array = np.asarray(np.load(path, mmap_mode="r"))
        for oldest in list(_mapped)[:-_MOST_MAPS]:
            _mapped.pop(oldest, None)
    _mapped[path] = array
    return array


def unmap(folder: Path) -> None:
    """Let go of the shared arrays in a folder, so that deleting it frees their memory and disk."""
    for path in [path for path in list(_mapped) if path.parent == folder]:
        _mapped.pop(path, None)


def keep_newest(folder: Path, most_bytes: int) -> None:
    """Delete the least recently used subfolders beyond `most_bytes`, except those used in the last hour."""
    with suppress(OSError):  # another run is doing the same
        for entry in sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime):
            most_bytes -= sum(path.stat().st_size for path in entry.iterdir())
            if most_bytes < 0 and time.time() - entry.stat().st_mtime > 3600:
                shutil.rmtree(entry)
