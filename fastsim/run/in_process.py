"""Running a job that would be over before a cluster had started."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

from fastsim.cache import unmap
from fastsim.progress import Progress
from fastsim.run.job import Job
from fastsim.store.manifest import Shard


def write_in_process(job: Job, numbers: list[int], quiet: bool) -> None:
    stop = Event()
    # Ctrl-C reaches only the main thread. It must end a compile at once, and must never strike inside HDF5.
    for prepare in job.probe.preparations(job.scratch):
        prepare()
    next(job.blocks(Shard(0, 1)))
    with (
        ThreadPoolExecutor(1) as thread,
        Progress("Generating", job.manifest.rows_in(numbers), quiet=quiet) as progress,
    ):
        try:
            for number in numbers:
                progress.advance(thread.submit(job.write, number, stop).result())
        finally:
            stop.set()
            unmap(job.scratch)
