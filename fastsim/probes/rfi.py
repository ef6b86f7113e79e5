"""Radio-frequency interference, which either probe may have."""

from statistics import NormalDist

import numpy as np
from pydantic import Field

from fastsim.recipes.settings import Count, Number, Settings


class Rfi(Settings):
    flagged_channels: tuple[Count, ...] = Field((), description="Channels that are always flagged, counted from 0.")
    flagged_fraction: Number = Field(0, ge=0, le=0.5, description="Chance that any other channel of a row is flagged.")
    spike_fraction: Number = Field(0, ge=0, le=0.2, description="Chance of an unflagged spike in a channel.")
    spike_sigma: Number = Field(3, gt=0, le=1000, description="Height of a spike, in standard deviations of the noise.")

    @property
    def has_flags(self) -> bool:
        return bool(self.flagged_channels or self.flagged_fraction)

    def check_channels(self, channels: int) -> None:
        if any(not 0 <= channel < channels for channel in self.flagged_channels):
            raise ValueError(f"rfi.flagged_channels must be from 0 to {channels - 1}")
        if channels - len(set(self.flagged_channels)) < min(channels, 16):
            raise ValueError("rfi.flagged_channels must leave 16 channels or more")

    def always_flagged(self, channels: int) -> np.ndarray:
        flagged = np.zeros(channels, bool)
        flagged[list(self.flagged_channels)] = True
        return flagged

    def add_to(self, spectra: np.ndarray, sigma: np.ndarray, relative_sigma: float, seed: int, first_row: int) -> None:
        """In place. The noise is `sigma`, whose rows the spectra take in turn, or that share of each value."""
        if self.has_flags or self.spike_fraction:
            from fastsim.kernels.interference import add_interference

            low, high = (
                NormalDist().inv_cdf(p) if p else -np.inf for p in (self.spike_fraction, self.flagged_fraction)
            )
            flagged, spike = self.always_flagged(spectra.shape[1]), self.spike_sigma * sigma.astype(float)
            add_interference(spectra, flagged, (low, -high), spike, self.spike_sigma * relative_sigma, seed, first_row)
