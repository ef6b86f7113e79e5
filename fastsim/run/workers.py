"""How many workers a job gets on this machine."""

from fastsim.errors import InputError, check_count
from fastsim.run.job import Job
from fastsim.run.machine import available_cpus, available_memory_bytes, raise_open_file_limit

PROCESS_BYTES = 300_000_000  # Python, Numba and Dask, while compiling
START_UP_S = 2.0  # of a local cluster
_SHARD_OVERHEAD_S = 3e-3
_FILES_PER_WORKER = 24  # pipes and sockets in the driver
_WORKERS_PER_CPU = 2  # a second one computes while the first waits for the disk


def worker_bytes(job: Job) -> int:
    block_bytes = job.fill_rows * sum(array.row_bytes for array in job.simulator.arrays.values())
    return PROCESS_BYTES + 4 * block_bytes + job.simulator.memory_bytes


def core_seconds(job: Job, numbers: list[int]) -> float:
    """About how long one core takes over these shards, with what they need first."""
    preparing_s = len(job.simulator.preparations(job.scratch)) * job.simulator.preparation_seconds
    return preparing_s + job.manifest.rows_in(numbers) * job.simulator.row_seconds + len(numbers) * _SHARD_OVERHEAD_S


def check_workers(wanted: int | None, client: object = None) -> None:
    if wanted is not None and client is not None:
        raise InputError("give a number of workers or a cluster, not both")
    if wanted is not None:
        check_count("the number of workers", wanted, 1, 100_000)


def choose_workers(job: Job, wanted: int | None, numbers: list[int]) -> tuple[int, str]:
    """The number of workers for these shards, and a sentence that says why. One is this process itself."""
    tasks = max(len(numbers), len(job.simulator.preparations(job.scratch)))
    if min(wanted or 1, tasks) <= 1 and core_seconds(job, numbers) < START_UP_S:
        return 1, "Using this process alone, since workers would take longer to start."
    cpus, memory_bytes, files = available_cpus(), available_memory_bytes(), raise_open_file_limit()
    limits = {
        "": wanted or cpus,
        f"the work comes in {tasks} part{'s' * (tasks != 1)}": tasks,
        f"only {cpus} CPU{'s are' if cpus > 1 else ' is'} available": _WORKERS_PER_CPU * cpus,
        f"only {files} files can be open (ulimit -n)": files // _FILES_PER_WORKER - 2,
        f"{memory_bytes / 1e9:.1f} GB of memory is available": (memory_bytes - PROCESS_BYTES) // worker_bytes(job),
    }
    reason = min(limits, key=limits.__getitem__)
    workers = max(1, limits[reason])
    sentence = f"Using {workers} worker{'s' * (workers > 1)} on {cpus} CPU{'s' * (cpus > 1)}"
    return workers, f"{sentence}, not {limits['']}: {reason}." if workers < limits[""] else f"{sentence}."
