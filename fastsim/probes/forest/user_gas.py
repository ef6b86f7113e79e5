"""Sightlines through a user's gas files, each of which is one model."""

import hashlib
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from fastsim.cache import build_once, shared_array
from fastsim.errors import InputError
from fastsim.probes.base import Rows
from fastsim.probes.forest.gas import Gas, GasFile, GasSource
from fastsim.probes.forest.gas_files import is_gas_file, read_gas
from fastsim.probes.forest.recipe import BUILT_IN_REDSHIFT, ForestRecipe, Igm
from fastsim.progress import say

_SAME_REDSHIFT = 0.01
_NEUTRAL = 0.9  # of a file's largest neutral fraction, which X-rays hold below 1


def _held_out(gas: GasFile, every: int) -> np.ndarray:
    """Which skewers are kept for testing.

    The choice follows the densities, so that one line through a box is on the same side in every model's file.
    A whole box gives a slab instead, since its neighbouring skewers are near copies.
    """
    held = np.array([zlib.crc32(density) % every == 0 for density in gas.fields[0]])
    if gas.box_side or held.all() or not held.any():
        held = np.arange(len(held)) >= len(held) - max(1, len(held) // every)
    return held


def _neutral_temperature_k(gas: GasFile) -> float:
    """The mean over the most neutral cells. A partly ionised one is far hotter than the gas in it that absorbs."""
    neutral, temperature_k = gas.fields[1:3]
    return float(temperature_k.mean(where=neutral >= _NEUTRAL * neutral.max(), dtype=float))


def _digest(gas: GasFile) -> str:
    digest = hashlib.sha256(repr((gas.cell_kms, gas.redshift, gas.x_hi, gas.log_fx, gas.depth_k)).encode())
    digest.update(gas.fields.data)
    # A box is known by its other fields, as it is in the stored models that must not be scored on their own skewers.
    if gas.gas_over_spin is not None and not gas.box_side:
        digest.update(gas.gas_over_spin.tobytes())
    return digest.hexdigest()[:24]


@dataclass(frozen=True)
class _Model:
    path: Path
    digest: str
    params: tuple[float, float]
    skewers: int
    training_skewers: int
    held_out_bits: np.ndarray  # packed, since every worker is sent a copy
    box_lines: np.ndarray | None
    box_side: int

    @cached_property
    def training_first(self) -> np.ndarray:
        """The skewers' numbers, with the held-out ones last."""
        return np.argsort(np.unpackbits(self.held_out_bits, count=self.skewers), kind="stable")

    def places_in_file(self, skewers: np.ndarray) -> np.ndarray:
        """For a box, i x side + j of the skewer at [i, j]."""
        if self.box_lines is None:
            return skewers
        i, j = np.divmod(skewers, len(self.box_lines))
        return self.box_lines[i] * self.box_side + self.box_lines[j]

    def _fields(self) -> np.ndarray:
        gas = read_gas(self.path)
        if _digest(gas) != self.digest:
            raise InputError(f"{self.path}: the file changed during the run")
        return gas.absorbing_fields()

    def unpacked(self, scratch: Path) -> tuple[Path, Callable[[], np.ndarray]]:
        """Where workers map the fields, and how to make them."""
        return scratch / f"gas-{self.digest}.npy", self._fields


def _list_files(source: Path) -> list[Path]:
    if source.is_file():
        return [source]
    if not source.is_dir():
        raise InputError(f"igm.source: {source} does not exist")
    paths = sorted(p for p in source.iterdir() if is_gas_file(p))
    if not paths:
        raise InputError(f"igm.source: {source} holds no gas files (.h5, .hdf5 or .dat)")
    return paths


class UserGas(GasSource):
    """Groups take the files in turn. `table` has each file's x_hi, log_fx and neutral temperature in K."""

    def __init__(self, recipe: ForestRecipe) -> None:
        self.group_size = recipe.group_size
        self.models: list[_Model] = []
        table = []
        for path in _list_files(Path(str(recipe.igm.source))):
            gas = read_gas(path)
            depth_k = gas.depth_k or recipe.igm.cosmology.depth_k(gas.redshift)
            grid = gas.redshift, gas.cell_kms, gas.fields.shape[2], depth_k
            if not self.models:
                self.redshift, self.cell_kms, self.cells, self.depth_k = grid
            elif not np.allclose(grid, (self.redshift, self.cell_kms, self.cells, self.depth_k), rtol=1e-4):
                raise InputError(
                    f"{path}: its redshift, cosmology or cells differs from {self.models[0].path.name}; "
                    "make one dataset for each"
                )
            for (name, (low, high)), value in zip(recipe.priors.items(), (gas.x_hi, gas.log_fx), strict=True):
                if not low - 1e-3 <= value <= high + 1e-3:
                    raise InputError(f"{path}: {name} is {value:g}, outside [{low:g}, {high:g}]; widen priors.{name}")
            held = _held_out(gas, recipe.held_out_every)
            split = len(held), int((~held).sum()), np.packbits(held)
            self.models.append(_Model(path, _digest(gas), (gas.x_hi, gas.log_fx), *split, gas.box_lines, gas.box_side))
            table.append((gas.x_hi, gas.log_fx, _neutral_temperature_k(gas)))
            self.scratch_bytes += gas.fields.nbytes
            self.memory_bytes = max(self.memory_bytes, 3 * gas.fields.nbytes)
        self.table = np.array(table)
        if recipe.igm.redshift != BUILT_IN_REDSHIFT and abs(recipe.igm.redshift - self.redshift) > _SAME_REDSHIFT:
            raise InputError(
                f"igm.redshift is {recipe.igm.redshift:g}, and the gas of igm.source is at {self.redshift:g}; "
                "correct it, or leave it out"
            )
        used = {"source", "redshift", *["cosmology"] * (gas.depth_k is None)}
        if unused := [key for key, usual in Igm() if getattr(recipe.igm, key) != usual and key not in used]:
            say(f"Not used, since the gas comes from igm.source: {', '.join(f'igm.{key}' for key in unused)}.")
        self.input_digest = " ".join(model.digest for model in self.models)

    def parameters(self, groups: np.ndarray, unit: np.ndarray, given: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.array([model.params for model in self.models])[groups % len(self.models)]

    def check_table(self, table: Mapping[str, np.ndarray]) -> None:
        raise ValueError("the files of igm.source supply the parameters, so a table cannot be used with them")

    def preparations(self, scratch: Path) -> list[Callable[[], object]]:
        return [partial(build_once, *model.unpacked(scratch)) for model in self.models]

    def sightlines(self, rows: Rows, chance: np.ndarray, scratch: Path) -> tuple[Gas, np.ndarray]:
        turn = (rows.first + np.arange(len(chance))) // self.group_size % len(self.models)
        counts = np.array([(self.models[i].training_skewers, self.models[i].skewers) for i in turn])
        first = np.where(rows.held_out, counts[:, 0], 0)[:, None]
        end = np.where(rows.held_out, counts[:, 1], counts[:, 0])[:, None]
        skewers = first + (chance * (end - first)).astype(np.int64)
        gas = np.empty((4, *skewers.shape, self.cells), np.float32)
        starts = np.flatnonzero(np.diff(turn, prepend=-1))
        for start, stop in zip(starts, [*starts[1:], len(turn)], strict=True):
            model = self.models[turn[start]]
            taken = model.training_first[skewers[start:stop]]
            for field, out in zip(shared_array(*model.unpacked(scratch)), gas, strict=True):
                field.take(taken, axis=0, out=out[start:stop], mode="clip")
            skewers[start:stop] = model.places_in_file(taken)
        return tuple(gas.reshape(4, len(chance), -1)), skewers + (turn[:, None] << 32)
