"""The global signal as a probe."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fastsim.probes.base import Array, Axis, Probe, Rows
from fastsim.probes.global_signal.recipe import GlobalRecipe

# float32 rounds by up to 6e-8, which must stay under a tenth of the noise.
_LEAST_FLOAT32_NOISE = 6e-7


class GlobalProbe(Probe):
    recipe: GlobalRecipe

    def __init__(self, recipe: GlobalRecipe, seed: int) -> None:
        self.recipe, self.seed, self.is_random = recipe, seed, recipe.noise
        frequency_mhz, channel_mhz = np.linspace(*recipe.band_mhz, recipe.channels, retstep=True)
        self.noise_fraction = float(channel_mhz * 1e6 * recipe.hours * 3600) ** -0.5 if recipe.noise else 0.0
        self.axes = {"frequency_mhz": Axis(frequency_mhz, "MHz")}
        self.row_seconds = 4e-9 * recipe.channels * len(recipe.array_names())
        spectrum_dtype = "float32" if self.noise_fraction >= _LEAST_FLOAT32_NOISE else "float64"
        self.arrays = {
            "signal": Array((recipe.channels,), "float32", "K"),
            "spectrum": Array((recipe.channels,), spectrum_dtype, "K"),
        }

    def fill(self, rows: Rows, out: Mapping[str, np.ndarray], scratch: Path) -> None:
        from fastsim.probes.global_signal.model import band

        recipe, channels = self.recipe, band(self.axes["frequency_mhz"].values.tobytes())
        heights = recipe.lyman_alpha_height, recipe.heating_height_k, recipe.ionised_height
        signal = channels.signal(rows.params, heights, out.get("signal"))
        if "spectrum" in out:
            channels.spectrum(rows.params, signal, self.noise_fraction, self.seed, rows.first, out["spectrum"])
