"""A recipe of any probe, from a name, a file or stored data."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from fastsim.errors import InputError
from fastsim.observations.text import read_text
from fastsim.probes.probe import RecipeT
from fastsim.probes.registry import probe_named, probe_names
from fastsim.recipes.recipe import Recipe
from fastsim.recipes.settings import looked_up, overridden

if TYPE_CHECKING:
    from fastsim.probes.forest.recipe import ForestRecipe
    from fastsim.probes.global_signal.recipe import GlobalRecipe

RecipeSource = str | os.PathLike[str] | Recipe | Mapping[str, Any]
Overrides = Mapping[str, Any] | None


def built_in_recipes() -> dict[str, str]:
    """The recipes that have a name.

    Returns
    -------
    dict
        From each name to a sentence about it.

    Examples
    --------
    >>> fastsim.built_in_recipes()["global-signal"]
    'The global signal alone.'
    """
    probes = map(probe_named, probe_names())
    return {name: summary for probe in probes for name, (summary, _) in probe.built_in.items()}


def _built_in_values(name: str) -> dict[str, Any] | None:
    for installed in False, True:
        for probe in map(probe_named, probe_names(installed)):
            if name in probe.built_in:
                return {"probe": probe.name, **probe.built_in[name][1]}
    return None


def _from_values(values: Mapping[str, Any], origin: str, folder: Path) -> Recipe:
    if (name := looked_up(values, "probe")) is None:
        choices = " or ".join(f'probe = "{known}"' for known in probe_names())
        raise InputError(f"{origin}: the key probe is missing; add {choices}")
    try:
        probe = probe_named(str(name))
    except InputError as error:
        raise InputError(f"{origin}: {error}") from None
    return probe.recipe_class.from_user(overridden(values, "probe", probe.name), origin, folder)


def stored_recipe(values: Mapping[str, Any], origin: str) -> Recipe:
    """That of a stored dataset or model."""
    return probe_named(values["probe"]).recipe_class.from_storage(values, origin)


@overload
def load_recipe(source: Literal["global", "global-signal", "edges"], settings: Overrides = None) -> "GlobalRecipe": ...
@overload
def load_recipe(source: Literal["forest", "forest-paper"], settings: Overrides = None) -> "ForestRecipe": ...
@overload
def load_recipe(source: RecipeT, settings: Overrides = None) -> RecipeT: ...
@overload
def load_recipe(source: RecipeSource, settings: Overrides = None) -> Recipe: ...
def load_recipe(source: RecipeSource, settings: Overrides = None) -> Recipe:
    """A checked recipe.

    Parameters
    ----------
    source : str, path, mapping or Recipe
        A built-in name, a TOML file, or the recipe's values. Paths in a file count from that file's folder.
    settings : mapping, optional
        Values to lay over it. Keys are dotted, as in ``{"igm.source": path}``.

    Returns
    -------
    Recipe

    Examples
    --------
    >>> fastsim.load_recipe("forest", {"telescope": "SKA1-low", "hours": 100}).hours
    100.0
    """
    if isinstance(source, Recipe):
        if type(source) is not probe_named(source.probe).recipe_class:
            raise InputError(
                f"recipe: {type(source).__name__} is a class of your own, whose code would be ignored: a dataset "
                "stores only a recipe's settings. Give a function as its signal, or register a probe"
            )
        return source.changed(settings or {})
    origin, folder = "recipe", Path()
    if isinstance(source, Mapping):
        values = dict(source)
    elif isinstance(source, str) and (built_in := _built_in_values(source.casefold())):
        origin, values = f"recipe {source}", built_in
    elif Path(source).is_file():
        origin, folder = str(source), Path(source).parent
        try:
            values = tomllib.loads(read_text(Path(source)))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{source}: not valid TOML: {error}") from None
    else:
        raise InputError(f"{source}: no such recipe file; the built-in recipes are {', '.join(built_in_recipes())}")
    if settings and folder != Path():  # the file's paths count from its folder, and those of `settings` from here
        return _from_values(values, origin, folder).changed(settings, origin)
    for key, value in (settings or {}).items():
        values = overridden(values, key, value)
    return _from_values(values, origin, folder)
