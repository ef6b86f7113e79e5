"""Built-in recipes, and recipes as TOML."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from fastsim.errors import InputError
from fastsim.observations.text import read_text
from fastsim.probes.forest.recipe import ForestRecipe
from fastsim.probes.global_signal.recipe import GlobalRecipe
from fastsim.settings import Recipe, Settings, known_name

RecipeSource = str | Path | Recipe | Mapping[str, Any]

PROBES: dict[str, type[Recipe]] = {"global": GlobalRecipe, "forest": ForestRecipe}

BUILT_IN: dict[str, tuple[str, dict[str, Any]]] = {
    "global": ("The global signal under a foreground and radiometer noise.", {"probe": "global"}),
    "global-signal": ("The global signal alone.", {"probe": "global", "foreground": "none", "noise": False}),
    "edges": (
        "The flattened trough and five-term foreground of EDGES, on its band.",
        {"probe": "global", "signal": "trough", "foreground": "edges", "band_mhz": (50, 100), "channels": 128},
    ),
    "forest": ("The 21-cm forest, physically consistent, on a telescope with real faults.", {"probe": "forest"}),
    "forest-paper": (
        "The 21-cm forest as in the published data of Patil et al.",
        {
            "probe": "forest",
            "instrument": "ideal",
            "polarisations": 1,
            "igm": {"model_scatter": 0, "stretch_by_h": True, "transverse_velocity": True, "velocity_scale": 6.7},
        },
    ),
}


def _key_in(table: Mapping[str, Any], key: str) -> str:
    return next((known for known in table if known.casefold() == key.casefold()), key)


def _override(values: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    head, _, rest = key.strip().partition(".")
    head = _key_in(values, head)
    if rest:
        inner = values.get(head)
        value = _override(inner if isinstance(inner, dict) else {}, rest, value)
    return {**values, head: value}


def _validate(values: dict[str, Any], origin: str, folder: Path) -> Recipe:
    key = _key_in(values, "probe")
    if key not in values:
        raise InputError(f'{origin}: the key probe is missing; add probe = "global" or probe = "forest"')
    try:
        probe = known_name(str(values[key]), PROBES, "probe")
        values = PROBES[probe].with_stored_meaning({**values, key: probe})
        return PROBES[probe].model_validate(values, context={"folder": folder})
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(str(part) for part in first["loc"])
        message = first["msg"].removeprefix("Value error, ")
        if first["type"] != "value_error":
            message = f"{message[0].lower()}{message[1:]} (got {str(first['input'])[:60]})"
        raise InputError(f"{origin}: {field + ': ' if field else ''}{message}") from None
    except ValueError as error:
        raise InputError(f"{origin}: {error}") from None


def load_recipe(source: RecipeSource, settings: Mapping[str, Any] | None = None) -> Recipe:
    """A checked recipe from a built-in name, a TOML file or a mapping, with `settings` laid over it.

    Keys of `settings` are dotted, as in {"igm.source": path}. Paths in a file count from that file's folder.
    """
    origin, folder = "recipe", Path()
    if isinstance(source, Recipe):
        if type(source) not in PROBES.values():
            raise InputError(
                f"recipe: {type(source).__name__} is a class of your own, whose code would be ignored: a dataset "
                "stores only a recipe's settings. Give those to fastsim.load_recipe"
            )
        values = _choices(source)
    elif isinstance(source, Mapping):
        values = dict(source)
    elif isinstance(source, str) and source.casefold() in BUILT_IN:
        origin, values = f"recipe {source}", BUILT_IN[source.casefold()][1]
    elif Path(source).is_file():
        origin, folder = str(source), Path(source).parent
        try:
            values = tomllib.loads(read_text(Path(source)))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{source}: not valid TOML: {error}") from None
    else:
        raise InputError(f"{source}: no such recipe file; the built-in recipes are {', '.join(BUILT_IN)}")
    if not settings:
        return _validate(values, origin, folder)
    if folder != Path():
        values = _choices(_validate(values, origin, folder))
    for key, value in settings.items():
        values = _override(values, key, value)
    return _validate(values, origin, Path())


def _choices(recipe: Recipe) -> dict[str, Any]:
    """The recipe less the priors and arrays that follow from its other settings, which may then change."""
    values = recipe.model_dump(exclude_none=True)
    defaults = recipe.parameters()
    values["priors"] = {name: ends for name, ends in recipe.priors.items() if ends != defaults[name].prior}
    if recipe.arrays == recipe.array_names():
        del values["arrays"]
    return values


def parse_setting(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where VALUE is TOML or else plain text."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {text}: write KEY=VALUE, such as hours=500")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


def _toml_value(value: Any) -> str:
    if isinstance(value, Settings):
        return f"{{{', '.join(f'{key} = {_toml_value(v)}' for key, v in value if v is not None)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml_value, value))}]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").strip()


def recipe_toml(settings: Settings, section: str = "") -> str:
    """Commented TOML that loads back to the same recipe."""
    lines, sections = [], []
    for key, field in type(settings).model_fields.items():
        value, comment = getattr(settings, key), f"# {field.description}"
        if isinstance(value, Settings):
            sections.append(f"\n{comment}\n[{section}{key}]\n{recipe_toml(value, f'{section}{key}.')}")
        elif isinstance(value, dict):
            entries = "".join(f"{name} = {_toml_value(entry)}\n" for name, entry in value.items())
            sections.append(f"\n{comment}\n[{section}{key}]\n{entries}")
        else:
            lines.append(f"{comment}\n" + (f"# {key} =" if value is None else f"{key} = {_toml_value(value)}"))
    return "\n".join(lines) + "\n" + "".join(sections)


def recipe_differences(first: Settings, second: Settings) -> dict[str, tuple[Any, Any]]:
    """Dotted key to the two values, wherever two recipes differ."""

    def flat(values: Any, prefix: str) -> dict[str, Any]:
        if not isinstance(values, dict):
            return {prefix[:-1]: values}
        return {k: v for key, value in values.items() for k, v in flat(value, f"{prefix}{key}.").items()}

    a, b = flat(first.model_dump(), ""), flat(second.model_dump(), "")
    return {key: (a.get(key), b.get(key)) for key in a | b if a.get(key) != b.get(key)}
