"""What the telescope does to a clean sightline."""

import numpy as np

from fastsim.probes.forest.recipe import ForestRecipe
from fastsim.probes.forest.summaries import ForestSummaries
from fastsim.probes.forest.telescopes import TELESCOPES, flux_noise_mjy

_SOURCE_PIVOT_MHZ = 147


class ForestInstrument:
    """The recipe's telescope and source, on these channels. `noise_rms` is that of F."""

    KEYS = ("telescope", "hours", "polarisations", "flux_density_mjy", "spectral_index")  # of the recipe

    def __init__(self, recipe: ForestRecipe, frequency_mhz: np.ndarray) -> None:
        sensitivity = TELESCOPES[recipe.telescope] if isinstance(recipe.telescope, str) else recipe.telescope
        noise_mjy = flux_noise_mjy(sensitivity, frequency_mhz, recipe.channel_khz, recipe.hours, recipe.polarisations)
        self.source_mjy = recipe.flux_density_mjy * (frequency_mhz / _SOURCE_PIVOT_MHZ) ** recipe.spectral_index
        self.noise_rms = (noise_mjy / self.source_mjy).astype(np.float32)
        self.summaries = ForestSummaries(recipe.channels, recipe.channel_khz / 1e3)

    def observe(
        self, absorption: np.ndarray, seed: int, first_row: int = 0, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Float32 1 - F with noise, which is fixed by the seed and the rows' numbers."""
        from fastsim.probes.forest.summary_kernels import add_noise

        if absorption.shape[1:] != self.noise_rms.shape:
            raise ValueError(f"absorption must be (rows, {len(self.noise_rms)}), not {absorption.shape}")
        out = np.empty(absorption.shape, np.float32) if out is None else out
        add_noise(np.require(absorption, np.float32, ["C", "W"]), self.noise_rms, seed, first_row, out)
        return out
