"""Sightlines through a user's gas. Each file, or each Gas from Python, is one model."""

import hashlib
import zlib
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from fastsim.cache import build_once, shared_array
from fastsim.errors import InputError
from fastsim.names import spelt_as
from fastsim.probes.forest.gas import FIELDS, SPIN, Fields, Gas, GasModel, GasSource
from fastsim.probes.forest.gas_files import is_gas_file, read_gas
from fastsim.probes.forest.recipe import BUILT_IN_REDSHIFT, IGM_PARAMETERS, ForestRecipe, Igm
from fastsim.probes.simulator import Rows
from fastsim.progress import say

_SAME_REDSHIFT = 0.01
_ROUNDED_REDSHIFT = 1e-5
_PRIOR_ROUNDING = 1e-3  # files hold parameters in float32, or to a few digits
_NEUTRAL = 0.9  # of a file's largest neutral fraction, which X-rays hold below 1
_MODEL_BITS = 32  # of a skewer's number hold its place in its model


def _held_out(gas: GasModel, every: int) -> np.ndarray:
    """Which skewers are kept for testing.

    The choice follows the densities, so that one line through a box is on the same side in every model's file.
    A whole box gives a slab instead, since its neighbouring skewers are near copies.
    """
    held = np.array([zlib.crc32(density) % every == 0 for density in gas.fields[0]])
    if gas.box_side or held.all() or not held.any():
        held = np.arange(len(held)) >= len(held) - max(1, len(held) // every)
    return held


def _digest(gas: GasModel, names: list[str]) -> str:
    standard = (gas.stated.get(name) for name in IGM_PARAMETERS)
    own = (gas.stated[name] for name in names if name not in IGM_PARAMETERS)
    digest = hashlib.sha256(repr((gas.cell_kms, gas.redshift, *standard, gas.depth_k, *own)).encode())
    digest.update(gas.fields.data)
    # A box is known by its other fields, as it is in the stored models that must not be scored on their own skewers.
    if gas.gas_over_spin is not None and not gas.box_side:
        digest.update(gas.gas_over_spin.tobytes())
    return digest.hexdigest()[:24]


class _Model:
    """What workers need to know of one model, without its fields."""

    def __init__(self, source: Path | Gas, name: str, gas: GasModel, parameters: list[str], every: int) -> None:
        self.source, self.name = source, name
        spellings = [spelt_as(parameter, gas.stated) for parameter in parameters]
        if None in spellings:
            raise InputError(
                f"{name}: the attribute {parameters[spellings.index(None)]} is missing; add it, or name the "
                "parameters that the files have in igm.parameters"
            )
        self._spellings = [spelling for spelling in spellings if spelling]
        self.params = [float(gas.stated[spelling]) for spelling in self._spellings]
        if not np.isfinite(self.params).all():
            raise InputError(f"{name}: its parameters must be finite")
        self.digest, self.stated = _digest(gas, self._spellings), gas.stated
        held = _held_out(gas, every)
        self.skewers, self.training_skewers, self._held_bits = len(held), int((~held).sum()), np.packbits(held)
        self._box_lines, self._box_side = gas.box_lines, gas.box_side
        _, neutral, temperature_k, _ = gas.fields
        self.mean_x_hi = float(neutral.mean(dtype=float))
        # A partly ionised cell is far hotter than the gas in it that absorbs.
        self.neutral_temperature_k = float(temperature_k.mean(where=neutral >= _NEUTRAL * neutral.max(), dtype=float))

    @cached_property
    def training_first(self) -> np.ndarray:
        """The skewers' numbers, with the held-out ones last."""
        return np.argsort(np.unpackbits(self._held_bits, count=self.skewers), kind="stable")

    def places_in_file(self, skewers: np.ndarray) -> np.ndarray:
        """For a box, i x side + j of the skewer at [i, j]."""
        if self._box_lines is None:
            return skewers
        i, j = np.divmod(skewers, len(self._box_lines))
        return self._box_lines[i] * self._box_side + self._box_lines[j]

    def read(self) -> GasModel:
        gas = read_gas(self.source, self.name)
        if _digest(gas, self._spellings) != self.digest:
            raise InputError(f"{self.name}: the gas changed during the run")
        return gas

    def _absorbing_fields(self) -> np.ndarray:
        return self.read().absorbing_fields()

    def unpacked(self, scratch: Path) -> tuple[Path, Callable[[], np.ndarray]]:
        """Where workers map the fields, and how to make them."""
        return scratch / f"gas-{self.digest}.npy", self._absorbing_fields


def _sources(given: object) -> dict[str, Path | Gas]:
    """Each model, by the name that messages give it."""
    if not isinstance(given, str):
        objects = list(given) if isinstance(given, list | tuple) else [given]
        models = [each for each in objects if isinstance(each, Gas)]
        if not models or len(models) < len(objects):
            raise InputError("igm.source must be a file, a folder, a fastsim.Gas or a list of those from Python")
        return {f"igm.source[{number}]": model for number, model in enumerate(models)}
    source = Path(given)
    if not source.exists():
        raise InputError(f"igm.source: {source} does not exist")
    paths = sorted(path for path in source.iterdir() if is_gas_file(path)) if source.is_dir() else [source]
    if not paths:
        raise InputError(f"igm.source: {source} holds no gas files (.h5, .hdf5 or .dat)")
    return {str(path): path for path in paths}


def _parameter_names(recipe: ForestRecipe, first: GasModel) -> list[str]:
    """Those of igm.parameters; or x_hi and log_fx, where the gas states them, and any that it or `priors` names."""
    if recipe.igm.parameters:
        return list(recipe.igm.parameters)
    own = [name for name in recipe.priors if name not in IGM_PARAMETERS]
    own += [name for name in first.named if not spelt_as(name, [*own, *IGM_PARAMETERS])]
    return [*(name for name in IGM_PARAMETERS if spelt_as(name, first.stated) or not own), *own]


class UserGas(GasSource):
    """Groups take the models in turn."""

    def __init__(self, recipe: ForestRecipe) -> None:
        self.models: list[_Model] = []
        for name, source in _sources(recipe.given("igm.source")).items():
            gas = read_gas(source, name)
            depth_k = gas.depth_k or recipe.igm.cosmology.depth_k(gas.redshift)
            grid = gas.redshift, gas.cell_kms, gas.fields.shape[2], depth_k
            if not self.models:
                self.redshift, self.cell_kms, self.cells, self.depth_k = grid
                names = _parameter_names(recipe, gas)
            elif not np.allclose(grid, (self.redshift, self.cell_kms, self.cells, self.depth_k), rtol=1e-4):
                raise InputError(
                    f"{name}: its redshift, cosmology or cells differs from {Path(self.models[0].name).name}; "
                    "make one dataset for each"
                )
            self.models.append(_Model(source, name, gas, names, recipe.held_out_every))
            self.scratch_bytes += gas.fields.nbytes
            self.memory_bytes = max(self.memory_bytes, 3 * gas.fields.nbytes)
        self._params = np.array([model.params for model in self.models])
        self.input_digest = " ".join(model.digest for model in self.models)
        self.recipe = self._settled(recipe, names)
        self._check_priors()
        self._say_what_is_unused(has_cosmology=gas.depth_k is not None)

    def _settled(self, recipe: ForestRecipe, names: list[str]) -> ForestRecipe:
        """With the gas's redshift and parameters. One of the user's own that has no prior gets its range here."""
        if recipe.igm.redshift != BUILT_IN_REDSHIFT and abs(recipe.igm.redshift - self.redshift) > _SAME_REDSHIFT:
            raise InputError(
                f"igm.redshift is {recipe.igm.redshift:g}, and the gas of igm.source is at {self.redshift:g}; "
                "correct it, or leave it out"
            )
        settings: dict[str, object] = {}
        if abs(self.redshift - recipe.igm.redshift) > _ROUNDED_REDSHIFT:
            settings["igm.redshift"] = round(self.redshift, 5)
        if names != list(IGM_PARAMETERS):
            settings["igm.parameters"] = names
            for name, values in zip(names, self._params.T, strict=True):
                if name not in recipe.priors:
                    settings[f"priors.{name}"] = float(values.min()), float(values.max())
        return recipe.changed(settings)

    def _check_priors(self) -> None:
        for model in self.models:
            for (name, (low, high)), value in zip(self.recipe.priors.items(), model.params, strict=True):
                slack = _PRIOR_ROUNDING * (1 if name in IGM_PARAMETERS else abs(value))
                if not low - slack <= value <= high + slack:
                    raise InputError(
                        f"{model.name}: {name} is {value:g}, outside [{low:g}, {high:g}]; widen priors.{name}"
                    )

    def _say_what_is_unused(self, has_cosmology: bool) -> None:
        used = {"source", "parameters", "redshift", "sightlines"} | (set() if has_cosmology else {"cosmology"})
        if unused := [key for key, usual in Igm() if getattr(self.recipe.igm, key) != usual and key not in used]:
            say(f"Not used, since the gas comes from igm.source: {', '.join(f'igm.{key}' for key in unused)}.")
        others = [name for name in self.models[0].stated if not spelt_as(name, self.recipe.priors)]
        if varying := [name for name in others if len({model.stated.get(name) for model in self.models}) > 1]:
            say(f"The gas also differs in {', '.join(varying)}, which igm.parameters could name as parameters.")

    def summary(self) -> tuple[np.ndarray, str]:
        """For each model: its parameters, its mean x_hi if that is not one, and its neutral gas's temperature; and
        their units."""
        columns = [*self._params.T]
        if "x_hi" not in self.recipe.priors:
            columns.append(np.array([model.mean_x_hi for model in self.models]))
        units = [*(parameter.units for parameter in self.recipe.parameters().values()), "1"][: len(columns)]
        kelvin = [model.neutral_temperature_k for model in self.models]
        return np.c_[(*columns, kelvin)], ", ".join([*units, "K"])

    def parameters(self, groups: np.ndarray, cube: np.ndarray, given: Mapping[str, np.ndarray]) -> np.ndarray:
        return self._params[groups % len(self.models)]

    def check_table(self, table: Mapping[str, np.ndarray]) -> None:
        raise ValueError("the files of igm.source supply the parameters, so a table cannot be used with them")

    def preparations(self, scratch: Path) -> list[Callable[[], object]]:
        return [partial(build_once, *model.unpacked(scratch)) for model in self.models]

    def sightlines(self, rows: Rows, chance: np.ndarray, scratch: Path) -> tuple[Fields, np.ndarray]:
        turn = (rows.first + np.arange(len(chance))) // self.recipe.group_size % len(self.models)
        training = np.array([self.models[number].training_skewers for number in turn])
        whole = np.array([self.models[number].skewers for number in turn])
        first, end = np.where(rows.held_out, training, 0)[:, None], np.where(rows.held_out, whole, training)[:, None]
        skewers = first + (chance * (end - first)).astype(np.int64)
        gas = np.empty((len(FIELDS), *skewers.shape, self.cells), np.float32)
        starts = np.flatnonzero(np.diff(turn, prepend=-1))  # of each run of rows that share a model
        for start, stop in zip(starts, [*starts[1:], len(turn)], strict=True):
            model = self.models[turn[start]]
            taken = model.training_first[skewers[start:stop]]
            for field, out in zip(shared_array(*model.unpacked(scratch)), gas, strict=True):
                field.take(taken, axis=0, out=out[start:stop], mode="clip")
            skewers[start:stop] = model.places_in_file(taken)
        return tuple(gas.reshape(len(FIELDS), len(chance), -1)), skewers + (turn[:, None] << _MODEL_BITS)

    def physical_fields(self, fields: Fields, skewers: np.ndarray) -> dict[str, np.ndarray]:
        number, places = np.divmod(skewers[0], 2**_MODEL_BITS)
        model = self.models[number[0]]
        gas, taken = model.read(), np.searchsorted(model.places_in_file(np.arange(model.skewers)), places)
        found = {name: values[taken].ravel() for name, values in zip(FIELDS, gas.fields, strict=True)}
        if gas.gas_over_spin is not None:
            found[SPIN] = found["temperature_k"] / gas.gas_over_spin[taken].ravel()
        return found
