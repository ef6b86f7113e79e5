"""The base of every recipe: validated, frozen settings that any probe shares."""

import difflib
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from fastsim.errors import InputError
from fastsim.observations.units import plain_numbers, unit_of_array

if TYPE_CHECKING:
    from fastsim.probes.base import Probe


def unknown_name(name: str, names: Collection[str], kind: str) -> str:
    """What to tell a user who gave this name."""
    spellings = {known.casefold(): known for known in names}
    close = difflib.get_close_matches(name.strip().casefold(), spellings, n=1)
    cure = f"did you mean {spellings[close[0]]}?" if close else f"choose from {', '.join(names)}"
    return f"unknown {kind} {name!r}; {cure}"


def known_name(name: str, names: Collection[str], kind: str) -> str:
    """The entry of `names` that `name` spells in any letter case."""
    for known in names:
        if known.casefold() == name.strip().casefold():
            return known
    raise InputError(unknown_name(name, names, kind))


def _no_flags(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a number is needed, not true or false")
    return value


def _without_unit(key: str, value: Any) -> Any:
    """A Quantity, or a list of them, in the unit that the key's name ends with."""
    if isinstance(value, list | tuple):
        return [each if isinstance(each, list | tuple) else _without_unit(key, each) for each in value]
    return value if unit_of_array(value) is None else np.asarray(plain_numbers(value, key)).tolist()


def _beside_recipe(value: Any, info: ValidationInfo) -> Any:
    folder = (info.context or {}).get("folder", Path())
    return str((folder / Path(value).expanduser()).absolute()) if isinstance(value, str | Path) else value


Number = Annotated[float, BeforeValidator(_no_flags)]
Count = Annotated[int, BeforeValidator(_no_flags)]
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
UserPath = Annotated[str, BeforeValidator(_beside_recipe)]
Range = tuple[Number, Number]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        matched = {known_name(key, cls.model_fields, "key"): value for key, value in given.items()}
        if len(matched) < len(given):
            raise ValueError("a key is given twice, in different letter case")
        return {key: _without_unit(key, value) for key, value in matched.items()}


class Recipe(Settings):
    """What to simulate. With a seed and a row number it fixes every value of that row."""

    default_rows: ClassVar[int]
    path_keys: ClassVar[tuple[str, ...]] = ()  # dotted keys that name input files

    probe: str = Field(description="What is observed.")
    design: Annotated[Literal["sobol", "hammersley", "latin", "uniform"], AnyCase] = Field(
        "sobol", description="How parameters fill the prior: sobol, hammersley, latin or uniform."
    )
    held_out_every: Count = Field(10, ge=2, le=1000, description="One group in this many is kept for testing.")
    arrays: tuple[str, ...] | None = Field(None, description="The arrays to store beside params. Default: all.")
    priors: dict[str, Range] = Field({}, description="[low, high] of each parameter; one number fixes it.")

    @classmethod
    def with_stored_meaning(cls, values: dict[str, Any]) -> dict[str, Any]:
        """The values of a recipe, with any that its writer took for granted and that are not today's defaults."""
        return values

    @field_validator("arrays", mode="before")
    @classmethod
    def _split_names(cls, names: Any) -> Any:
        return [name.strip(" '\"") for name in names.strip("[]").split(",")] if isinstance(names, str) else names

    @field_validator("priors", mode="before")
    @classmethod
    def _widen_numbers(cls, priors: Any) -> Any:
        if not isinstance(priors, dict):
            return priors
        priors = {name: _without_unit(str(name), ends) for name, ends in priors.items()}
        return {name: (ends, ends) if isinstance(ends, int | float) else ends for name, ends in priors.items()}

    @model_validator(mode="after")
    def _complete(self) -> "Recipe":
        parameters, offered = self.parameters(), self.array_names()
        given = {known_name(name, parameters, "parameter in priors"): ends for name, ends in self.priors.items()}
        priors = {name: given.get(name, parameter.prior) for name, parameter in parameters.items()}
        for name, (low, high) in priors.items():
            least, most = parameters[name].limits
            if not least <= low <= high <= most:
                raise ValueError(f"priors.{name} must be [low, high] with {least:g} <= low <= high <= {most:g}")
        wanted = offered if self.arrays is None else self.arrays
        chosen = {known_name(name, ["params", "held_out", *offered], "name in arrays") for name in wanted}
        # Spelt out, so that a stored recipe keeps its meaning when a default changes.
        self.__dict__.update(priors=priors, arrays=tuple(name for name in offered if name in chosen))
        return self

    @property
    def free_priors(self) -> dict[str, tuple[float, float]]:
        """Those of the parameters that are not fixed."""
        return {name: (low, high) for name, (low, high) in self.priors.items() if low < high}

    def parameters(self) -> "dict[str, Parameter]":
        """The columns of `params`, in order."""
        raise NotImplementedError

    def array_names(self) -> tuple[str, ...]:
        """The arrays that these settings can produce."""
        raise NotImplementedError

    def identity_json(self) -> str:
        """What a dataset's identity is made from. Its shards are known by that, so no release may change it."""
        return self.model_dump_json()

    def is_surely_zero(self, name: str, params: np.ndarray) -> bool:
        """Whether the parameters alone make that array zero in all of these rows."""
        return False

    def build(self, seed: int) -> "Probe":
        """The probe, after checking every file that the recipe names."""
        raise NotImplementedError


class Parameter(BaseModel):
    model_config = ConfigDict(frozen=True)

    prior: tuple[float, float]
    limits: tuple[float, float]  # of the model itself
    units: str = "1"
