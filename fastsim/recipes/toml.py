"""Recipes as TOML."""

from typing import Any

import tomli_w

from fastsim.recipes.recipe import Recipe
from fastsim.recipes.settings import Settings


def _value(value: Any) -> str:
    if isinstance(value, Settings):
        return f"{{{', '.join(f'{key} = {_value(each)}' for key, each in value if each is not None)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").strip()


def _key(name: str) -> str:
    return name if name.isascii() else _value(name)


def _table(settings: Settings, section: str) -> str:
    lines, sections = [], []
    for key, field in type(settings).model_fields.items():
        value, comment = getattr(settings, key), f"# {field.description}"
        if isinstance(value, Settings):
            sections.append(f"\n{comment}\n[{section}{key}]\n{_table(value, f'{section}{key}.')}")
        elif isinstance(value, dict):
            entries = "".join(f"{_key(name)} = {_value(entry)}\n" for name, entry in value.items())
            sections.append(f"\n{comment}\n[{section}{key}]\n{entries}")
        else:
            lines.append(f"{comment}\n" + (f"# {key} =" if value is None else f"{key} = {_value(value)}"))
    return "\n".join(lines) + "\n" + "".join(sections)


def recipe_toml(recipe: Recipe) -> str:
    """A recipe as TOML, with a comment on every key.

    Parameters
    ----------
    recipe : Recipe

    Returns
    -------
    str
        Text that loads back to the same recipe.

    Examples
    --------
    >>> "hours = 1000.0" in fastsim.recipe_toml(fastsim.load_recipe("global"))
    True
    """
    return _table(recipe, "")
