"""A recipe for the channels, flags and noise of a file."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from fastsim.observations.spectra import Spectra, is_usable
from fastsim.probes.loading import RecipeSource, load_recipe
from fastsim.probes.registry import probe_named
from fastsim.progress import say
from fastsim.recipes.recipe import Recipe


def recipe_like(source: RecipeSource, spectra: Spectra, *, keep: Collection[str] = ()) -> Recipe:
    """A recipe with a file's channels and flags and, if its noise is another, the hours that give that noise.

    A forest recipe also takes the source's power law and the sizes of the telescope's faults.

    Parameters
    ----------
    source : str, path, mapping or Recipe
        The recipe to start from, as for `load_recipe`.
    spectra : Spectra
        From `read_spectra`.
    keep : collection of str
        Dotted keys that stay as they are, though they could be measured.

    Returns
    -------
    Recipe

    Examples
    --------
    >>> frequency_mhz = np.linspace(60, 120, 121)
    >>> np.savetxt("sky.txt", np.c_[frequency_mhz, 1700 * (frequency_mhz / 75) ** -2.5], header="freq_MHz T_K")
    >>> fastsim.recipe_like("global", fastsim.read_spectra("sky.txt")).band_mhz
    (60.0, 120.0)
    """
    recipe = load_recipe(source)
    if not (usable := is_usable(spectra.values)).all():
        say(f"{spectra.path}: {np.count_nonzero(~usable):,} spectra are all flagged or not finite, and are left out.")
        spectra = replace(spectra, values=spectra.values[usable])
    return probe_named(recipe.probe).like(recipe, spectra, {key.strip().casefold() for key in keep})
