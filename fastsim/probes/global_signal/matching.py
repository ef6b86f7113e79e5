"""What a global recipe learns from a file."""

from collections.abc import Collection

import numpy as np

from fastsim.errors import InputError
from fastsim.observations.channels import evened, in_kelvin, lattice, smooth
from fastsim.observations.noise import white_noise
from fastsim.observations.spectra import Spectra
from fastsim.probes.global_signal.recipe import GlobalRecipe
from fastsim.probes.global_signal.sky import SkyModel
from fastsim.probes.likeness import channel_settings, hours_setting

_MOST_MEASURED = 64  # spectra, for the noise


def global_like(recipe: GlobalRecipe, spectra: Spectra, keep: Collection[str]) -> GlobalRecipe:
    """With the file's channels and flags, and the hours that give its noise."""
    frequency_mhz, values, _ = lattice(spectra if recipe.noise else evened(spectra))
    values = in_kelvin(spectra, values)
    band_mhz = [round(float(end), 9) for end in frequency_mhz[[0, -1]]]
    recipe = recipe.changed(channel_settings(values) | {"band_mhz": band_mhz})
    if "hours" in keep or not recipe.noise:
        return recipe
    if np.nanmin(values) <= 0:
        raise InputError(
            f"{spectra.path}: a sky temperature is not positive; give flagged channels a weight of 0 or NaN"
        )
    ratios = np.array([row / smooth(frequency_mhz, row, frequency_mhz) for row in values[:_MOST_MEASURED]])
    return recipe.changed(hours_setting(recipe.hours, np.mean(white_noise(ratios)) / SkyModel(recipe).noise_fraction))
