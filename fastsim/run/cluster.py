"""Running a job's shards on a Dask cluster, ours or the user's."""

import itertools
import logging
import os
import signal
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing import active_children, resource_tracker
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import dask
from distributed import Client, Future, KilledWorker, LocalCluster
from distributed.core import Status

from fastsim.errors import InputError, RunError
from fastsim.progress import Progress, say
from fastsim.run.job import Job

_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("NUMBA", "OMP", "MKL", "OPENBLAS")}
_SETTINGS = {
    "distributed.nanny.pre-spawn-environ": _ONE_THREAD
    | {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)},
    "distributed.worker.multiprocessing-method": "spawn",
    "distributed.worker.profile.enabled": False,
    "distributed.worker.use-file-locking": False,
    "distributed.scheduler.allowed-failures": 5,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.low-level-log-length": 10,
}
_LOOPBACK = "127.0.0.1"
_CONNECT_S = 10
_LOCAL_START_S = 300  # many workers import slowly from a network disk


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


async def _replace_dead_workers(cluster: LocalCluster, workers: int) -> None:
    """A nanny restarts a worker that dies at work, but not one that dies while it starts."""
    dead = [name for name, nanny in cluster.workers.items() if nanny.status in (Status.failed, Status.closed)]
    for name in dead:
        del cluster.workers[name], cluster.worker_spec[name]
    if len(cluster.workers) < workers:
        cluster.scale(workers)


async def _kill_workers(cluster: LocalCluster, others: set) -> None:
    for nanny in cluster.workers.values():
        nanny.status = Status.closing_gracefully  # or it would start a new worker
    for process in set(active_children()) - others:
        process.kill()


@dataclass(frozen=True)
class Cluster:
    client: Client
    revive: Callable[[], None] | None = None  # for a cluster of our own


@contextmanager
def _local_cluster(workers: int, scratch: Path) -> Iterator[Cluster]:
    """Single-threaded worker processes on loopback, which end with the context."""
    resource_tracker.ensure_running()  # starting it later would undo the signal mask
    others = set(active_children())
    with _isolated(), dask.config.set(temporary_directory=str(scratch)), ExitStack() as stack:
        # Workers inherit the mask through the cluster's thread, so Ctrl-C reaches the driver alone.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            cluster = LocalCluster(
                n_workers=0,
                threads_per_worker=1,
                processes=True,
                host=_LOOPBACK,
                dashboard_address=None,
                worker_dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
                memory_limit=0,  # the worker count already fits the memory, and mapped boxes would count twice
                local_directory=str(scratch),
                silence_logs=logging.CRITICAL,
            )
            client = Client(cluster, set_as_default=False)
            stack.callback(_stop, cluster, client, others)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        cluster.scale(workers)
        yield Cluster(client, lambda: cluster.sync(_replace_dead_workers, cluster, workers))


def _stop(cluster: LocalCluster, client: Client, others: set) -> None:
    # Workers hold nothing worth a graceful exit, and one would wait for the shard in hand.
    with suppress(Exception):
        cluster.sync(_kill_workers, cluster, others, callback_timeout=0.5)
    with suppress(Exception):
        client.close(timeout=0.5)
    with suppress(Exception):
        cluster.close(timeout=0.5)
    for process in set(active_children()) - others:
        process.kill()


@contextmanager
def connected(client: Client | str | None, workers: int, scratch: Path) -> Iterator[Cluster]:
    """The user's client, a client of the scheduler at the user's address, or else local workers."""
    if client is None:
        with _local_cluster(workers, scratch) as cluster:
            yield cluster
    elif isinstance(client, str):
        try:
            own = Client(client, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError):
            raise InputError(f"no Dask scheduler answers at {client}; check the address") from None
        with closing(own):
            yield Cluster(own)
    else:
        yield Cluster(client)


def _next_finished(cluster: Cluster, finished: "SimpleQueue[Future]") -> Future:
    idle_s = 0
    while True:
        with suppress(Empty):
            return finished.get(timeout=1)
        idle_s = 0 if cluster.client.nthreads() else idle_s + 1
        if cluster.revive:
            cluster.revive()
            if idle_s > _LOCAL_START_S:
                raise RunError("the workers cannot start; the lines above may say why")
        elif idle_s == 10:
            say("Waiting for workers to join the cluster.")


def _results(cluster: Cluster, calls: Iterable[tuple]) -> Iterator[Any]:
    """Results in order of completion. Few tasks exist at a time, so the driver's memory stays flat."""
    client, waiting, running, finished = cluster.client, iter(calls), set[Future](), SimpleQueue[Future]()
    try:
        for turn in itertools.count():
            if turn % 64 == 0:  # workers come and go
                window = 64 + 3 * sum(client.nthreads().values())
            for call in itertools.islice(waiting, max(0, window - len(running))):
                running.add(future := client.submit(*call, pure=False))
                future.add_done_callback(finished.put)
            if not running:
                return
            running.remove(future := _next_finished(cluster, finished))
            yield future.result()
    except KilledWorker:
        raise RunError("workers died again and again, most likely for lack of memory; use fewer --workers") from None
    except CancelledError:
        raise RunError("the cluster went away; finished shards are kept, so run the same command again") from None
    finally:
        if running and not cluster.revive:
            with suppress(Exception):
                client.cancel(list(running))


def _same(job: Job) -> Job:
    return job


def write_shards(cluster: Cluster, job: Job, numbers: list[int], quiet: bool) -> None:
    preparations = job.probe.preparations(job.scratch)
    with Progress("Preparing", len(preparations), "files", quiet=quiet) as progress:
        for _ in _results(cluster, ((prepare,) for prepare in preparations)):
            progress.advance(1)
    # A task's result, unlike scattered data, is made again if the worker that holds it dies.
    shared = cluster.client.submit(partial(_same, job), pure=False)
    with Progress("Generating", job.manifest.rows_in(numbers), quiet=quiet) as progress:
        for written in _results(cluster, ((Job.write, shared, number) for number in numbers)):
            progress.advance(written)
