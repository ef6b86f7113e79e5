"""Finding a dataset's bad shards, and rebuilding just those."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastsim.errors import DamagedShardError
from fastsim.files import claimed
from fastsim.progress import Progress
from fastsim.run.generate import complete
from fastsim.run.job import stored_job
from fastsim.run.workers import check_workers
from fastsim.store.dataset import Dataset
from fastsim.store.manifest import UNFINISHED, Manifest, required_manifest

if TYPE_CHECKING:
    from distributed import Client

_READ_BYTES = 2**24


@dataclass(frozen=True)
class Verification:
    """What `verify` found. It is true if all is well; `faults` maps each bad file to what is wrong with it."""

    rows: int
    shards: int
    faults: dict[str, str]

    def __bool__(self) -> bool:
        return not self.faults


def _faults(home: Path, manifest: Manifest, quiet: bool) -> dict[str, str]:
    data, faults = Dataset(home, manifest), {}
    step = manifest.chunk_rows * max(1, _READ_BYTES // (manifest.chunk_rows * manifest.row_bytes))
    buffers = data.buffers(data.array_names, min(step, manifest.rows))
    with Progress("Verifying", manifest.rows, quiet=quiet) as progress:
        for shard in manifest.shards():
            try:
                for start in range(shard.start, shard.stop, step):
                    data.read(data.array_names, [(start, min(start + step, shard.stop))], buffers)
            except DamagedShardError as error:
                faults[shard.name] = error.fault
            progress.advance(shard.stop - shard.start)
    return faults


def verify(path: str | os.PathLike[str], *, quiet: bool = False) -> Verification:
    """Read every row of a dataset against its checksums.

    Parameters
    ----------
    path : path
        The dataset's folder.
    quiet : bool
        Show no progress.

    Returns
    -------
    Verification

    Examples
    --------
    >>> data = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
    >>> bool(fastsim.verify(data.path))
    True
    """
    home = Path(path)
    manifest = required_manifest(home)
    faults = _faults(home, manifest, quiet)
    if (home / UNFINISHED).exists():
        faults[UNFINISHED] = "marks a run that has not finished"
    return Verification(manifest.rows, manifest.shard_count, faults)


def repair(
    path: str | os.PathLike[str],
    *,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    client: "Client | str | None" = None,
    quiet: bool = False,
) -> Verification:
    """Rebuild the shards that `verify` finds bad, from the dataset's own recipe.

    Parameters
    ----------
    path : path
        The dataset's folder.
    settings : mapping, optional
        Your own functions or arrays again, as in ``{"signal": function}``, if it was made with any.
    workers, client, quiet
        As for `generate`.

    Returns
    -------
    Verification
        What was found before the repair.

    Examples
    --------
    >>> data = fastsim.generate("global", "data/torn", 100)
    >>> next(data.path.glob("shards/*.h5")).unlink()
    >>> list(fastsim.repair(data.path).faults.values())
    ['is missing']
    """
    check_workers(workers, client)
    found = verify(path, quiet=quiet)
    if not found:
        with claimed(Path(path)):
            job = stored_job(Path(path), settings)
            bad = [number for number, shard in enumerate(job.manifest.shards()) if shard.name in found.faults]
            complete(job, bad, workers, client, quiet)
    return found
