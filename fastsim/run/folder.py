"""A dataset's folder from the first claim to the finish. What is there is never lost."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fastsim.errors import DamagedShardError, InputError, NewerFormatError
from fastsim.files import LOCK, PARTIAL_SUFFIX, sync_folder
from fastsim.progress import format_bytes
from fastsim.recipes.designs import OPEN_ENDED
from fastsim.recipes.settings import differences
from fastsim.run.job import SCRATCH, Job
from fastsim.store.dataset import missing_shards
from fastsim.store.manifest import (
    FINISHED,
    SHARDS,
    UNFINISHED,
    Manifest,
    Shard,
    read_manifest,
    stored_manifest,
    write_manifest,
)
from fastsim.store.shards import open_shard

_SHARD_OVERHEAD_BYTES = 2**14


def _opens(folder: Path, manifest: Manifest, shard: Shard) -> bool:
    try:
        with open_shard(folder, manifest, shard):
            return True
    except DamagedShardError:
        return False


def _salvaged(folder: Path, wanted: Manifest) -> Manifest | None:
    """The manifest of shards that have lost theirs, if they carry the identity of the one wanted."""
    names = (re.fullmatch(r"(\d{10})-(\d{10})\.h5", path.name) for path in folder.glob(f"{SHARDS}/*.h5"))
    shards = [Shard(int(name[1]), int(name[2])) for name in names if name]
    if not any(_opens(folder, wanted, shard) for shard in shards):
        return None
    edges = np.union1d([0], [(shard.start, shard.stop) for shard in shards])
    edges = np.union1d(edges, wanted.edges[wanted.edges > edges[-1]])
    return replace(wanted, edges=edges, code_version="of an unknown version")


def _held(folder: Path, wanted: Manifest) -> Manifest | None:
    """What the folder holds; None if it is new or empty. Raises InputError if it is not ours."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; choose a new or empty folder")
    names = [path.name for path in folder.iterdir()] if folder.exists() else []
    names = [name for name in names if name not in (LOCK, "lost+found") and not name.endswith(PARTIAL_SUFFIX)]
    if not names:
        return None
    try:
        if manifest := stored_manifest(folder):
            return manifest
        raise InputError(f"{folder} holds other files, such as {min(names)}; choose a new or empty folder")
    except NewerFormatError:
        raise
    except InputError:
        if manifest := _salvaged(folder, wanted):
            return manifest
        raise


def _published_rows(folder: Path) -> int:
    try:
        return read_manifest(folder / FINISHED).rows
    except InputError:
        return 0


def _check_same(folder: Path, old: Manifest, new: Manifest) -> None:
    # A user's files and functions may move: their contents are compared instead.
    movable = old.recipe.own_inputs().keys() & new.recipe.own_inputs().keys()
    changes = {key: values for key, values in differences(old.recipe, new.recipe).items() if key not in movable}
    if old.seed != new.seed:
        changes["seed"] = old.seed, new.seed
    if changes:
        key, (was, now) = next(iter(changes.items()))
        cause = f"has {key} = {was}, not {now}"
    elif old.input_digest != new.input_digest:
        cause = "was made from input files that have changed since"
    elif old.code_digest != new.code_digest:
        cause = "was made with a function whose code has changed since"
    elif list(old.table) != list(new.table) or not all(np.array_equal(v, new.table[k]) for k, v in old.table.items()):
        cause = "was made with another parameter table"
    elif old.rows != new.rows and (old.table or old.recipe.design not in OPEN_ENDED):
        spread = "a parameter table" if old.table else f"the {old.recipe.design} design"
        cause = f"has {old.rows:,} rows, and with {spread} every row depends on that number"
    else:
        return
    raise InputError(f"{folder} holds a dataset that {cause}; choose another folder")


