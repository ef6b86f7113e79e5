"""Running a job's shards on a Dask cluster, ours or the user's."""

import itertools
import logging
import os
import signal
import sys
import tempfile
import types
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import active_children, resource_tracker
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster, as_completed
from distributed.core import Status

from fastsim.errors import RunError
from fastsim.progress import Progress
from fastsim.run.job import Job

_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("NUMBA", "OMP", "MKL", "OPENBLAS")}
_SETTINGS = {
    "distributed.nanny.pre-spawn-environ": _ONE_THREAD
    | {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)},
    "distributed.worker.multiprocessing-method": "spawn",
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.allowed-failures": 5,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.low-level-log-length": 10,
}
_LOOPBACK = "127.0.0.1"


@contextmanager
def _isolated() -> Iterator[None]:
    """Keep workers from importing the user's script, which may have no main guard, and Dask from changing it."""
    main, environment = sys.modules["__main__"], dict(os.environ)
    log = logging.getLogger("distributed")
    level, sys.modules["__main__"] = log.level, types.ModuleType("__main__")
    log.setLevel(logging.CRITICAL)
    try:
        with dask.config.set(_SETTINGS):
            yield
    finally:
        log.setLevel(level)
        sys.modules["__main__"] = main
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)


@contextmanager
def local_client(workers: int) -> Iterator[Client]:
    """A client of `workers` single-threaded processes on loopback, which end with the context."""
    resource_tracker.ensure_running()  # starting it later would undo the signal mask
    others = set(active_children())
    with _isolated(), tempfile.TemporaryDirectory(prefix="fastsim-", ignore_cleanup_errors=True) as folder:
        # Workers inherit the mask through the cluster's thread, so Ctrl-C reaches the driver alone.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            with dask.config.set(temporary_directory=folder):
                cluster = LocalCluster(
                    n_workers=0,
                    threads_per_worker=1,
                    processes=True,
                    host=_LOOPBACK,
                    dashboard_address=None,
                    worker_dashboard_address=None,
                    scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
                    memory_limit=0,  # the worker count already fits the memory, and mapped boxes would count twice
                    local_directory=folder,
                    silence_logs=logging.CRITICAL,
                )
            client = Client(cluster, set_as_default=False)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            cluster.scale(workers)
            yield client
        finally:
            # Workers hold nothing worth a graceful exit, and one would wait for the shard in hand.
            with suppress(Exception):
                cluster.sync(_kill_workers, cluster, others, callback_timeout=1)
            for process in set(active_children()) - others:
                process.kill()
            with suppress(Exception):
                client.close(timeout=1)
                cluster.close(timeout=1)


async def _kill_workers(cluster: LocalCluster, others: set) -> None:
    for nanny in cluster.workers.values():
        nanny.status = Status.closing_gracefully  # or it would start a new worker
    for process in set(active_children()) - others:
        process.kill()


def _results(client: Client, calls: Iterable[tuple]) -> Iterator[Any]:
    """Results in order of completion. Few tasks exist at a time, so the driver's memory stays flat."""
    waiting, running, window = iter(calls), as_completed(loop=client.loop), 0
    try:
        for turn in itertools.count():
            if turn % 32 == 0:  # workers come and go
                window = 64 + 3 * sum(client.nthreads().values())
            for call in itertools.islice(waiting, max(0, window - running.count())):
                running.add(client.submit(*call, pure=False))
            if running.is_empty():
                return
            yield next(running).result()
    except KilledWorker:
        raise RunError(
            "workers died again and again, most likely for lack of memory; run again with fewer --workers"
        ) from None
    finally:
        running.clear()


def _same(job: Job) -> Job:
    return job


def write_shards(client: Client, job: Job, numbers: list[int], quiet: bool) -> None:
    preparations: list[Callable[[], object]] = job.probe.preparations(job.scratch)
    with Progress("Preparing", len(preparations), "files", quiet=quiet) as progress:
        for _ in _results(client, ((prepare,) for prepare in preparations)):
            progress.advance(1)
    # A task's result, unlike scattered data, is made again if the worker that holds it dies.
    shared = client.submit(partial(_same, job), pure=False)
    rows = sum(job.manifest.shard(number).stop - job.manifest.shard(number).start for number in numbers)
    with Progress("Generating", rows, quiet=quiet) as progress:
        for written in _results(client, ((Job.write, shared, number) for number in numbers)):
            progress.advance(written)
