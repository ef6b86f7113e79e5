"""Finding a dataset's bad shards, and rebuilding just those."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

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
class Verdict:
    rows: int
    shards: int
    faults: dict[str, str]  # from the path of each bad file, within the dataset, to what is wrong with it

    def __bool__(self) -> bool:
        return not self.faults


def _faults(home: Path, manifest: Manifest, quiet: bool) -> dict[str, str]:
    data, faults = Dataset(home, manifest), {}
    step = manifest.chunk_rows * max(1, _READ_BYTES // (manifest.chunk_rows * manifest.row_bytes))
    room = data.room(data.array_names, min(step, manifest.rows))
    with Progress("Verifying", manifest.rows, quiet=quiet) as progress:
        for shard in manifest.shards():
            try:
                for start in range(shard.start, shard.stop, step):
                    data.read(data.array_names, [(start, min(start + step, shard.stop))], room)
            except DamagedShardError as error:
                faults[shard.name] = error.fault
            progress.advance(shard.stop - shard.start)
    return faults


def verify(path: str | os.PathLike[str], *, quiet: bool = False) -> Verdict:
    """Read every row of a dataset against its checksums. The verdict is true if all is well."""
    home = Path(path)
    manifest = required_manifest(home)
    faults = _faults(home, manifest, quiet)
    if (home / UNFINISHED).exists():
        faults[UNFINISHED] = "marks a run that has not finished"
    return Verdict(manifest.rows, manifest.shard_count, faults)


def repair(
    path: str | os.PathLike[str],
    *,
    workers: int | None = None,
    client: "Client | str | None" = None,
    quiet: bool = False,
) -> Verdict:
    """Rebuild the shards that `verify` finds bad, from the dataset's own recipe. Returns what it had found."""
    check_workers(workers, client)
    verdict = verify(path, quiet=quiet)
    if not verdict:
        with claimed(Path(path)):
            job = stored_job(Path(path))
            bad = [number for number, shard in enumerate(job.manifest.shards()) if shard.name in verdict.faults]
            complete(job, bad, workers, client, quiet)
    return verdict
