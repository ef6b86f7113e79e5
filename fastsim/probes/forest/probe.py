"""The 21-cm forest, as shared code sees it."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from fastsim.observations.spectra import Spectra
from fastsim.probes.forest.recipe import ForestRecipe
from fastsim.probes.probe import Panel, Probe, Sample
from fastsim.probes.simulator import Simulator


class ForestProbe(Probe[ForestRecipe]):
    """Its methods import what they need, so that opening a dataset stays quick."""

    name, recipe_class, observed_arrays, joins_spectra = "forest", ForestRecipe, ("noisy_absorption",), True
    built_in = {
        "forest": ("The 21-cm forest, physically consistent, on a telescope with real faults.", {}),
        "forest-paper": (
            "The 21-cm forest as in the published data of Patil et al.",
            {
                "instrument": "ideal",
                "polarisations": 1,
                "igm": {"model_scatter": 0, "stretch_by_h": True, "transverse_velocity": True, "velocity_scale": 6.7},
            },
        ),
    }

    def simulator(self, recipe: ForestRecipe, seed: int) -> Simulator:
        from fastsim.probes.forest.simulator import ForestSimulator

        return ForestSimulator(recipe, seed)

    def panels(self, sample: Sample[ForestRecipe]) -> list[Panel]:
        from fastsim.probes.forest.panels import forest_panels

        return forest_panels(sample)

    def as_spectra(self, path: Path, sample: Sample[ForestRecipe]) -> Spectra:
        spectra = super().as_spectra(path, sample)
        redshift = np.resize(sample.recipe.source_redshifts(), len(spectra.values))
        return replace(spectra, unit="absorption", source_redshift=redshift)

    def like(self, recipe: ForestRecipe, spectra: Spectra, keep: Collection[str]) -> ForestRecipe:
        from fastsim.probes.forest.matching import forest_like

        return forest_like(recipe, spectra, keep)