def continued(job: Job) -> Job:
    """The job, fitted to what its folder already holds. Raises InputError if the two do not go together."""
    folder, new = job.folder, job.manifest
    old = _held(folder, new)
    if old is None:
        return job
    _check_same(folder, old, new)
    if new.rows < old.rows:
        written = np.delete(old.edges[1:], missing_shards(folder, old)).max(initial=0)
        promised = _published_rows(folder)
        if new.rows < max(written, promised):
            least = f"{max(written, promised):,}"
            raise InputError(f"{folder} holds rows up to {least}; ask for that many or more, or choose another folder")
    kept = old.edges[old.edges <= new.rows]
    return replace(
        job, manifest=replace(old, recipe=new.recipe, edges=np.union1d(kept, new.edges[new.edges > kept[-1]]))
    )


def disk_bytes(job: Job, numbers: list[int]) -> int:
    """What these shards, and the scratch files that they need, take on disk."""
    rows = np.diff(job.manifest.edges)[numbers]
    chunk_rows = np.minimum(rows, job.manifest.chunk_rows)
    stored = int((-(-rows // chunk_rows) * chunk_rows).sum()) * job.manifest.row_bytes
    return int(1.001 * stored) + len(numbers) * _SHARD_OVERHEAD_BYTES + job.simulator.scratch_bytes * bool(numbers)


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free


def check_disk(job: Job, numbers: list[int]) -> None:
    needed = disk_bytes(job, numbers)
    reclaimed = sum(path.stat().st_size for path in _leftovers(job.folder) + list(job.scratch.glob("*.npy")))
    if needed > (free := free_bytes(job.folder) + reclaimed):
        raise InputError(
            f"{job.folder}: the rows need {format_bytes(needed)} of disk and {format_bytes(free)} is free; "
            "ask for fewer rows, store fewer arrays or choose another disk"
        )


def _leftovers(folder: Path) -> list[Path]:
    return [path for place in ("", SHARDS, SCRATCH) for path in (folder / place).glob(f".*{PARTIAL_SUFFIX}")]


def unsound_shards(job: Job) -> list[int]:
    """Those that are missing, cut short or not ours. Only `verify` reads their rows."""
    missing = set(missing_shards(job.folder, job.manifest))
    shards = enumerate(job.manifest.shards())
    return [number for number, shard in shards if number in missing or not _opens(job.folder, job.manifest, shard)]


def is_published(job: Job) -> bool:
    return not (job.folder / UNFINISHED).exists() and _published_rows(job.folder) == job.manifest.rows


def sweep(folder: Path) -> None:
    """Remove the half-written files of stopped workers from a claimed folder."""
    for path in _leftovers(folder):
        path.unlink(missing_ok=True)


def begin(job: Job, numbers: Sequence[int] = ()) -> None:
    """Mark the claimed folder as unfinished, and clear the place of the shards that are to be written."""
    sweep(job.folder)
    write_manifest(job.manifest, job.folder / UNFINISHED)
    sync_folder(job.folder)
    for name in SHARDS, SCRATCH:
        (job.folder / name).mkdir(exist_ok=True)
    for number in numbers:
        (job.folder / job.manifest.shard(number).name).unlink(missing_ok=True)


def abandon_if_empty(folder: Path) -> None:
    """After a run that failed before its first shard: leave nothing that would refuse the corrected command."""
    if not (folder / FINISHED).exists() and not any(folder.glob(f"{SHARDS}/*.h5")):
        sweep(folder)
        shutil.rmtree(folder / SCRATCH, ignore_errors=True)
        if {path.name for path in folder.rglob("*")} <= {LOCK, UNFINISHED, SHARDS}:
            shutil.rmtree(folder / SHARDS, ignore_errors=True)
            (folder / UNFINISHED).unlink(missing_ok=True)


def finish(folder: Path, manifest: Manifest) -> None:
    """Publish the claimed folder, whose shards all exist."""
    sync_folder(folder / SHARDS)
    write_manifest(manifest, folder / FINISHED)
    sweep(folder)
    shutil.rmtree(folder / SCRATCH, ignore_errors=True)
    sync_folder(folder)
    (folder / UNFINISHED).unlink(missing_ok=True)
