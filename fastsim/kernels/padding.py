"""Arrays in whole lanes. Code that only prepares them need not load Numba."""

import numpy as np

LANES = 16


def pad(values: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """Repeat the last value along the last axis up to whole lanes."""
    extra = np.repeat(values[..., -1:], -values.shape[-1] % LANES, axis=-1)
    return np.ascontiguousarray(np.concatenate([values, extra], axis=-1), dtype)
