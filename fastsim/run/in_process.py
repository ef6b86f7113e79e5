"""Running a job that has one worker, or that would be over before a cluster had started."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

from fastsim.cache import unmap
from fastsim.progress import Progress
from fastsim.run.job import Job
from fastsim.store.manifest import Shard


def write_in_process(job: Job, numbers: list[int], quiet: bool) -> None:
    stop, progress = Event(), Progress("Generating", job.manifest.rows_in(numbers), quiet=quiet)
    with ExitStack() as stack:
        stack.callback(unmap, job.scratch)
        # Ctrl-C reaches only the main thread. It must end a compile at once, and must never strike inside HDF5.
        for prepare in job.simulator.preparations(job.scratch):
            prepare()
        next(job.blocks(Shard(0, 1)))
        thread = stack.enter_context(ThreadPoolExecutor(1))
        thread.submit(int).result()  # a thread that Ctrl-C meets as it starts is never waited for, so it starts idle
        stack.callback(stop.set)
        stack.enter_context(progress)
        for number in numbers:
            progress.advance(thread.submit(job.write, number, stop).result())
