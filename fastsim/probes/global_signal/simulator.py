"""The rows of the global signal."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from fastsim.probes.global_signal.precomputed import PrecomputedSignals
from fastsim.probes.global_signal.recipe import GlobalRecipe
from fastsim.probes.global_signal.sky import SkyModel
from fastsim.probes.simulator import Array, Axis, Rows, Simulator
from fastsim.progress import say

# float32 rounds by up to 6e-8, which must stay under a tenth of the noise.
_LEAST_FLOAT32_NOISE = 6e-7
_CHANNEL_SECONDS = 6e-9  # for each array, as measured with the write


class GlobalSimulator(Simulator):
    recipe: GlobalRecipe

    def __init__(self, recipe: GlobalRecipe, seed: int) -> None:
        self._precomputed = PrecomputedSignals(recipe, seed) if recipe.has_precomputed_signals else None
        if self._precomputed:
            recipe, self.input_digest = self._precomputed.recipe, self._precomputed.digest
            self.scratch_bytes, self.memory_bytes = self._precomputed.scratch_bytes, self._precomputed.memory_bytes
        super().__init__(recipe, seed)
        if unused := recipe.unused_keys():
            say(f"Not used with this signal and foreground: {', '.join(unused)}.")
        self.model = SkyModel(recipe)
        self.axes = {"frequency_mhz": Axis(self.model.frequency_mhz, "MHz")}
        spectrum_dtype = "float32" if self.model.noise_fraction >= _LEAST_FLOAT32_NOISE else "float64"
        self.arrays = {
            "signal": Array((recipe.channels,), "float32", "K"),
            "spectrum": Array((recipe.channels,), spectrum_dtype, "K"),
        }
        if "foreground" in recipe.array_names():
            self.arrays["foreground"] = Array((recipe.channels,), "float64", "K")
        self.row_seconds = _CHANNEL_SECONDS * recipe.channels * len(recipe.array_names())
        self.can_be_rebuilt = not recipe.own_inputs()
        if self.model.functions:
            self.row_seconds += self.model.try_functions()
            self.code_digest = self.model.code_digest

    def default_rows(self) -> int:
        return self._precomputed.lines if self._precomputed else super().default_rows()

    def parameters(self, groups: np.ndarray, cube: np.ndarray, given: Mapping[str, np.ndarray]) -> np.ndarray:
        return super().parameters(groups, cube, self._precomputed.parameters(groups) if self._precomputed else given)

    def check_table(self, table: Mapping[str, np.ndarray]) -> None:
        if self._precomputed:
            raise ValueError("the file of signals supplies the parameters, so a table cannot be used with it")

    def preparations(self, scratch: Path) -> list[Callable[[], object]]:
        return [self._precomputed.preparation(scratch)] if self._precomputed else []

    def fill(self, rows: Rows, out: Mapping[str, np.ndarray], scratch: Path) -> None:
        signal = out["signal"] if "signal" in out else np.empty((len(rows.params), self.recipe.channels), np.float32)
        if self._precomputed:
            self._precomputed.signal(rows.first, scratch, signal)
        else:
            self.model.signal(rows.params, signal)
        foreground = self.model.own_foreground(rows.params, out.get("foreground"))
        if (spectrum := out.get("spectrum")) is not None:
            self.model.observe(rows.params, signal, foreground, (self.seed, rows.first), spectrum)
            no_absolute_noise = np.zeros((1, spectrum.shape[1]))
            self.recipe.rfi.add_to(spectrum, no_absolute_noise, self.model.noise_fraction, self.seed, rows.first)
