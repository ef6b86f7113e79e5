"""A dataset's folder from the first claim to the finish. What is there is never lost."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from fastsim.designs import OPEN_ENDED
from fastsim.errors import InputError
from fastsim.files import PARTIAL_SUFFIX, locked, sync_folder
from fastsim.progress import format_bytes
from fastsim.recipes import recipe_differences
from fastsim.run.job import SCRATCH, Job
from fastsim.store.dataset import missing_shards
from fastsim.store.manifest import FINISHED, SHARDS, UNFINISHED, Manifest, read_manifest, write_manifest

_LOCK = ".lock"
_SHARD_OVERHEAD_BYTES = 2**14


def stored_manifest(folder: Path) -> Manifest | None:
    """The plan of an unfinished run, or else the finished dataset's manifest."""
    return next((read_manifest(folder / name) for name in (UNFINISHED, FINISHED) if (folder / name).exists()), None)


def _check_ours(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; choose a new or empty folder")
    names = [path.name for path in folder.iterdir()] if folder.exists() else []
    strangers = [name for name in names if name != _LOCK and not name.endswith(PARTIAL_SUFFIX)]
    if strangers and FINISHED not in names and UNFINISHED not in names:
        raise InputError(f"{folder} holds other files, such as {min(strangers)}; choose a new or empty folder")


def _check_same(folder: Path, old: Manifest, new: Manifest) -> None:
    # Input files may move: their contents are compared instead.
    differences = {
        key: values
        for key, values in recipe_differences(old.recipe, new.recipe).items()
        if key not in new.recipe.path_keys or None in values
    }
    if old.seed != new.seed:
        differences["seed"] = old.seed, new.seed
    if differences:
        key, (was, now) = next(iter(differences.items()))
        cause = f"has {key} = {was}, not {now}"
    elif old.input_digest != new.input_digest:
        cause = "was made from input files that have changed since"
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
    _check_ours(folder)
    old = stored_manifest(folder)
    if old is None:
        return job
    _check_same(folder, old, new)
    if new.rows < old.rows:
        written = np.delete(old.edges[1:], missing_shards(folder, old)).max(initial=0)
        promised = read_manifest(folder / FINISHED).rows if (folder / FINISHED).exists() else 0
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
    return int(1.001 * stored) + len(numbers) * _SHARD_OVERHEAD_BYTES + job.probe.scratch_bytes * bool(numbers)


def free_bytes(folder: Path) -> int:
    return shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free


def check_room(job: Job) -> None:
    needed = disk_bytes(job, missing_shards(job.folder, job.manifest))
    reclaimed = sum(path.stat().st_size for path in _leftovers(job.folder) + list(job.scratch.glob("*.npy")))
    if needed > (free := free_bytes(job.folder) + reclaimed):
        raise InputError(
            f"{job.folder}: the rows need {format_bytes(needed)} of disk and {format_bytes(free)} is free; "
            "ask for fewer rows, store fewer arrays or choose another disk"
        )


def _leftovers(folder: Path) -> list[Path]:
    return [path for place in ("", SHARDS, SCRATCH) for path in (folder / place).glob(f".*{PARTIAL_SUFFIX}")]


@contextmanager
def claimed(folder: Path, *, shared: bool = False) -> Iterator[None]:
    """Keep other runs out of the folder. The tasks of a job array share their claim."""
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(folder / _LOCK, shared=shared, wait=False))
        except BlockingIOError:
            raise InputError(f"{folder}: another run is writing here; wait for it to end") from None
        except OSError as error:
            raise InputError(f"{folder}: cannot write here ({error.strerror}); choose another folder") from None
        yield


def is_finished(job: Job) -> bool:
    folder, manifest = job.folder, job.manifest
    if (folder / UNFINISHED).exists() or missing_shards(folder, manifest):
        return False
    return (folder / FINISHED).exists() and read_manifest(folder / FINISHED).rows == manifest.rows


def begin(job: Job) -> None:
    """Mark the claimed folder as unfinished and clear what killed runs left."""
    for path in _leftovers(job.folder):
        path.unlink(missing_ok=True)
    write_manifest(job.manifest, job.folder / UNFINISHED)
    for name in SHARDS, SCRATCH:
        (job.folder / name).mkdir(exist_ok=True)


def finish(folder: Path, manifest: Manifest) -> None:
    """Publish the claimed folder, whose shards all exist."""
    sync_folder(folder / SHARDS)
    write_manifest(manifest, folder / FINISHED)
    for path in _leftovers(folder):
        path.unlink(missing_ok=True)
    shutil.rmtree(folder / SCRATCH, ignore_errors=True)
    sync_folder(folder)
    (folder / UNFINISHED).unlink(missing_ok=True)
