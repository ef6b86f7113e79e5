"""The forward model of a global recipe: from parameters to what a radiometer sees."""

import copy
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from fastsim.errors import InputError
from fastsim.probes.global_signal import systematics
from fastsim.probes.global_signal.own_functions import SpectrumFunction
from fastsim.probes.global_signal.recipe import TANH_PARAMETERS, GlobalRecipe
from fastsim.progress import say

if TYPE_CHECKING:
    from fastsim.probes.global_signal.model import Band

_WIDE_RATIO = 1000  # of the ends of a prior that was more likely meant to be uniform in the logarithm


class SkyModel:
    """`params` are float64 rows of every parameter of the recipe, and spectra are (rows, channels) in K.

    A user's function is asked for only when it is first needed.
    """

    def __init__(self, recipe: GlobalRecipe) -> None:
        self.recipe, self.prior = recipe, recipe.prior
        self.frequency_mhz, channel_mhz = np.linspace(*recipe.band_mhz, recipe.channels, retstep=True)
        self.noise_fraction = systematics.radiometer_fraction(channel_mhz * 1e6, recipe.hours) if recipe.noise else 0.0
        self._has_own_foreground = "foreground" in recipe.own_inputs()
        self._terms = systematics.sky_terms(self._foreground_terms(), self._beam_terms(), self._ionosphere_terms())
        first_foreground_column = len(recipe.signal_parameters() | recipe.own_parameters())
        self._layout = first_foreground_column, recipe.foreground == "log-polynomial"

    def _foreground_terms(self) -> np.ndarray:
        if self._has_own_foreground:
            return np.empty((0, self.recipe.channels))
        if self.recipe.foreground == "edges":
            return systematics.edges_terms(self.frequency_mhz)
        return systematics.log_polynomial_terms(self.frequency_mhz, self.recipe.foreground_order)

    def _beam_terms(self) -> np.ndarray:
        recipe = self.recipe
        if not isinstance(recipe.beam, str):
            return systematics.tabulated_chromaticity(self.frequency_mhz, recipe.beam)[None]
        if recipe.beam == "gaussian":
            return systematics.gaussian_chromaticity(self.frequency_mhz, recipe.beam_fwhm_deg, recipe.sky_contrast)[
                None
            ]
        return np.empty((0, recipe.channels))

    def _ionosphere_terms(self) -> np.ndarray:
        if self.recipe.ionosphere:
            return systematics.ionosphere_terms(self.frequency_mhz)
        return np.empty((0, self.recipe.channels))

    @cached_property
    def functions(self) -> dict[str, SpectrumFunction]:
        """The user's, by their keys."""
        return {key: SpectrumFunction(self.recipe, key) for key in self.recipe.function_keys()}

    @property
    def code_digest(self) -> str:
        return " ".join(function.digest for function in self.functions.values())

    def try_functions(self) -> float:
        """Raise InputError for a fault of the user's functions that a few rows show. Returns their seconds a row."""
        own = self.recipe.own_parameters()
        if not own:
            raise InputError("a function's parameters are the extra names in priors, and there are none; add them")
        seconds = sum(function.tried(self.frequency_mhz) for function in self.functions.values())
        in_use = {name for function in self.functions.values() for name in function.names_in_use(self.frequency_mhz)}
        if idle := [name for name in self.prior.free_names if name in own and name not in in_use]:
            say(f"Nothing seems to depend on {', '.join(idle)} in priors; check the spelling.")
        ranges = self.prior.ranges
        if wide := [name for name in own if 0 < _WIDE_RATIO * ranges[name][0] <= ranges[name][1]]:
            say(f"Priors are uniform, so hardly any row has a small {' or '.join(wide)}; consider its logarithm.")
        return seconds

    def thinned(self, step: int) -> Self:
        """The same model on every `step`-th channel."""
        model, taken = copy.copy(self), np.s_[..., : self.recipe.channels : step]
        model.frequency_mhz = self.frequency_mhz[taken]
        model._terms = systematics.sky_terms(*(terms[taken] for terms in self._terms))
        return model

    def _band(self) -> "Band":
        from fastsim.probes.global_signal.model import band

        return band(self.frequency_mhz)

    def signal(self, params: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """The 21-cm signal alone, in float32."""
        recipe = self.recipe
        if recipe.signal == "tanh":
            heights = recipe.lyman_alpha_height, recipe.heating_height_k, recipe.ionised_height
            return self._band().signal(params, heights, out)
        if recipe.signal == "trough":
            return self._band().trough(params, out)
        out = np.empty((len(params), len(self.frequency_mhz)), np.float32) if out is None else out
        return self.functions["signal"].fill(params, self.frequency_mhz, out)

    def own_foreground(self, params: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """That of the user's function, in float64; no rows if the foreground is built in."""
        if not self._has_own_foreground:
            return np.empty((0, 0))
        out = np.empty((len(params), len(self.frequency_mhz))) if out is None else out
        return self.functions["foreground"].fill(params, self.frequency_mhz, out)

    def starless_signal(self) -> np.ndarray:
        """The signal of a universe in which no step of the tanh model ever rises, (channels,). Zero for any other."""
        if self.recipe.signal != "tanh":
            return np.zeros(len(self.frequency_mhz), np.float32)
        return self._band().signal(np.ones((1, len(TANH_PARAMETERS))), (0.0, 0.0, 0.0))[0]

    def sky(self, params: np.ndarray, signal: np.ndarray, own_foreground: np.ndarray | None = None) -> np.ndarray:
        """What the radiometer sees without noise or interference, in float64."""
        foreground = self.own_foreground(params) if own_foreground is None else own_foreground
        return self.observe(params, signal, foreground, None, np.empty(signal.shape))

    def observe(
        self,
        params: np.ndarray,
        signal: np.ndarray,
        own_foreground: np.ndarray,
        noise_from: tuple[int, int] | None,
        out: np.ndarray,
    ) -> np.ndarray:
        """Fill `out` with the sky, and with the noise of a seed and first row, `noise_from`."""
        from fastsim.probes.global_signal.kernels import fill_spectrum

        noise = (self.noise_fraction, *noise_from) if noise_from else (0.0, 0, 0)
        fill_spectrum(params, self._layout, self._terms, signal, own_foreground, *noise, out)
        return out

    @cached_property
    def foreground_only_names(self) -> list[str]:
        """The parameters that change the foreground and not the signal."""
        recipe = self.recipe
        if not self._has_own_foreground:
            return recipe.foreground_names()
        of_signal = self.functions["signal"].names_in_use(self.frequency_mhz) if "signal" in self.functions else []
        return [name for name in recipe.own_parameters() if name not in of_signal]
