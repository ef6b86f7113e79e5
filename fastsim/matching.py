"""A recipe for the channels, flags and noise of a file."""

from typing import Any

import numpy as np

from fastsim.channels import as_absorption, in_kelvin, lattice, smooth, white_noise
from fastsim.errors import InputError
from fastsim.recipes import RecipeSource, load_recipe
from fastsim.settings import Recipe
from fastsim.spectra_files import Spectra

_SAME_NOISE = 1.15  # a measured noise within this factor of the recipe's leaves the recipe as it is


def recipe_like(source: RecipeSource, spectra: Spectra, *, match_noise: bool = True) -> Recipe:
    """The recipe with the file's channels and flags and, if its noise is another, the hours that give that noise."""
    recipe: Any = load_recipe(source)
    frequency, values, _ = lattice(spectra)
    flagged = np.isnan(values)
    always = flagged.all(axis=0)
    settings: dict[str, Any] = {"channels": len(frequency), "rfi.flagged_channels": np.flatnonzero(always).tolist()}
    settings["rfi.flagged_fraction"] = min(0.5, round(float(flagged[:, ~always].mean()), 4))
    if recipe.probe == "global":
        recipe = load_recipe(recipe, settings | {"band_mhz": [round(float(f), 9) for f in frequency[[0, -1]]]})
        if not (match_noise and recipe.noise):
            return recipe
        if np.nanmin(in_kelvin(spectra, values)) <= 0:
            raise InputError(
                f"{spectra.path}: a sky temperature is not positive; give flagged channels a weight of 0 or NaN"
            )
        ratios = values[:64] / [smooth(frequency, spectrum, frequency) for spectrum in values[:64]]
        excess = np.mean(white_noise(ratios)) / recipe.build(0).noise_fraction
    else:
        from fastsim.probes.forest.instrument import ForestInstrument

        step = frequency[1] - frequency[0]
        settings |= {"channel_khz": round(1e3 * step, 6), "first_channel_mhz": round(float(frequency[0]), 9)}
        recipe = load_recipe(recipe, settings)
        if not match_noise or recipe.sources:
            return recipe
        flux = 1 - as_absorption(spectra, values, None)
        relative = white_noise(flux / np.nanmedian(flux, axis=1, keepdims=True))
        excess = np.mean(relative) / np.median(ForestInstrument(recipe, frequency).noise_rms)
    if 1 / _SAME_NOISE < excess < _SAME_NOISE or not excess > 1e-2:  # a mock without noise says nothing
        return recipe
    return load_recipe(recipe, {"hours": min(1e7, float(f"{recipe.hours / excess**2:.3g}"))})
