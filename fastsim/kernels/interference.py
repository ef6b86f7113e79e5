"""Radio-frequency interference: flagged channels, and spikes too weak to have been flagged."""

import numpy as np

from fastsim.kernels.jit import kernel
from fastsim.kernels.noise import fill_normals, room_for_normals

_STREAM = 2


@kernel
def add_interference(
    spectra: np.ndarray, flagged: np.ndarray, cuts: tuple, spike: np.ndarray, gain: float, seed: int, first_row: int
) -> None:
    """A channel whose deviate passes the upper of `cuts`, or that is always `flagged`, becomes NaN.

    One below the lower cut gains `gain` times itself plus `spike`, whose rows the spectra take in turn.
    """
    chance = room_for_normals(spectra.shape[1])
    for row in range(len(spectra)):
        fill_normals(seed, _STREAM, first_row + row, chance)
        height = spike[(first_row + row) % len(spike)]
        for c in range(spectra.shape[1]):
            value = spectra[row, c]
            value = value + (gain * value + height[c]) if chance[c] < cuts[0] else value
            spectra[row, c] = np.nan if flagged[c] or chance[c] > cuts[1] else value
