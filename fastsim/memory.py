"""Keeping NumPy's temporary arrays cheap."""

from functools import cache

import numpy as np

_LARGE_BLOCK_BYTES = 2**24


@cache
def keep_freed_memory() -> None:
    """glibc hands temporary arrays back to the system after each call, until it has once freed a larger block.

    Faulting them in again can make a plain NumPy function five times slower.
    """
    np.empty(_LARGE_BLOCK_BYTES, np.uint8)
