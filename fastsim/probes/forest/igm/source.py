"""Sightlines through the built-in IGM."""

import hashlib
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from fastsim.cache import build_once, cache_folder, keep_newest, shared_array
from fastsim.designs import uniforms
from fastsim.errors import InputError
from fastsim.probes.base import Rows
from fastsim.probes.forest.gas import Gas, GasSource
from fastsim.probes.forest.igm import heating
from fastsim.probes.forest.recipe import SKEWER_SPACING, ForestRecipe, Igm

_BOX_MODULES = ("box", "coefficients", "kernels", "linear")  # whose code decides what a box holds
_CACHE_BYTES = 2 * 10**9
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
    """Each skewer comes from any of the training boxes or, in a held-out row, any of the test boxes."""

    def __init__(self, recipe: ForestRecipe, seed: int) -> None:
        self.igm, self.seed, self.priors, self.group_size = recipe.igm, seed, recipe.priors, recipe.group_size
        igm = recipe.igm
        self.redshift, self.cells, self.depth_k = igm.redshift, igm.cells, igm.cosmology.depth_k(igm.redshift)
        cell_mpc = igm.box_mpc / igm.cells / (igm.cosmology.h if igm.stretch_by_h else 1)
        self.cell_kms = cell_mpc * igm.cosmology.hubble_kms_mpc(igm.redshift) / (1 + igm.redshift)
        self._per_box = (igm.cells // SKEWER_SPACING) ** 2
        self._numbers = (*range(igm.boxes), *range(_FIRST_TEST_BOX, _FIRST_TEST_BOX + igm.test_boxes))
        self.memory_bytes = 36 * igm.cells**3
        self.scratch_bytes = len(self._numbers) * self._per_box * 16 * igm.cells
        self.file_seconds = 3 * (igm.cells / 256) ** 3
        code = b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in _BOX_MODULES)
        settings = igm.model_dump_json(include={"redshift", "box_mpc", "cells", "transverse_velocity", "cosmology"})
        self._key = hashlib.sha256(f"{settings} {seed}".encode() + code).hexdigest()[:24]
        self._check_possible({}, "priors: ")

    def _check_possible(self, table: Mapping[str, np.ndarray], origin: str) -> None:
        x_hi, log_fx = np.broadcast_arrays(*(np.atleast_1d(table.get(n, ends[0])) for n, ends in self.priors.items()))
        most = 1 - heating.electron_fraction(log_fx)
        if (impossible := x_hi > most + _X_HI_TOLERANCE).any():
            i = impossible.argmax()
            raise InputError(
                f"{origin}x_hi = {x_hi[i]:g} is impossible at log_fx = {log_fx[i]:g}, where X-rays leave at most "
                f"{most[i]:.3f} of the gas neutral; lower one of the two"
            )

    def check_table(self, table: Mapping[str, np.ndarray]) -> None:
        self._check_possible(table, "the parameter table: ")

    def parameters(self, groups: np.ndarray, unit: np.ndarray, given: Mapping[str, np.ndarray]) -> np.ndarray:
        """Uniform over the priors' rectangle, less its impossible corner."""
        (x_low, x_high), (f_low, f_high) = self.priors.values()
        grid = np.linspace(f_low, f_high, 2049)
        ceiling = heating.prior_ceiling(grid)
        room = np.clip(ceiling, x_low, x_high) - x_low
        if "log_fx" in given:
            log_fx = given["log_fx"]
        elif "x_hi" in given or not room.any():
            most = np.interp(given.get("x_hi", x_low), ceiling[::-1], grid[::-1])
            log_fx = f_low + unit[:, 1] * (most - f_low)
        else:
            area = np.r_[0, np.cumsum(room[1:] + room[:-1])]
            log_fx = np.interp(unit[:, 1] * area[-1], area, grid)
        x_hi = x_low + unit[:, 0] * (np.clip(heating.prior_ceiling(log_fx), x_low, x_high) - x_low)
        return np.stack([given.get("x_hi", x_hi), log_fx], axis=1)

    def _box(self, number: int, scratch: Path) -> tuple[Path, Callable[[], np.ndarray]]:
        return _box_paths(self._key, self._numbers, scratch)[number], partial(_build, self.igm, self.seed, number)

    def preparations(self, scratch: Path) -> list[Callable[[], object]]:
        return [partial(self._prepare, n, scratch) for n in self._numbers if not self._box(n, scratch)[0].exists()]

    def _prepare(self, number: int, scratch: Path) -> None:
        build_once(*self._box(number, scratch))

    def _model_errors(self, rows: Rows) -> np.ndarray:
        """Each group's factors on temperature and velocity. Models then allow for gas that is not quite ours."""
        group = (rows.first + np.arange(len(rows.params))) // self.group_size
        radius, angle = uniforms(self.seed, "scatter", int(group[0]), int(group[-1] - group[0]) + 1, 2).T
        normals = np.sqrt(-2 * np.log1p(-radius)) * np.exp(2j * np.pi * angle)
        return np.exp(self.igm.model_scatter * np.c_[normals.real, normals.imag])[group - group[0]]

    def sightlines(self, rows: Rows, chance: np.ndarray, scratch: Path) -> tuple[Gas, np.ndarray]:
        from fastsim.probes.forest.igm.gas_kernels import fill_gas

        first = np.where(rows.held_out, _FIRST_TEST_BOX, 0)[:, None] * self._per_box
        count = np.where(rows.held_out, self.igm.test_boxes, self.igm.boxes)[:, None] * self._per_box
        skewers = first + (chance * count).astype(np.int64)
        warmer, faster = self._model_errors(rows).T
        state = np.c_[heating.neutral_state(*rows.params.T), self.igm.velocity_scale * faster].astype(np.float32)
        state[:, 2:4] *= warmer[:, None]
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
