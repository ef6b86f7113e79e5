"""The global signal as a probe."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fastsim.probes.base import Array, Axis, Probe, Rows
from fastsim.probes.global_signal.recipe import GlobalRecipe

if TYPE_CHECKING:
    from fastsim.probes.global_signal.model import Band

# float32 rounds by up to 6e-8, which must stay under a tenth of the noise.
_LEAST_FLOAT32_NOISE = 6e-7


class GlobalProbe(Probe):
    """Also the forward model of a likelihood: `params` are float64 rows with every parameter of the recipe."""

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

    def _band(self) -> "Band":
        from fastsim.probes.global_signal.model import band

        return band(self.axes["frequency_mhz"].values.tobytes())

    def signal(self, params: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """The 21-cm signal alone, in K."""
        heights = self.recipe.lyman_alpha_height, self.recipe.heating_height_k, self.recipe.ionised_height
        return self._band().signal(params, heights, out)

    def starless_signal(self) -> np.ndarray:
        """The signal of a universe in which no step ever rises."""
        return self._band().signal(np.ones((1, 6)), (0, 0, 0))[0]

    def sky(self, params: np.ndarray, signal: np.ndarray) -> np.ndarray:
        """What the radiometer sees without noise, in float64 K."""
        out = np.empty(signal.shape)
        self._band().spectrum(params, signal, 0.0, 0, 0, out)
        return out

    def fill(self, rows: Rows, out: Mapping[str, np.ndarray], scratch: Path) -> None:
        signal = self.signal(rows.params, out.get("signal"))
        if "spectrum" in out:
            self._band().spectrum(rows.params, signal, self.noise_fraction, self.seed, rows.first, out["spectrum"])
