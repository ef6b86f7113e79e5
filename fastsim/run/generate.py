"""From a recipe to a finished dataset."""

import errno
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastsim.errors import InputError, RunError
from fastsim.progress import say
from fastsim.recipes import RecipeSource
from fastsim.run import folder
from fastsim.run.job import Job, plan
from fastsim.run.parameter_table import TableSource
from fastsim.run.workers import choose_workers
from fastsim.store import dataset

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def explaining_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise RunError(
            f"{path}: cannot write to the disk ({os.strerror(error.errno)}). Finished shards are kept: "
            "free some space and run the same command again"
        ) from None


def complete(job: Job, workers: int | None, client: "Client | None", quiet: bool) -> None:
    """Write what the job's claimed folder lacks, and finish it."""
    from fastsim.run.cluster import local_client, write_shards

    missing = dataset.missing_shards(job.folder, job.manifest)
    workers, reason = choose_workers(job, workers, max(len(missing), len(job.probe.preparations(job.scratch))))
    with explaining_full_disk(job.folder):
        folder.begin(job)
        if missing:
            if not quiet and len(missing) < job.manifest.shard_count:
                say(f"Continuing: {len(missing):,} of {job.manifest.shard_count:,} shards are missing.")
            if not quiet and client is None:
                say(reason)
            with nullcontext(client) if client else local_client(workers) as connected:
                write_shards(connected, job, missing, quiet)
        if dataset.missing_shards(job.folder, job.manifest):
            raise RunError(f"{job.folder}: the workers' shards are not here; they must share this file system")
        folder.finish(job.folder, job.manifest)


def generate(
    recipe: RecipeSource,
    out: str | os.PathLike[str],
    rows: int | None = None,
    *,
    seed: int = 0,
    params: TableSource | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    client: "Client | None" = None,
    shard_rows: int | None = None,
    quiet: bool = False,
) -> dataset.Dataset:
    """Write a dataset into the folder `out`, or finish or extend the one that is there, and open it.

    `recipe` is a built-in name, a TOML file or a mapping, and `settings` overrides its keys. `params` is a
    table of parameter values, as a file or a mapping. The work runs on `client` if one is given, and otherwise
    on `workers` local processes (by default, one for each available CPU).
    """
    if workers is not None and client is not None:
        raise InputError("give a number of workers or a cluster, not both")
    wanted = plan(recipe, Path(out), rows, seed, params, settings, shard_rows)
    job = folder.continued(wanted)
    choose_workers(job, workers, 1)
    if not folder.is_finished(job):
        folder.check_room(job)
        with folder.claimed(job.folder):
            complete(folder.continued(wanted), workers, client, quiet)  # another run may have come between
    elif not quiet:
        say(f"{out} is already complete.")
    return dataset.open(out)
