"""The base of every recipe."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, field_validator, model_validator

from fastsim.errors import InputError
from fastsim.names import known_name, spelt_as
from fastsim.recipes.functions import ARRAYS, is_function_name, is_stand_in, stand_in
from fastsim.recipes.prior import Ceiling, Parameter, Prior
from fastsim.recipes.settings import AnyCase, Count, Range, Settings, looked_up, overridden, split_names, without_unit


class Recipe(Settings):
    """What to simulate. With a seed and a row number it fixes every value of that row.

    `fastsim.load_recipe` makes one, and `fastsim.recipe_toml` lists its keys, which are its attributes. A new probe's
    recipe is a subclass that adds keys of its own, and defines `parameters` and `array_names`.

    Examples
    --------
    >>> recipe = fastsim.load_recipe("global").changed({"hours": 200, "priors.J_z0": [12, 20]})
    >>> recipe.hours, recipe.prior.ranges["J_z0"]
    (200.0, (12.0, 20.0))
    """

    default_rows: ClassVar[int] = 10_000
    input_keys: ClassVar[tuple[str, ...]] = ()  # dotted keys that can hold a user's own file, function or arrays

    probe: str = Field(description="What is observed.")
    design: Annotated[Literal["sobol", "hammersley", "latin", "uniform"], AnyCase] = Field(
        "sobol", description="How parameters fill the prior: sobol, hammersley, latin or uniform."
    )
    held_out_every: Count = Field(10, ge=2, le=1000, description="One group in this many is kept for testing.")
    arrays: tuple[str, ...] | None = Field(None, description="The arrays to store beside params. Default: all.")
    priors: dict[str, Range] = Field({}, description="[low, high] of each parameter; one number fixes it.")

    # What the user gave for `input_keys` in this process. It is never stored, so stored data cannot make code run.
    _given: dict[str, object] = PrivateAttr(default_factory=dict)

    def parameters(self) -> dict[str, Parameter]:
        """The columns of a dataset's `params`, in order."""
        raise NotImplementedError

    def array_names(self) -> tuple[str, ...]:
        """The arrays that these settings can produce."""
        raise NotImplementedError

    def ceiling(self) -> Ceiling | None:
        """Any corner that the prior excludes."""
        return None

    @property
    def prior(self) -> Prior:
        """The prior of the parameters."""
        return Prior(self.priors, self.parameters(), self.ceiling())

    @property
    def is_random(self) -> bool:
        """Whether rows with the same parameters differ."""
        return True

    @property
    def rows_per_group(self) -> int:
        """How many consecutive rows share their parameters."""
        return 1

    def own_inputs(self) -> dict[str, str]:
        """Those of `input_keys` that now hold something of the user's, with its name."""
        return {}

    def looked_up_names(self) -> list[str]:
        """The parameters whose values pick one of a user's precomputed spectra."""
        return []

    def changed(self, settings: Mapping[str, Any], origin: str = "recipe") -> Self:
        """A checked copy with these dotted keys laid over it."""
        values = self.model_dump(exclude_none=True)
        # The priors and arrays that follow from other settings may change with them.
        defaults = self.parameters()
        values["priors"] = {name: ends for name, ends in self.priors.items() if ends != defaults[name].prior}
        if self.arrays == self.array_names():
            del values["arrays"]
        for key, value in settings.items():
            values = overridden(values, key, value)
        fresh = [key for key in self.input_keys if spelt_as(key, settings) or spelt_as(key.partition(".")[0], settings)]
        recipe = self.from_user(values, origin, fresh_keys=fresh)
        recipe._given |= {key: value for key, value in self._given.items() if key not in fresh}
        return recipe

    @classmethod
    def from_user(
        cls, values: Mapping[str, Any], origin: str, folder: Path = Path(), fresh_keys: Collection[str] | None = None
    ) -> Self:
        """A checked recipe that may run the functions which it names; or only those of `fresh_keys`."""
        keys, objects = cls.input_keys if fresh_keys is None else fresh_keys, {}
        for key in keys:
            if not isinstance(value := looked_up(values, key), str | os.PathLike | None):
                objects[key], values = value, overridden(values, key, stand_in(value))
        recipe = cls.checked(cls.with_stored_meaning(dict(values)), origin, folder)
        names = {key: name for key, name in recipe.own_inputs().items() if key in keys and not is_stand_in(name)}
        recipe._given = names | objects
        return recipe

    @classmethod
    def from_storage(cls, values: Mapping[str, Any], origin: str) -> Self:
        """The recipe of a stored dataset or model, which runs no function that it names."""
        return cls.from_user(values, origin, fresh_keys=())

    @classmethod
    def with_stored_meaning(cls, values: dict[str, Any]) -> dict[str, Any]:
        """The values of a recipe, with any that its writer took for granted and that are not today's defaults."""
        return values

    def given(self, key: str) -> object:
        """What one of `own_inputs` holds: a path, a function's name, or an object from Python."""
        name = self.own_inputs()[key]
        if key in self._given or not (is_function_name(name) or is_stand_in(name)):
            return self._given.get(key, name)
        from_python = f"settings={{{key!r}: ...}}"
        raise InputError(
            f"this needs the {key} {name}, and stored data never run code or hold it: give it again, with "
            + (f"--set {key}=FILE.py:function or {from_python}" if name != ARRAYS else from_python)
        )

    def with_inputs(self, settings: Mapping[str, Any] | None) -> Self:
        """A stored recipe, with its `own_inputs` given again. No other key may change."""
        if other := next((key for key in settings or {} if not spelt_as(key, self.own_inputs())), None):
            allowed = f", except for its {' and '.join(self.own_inputs())}" * bool(self.own_inputs())
            raise InputError(
                f"{other} cannot be set: a dataset or model keeps the recipe that it was made with{allowed}"
            )
        return self.changed(settings) if settings else self

    @property
    def held_out_rule(self) -> tuple[int, ...]:
        """If two recipes agree in this, then under one seed neither holds out what the other trains on."""
        return self.held_out_every, self.rows_per_group

    def identity_json(self) -> str:
        """What a dataset's identity is made from. Its shards are known by that, so no release may change it."""
        return self.model_dump_json()

    def is_surely_zero(self, name: str, params: np.ndarray) -> bool:
        """Whether the parameters alone make that array zero in all of these rows."""
        return False

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.__dict__ == other.__dict__

    def __repr__(self) -> str:
        return f"<{self.probe} recipe of {', '.join(self.priors)}>"

    @field_validator("arrays", mode="before")
    @classmethod
    def _split_names(cls, names: Any) -> Any:
        return split_names(names)

    @field_validator("priors", mode="before")
    @classmethod
    def _widen_numbers(cls, priors: Any) -> Any:
        if not isinstance(priors, dict):
            return priors
        priors = {name: without_unit(str(name), ends) for name, ends in priors.items()}
        return {name: (ends, ends) if isinstance(ends, int | float) else ends for name, ends in priors.items()}

    @model_validator(mode="after")
    def _complete(self) -> Self:
        parameters, offered = self.parameters(), self.array_names()
        given = {known_name(name, parameters, "parameter in priors"): ends for name, ends in self.priors.items()}
        # A parameter of a user's files has no range until they are read.
        priors = {name: ends for name, each in parameters.items() if (ends := given.get(name, each.prior))}
        for name, (low, high) in priors.items():
            least, most = parameters[name].limits
            if not least <= low <= high <= most:
                raise ValueError(f"priors.{name} must be [low, high] with {least:g} <= low <= high <= {most:g}")
        wanted = offered if self.arrays is None else self.arrays
        chosen = {known_name(name, ["params", "held_out", *offered], "name in arrays") for name in wanted}
        # Spelt out, so that a stored recipe keeps its meaning when a default changes.
        self.__dict__.update(
            priors={name: (float(low), float(high)) for name, (low, high) in priors.items()},
            arrays=tuple(name for name in offered if name in chosen),
        )
        return self

    def _extra_parameters(self, known: Collection[str]) -> dict[str, Parameter]:
        """Those of a user's own physics: the names in `priors` that are not `known`."""
        return {name: Parameter.of_a_user(name) for name in self.priors if not spelt_as(name, known)}
