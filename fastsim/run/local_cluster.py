"""Starting and stopping a Dask cluster on this machine."""

import logging
import os
import signal
import sys
import types
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import active_children, resource_tracker
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Nanny, Scheduler, Security, SpecCluster, Worker
from distributed.core import Status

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


class _WithoutHttp:
    """Dask has no setting that keeps a scheduler or a worker from opening a port for web pages."""

    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        pass


class _Scheduler(_WithoutHttp, Scheduler):
    pass


class _Worker(_WithoutHttp, Worker):
    pass


def _new_cluster(scratch: Path) -> SpecCluster:
    """With no workers yet. Any user of this machine can reach its ports, so each asks for a key that only we hold."""
    security = Security.temporary()
    shared = {"host": _LOOPBACK, "protocol": "tls://", "security": security, "dashboard": False}
    worker = {
        "worker_class": _Worker,
        "nthreads": 1,
        "memory_limit": 0,  # the worker count already fits the memory, and mapped boxes would count twice
        "local_directory": str(scratch),
        "silence_logs": logging.CRITICAL,
    }
    return SpecCluster(
        scheduler={"cls": _Scheduler, "options": shared | {"port": 0}},
        worker={"cls": Nanny, "options": shared | worker},
        security=security,
        silence_logs=logging.CRITICAL,
    )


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


async def _replace_dead_workers(cluster: SpecCluster, workers: int) -> None:
    """A nanny restarts a worker that dies at work, but not one that dies while it starts."""
    dead = [name for name, nanny in cluster.workers.items() if nanny.status in (Status.failed, Status.closed)]
    for name in dead:
        del cluster.workers[name], cluster.worker_spec[name]
    if len(cluster.workers) < workers:
        cluster.scale(workers)


async def _kill_workers(cluster: SpecCluster, others: set) -> None:
    for nanny in cluster.workers.values():
        nanny.status = Status.closing_gracefully  # or it would start a new worker
    for process in set(active_children()) - others:
        process.kill()


@contextmanager
def local_cluster(workers: int, scratch: Path) -> Iterator[tuple[Client, Callable[[], None]]]:
    """A client of one-thread workers on loopback, which end with the context, and a call to replace dead ones."""
    resource_tracker.ensure_running()  # starting it later would undo the signal mask
    others = set(active_children())
    with _isolated(), dask.config.set(temporary_directory=str(scratch)), ExitStack() as stack:
        # Workers inherit the mask through the cluster's thread, so Ctrl-C reaches the driver alone.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            cluster = _new_cluster(scratch)
            client = Client(cluster, set_as_default=False)
            stack.callback(_stop, cluster, client, others)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        cluster.scale(workers)
        yield client, lambda: cluster.sync(_replace_dead_workers, cluster, workers)


def _stop(cluster: SpecCluster, client: Client, others: set) -> None:
    # Workers hold nothing worth a graceful exit, and one would wait for the shard in hand.
    with suppress(Exception):
        cluster.sync(_kill_workers, cluster, others, callback_timeout=0.5)
    with suppress(Exception):
        client.close(timeout=0.5)
    with suppress(Exception):
        cluster.close(timeout=0.5)
    for process in set(active_children()) - others:
        process.kill()
