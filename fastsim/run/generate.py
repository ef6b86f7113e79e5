"""From a recipe to a finished dataset."""

import errno
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastsim.errors import RunError
from fastsim.files import claimed
from fastsim.probes.loading import RecipeSource
from fastsim.progress import say
from fastsim.run import folder
from fastsim.run.in_process import write_in_process
from fastsim.run.job import Job, plan
from fastsim.run.parameter_table import TableSource
from fastsim.run.workers import check_workers, choose_workers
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
        if error.filename and not Path(error.filename).absolute().is_relative_to(path.absolute()):
            raise RunError(
                f"cannot write {error.filename} ({os.strerror(error.errno)}). Free some space on the cache's disk, "
                "or set FASTSIM_CACHE to a folder on another, and run the same command again"
            ) from None
        raise RunError(
            f"{path}: cannot write to the disk ({os.strerror(error.errno)}). Finished shards are kept: "
            "free some space and run the same command again"
        ) from None


def _write(job: Job, numbers: list[int], workers: int | None, client: "Client | str | None", quiet: bool) -> None:
    workers, reason = choose_workers(job, workers, numbers)
    if not quiet and len(numbers) < job.manifest.shard_count:
        say(f"Continuing: {len(numbers):,} of {job.manifest.shard_count:,} shards are still to write.")
    if not quiet and client is None:
        say(reason)
    if client is None and workers == 1:  # a cluster of one would only take time to start
        return write_in_process(job, numbers, quiet)
    from fastsim.run.cluster import connected, write_shards

    with connected(client, workers, job.scratch) as cluster:
        write_shards(cluster, job, numbers, quiet)


def complete(job: Job, numbers: list[int], workers: int | None, client: "Client | str | None", quiet: bool) -> None:
    """Write these shards into the job's claimed folder, and finish it."""
    with explaining_full_disk(job.folder):
        if job.may_differ_from_stored:
            job.scratch.mkdir(exist_ok=True)
            job.check_same_rows(numbers)
        folder.begin(job, numbers)
        try:
            if numbers:
                _write(job, numbers, workers, client, quiet)
        except Exception:
            folder.abandon_if_empty(job.folder)
            raise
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
    """Write a dataset, or finish or extend the one that is there, and open it.

    Parameters
    ----------
    recipe : str, path, mapping or Recipe
        A built-in name such as "global" or "forest", a TOML file, or the recipe's values.
    out : path
        The dataset's folder.
    rows : int, optional
        By default 100,000 for the global signal and 50,000 for the forest.
    seed : int
        Another seed gives independent rows.
    params : path, mapping, table or array, optional
        Parameter values to spread the rows over, instead of drawing them from the prior.
    settings : mapping, optional
        Dotted keys to lay over the recipe.
    workers : int, optional
        Local processes. By default one for each CPU, and none for a job that is over before they could start.
    client : distributed.Client or str, optional
        A Dask cluster to run on instead, or its scheduler's address.
    shard_rows : int, optional
        The rows in each file. By default they follow from the size.
    quiet : bool
        Show no progress.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> data = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
    >>> data["spectrum"].shape
    (2000, 64)
    """
    check_workers(workers, client)
    wanted = plan(recipe, Path(out), rows, seed, params, settings, shard_rows)
    job = folder.continued(wanted)
    if (numbers := folder.unsound_shards(job)) or not folder.is_published(job):
        folder.check_disk(job, numbers)
        with claimed(job.folder):
            job = folder.continued(wanted)  # another run may have come between
            complete(job, folder.unsound_shards(job), workers, client, quiet)
    elif not quiet:
        say(f"{out} is already complete. fastsim verify checks its contents.")
    return dataset.open(out)
