"""A dataset to be made: how it is laid out, and how any of its rows is computed."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

import fastsim
from fastsim import designs
from fastsim.errors import InputError, RunError, check_count
from fastsim.probes.base import Array, Probe, Rows
from fastsim.recipes import RecipeSource, load_recipe
from fastsim.run.parameter_table import TableSource, load_parameter_table
from fastsim.store.dataset import Dataset
from fastsim.store.manifest import Manifest, Shard, required_manifest
from fastsim.store.shards import write_shard

_CHUNK_BYTES = 2**19  # of the widest array: a block of rows stays in the CPU's cache
_SHARD_BYTES = (2**24, 2**29)
_SHARD_S = 0.25  # of work that makes a shard, however few bytes are stored of it
_SHARDS_WANTED = 256  # enough to keep 64 workers busy to the end
_FILL_ROWS, _MOST_CHUNKS_PER_FILL = 200, 4
_FILLS_PER_DRAW = 16  # of parameters
_MOST_SHARDS = 100_000
_LINES_TO_HOLD_OUT = 10  # a table is split by line once this many lines would be held out
SCRATCH = ".scratch"


@cache
def code_version() -> str:
    """The release, and a digest of the code that decides the rows' values."""
    package = Path(fastsim.__file__).parent
    sources = [package / "designs.py", Path(__file__), *package.glob("kernels/*.py"), *package.glob("probes/**/*.py")]
    return f"{fastsim.__version__}+{hashlib.sha256(b''.join(map(Path.read_bytes, sorted(sources)))).hexdigest()[:8]}"


