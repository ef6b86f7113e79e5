"""Sightlines through the built-in IGM."""

import hashlib
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from fastsim.cache import build_once, cache_folder, keep_newest, shared_array
from fastsim.errors import InputError
from fastsim.probes.forest.gas import Fields, GasSource
from fastsim.probes.forest.igm import heating
from fastsim.probes.forest.recipe import SKEWER_SPACING, ForestRecipe, Igm
from fastsim.probes.simulator import Rows
from fastsim.recipes.designs import uniforms

_BOX_MODULES = ("box", "coefficients", "kernels", "linear")  # whose code decides what a box holds
_CACHE_BYTES = 2 * 10**9
_BUILDING_BYTES_PER_CELL, _BUILDING_SECONDS_PER_CELL = 36, 3 / 256**3  # as measured
_STORED_BYTES_PER_CELL = 16  # four float32 fields
_TEMPERATURES = slice(heating.FLOOR_K_COLUMN, heating.HEATING_K_COLUMN + 1)
_X_HI_TOLERANCE = 0.005
_FIRST_TEST_BOX = 2**16  # so that the number of training boxes changes no test box


def _build(igm: Igm, seed: int, number: int) -> np.ndarray:
    from fastsim.probes.forest.igm.box import build_box

    return build_box(igm, seed, number)


@lru_cache(maxsize=16)
def _box_paths(key: str, numbers: tuple[int, ...], scratch: Path) -> dict[int, Path]:
    """In the cache if there is one, and otherwise in the dataset's scratch folder."""
    if folder := cache_folder(f"boxes/{key}"):
        folder.touch()
        keep_newest(folder.parent, _CACHE_BYTES)
    return {number: (folder or scratch) / f"box-{key}-{number}.npy" for number in numbers}


class BuiltInGas(GasSource):
    """Each skewer comes from any of the training boxes or, in a held-out row, any of the test boxes.

    Without test boxes, training rows have the even skewers and held-out rows the odd ones.
    """

    def __init__(self, recipe: ForestRecipe, seed: int) -> None:
        self.recipe, self.igm, self.seed = recipe, recipe.igm, seed
        igm = recipe.igm
        self.redshift, self.cells, self.depth_k = igm.redshift, igm.cells, igm.cosmology.depth_k(igm.redshift)
        cell_mpc = igm.box_mpc / igm.cells / (igm.cosmology.h if igm.stretch_by_h else 1)
        self.cell_kms = cell_mpc * igm.cosmology.hubble_kms_mpc(igm.redshift) / (1 + igm.redshift)
        self._per_box = (igm.cells // SKEWER_SPACING) ** 2
        self._numbers = (*range(igm.boxes), *range(_FIRST_TEST_BOX, _FIRST_TEST_BOX + igm.test_boxes))
        self.memory_bytes = _BUILDING_BYTES_PER_CELL * igm.cells**3
        self.scratch_bytes = len(self._numbers) * self._per_box * igm.cells * _STORED_BYTES_PER_CELL
        self.file_seconds = _BUILDING_SECONDS_PER_CELL * igm.cells**3
        code = b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in _BOX_MODULES)
        settings = igm.model_dump_json(include={"redshift", "box_mpc", "cells", "transverse_velocity", "cosmology"})
        self._key = hashlib.sha256(f"{settings} {seed}".encode() + code).hexdigest()[:24]
        self._check_possible({}, "priors: ")

    def _check_possible(self, table: Mapping[str, np.ndarray], origin: str) -> None:
        # A parameter that the table lacks is taken at its lowest, which is its least impossible.
        lowest = (np.atleast_1d(table.get(name, low)) for name, (low, _) in self.recipe.priors.items())
        x_hi, log_fx = np.broadcast_arrays(*lowest)
        most = 1 - heating.electron_fraction(log_fx)
        if (impossible := x_hi > most + _X_HI_TOLERANCE).any():
            i = impossible.argmax()
            raise InputError(
                f"{origin}x_hi = {x_hi[i]:g} is impossible at log_fx = {log_fx[i]:g}, where X-rays leave at most "
                f"{most[i]:.3f} of the gas neutral; lower one of the two"
            )

    def check_table(self, table: Mapping[str, np.ndarray]) -> None:
        self._check_possible(table, "the parameter table: ")

    def parameters(self, groups: np.ndarray, cube: np.ndarray, given: Mapping[str, np.ndarray]) -> np.ndarray:
        return self.recipe.prior.from_cube(cube, given)

    def _box(self, number: int, scratch: Path) -> tuple[Path, Callable[[], np.ndarray]]:
        return _box_paths(self._key, self._numbers, scratch)[number], partial(_build, self.igm, self.seed, number)

    def preparations(self, scratch: Path) -> list[Callable[[], object]]:
        return [partial(self._prepare, n, scratch) for n in self._numbers if not self._box(n, scratch)[0].exists()]

    def _prepare(self, number: int, scratch: Path) -> None:
        build_once(*self._box(number, scratch))

    def _model_errors(self, rows: Rows) -> np.ndarray:
        """Each group's factors on temperature and velocity. Models then allow for gas that is not quite ours."""
        group = (rows.first + np.arange(len(rows.params))) // self.recipe.group_size
        radius, angle = uniforms(self.seed, "scatter", int(group[0]), int(group[-1] - group[0]) + 1, 2).T
        normals = np.sqrt(-2 * np.log1p(-radius)) * np.exp(2j * np.pi * angle)
        return np.exp(self.igm.model_scatter * np.c_[normals.real, normals.imag])[group - group[0]]

    def _skewers(self, held_out: np.ndarray, chance: np.ndarray) -> np.ndarray:
        """Numbered through all boxes, in the shape of `chance`."""
        if not self.igm.test_boxes:
            total = self.igm.boxes * self._per_box
            even = 2 * (chance * (total // 2)).astype(np.int64)
            # From the other end, or the same chance would give a held-out row the neighbours of a training row's.
            return np.where(held_out[:, None], total - 1 - even, even)
        first = np.where(held_out, _FIRST_TEST_BOX, 0)[:, None] * self._per_box
        count = np.where(held_out, self.igm.test_boxes, self.igm.boxes)[:, None] * self._per_box
        return first + (chance * count).astype(np.int64)

    def sightlines(self, rows: Rows, chance: np.ndarray, scratch: Path) -> tuple[Fields, np.ndarray]:
        from fastsim.probes.forest.igm.gas_kernels import fill_gas

        skewers = self._skewers(rows.held_out, chance)
        warmer, faster = self._model_errors(rows).T
        state = np.c_[heating.neutral_state(*rows.params.T), self.igm.velocity_scale * faster].astype(np.float32)
        state[:, _TEMPERATURES] *= warmer[:, None]
        gas = np.empty((4, *skewers.shape, self.cells), np.float32)
        for number in np.unique(skewers // self._per_box).tolist():
            fill_gas(
                shared_array(*self._box(number, scratch)),
                number * self._per_box,
                skewers,
                state,
                heating.IONISED_K,
                gas,
            )
        box, place = np.divmod(skewers, self._per_box)
        return tuple(gas.reshape(4, len(chance), -1)), box << 32 | place
