"""Arrays in whole lanes. Code that only prepares them need not load Numba."""

import numpy as np

LANES = 16  # the float32 numbers in one AVX-512 register


def pad(values: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """A contiguous copy of `values`, (..., n), with the last value repeated until n is a multiple of LANES."""
    missing = -values.shape[-1] % LANES
    extra = np.repeat(values[..., -1:], missing, axis=-1)
    return np.ascontiguousarray(np.concatenate([values, extra], axis=-1), dtype)
