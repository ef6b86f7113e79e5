"""The probes that are known. A name in stored data is only ever looked up here, and never imported."""

import pkgutil
from typing import Any

from fastsim.names import known_name, spelt_as
from fastsim.probes.probe import Probe
from fastsim.probes.simulator import Simulator
from fastsim.recipes.recipe import Recipe

ENTRY_POINTS = "fastsim21.probes"

# A string is imported when that probe is first used.
_probes: dict[str, Probe[Any] | str] = {
    "global": "fastsim.probes.global_signal.probe:GlobalProbe",
    "forest": "fastsim.probes.forest.probe:ForestProbe",
}


def register_probe(probe: Probe[Any]) -> None:
    """Make a probe of your own known to this process.

    For the commands and for SLURM, an installed package names its class under the entry point `fastsim21.probes`
    instead.

    Parameters
    ----------
    probe : Probe

    Examples
    --------
    >>> class Lines(fastsim.Probe):
    ...     name, recipe_class, observed_arrays = "lines", fastsim.Recipe, ("flux",)
    ...     def simulator(self, recipe, seed): ...
    >>> fastsim.register_probe(Lines())
    """
    _probes[probe.name] = probe


def probe_names(installed: bool = True) -> list[str]:
    """With `installed`, also those of other packages, which take a moment to find."""
    if installed:
        from importlib.metadata import entry_points

        for entry in entry_points(group=ENTRY_POINTS):
            _probes.setdefault(entry.name, entry.value)
    return list(_probes)


def probe_named(name: str) -> Probe[Any]:
    name = spelt_as(name, _probes) or known_name(name, probe_names(), "probe")
    if isinstance(probe := _probes[name], str):
        probe = _probes[name] = pkgutil.resolve_name(probe)()
    return probe


def simulator_of(recipe: Recipe, seed: int) -> Simulator:
    return probe_named(recipe.probe).simulator(recipe, seed)
