"""Radio-frequency interference: flagged channels, and spikes too weak to have been flagged."""

import numpy as np

from fastsim.kernels.jit import kernel
from fastsim.kernels.noise import fill_normals, normals_buffer

_STREAM = 2  # of `fill_normals`; the instruments' own noise takes others


@kernel
def add_interference(
    spectra: np.ndarray,
    flagged: np.ndarray,
    cuts: tuple[float, float],
    spike: np.ndarray,
    gain: float,
    seed: int,
    first_row: int,
) -> None:
    """Add spikes and flags to `spectra`, (rows, channels), in place. Each channel draws a standard normal deviate.

    Below the lower of `cuts`, it gains `gain` times itself plus `spike`, (any number, channels), which is in the
    spectra's unit and whose rows they take in turn. Above the upper, or where `flagged`, (channels,), it becomes NaN.
    """
    spike_below, flag_above = cuts
    deviates = normals_buffer(spectra.shape[1])
    for row in range(len(spectra)):
        fill_normals(seed, _STREAM, first_row + row, deviates)
        height = spike[(first_row + row) % len(spike)]
        for c in range(spectra.shape[1]):
            value = spectra[row, c]
            value = value + (gain * value + height[c]) if deviates[c] < spike_below else value
            spectra[row, c] = np.nan if flagged[c] or deviates[c] > flag_above else value
