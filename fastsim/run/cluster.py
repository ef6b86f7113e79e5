"""Running a job's shards on a Dask cluster, ours or the user's."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client, Future, KilledWorker

from fastsim.errors import InputError, RunError
from fastsim.progress import Progress, say
from fastsim.run.job import Job
from fastsim.run.local_cluster import local_cluster

_CONNECT_S = 10
_LOCAL_START_S = 300  # many workers import slowly from a network disk


@dataclass(frozen=True)
class Cluster:
    client: Client
    revive: Callable[[], None] | None = None  # for a cluster of our own


@contextmanager
def connected(client: Client | str | None, workers: int, scratch: Path) -> Iterator[Cluster]:
    """The user's client, a client of the scheduler at the user's address, or else local workers."""
    if client is None:
        with local_cluster(workers, scratch) as (local, revive):
            yield Cluster(local, revive)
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
    preparations = job.simulator.preparations(job.scratch)
    with Progress("Preparing", len(preparations), "files", quiet=quiet) as progress:
        for _ in _results(cluster, ((prepare,) for prepare in preparations)):
            progress.advance(1)
    # A task's result, unlike scattered data, is made again if the worker that holds it dies.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # a user's arrays, which are sent just once
        shared = cluster.client.submit(partial(_same, job), pure=False)
    with Progress("Generating", job.manifest.rows_in(numbers), quiet=quiet) as progress:
        for written in _results(cluster, ((Job.write, shared, number) for number in numbers)):
            progress.advance(written)
