"""Any row of a dataset, worked out from its number."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from fastsim.errors import InputError
from fastsim.probes.registry import simulator_of
from fastsim.probes.simulator import Rows, Simulator
from fastsim.recipes import designs
from fastsim.store.manifest import Manifest, required_manifest

_LINES_TO_HOLD_OUT = 10  # a table is split by line once this many lines would be held out


@dataclass(frozen=True)
class RowMaker:
    manifest: Manifest
    simulator: Simulator

    @classmethod
    def of_folder(cls, folder: Path, inputs: Mapping[str, Any] | None = None, /, **others: Any) -> Self:
        """For a stored dataset. `inputs` gives its functions or arrays again, or says where its files now are."""
        manifest = required_manifest(folder)
        simulator = simulator_of(manifest.recipe.with_inputs(inputs), manifest.seed)
        if simulator.input_digest != manifest.input_digest:
            raise InputError(f"{folder} was made from input files that have changed since; restore them")
        if simulator.code_digest != manifest.code_digest:
            raise InputError(f"{folder} was made with a function whose code has changed since; restore it")
        return cls(replace(manifest, recipe=simulator.recipe), simulator, **others)

    @cached_property
    def distinct_lines(self) -> np.ndarray | None:
        """Where a line of the table alone fixes its rows: a number for each line, the same for any that repeat it."""
        table, recipe = self.manifest.table, self.manifest.recipe
        if not table or recipe.is_random or set(recipe.prior.free_names) - set(table):
            return None
        return designs.distinct_numbers(np.c_[tuple(table.values())])

    def rows(self, start: int, stop: int) -> Rows:
        """The parameters of these rows, and which are held out."""
        manifest, recipe, size = self.manifest, self.manifest.recipe, self.manifest.group_size
        total, first = -(-manifest.rows // size), start // size
        groups = np.arange(first, (stop - 1) // size + 1)
        cube = designs.design_points(recipe.design, manifest.seed, first, len(groups), total, len(recipe.priors))
        given, split_by = {}, groups
        if manifest.table:
            lines = len(next(iter(manifest.table.values())))
            line = groups * lines // total
            given = {name: values[line] for name, values in manifest.table.items()}
            if self.distinct_lines is not None:
                split_by = self.distinct_lines[line]
            elif lines >= _LINES_TO_HOLD_OUT * recipe.held_out_every:
                split_by = line
        held_out = designs.held_out(manifest.seed, split_by, recipe.held_out_every)
        params = self.simulator.parameters(groups, cube, given)
        if size > 1:
            taken = slice(start - first * size, stop - first * size)
            params, held_out = params.repeat(size, axis=0)[taken], held_out.repeat(size)[taken]
        return Rows(start, np.ascontiguousarray(params), held_out)

    def fill(self, rows: Rows, out: Mapping[str, np.ndarray], scratch: Path) -> None:
        """Fill those of the simulator's arrays that are in `out`."""
        self.simulator.fill(rows, out, scratch)
        if not self.simulator.can_be_rebuilt:
            # A reader could not tell rows of zeros from a hole, so their first value gets a sign. -0.0 equals 0.0.
            for values in (values for name, values in out.items() if name in self.simulator.arrays):
                firsts = values.reshape(len(values), -1)[:, 0]
                firsts[firsts == 0] = -0.0

    def computed(self, name: str, starts: np.ndarray, count: int, scratch: Path) -> np.ndarray:
        """`count` rows from each of `starts`, of any of the simulator's arrays, whether or not it is stored."""
        array = self.simulator.arrays[name]
        out = np.empty((len(starts), count, *array.shape), array.dtype)
        for start, rows in zip(starts.tolist(), out, strict=True):
            self.fill(self.rows(start, start + count), {name: rows}, scratch)
        return out


@lru_cache(maxsize=4)
def _maker(folder: Path, identity: str, rows: int) -> RowMaker:
    return RowMaker.of_folder(folder)


def should_be_zero(folder: Path, manifest: Manifest, name: str, start: int, stop: int) -> bool:
    """Whether rows `start` to `stop` of the array are all zero by right. False if that cannot be told.

    Zeros have a Fletcher-32 checksum of zero, so a hole that an interrupted copy leaves passes that check.
    """
    try:
        maker = _maker(folder, manifest.identity, manifest.rows)
    except InputError:
        # Without a user's function, only a table's held-out rows are in doubt, and they are mostly zero.
        return name == "held_out" and bool(manifest.code_digest)
    if name == "held_out" and (lines := maker.distinct_lines) is not None and lines.max() + 1 < len(lines):
        return True  # stored datasets split a table that repeats its lines in either of two ways
    if name in ("params", "held_out"):
        return not getattr(maker.rows(start, stop), name).any()
    with tempfile.TemporaryDirectory() as scratch:
        return not maker.computed(name, np.array([start]), stop - start, Path(scratch)).any()
