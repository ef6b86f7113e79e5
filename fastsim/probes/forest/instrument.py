"""What the telescope does to a clean sightline."""

import numpy as np

from fastsim.probes.forest.recipe import ForestRecipe, Source
from fastsim.probes.forest.summaries import ForestSummaries
from fastsim.probes.forest.telescopes import TELESCOPES, flux_noise_mjy

_SOURCE_PIVOT_MHZ = 147


class ForestInstrument:
    """The recipe's telescope and sources, on these channels. `noise_rms` is that of F, a row for each source."""

    KEYS = ("telescope", "hours", "polarisations", "flux_density_mjy", "spectral_index")  # of the recipe

    def __init__(self, recipe: ForestRecipe, frequency_mhz: np.ndarray) -> None:
        sensitivity = TELESCOPES[recipe.telescope] if isinstance(recipe.telescope, str) else recipe.telescope
        noise_mjy, source_mjy, self._rfi = [], [], recipe.rfi
        for source in recipe.sources or [Source()]:
            own = recipe.model_copy(update=source.model_dump(exclude_none=True))
            noise_mjy.append(flux_noise_mjy(sensitivity, frequency_mhz, own.channel_khz, own.hours, own.polarisations))
            source_mjy.append(own.flux_density_mjy * (frequency_mhz / _SOURCE_PIVOT_MHZ) ** own.spectral_index)
        self.source_mjy = np.array(source_mjy)
        self._sigma = (noise_mjy / self.source_mjy).astype(np.float32)
        self.noise_rms = self._sigma if recipe.sources else self._sigma[0]
        self.summaries = ForestSummaries(recipe.channels, recipe.channel_khz / 1e3)

    def observe(
        self, absorption: np.ndarray, seed: int, first_row: int = 0, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Float32 1 - F with noise and interference, which are fixed by the seed and the rows' numbers."""
        from fastsim.probes.forest.summary_kernels import add_noise

        if absorption.shape[1:] != self._sigma.shape[1:]:
            raise ValueError(f"absorption must be (rows, {self._sigma.shape[1]}), not {absorption.shape}")
        out = np.empty(absorption.shape, np.float32) if out is None else out
        add_noise(np.require(absorption, np.float32, ["C", "W"]), self._sigma, seed, first_row, out)
        self._rfi.add_to(out, -self._sigma, 0.0, seed, first_row)  # a spike is bright, so it lowers 1 - F
        return out
