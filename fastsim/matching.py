"""A recipe for the channels, flags and noise of a file."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from fastsim.errors import InputError
from fastsim.observations.channels import evened, in_kelvin, lattice, smooth
from fastsim.observations.noise import white_noise
from fastsim.observations.spectra import Spectra, is_usable
from fastsim.progress import say
from fastsim.recipes import RecipeSource, load_recipe
from fastsim.settings import Recipe

_SAME_NOISE = 1.15  # a measured noise within this factor of the recipe's leaves the recipe as it is
_NO_NOISE = 1e-2  # of the recipe's: a mock without noise says nothing of it


def _with(recipe: Recipe, settings: dict[str, Any], keep: Collection[str]) -> Any:
    return load_recipe(recipe, {key: value for key, value in settings.items() if key not in keep})


def _hours(recipe: Any, excess: float) -> dict[str, float]:
    """That give `excess` times the recipe's noise."""
    if 1 / _SAME_NOISE < excess < _SAME_NOISE or not excess > _NO_NOISE:
        return {}
    return {"hours": min(1e7, float(f"{recipe.hours / excess**2:.3g}"))}


def _global_like(recipe: Any, spectra: Spectra, frequency: np.ndarray, values: np.ndarray, keep: set[str]) -> Recipe:
    values = in_kelvin(spectra, values)
    if "hours" in keep or not recipe.noise:
        return recipe
    if np.nanmin(values) <= 0:
        raise InputError(
            f"{spectra.path}: a sky temperature is not positive; give flagged channels a weight of 0 or NaN"
        )
    ratios = values[:64] / [smooth(frequency, spectrum, frequency) for spectrum in values[:64]]
    return load_recipe(recipe, _hours(recipe, np.mean(white_noise(ratios)) / recipe.build(0).noise_fraction))


def _forest_like(recipe: Any, spectra: Spectra, frequency: np.ndarray, keep: set[str]) -> Recipe:
    from fastsim.probes.forest import matching
    from fastsim.probes.forest.instrument import ForestInstrument
    from fastsim.probes.forest.sightlines import without_fill_values

    spectra = replace(spectra, values=spectra.values[: matching.MOST_MEASURED])
    values = lattice(replace(spectra, values=without_fill_values(spectra)))[1]
    source = matching.source_settings(spectra, frequency, values)
    residuals = matching.relative_residuals(spectra, values)
    if not recipe.sources:
        recipe = _with(recipe, source, keep)
    logs = np.log(np.fmax(matching.radiometer_noise(residuals), 1e-300))
    nominal = np.median(ForestInstrument(recipe, frequency).noise_rms)
    if logs.min() < np.log(_NO_NOISE * nominal):
        return recipe
    if not recipe.sources:
        recipe = _with(recipe, _hours(recipe, np.exp(logs.mean()) / nominal), keep)
    if recipe.instrument == "ideal":
        return recipe
    measured = matching.measured_systematics(residuals, recipe.channel_khz / 1e3)
    if measured:
        sizes = ", ".join(f"{key} {size:g}" for key, size in measured.items())
        say(f"{spectra.path} shows {sizes}. The ranges in [systematics] hold these, and anything cleaner.")
    spread = np.exp(np.abs(logs - logs.mean()).max())
    return _with(recipe, matching.widened_systematics(recipe.systematics, measured, spread), keep)


def recipe_like(source: RecipeSource, spectra: Spectra, *, keep: Collection[str] = ()) -> Recipe:
    """The recipe with the file's channels and flags and, if its noise is another, the hours that give that noise.

    A forest recipe also takes the source's power law and the sizes of the telescope's faults. Of what is measured,
    the dotted keys in `keep` stay as they are.
    """
    recipe: Any = load_recipe(source)
    kept = {key.strip().casefold() for key in keep}
    if not (usable := is_usable(spectra.values)).all():
        say(f"{spectra.path}: {np.count_nonzero(~usable):,} spectra are all flagged or not finite, and are left out.")
        spectra = replace(spectra, values=spectra.values[usable])
    frequency, values, _ = lattice(spectra if getattr(recipe, "noise", True) else evened(spectra))
    flagged = np.isnan(values)
    always = flagged.all(axis=0)
    settings: dict[str, Any] = {"channels": len(frequency), "rfi.flagged_channels": np.flatnonzero(always).tolist()}
    settings["rfi.flagged_fraction"] = min(0.5, round(float(flagged[:, ~always].mean()), 4))
    if recipe.probe == "global":
        settings["band_mhz"] = [round(float(f), 9) for f in frequency[[0, -1]]]
        return _global_like(load_recipe(recipe, settings), spectra, frequency, values, kept)
    settings["channel_khz"] = round(1e3 * (frequency[1] - frequency[0]), 6)
    settings["first_channel_mhz"] = round(float(frequency[0]), 9)
    if recipe.instrument == "realistic":  # whose models take any flags
        settings["rfi.flagged_fraction"] = recipe.rfi.flagged_fraction
    return _forest_like(load_recipe(recipe, settings), spectra, frequency, kept)
