"""Global 21-cm signals and 21-cm forest sightlines, by the million.

Names are imported on first use, so that commands start quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "errors": ("DamagedShardError", "InputError", "RunError"),
    "files": ("written_whole",),
    "probes.forest.absorption": ("forest_absorption",),
    "probes.global_signal.model": ("global_signal", "global_spectrum"),
    "progress": ("Progress", "format_bytes", "format_seconds", "say"),
    "recipes": ("BUILT_IN", "load_recipe", "parse_setting", "recipe_differences", "recipe_toml"),
    "run.estimate": ("Estimate", "estimate"),
    "run.generate": ("generate",),
    "run.machine": ("available_cpus",),
    "settings": ("Recipe",),
    "store.dataset": ("Dataset", "open"),
}
__all__ = sorted(name for names in _HOMES.values() for name in names)

if TYPE_CHECKING:
    from fastsim.errors import InputError as InputError
    from fastsim.settings import Recipe as Recipe
    from fastsim.store.dataset import Dataset as Dataset


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"fastsim.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'fastsim' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
