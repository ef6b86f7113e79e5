"""The global signal as a probe."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fastsim.probes.base import Array, Axis, Probe, Rows
from fastsim.probes.global_signal import systematics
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
        self.noise_fraction = systematics.radiometer_fraction(channel_mhz * 1e6, recipe.hours) if recipe.noise else 0.0
        self.axes = {"frequency_mhz": Axis(frequency_mhz, "MHz")}
        self.row_seconds = 6e-9 * recipe.channels * len(recipe.array_names())
        spectrum_dtype = "float32" if self.noise_fraction >= _LEAST_FLOAT32_NOISE else "float64"
        self.arrays = {
            "signal": Array((recipe.channels,), "float32", "K"),
            "spectrum": Array((recipe.channels,), spectrum_dtype, "K"),
        }
        if recipe.foreground == "edges":
            foreground = systematics.edges_terms(frequency_mhz)
        else:
            foreground = systematics.log_polynomial_terms(frequency_mhz, recipe.foreground_order)
        beam = np.empty((0, recipe.channels))
        if recipe.beam == "gaussian":
            beam = systematics.gaussian_chromaticity(frequency_mhz, recipe.beam_fwhm_deg, recipe.sky_contrast)[None]
        elif not isinstance(recipe.beam, str):
            beam = systematics.tabulated_chromaticity(frequency_mhz, recipe.beam)[None]
        self._terms = systematics.sky_terms(
            foreground, beam, systematics.ionosphere_terms(frequency_mhz)[: 2 * recipe.ionosphere]
        )
        self._layout = len(recipe.signal_parameters()), recipe.foreground != "edges"

    def thinned(self, step: int) -> "GlobalProbe":
        """The same `signal` and `sky` on every `step`-th channel."""
        probe, taken = copy.copy(self), np.s_[..., : self.recipe.channels : step]
        probe.axes = {"frequency_mhz": Axis(self.axes["frequency_mhz"].values[taken], "MHz")}
        probe._terms = systematics.sky_terms(*(terms[taken] for terms in self._terms))
        return probe

    def _band(self) -> "Band":
        from fastsim.probes.global_signal.model import band

        return band(self.axes["frequency_mhz"].values)

    def signal(self, params: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """The 21-cm signal alone, in K."""
        if self.recipe.signal == "trough":
            return self._band().trough(params, out)
        heights = self.recipe.lyman_alpha_height, self.recipe.heating_height_k, self.recipe.ionised_height
        return self._band().signal(params, heights, out)

    def starless_signal(self) -> np.ndarray:
        """The signal of a universe in which no step ever rises."""
        return self._band().signal(np.ones((1, 6)), (0.0, 0.0, 0.0))[0] * (self.recipe.signal == "tanh")

    def sky(self, params: np.ndarray, signal: np.ndarray) -> np.ndarray:
        """What the radiometer sees without noise or interference, in float64 K."""
        from fastsim.probes.global_signal.kernels import fill_spectrum

        out = np.empty(signal.shape)
        fill_spectrum(params, self._layout, self._terms, signal, 0.0, 0, 0, out)
        return out

    def fill(self, rows: Rows, out: Mapping[str, np.ndarray], scratch: Path) -> None:
        from fastsim.probes.global_signal.kernels import fill_spectrum

        signal = self.signal(rows.params, out.get("signal"))
        if (spectrum := out.get("spectrum")) is not None:
            fill_spectrum(
                rows.params, self._layout, self._terms, signal, self.noise_fraction, self.seed, rows.first, spectrum
            )
            self.recipe.rfi.add_to(
                spectrum, np.zeros((1, spectrum.shape[1])), self.noise_fraction, self.seed, rows.first
            )
