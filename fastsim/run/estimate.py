"""What a run would cost."""

import os
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fastsim.probes.loading import RecipeSource
from fastsim.run import folder
from fastsim.run.job import plan
from fastsim.run.machine import available_cpus
from fastsim.run.parameter_table import TableSource
from fastsim.run.workers import PROCESS_BYTES, START_UP_S, check_workers, choose_workers, core_seconds, worker_bytes
from fastsim.store.dataset import missing_shards

_TRIAL_BYTES = 2**25


@dataclass(frozen=True)
class Cost:
    """What a run would take: the `rows` and `shards` still to write, its `workers`, disk, memory and time."""

    rows: int
    shards: int
    workers: int
    disk_bytes: int
    free_disk_bytes: int
    memory_bytes: int
    seconds: float


def _disk_bytes_per_s(near: Path) -> float:
    existing = next(path for path in (near, *near.parents) if path.is_dir())
    data = np.random.default_rng(0).bytes(_TRIAL_BYTES)
    try:
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            started = time.perf_counter()
            file.write(data)
            os.fsync(file.fileno())
            return _TRIAL_BYTES / (time.perf_counter() - started)
    except OSError:  # full or read-only, which the run itself would report
        return float("inf")


def estimate(
    recipe: RecipeSource,
    out: str | os.PathLike[str],
    rows: int | None = None,
    *,
    seed: int = 0,
    params: TableSource | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    shard_rows: int | None = None,
) -> Cost:
    """What `generate` would cost. It times a short write, and leaves nothing behind.

    Parameters
    ----------
    recipe, out, rows, seed, params, settings, workers, shard_rows
        As for `generate`.

    Returns
    -------
    Cost

    Examples
    --------
    >>> round(fastsim.estimate("global", "data/large", 1_000_000).disk_bytes / 1e9)
    8
    """
    check_workers(workers)
    job = folder.continued(plan(recipe, Path(out), rows, seed, params, settings, shard_rows))
    missing = missing_shards(job.folder, job.manifest)
    rows, disk_bytes = job.manifest.rows_in(missing), folder.disk_bytes(job, missing)
    workers, _ = choose_workers(job, workers, missing)
    has_cluster = workers > 1
    computing_s = core_seconds(job, missing) / min(workers, available_cpus())
    seconds = START_UP_S * has_cluster + max(computing_s, disk_bytes / _disk_bytes_per_s(job.folder))
    return Cost(
        rows=rows,
        shards=len(missing),
        workers=workers,
        disk_bytes=disk_bytes,
        free_disk_bytes=folder.free_bytes(job.folder),
        memory_bytes=PROCESS_BYTES * has_cluster + workers * worker_bytes(job),
        seconds=seconds * bool(rows),
    )
