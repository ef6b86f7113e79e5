"""From a recipe to a finished dataset."""

import errno
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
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


def complete(job: Job, numbers: list[int], workers: int | None, client: "Client | str | None", quiet: bool) -> None:
    """Write these shards into the job's claimed folder, and finish it."""
    if workers is not None and client is not None:
        raise InputError("give a number of workers or a cluster, not both")
    with explaining_full_disk(job.folder):
        if job.manifest.code_version != job.driver_version:
            job.scratch.mkdir(exist_ok=True)
            job.check_same_rows(numbers)
        folder.begin(job, numbers)
        if numbers:
            from fastsim.run.cluster import connected, write_shards

            workers, reason = choose_workers(job, workers, max(len(numbers), len(job.probe.preparations(job.scratch))))
            if not quiet and len(numbers) < job.manifest.shard_count:
                say(f"Continuing: {len(numbers):,} of {job.manifest.shard_count:,} shards are still to write.")
            if not quiet and client is None:
                say(reason)
            try:
                with connected(client, workers, job.scratch) as cluster:
                    write_shards(cluster, job, numbers, quiet)
            finally:
                folder.sweep(job.folder)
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
    client: "Client | str | None" = None,
    shard_rows: int | None = None,
    quiet: bool = False,
) -> dataset.Dataset:
    """Write a dataset into the folder `out`, or finish or extend the one that is there, and open it.

    `recipe` is a built-in name, a TOML file or a mapping, and `settings` overrides its keys. `params` is a
    table of parameter values, as a file or a mapping. The work runs on `client`, a Dask client or a scheduler's
    address, or else on `workers` local processes (by default, one for each available CPU).
    """
    wanted = plan(recipe, Path(out), rows, seed, params, settings, shard_rows)
    job = folder.continued(wanted)
    choose_workers(job, workers, 1)
    if (numbers := folder.unsound_shards(job)) or not folder.is_published(job):
        folder.check_room(job, numbers)
        with folder.claimed(job.folder):
            job = folder.continued(wanted)  # another run may have come between
            complete(job, folder.unsound_shards(job), workers, client, quiet)
    elif not quiet:
        say(f"{out} is already complete. fastsim verify checks its contents.")
    return dataset.open(out)