@dataclass(frozen=True)
class Job:
    manifest: Manifest
    probe: Probe
    folder: Path
    driver_version: str = field(default_factory=code_version)

    @property
    def scratch(self) -> Path:
        return self.folder / SCRATCH

    @cached_property
    def distinct_lines(self) -> np.ndarray | None:
        """Where a line of the table alone fixes its rows: a number for each line, the same for any that repeat it."""
        table = self.manifest.table
        if not table or self.probe.is_random or self.manifest.recipe.free_priors.keys() - table.keys():
            return None
        _, firsts, kinds = np.unique(np.c_[tuple(table.values())], axis=0, return_index=True, return_inverse=True)
        return firsts.argsort().argsort()[kinds.ravel()]  # in the order in which they first appear

    def rows(self, start: int, stop: int) -> Rows:
        """The parameters of these rows, and which are held out."""
        manifest, recipe, size = self.manifest, self.manifest.recipe, self.manifest.group_size
        total, first = -(-manifest.rows // size), start // size
        groups = np.arange(first, (stop - 1) // size + 1)
        unit = designs.design_points(recipe.design, manifest.seed, first, len(groups), total, len(recipe.priors))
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
        params, taken = self.probe.parameters(groups, unit, given), slice(start - first * size, stop - first * size)
        if size > 1:
            params, held_out = params.repeat(size, axis=0)[taken], held_out.repeat(size)[taken]
        return Rows(start, np.ascontiguousarray(params), held_out)

    @property
    def fill_rows(self) -> int:
        """How many rows the probe fills in a call: whole chunks, and enough to hide the cost of Python."""
        return self.manifest.chunk_rows * min(max(_FILL_ROWS // self.manifest.chunk_rows, 1), _MOST_CHUNKS_PER_FILL)

    def _filled(self, shard: Shard) -> Iterator[dict[str, np.ndarray]]:
        step = self.fill_rows
        buffers = {name: np.empty((step, *array.shape), array.dtype) for name, array in self.manifest.arrays.items()}
        for batch_start in range(shard.start, shard.stop, _FILLS_PER_DRAW * step):
            batch = self.rows(batch_start, min(batch_start + _FILLS_PER_DRAW * step, shard.stop))
            for offset in range(0, len(batch.params), step):
                part = slice(offset, offset + step)
                rows = Rows(batch_start + offset, batch.params[part], batch.held_out[part])
                block = {name: buffer[: len(rows.params)] for name, buffer in buffers.items()}
                block["params"][:], block["held_out"][:] = rows.params, rows.held_out
                self.probe.fill(rows, block, self.scratch)
                yield block

    def computed(self, name: str, starts: np.ndarray, count: int, scratch: Path) -> np.ndarray:
        """`count` rows from each of `starts`, of any of the probe's arrays, whether or not it is stored."""
        array = self.probe.arrays[name]
        out = np.empty((len(starts), count, *array.shape), array.dtype)
        for start, rows in zip(starts.tolist(), out, strict=True):
            self.probe.fill(self.rows(start, start + count), {name: rows}, scratch)
        return out

    def blocks(self, shard: Shard) -> Iterator[dict[str, np.ndarray]]:
        """The shard's rows, a chunk at a time. Each block may be overwritten by the next."""
        step = self.manifest.chunk_rows
        for block in self._filled(shard):
            for start in range(0, len(block["params"]), step):
                yield {name: values[start : start + step] for name, values in block.items()}

    def write(self, number: int, stop: Event | None = None) -> int:
        """Write one shard, and return its number of rows. Gives up with KeyboardInterrupt once `stop` is set."""
        if self.driver_version != code_version():
            raise RunError(
                f"a worker has fastsim21 {code_version()} and the driver {self.driver_version}; install the same"
            )

        def until_stopped(block: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            if stop and stop.is_set():
                raise KeyboardInterrupt
            return block

        shard = self.manifest.shard(number)
        write_shard(self.folder, self.manifest, shard, map(until_stopped, self.blocks(shard)))
        return shard.stop - shard.start

    def check_same_rows(self, missing: list[int]) -> None:
        """Before adding to the work of other code, see that this code gives the same bits for some of it."""
        kept = set(range(self.manifest.shard_count)) - set(missing)
        if self.manifest.code_version == code_version() or not kept:
            return
        shard = self.manifest.shard(min(kept))
        ours = next(self.blocks(shard))
        theirs = Dataset(self.folder, self.manifest).read(
            list(ours), [(shard.start, shard.start + len(ours["params"]))]
        )
        if not all(np.array_equal(ours[name], theirs[name], equal_nan=True) for name in ours):
            raise InputError(
                f"{self.folder} was written by fastsim21 {self.manifest.code_version}, whose rows this version "
                "does not repeat; install that version to add to it, or choose another folder"
            )


def stored_job(folder: Path) -> Job:
    """The job that a folder's own manifest describes."""
    manifest = required_manifest(folder)
    probe = manifest.recipe.build(manifest.seed)
    if probe.input_digest != manifest.input_digest:
        raise InputError(f"{folder} was made from input files that have changed since; restore them")
    return Job(manifest, probe, folder.absolute())


def _shard_edges(rows: int, shard_rows: int | None, row_bytes: int, row_seconds: float, chunk_rows: int) -> np.ndarray:
    if shard_rows is None:
        fewest = min(_SHARD_BYTES[0] / row_bytes, _SHARD_S / row_seconds)
        wanted = np.clip(rows / _SHARDS_WANTED, fewest, _SHARD_BYTES[1] / row_bytes)
        shard_rows = chunk_rows * int(np.ceil(wanted / chunk_rows))
    if rows > _MOST_SHARDS * check_count("rows per shard", shard_rows, 1, designs.MOST_POINTS):
        raise InputError(f"{rows:,} rows in shards of {shard_rows:,} pass the limit of {_MOST_SHARDS:,} shards")
    return np.append(np.arange(0, rows, shard_rows), rows)


def plan(
    recipe: RecipeSource,
    out: Path,
    rows: int | None,
    seed: int,
    params: TableSource | None,
    settings: Mapping[str, Any] | None,
    shard_rows: int | None,
) -> Job:
    """Check all input and lay out the dataset. Nothing is written."""
    recipe, seed = load_recipe(recipe, settings), check_count("the seed", seed, 0, 2**63 - 1)
    if rows is not None:
        rows = check_count("the number of rows", rows, 1, designs.MOST_POINTS)
    probe = recipe.build(seed)
    recipe = probe.recipe  # with what its input files have settled
    table = {} if params is None else load_parameter_table(params, probe)
    lines = len(next(iter(table.values()), ()))
    rows = rows or lines * probe.group_size or recipe.default_rows
    if -(-rows // probe.group_size) < lines:
        raise InputError(
            f"{rows:,} rows cannot cover the table's {lines:,} lines; ask for {lines * probe.group_size:,} or more"
        )
    parameters = recipe.parameters()
    units = ", ".join(parameter.units for parameter in parameters.values())
    arrays = {
        "params": Array((len(parameters),), "float64", units, tuple(parameters)),
        "held_out": Array((), "int8", "1"),
        **{name: probe.arrays[name] for name in recipe.arrays or ()},
    }
    widest = max(array.row_bytes for array in probe.arrays.values())
    chunk_rows = int(np.clip(16 * round(_CHUNK_BYTES / widest / 16), 16, 1024))
    row_bytes = sum(array.row_bytes for array in arrays.values())
    edges = _shard_edges(rows, shard_rows, row_bytes, probe.row_seconds, chunk_rows)
    fixed_total = rows if table or recipe.design not in designs.OPEN_ENDED else None
    identity = hashlib.sha256(repr((recipe.identity_json(), seed, probe.input_digest, fixed_total)).encode())
    identity.update(b"".join(name.encode() + values.tobytes() for name, values in table.items()))
    manifest = Manifest(
        recipe=recipe,
        seed=seed,
        identity=identity.hexdigest()[:32],
        code_version=code_version(),
        input_digest=probe.input_digest,
        group_size=probe.group_size,
        chunk_rows=chunk_rows,
        arrays=arrays,
        axes=probe.axes,
        table=table,
        edges=edges,
    )
    return Job(manifest, probe, out.absolute())
