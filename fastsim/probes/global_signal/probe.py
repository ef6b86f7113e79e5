"""The global signal, as shared code sees it."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from fastsim.observations.spectra import Spectra
from fastsim.probes.global_signal.recipe import GlobalRecipe
from fastsim.probes.probe import Panel, Probe, Sample
from fastsim.probes.simulator import Simulator


class GlobalProbe(Probe[GlobalRecipe]):
    """Its methods import what they need, so that opening a dataset stays quick."""

    name, recipe_class, observed_arrays = "global", GlobalRecipe, ("spectrum", "signal")
    built_in = {
        "global": ("The global signal under a foreground and radiometer noise.", {}),
        "global-signal": ("The global signal alone.", {"foreground": "none", "noise": False}),
        "edges": (
            "The flattened trough and five-term foreground of EDGES, on its band.",
            {"signal": "trough", "foreground": "edges", "band_mhz": (50, 100), "channels": 128},
        ),
    }

    def simulator(self, recipe: GlobalRecipe, seed: int) -> Simulator:
        from fastsim.probes.global_signal.simulator import GlobalSimulator

        return GlobalSimulator(recipe, seed)

    def panels(self, sample: Sample[GlobalRecipe]) -> list[Panel]:
        from fastsim.probes.global_signal.panels import global_panels

        return global_panels(sample)

    def as_spectra(self, path: Path, sample: Sample[GlobalRecipe]) -> Spectra:
        return replace(super().as_spectra(path, sample), unit="K")

    def like(self, recipe: GlobalRecipe, spectra: Spectra, keep: Collection[str]) -> GlobalRecipe:
        from fastsim.probes.global_signal.matching import global_like

        return global_like(recipe, spectra, keep)
