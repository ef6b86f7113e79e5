"""The noise of a spectrum, as its own scatter shows it."""

import numpy as np


def white_noise(values: np.ndarray, order: int = 2) -> np.ndarray:
    """The rms of each row's white noise, from the median of its differences, which outliers hardly move."""
    weights = np.diff(np.eye(order + 1), order)
    # Sorting, which puts the flags last, is vector code; np.nanmedian is not.
    steps = np.sort(np.abs(np.diff(values, order)))
    count = np.count_nonzero(steps == steps, axis=-1, keepdims=True)
    median = np.take_along_axis(steps, np.concatenate([count - 1, count], axis=-1) // 2, axis=-1).mean(axis=-1)
    return median / 0.67449 / np.sqrt((weights**2).sum())
