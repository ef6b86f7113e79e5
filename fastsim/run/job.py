"""A dataset to be made: how it is laid out, and how any of its rows is computed."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from fastsim.errors import InputError, RunError, check_count
from fastsim.probes.loading import RecipeSource, load_recipe
from fastsim.probes.registry import simulator_of
from fastsim.probes.simulator import Array, Rows
from fastsim.recipes import designs
from fastsim.run.parameter_table import TableSource, load_parameter_table
from fastsim.store.computing import RowMaker
from fastsim.store.dataset import Dataset
from fastsim.store.manifest import Manifest, Shard
from fastsim.store.shards import write_shard
from fastsim.version import __version__

_CHUNK_BYTES = 2**19  # of the widest array: a block of rows stays in the CPU's cache
_CHUNK_STEP, _MOST_CHUNK_ROWS = 16, 1024
_SHARD_BYTES = (2**24, 2**29)
_SHARD_S = 0.25  # of work that makes a shard, however few bytes are stored of it
_SHARDS_WANTED = 256  # enough to keep 64 workers busy to the end
_FILL_ROWS, _MOST_CHUNKS_PER_FILL = 200, 4
_FILLS_PER_DRAW = 16  # of parameters
_MOST_SHARDS = 100_000
_FUNCTION_ROUNDING = 1e-5  # of the largest value: an emulator in float32 may differ by this with its threads
_DECIDING_CODE = ("recipes/designs.py", "recipes/prior.py", "store/computing.py", "kernels/*.py", "probes/**/*.py")
SCRATCH = ".scratch"


@cache
def code_version() -> str:
    """The release, and a digest of the code that decides the rows' values."""
    package = Path(__file__).parents[1]
    sources = [Path(__file__), *(path for pattern in _DECIDING_CODE for path in package.glob(pattern))]
    return f"{__version__}+{hashlib.sha256(b''.join(map(Path.read_bytes, sorted(sources)))).hexdigest()[:8]}"


@dataclass(frozen=True)
class Job(RowMaker):
    folder: Path
    driver_version: str = field(default_factory=code_version)

    @property
    def scratch(self) -> Path:
        return self.folder / SCRATCH

    @property
    def fill_rows(self) -> int:
        """How many rows the simulator fills in a call: whole chunks, and enough to hide the cost of Python."""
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
                self.fill(rows, block, self.scratch)
                yield block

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

    @property
    def may_differ_from_stored(self) -> bool:
        """Whether this code could give other rows than those stored. A user's function can call anything."""
        return self.manifest.code_version != code_version() or bool(self.manifest.code_digest)

    def check_same_rows(self, missing: list[int]) -> None:
        """Before adding to the work of other code, see that this code repeats some of it."""
        kept = sorted(set(range(self.manifest.shard_count)) - set(missing))
        if not (self.may_differ_from_stored and kept):
            return
        shard, has_function = self.manifest.shard(kept[0]), bool(self.manifest.code_digest)
        ours = next(self.blocks(shard))
        span = shard.start, shard.start + len(ours["params"])
        theirs = Dataset(self.folder, self.manifest).read(list(ours), [span])
        for name, stored in theirs.items():
            tolerance = _FUNCTION_ROUNDING * np.nanmax(np.abs(stored), initial=0) if has_function else 0
            if np.allclose(ours[name], stored, rtol=0, atol=tolerance, equal_nan=True):
                continue
            if has_function:
                raise InputError(
                    f"{self.folder} holds rows that your function does not repeat: it is random, or something that "
                    "it uses has changed; restore that, or choose another folder"
                )
            raise InputError(
                f"{self.folder} was written by fastsim21 {self.manifest.code_version}, whose rows this version "
                "does not repeat; install that version to add to it, or choose another folder"
            )


def stored_job(folder: Path, inputs: Mapping[str, Any] | None = None) -> Job:
    """The job that a folder's own manifest describes, with its functions or arrays given again in `inputs`."""
    return Job.of_folder(folder, inputs, folder=folder.absolute())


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
    simulator = simulator_of(recipe, seed)
    recipe = simulator.recipe  # with what its input files have settled
    table = {} if params is None else load_parameter_table(params, simulator)
    lines = len(next(iter(table.values()), ()))
    rows = rows or lines * recipe.rows_per_group or simulator.default_rows()
    if -(-rows // recipe.rows_per_group) < lines:
        raise InputError(
            f"{rows:,} rows cannot cover the table's {lines:,} lines; ask for {lines * recipe.rows_per_group:,} or more"
        )
    parameters = recipe.parameters()
    units = ", ".join(parameter.units for parameter in parameters.values())
    arrays = {
        "params": Array((len(parameters),), "float64", units, tuple(parameters)),
        "held_out": Array((), "int8", "1"),
        **{name: simulator.arrays[name] for name in recipe.arrays or ()},
    }
    widest = max(array.row_bytes for array in simulator.arrays.values())
    chunk_rows = int(np.clip(_CHUNK_STEP * round(_CHUNK_BYTES / widest / _CHUNK_STEP), _CHUNK_STEP, _MOST_CHUNK_ROWS))
    row_bytes = sum(array.row_bytes for array in arrays.values())
    edges = _shard_edges(rows, shard_rows, row_bytes, simulator.row_seconds, chunk_rows)
    fixed_total = rows if table or recipe.design not in designs.OPEN_ENDED else None
    identity = hashlib.sha256(repr((recipe.identity_json(), seed, simulator.input_digest, fixed_total)).encode())
    identity.update(b"".join(name.encode() + values.tobytes() for name, values in table.items()))
    identity.update(simulator.code_digest.encode())
    manifest = Manifest(
        recipe=recipe,
        seed=seed,
        identity=identity.hexdigest()[:32],
        code_version=code_version(),
        input_digest=simulator.input_digest,
        group_size=recipe.rows_per_group,
        chunk_rows=chunk_rows,
        arrays=arrays,
        axes=simulator.axes,
        table=table,
        edges=edges,
        code_digest=simulator.code_digest,
    )
    job = Job(manifest, simulator, out.absolute())
    job.rows(0, 1)  # the design may not take this many parameters
    return job
