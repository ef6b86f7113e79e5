"""How many workers a job gets on this machine."""

from fastsim.run.job import Job, check_count
from fastsim.run.machine import available_cpus, available_memory_bytes, raise_open_file_limit

PROCESS_BYTES = 300_000_000  # Python, Numba and Dask, while compiling
_FILES_PER_WORKER = 24  # pipes and sockets in the driver
_WORKERS_PER_CPU = 2  # a second one computes while the first waits for the disk


def worker_bytes(job: Job) -> int:
    block_bytes = job.manifest.chunk_rows * sum(array.row_bytes for array in job.probe.arrays.values())
    return PROCESS_BYTES + 4 * block_bytes + job.probe.memory_bytes


def choose_workers(job: Job, wanted: int | None, tasks: int) -> tuple[int, str]:
    """The number of workers, and a sentence that says why."""
    cpus, memory_bytes = available_cpus(), available_memory_bytes()
    files = raise_open_file_limit()
    limits = {
        "": cpus if wanted is None else check_count("the number of workers", wanted, 1, 100_000),
        f"the work comes in {tasks} part{'s' * (tasks != 1)}": tasks,
        f"only {cpus} CPU{'s are' if cpus > 1 else ' is'} available": _WORKERS_PER_CPU * cpus,
        f"only {files} files can be open (ulimit -n)": files // _FILES_PER_WORKER - 2,
        f"{memory_bytes / 1e9:.1f} GB of memory is available": (memory_bytes - PROCESS_BYTES) // worker_bytes(job),
    }
    reason = min(limits, key=limits.__getitem__)
    workers = max(1, limits[reason])
    sentence = f"Using {workers} worker{'s' * (workers > 1)} on {cpus} CPU{'s' * (cpus > 1)}"
    return workers, f"{sentence}, not {limits['']}: {reason}." if workers < limits[""] else f"{sentence}."
