"""The rows of the 21-cm forest."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from fastsim.errors import InputError
from fastsim.observations.frequencies import LINE_MHZ
from fastsim.probes.forest.cosmology import LIGHT_KMS
from fastsim.probes.forest.gas import Fields, Gas, GasSource
from fastsim.probes.forest.igm.source import BuiltInGas
from fastsim.probes.forest.instrument import ForestInstrument
from fastsim.probes.forest.recipe import ForestRecipe
from fastsim.probes.forest.systematics import Systematics
from fastsim.probes.forest.user_gas import UserGas
from fastsim.probes.simulator import Array, Axis, Rows, Simulator
from fastsim.progress import say
from fastsim.recipes.designs import uniforms
from fastsim.recipes.functions import ARRAYS

_CHANNEL_SECONDS, _CELL_SECONDS = {"ideal": 1.5e-8, "realistic": 2e-8}, 2e-8  # as measured, with the write
_FEWEST_CHANNELS = 16  # in front of a source


class ForestSimulator(Simulator):
    recipe: ForestRecipe

    def __init__(self, recipe: ForestRecipe, seed: int) -> None:
        self.gas: GasSource = UserGas(recipe) if recipe.igm.source else BuiltInGas(recipe, seed)
        super().__init__(recipe := self.gas.recipe, seed)
        self.preparation_seconds, self.input_digest = self.gas.file_seconds, self.gas.input_digest
        self.memory_bytes, self.scratch_bytes = self.gas.memory_bytes, self.gas.scratch_bytes
        self.can_be_rebuilt = not (recipe.igm.parameters or recipe.igm.source == ARRAYS)

        line_mhz, channel_mhz = LINE_MHZ / (1 + self.gas.redshift), recipe.channel_khz / 1e3
        frequency_mhz = line_mhz + channel_mhz * (np.arange(recipe.channels) + 0.5)
        if recipe.first_channel_mhz:
            frequency_mhz = recipe.first_channel_mhz + channel_mhz * np.arange(recipe.channels)
        if frequency_mhz[0] < line_mhz - 1:
            raise InputError(
                f"first_channel_mhz must be above {line_mhz - 1:.1f}: the gas starts at z = {self.gas.redshift:g}"
            )
        band_kms = LIGHT_KMS * (1 - line_mhz / (frequency_mhz[-1] + channel_mhz / 2))
        self.skewers = max(1, int(np.ceil(band_kms / (self.gas.cells * self.gas.cell_kms))))

        if recipe.instrument == "ideal" and recipe.systematics != Systematics():
            say("The recipe's [systematics] are not used, since its instrument is ideal.")
        self.instrument = ForestInstrument(recipe, frequency_mhz)
        if recipe.channels - self.instrument.channels_behind.max() < _FEWEST_CHANNELS:
            least = LINE_MHZ / frequency_mhz[-_FEWEST_CHANNELS] - 1
            raise InputError(f"source_redshift must be above {least:.3f}, or the band holds no gas in front of it")
        self.row_seconds = (
            _CHANNEL_SECONDS[recipe.instrument] * recipe.channels + _CELL_SECONDS * self.skewers * self.gas.cells
        )
        self.summaries = self.instrument.summaries
        if not self.summaries.k.size:
            raise InputError(
                f"{recipe.channels} channels of {recipe.channel_khz:g} kHz span too little to hold any bin of the "
                "band power; raise channels or channel_khz until they span 15 kHz or more"
            )
        self.axes = {
            "frequency_mhz": Axis(frequency_mhz, "MHz"),
            "k": Axis(self.summaries.k, "1/MHz"),
            "noise_rms": Axis(self.instrument.noise_rms, "1"),
        }
        if isinstance(self.gas, UserGas):
            self.axes["gas_models"] = Axis(*self.gas.summary())
        moments = self.summaries.moment_names
        clean = {
            "absorption": Array((recipe.channels,), "float32", "1"),
            "power": Array(self.summaries.k.shape, "float32", "1"),
            "moments": Array((len(moments),), "float32", "1", moments),
        }
        noisy = {f"noisy_{name}": array for name, array in clean.items()}
        self.arrays = clean | noisy | {"skewers": Array((self.skewers,), "int64", "1")}

    def parameters(self, groups: np.ndarray, cube: np.ndarray, given: Mapping[str, np.ndarray]) -> np.ndarray:
        return self.gas.parameters(groups, cube, given)

    def check_table(self, table: Mapping[str, np.ndarray]) -> None:
        self.gas.check_table(table)

    def preparations(self, scratch: Path) -> list[Callable[[], object]]:
        return self.gas.preparations(scratch)

    def _sightlines(self, rows: Rows, scratch: Path) -> tuple[Fields, np.ndarray]:
        if period := self.recipe.igm.sightlines:
            turns = (rows.first + np.arange(len(rows.params))) % period
            chance = uniforms(self.seed, "skewers", 0, period, self.skewers)[turns]
        else:
            chance = uniforms(self.seed, "skewers", rows.first, len(rows.params), self.skewers)
        return self.gas.sightlines(rows, chance, scratch)

    def gas_of(self, row: Rows, scratch: Path) -> Gas:
        """The gas along one row's sightline."""
        fields = self.gas.physical_fields(*self._sightlines(row, scratch))
        parameters = dict(zip(self.recipe.priors, row.params[0].tolist(), strict=True))
        return Gas(**fields, cell_kms=self.gas.cell_kms, redshift=self.gas.redshift, parameters=parameters)

    def fill(self, rows: Rows, out: Mapping[str, np.ndarray], scratch: Path) -> None:
        from fastsim.probes.forest.absorption import absorb
        from fastsim.probes.forest.summary_kernels import fill_flags

        count, source = len(rows.params), self.gas
        gas, skewers = self._sightlines(rows, scratch)
        if "skewers" in out:
            out["skewers"][:] = skewers
        clean, noisy = (
            out[name] if name in out else np.empty((count, self.recipe.channels), np.float32)
            for name in ("absorption", "noisy_absorption")
        )
        absorb(gas, source.cell_kms, source.redshift, self.axes["frequency_mhz"].values, source.depth_k, clean)
        behind = self.instrument.channels_behind  # the rows take the sources in turn
        for turn, channels in enumerate(np.roll(behind, -rows.first)):
            clean[turn :: len(behind), :channels] = 0
        if any(name.startswith("noisy_") for name in out):
            self.instrument.observe(clean, self.seed, rows.first, noisy)
        has_flags = self.recipe.rfi.has_flags or self.recipe.instrument == "realistic"
        for prefix, spectra in ("", clean), ("noisy_", noisy):
            names = f"{prefix}power", f"{prefix}moments"
            if any(name in out for name in names):
                if prefix and has_flags:  # a flagged channel counts as the sightline's mean
                    fill_flags(noisy, spectra := np.empty_like(noisy))
                for name, values in zip(names, self.summaries(spectra, names[0] in out), strict=True):
                    if name in out:
                        out[name][:] = values
