"""The 21-cm forest as a probe."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from fastsim.designs import uniforms
from fastsim.errors import InputError
from fastsim.observations.frequencies import LINE_MHZ
from fastsim.probes.base import Array, Axis, Probe, Rows
from fastsim.probes.forest.cosmology import LIGHT_KMS
from fastsim.probes.forest.gas import GasSource
from fastsim.probes.forest.igm.source import BuiltInGas
from fastsim.probes.forest.instrument import ForestInstrument
from fastsim.probes.forest.recipe import ForestRecipe
from fastsim.probes.forest.systematics import Systematics
from fastsim.probes.forest.user_gas import UserGas
from fastsim.progress import say

_ROUNDED_REDSHIFT = 1e-5
_FEWEST_CHANNELS = 16  # in front of a source


class ForestProbe(Probe):
    recipe: ForestRecipe

    def __init__(self, recipe: ForestRecipe, seed: int) -> None:
        self.recipe, self.seed, self.group_size = recipe, seed, recipe.group_size
        self.gas: GasSource = UserGas(recipe) if recipe.igm.source else BuiltInGas(recipe, seed)
        if abs(self.gas.redshift - recipe.igm.redshift) > _ROUNDED_REDSHIFT:
            igm = recipe.igm.model_copy(update={"redshift": round(self.gas.redshift, 5)})
            self.recipe = recipe = recipe.model_copy(update={"igm": igm})
        self.preparation_seconds = self.gas.file_seconds
        self.input_digest = self.gas.input_digest
        self.memory_bytes, self.scratch_bytes = self.gas.memory_bytes, self.gas.scratch_bytes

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
        channel_seconds = 1.5e-8 if recipe.instrument == "ideal" else 2e-8
        self.row_seconds = channel_seconds * recipe.channels + 2e-8 * self.skewers * self.gas.cells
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
            self.axes["gas_models"] = Axis(self.gas.table, "1, 1, K")
        moments = self.summaries.moment_names
        clean = {
            "absorption": Array((recipe.channels,), "float32", "1"),
            "power": Array(self.summaries.k.shape, "float32", "1"),
            "moments": Array((len(moments),), "float32", "1", moments),
        }
        noisy = {f"noisy_{name}": array for name, array in clean.items()}
        self.arrays = clean | noisy | {"skewers": Array((self.skewers,), "int64", "1")}

    def parameters(self, groups: np.ndarray, unit: np.ndarray, given: Mapping[str, np.ndarray]) -> np.ndarray:
        return self.gas.parameters(groups, unit, given)

    def check_table(self, table: Mapping[str, np.ndarray]) -> None:
        self.gas.check_table(table)

    def preparations(self, scratch: Path) -> list[Callable[[], object]]:
        return self.gas.preparations(scratch)

    def fill(self, rows: Rows, out: Mapping[str, np.ndarray], scratch: Path) -> None:
        from fastsim.probes.forest.absorption import absorb
        from fastsim.probes.forest.summary_kernels import fill_flags

        count, source = len(rows.params), self.gas
        gas, skewers = source.sightlines(rows, uniforms(self.seed, "skewers", rows.first, count, self.skewers), scratch)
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
