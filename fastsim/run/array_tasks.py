"""Independent tasks that share a dataset's shards between them, and the step that finishes it."""

import os
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import Any

from fastsim.errors import InputError, RunError
from fastsim.files import claimed
from fastsim.progress import Progress
from fastsim.run import folder
from fastsim.run.generate import explaining_full_disk
from fastsim.run.job import stored_job
from fastsim.store.dataset import missing_shards
from fastsim.store.manifest import UNFINISHED, required_manifest


@contextmanager
def _stop_requested() -> Iterator[Event]:
    """Signals set an event instead of raising: an exception inside HDF5 would leave it in disorder."""
    stop = Event()
    handlers = {n: signal.signal(n, lambda *_: stop.set()) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)}
    try:
        yield stop
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def run_task(path: str | os.PathLike[str], task: int, tasks: int, inputs: Mapping[str, Any] | None = None) -> None:
    """Write the missing shards whose number is `task` modulo `tasks`, in this process.

    `inputs` names the user's functions again.
    """
    home = Path(path)
    if not 0 <= task < tasks:
        raise InputError(f"the task number must be from 0 to {tasks - 1}, not {task}")
    required_manifest(home)
    with claimed(home, shared=True, wait=True), explaining_full_disk(home), _stop_requested() as stop:
        if not (home / UNFINISHED).exists():
            return
        job = stored_job(home, inputs)
        missing = missing_shards(home, job.manifest)
        mine = [number for number in missing if number % tasks == task]
        preparations = job.simulator.preparations(job.scratch) if mine else []
        # Each task starts at another, so that they are built side by side.
        turn = task * len(preparations) // tasks
        for prepare in preparations[turn:] + preparations[:turn]:
            if not stop.is_set():
                prepare()
        if mine:
            job.check_same_rows(missing)
        with Progress(f"Task {task}", job.manifest.rows_in(mine)) as progress:
            for number in mine:
                if not (home / job.manifest.shard(number).name).exists():  # a second array may be running
                    progress.advance(job.write(number, stop))


def finish_tasks(path: str | os.PathLike[str]) -> None:
    """Publish the dataset if its tasks wrote every shard, and otherwise raise RunError."""
    home = Path(path)
    required_manifest(home)
    with claimed(home, wait=True), explaining_full_disk(home):
        manifest = required_manifest(home)
        if missing := missing_shards(home, manifest):
            raise RunError(
                f"{home}: {len(missing):,} of {manifest.shard_count:,} shards are missing; "
                "run the same fastsim submit again, which repeats only the tasks that failed"
            )
        if (home / UNFINISHED).exists():
            folder.finish(home, manifest)
