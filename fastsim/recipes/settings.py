"""Validated, frozen settings: the base of recipes, and of the settings of models."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, ValidationInfo, model_validator

from fastsim.errors import InputError
from fastsim.names import known_name, spelt_as
from fastsim.observations.units import plain_numbers, unit_of_array


def _no_flags(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a number is needed, not true or false")
    return value.item() if isinstance(value, np.generic) else value


def without_unit(key: str, value: Any) -> Any:
    """A Quantity, or a list of them, in the unit that the key's name ends with."""
    if isinstance(value, list | tuple):
        return [each if isinstance(each, list | tuple) else without_unit(key, each) for each in value]
    return value if unit_of_array(value) is None else np.asarray(plain_numbers(value, key)).tolist()


def split_names(names: Any) -> Any:
    """A list of names, also from the text "a,b" or "[a, b]"."""
    return [name.strip(" '\"") for name in names.strip("[]").split(",")] if isinstance(names, str) else names


def beside_recipe(path: str | Path, info: ValidationInfo) -> Path:
    """The whole path of a file that a recipe names. It counts from the recipe's own folder."""
    return ((info.context or {}).get("folder", Path()) / Path(path).expanduser()).absolute()


Number = Annotated[float, BeforeValidator(_no_flags)]
Count = Annotated[int, BeforeValidator(_no_flags)]
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Range = tuple[Number, Number]


class Settings(BaseModel):
    """Keys may be in any letter case, and an unknown one is refused with the nearest that is known."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        matched = {known_name(key, cls.model_fields, "key"): value for key, value in given.items()}
        if len(matched) < len(given):
            raise ValueError("a key is given twice, in different letter case")
        return {key: without_unit(key, value) for key, value in matched.items()}

    @classmethod
    def checked(cls, values: Mapping[str, Any], origin: str, folder: Path = Path()) -> Self:
        """The settings, or one InputError that names `origin` and the first key at fault."""
        try:
            return cls.model_validate(dict(values), context={"folder": folder})
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(str(part) for part in first["loc"])
            message = first["msg"].removeprefix("Value error, ")
            if first["type"] != "value_error":
                message = f"{message[0].lower()}{message[1:]} (got {str(first['input'])[:60]})"
            raise InputError(f"{origin}: {key + ': ' if key else ''}{message}") from None


def looked_up(values: Mapping[str, Any], key: str) -> Any:
    """The value of a dotted key in nested tables, or None."""
    head, _, rest = key.strip().partition(".")
    value = values.get(spelt_as(head, values) or head)
    if not rest:
        return value
    return looked_up(value, rest) if isinstance(value, dict) else None


def overridden(values: Mapping[str, Any], key: str, value: Any) -> dict[str, Any]:
    """A copy of nested tables in which a dotted key has this value."""
    head, _, rest = key.strip().partition(".")
    head = spelt_as(head, values) or head
    if rest:
        inner = values.get(head)
        value = overridden(inner if isinstance(inner, dict) else {}, rest, value)
    return {**values, head: value}


def parse_setting(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where VALUE is TOML or else plain text."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {text}: write KEY=VALUE, such as hours=500")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value


def differences(first: Settings, second: Settings) -> dict[str, tuple[Any, Any]]:
    """Dotted key to the two values, wherever two sets of settings differ."""

    def flat(values: Any, prefix: str) -> dict[str, Any]:
        if not isinstance(values, dict):
            return {prefix.removesuffix("."): values}
        return {key: leaf for name, value in values.items() for key, leaf in flat(value, f"{prefix}{name}.").items()}

    ours, theirs = flat(first.model_dump(), ""), flat(second.model_dump(), "")
    return {key: (ours.get(key), theirs.get(key)) for key in ours | theirs if ours.get(key) != theirs.get(key)}
