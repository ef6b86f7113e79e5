"""Where things that can be rebuilt are kept between runs."""

import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
import platformdirs

from fastsim.files import locked, written_whole


def cache_folder(name: str) -> Path | None:
    """A writable folder under $FASTSIM_CACHE or the user's cache, or None on a read-only home."""
    folder = Path(os.environ.get("FASTSIM_CACHE") or platformdirs.user_cache_dir("fastsim21")) / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def build_once(path: Path, build: Callable[[], np.ndarray]) -> None:
    """Save what `build` returns as `path`, unless some process has or is about to."""
    if path.exists():
        return
    with locked(path.with_suffix(".lock")):
        if not path.exists():
            values = build()
            with written_whole(path) as file:
                np.save(file, values)


@lru_cache(maxsize=48)  # each map holds a file open
def mapped(path: Path) -> np.ndarray:
    """A saved array, in memory that all workers on the node share."""
    return np.asarray(np.load(path, mmap_mode="r"))
