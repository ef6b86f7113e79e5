"""The CPUs and memory that this process may really use."""

import math
import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUP_ROOT, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _cgroup_numbers(*names: str) -> Iterator[list[int]]:
    """The positive numbers in these files, for each cgroup from this process's up to the root that sets them."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controllers, group = line.split(":", 2)
        for folder in (Path(group), *Path(group).parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                home = _CGROUP_ROOT / controllers / folder.relative_to("/")
                numbers = [int(word) for name in names for word in (home / name).read_text().split()]
                if min(numbers) > 0:
                    yield numbers


def _slurm_number(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdigit() else 0


def available_cpus() -> int:
    """The least of the affinity mask, the cgroup quota and the SLURM allocation."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    quotas = [*_cgroup_numbers("cpu.max"), *_cgroup_numbers("cpu.cfs_quota_us", "cpu.cfs_period_us")]
    limits += [math.ceil(quota / period) for quota, period in quotas]
    limits.append(_slurm_number("SLURM_CPUS_PER_TASK") or _slurm_number("SLURM_CPUS_ON_NODE"))
    return min(limit for limit in limits if limit > 0)


def available_memory_bytes() -> int:
    """The least of the free memory, the cgroup limit and the SLURM allocation."""
    import psutil

    limits = [psutil.virtual_memory().available, resource.getrlimit(resource.RLIMIT_RSS)[0]]
    limits += [number for name in ("memory.max", "memory.limit_in_bytes") for (number,) in _cgroup_numbers(name)]
    limits.append(_slurm_number("SLURM_MEM_PER_NODE") * 2**20)
    limits.append(_slurm_number("SLURM_MEM_PER_CPU") * _slurm_number("SLURM_CPUS_ON_NODE") * 2**20)
    return min(limit for limit in limits if limit > 0)


def raise_open_file_limit() -> int:
    """The usual soft limit of 1024 is too low for 64 workers. Returns the limit in force."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 10_240)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return max(soft, wanted)
