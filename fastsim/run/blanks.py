"""Whether a chunk of nothing but zeros is data or a hole.

Zeros have a Fletcher-32 checksum of zero, so a hole that an interrupted copy leaves passes that check. But a row is a
function of its number, so what the chunk should hold can be worked out.
"""

import tempfile
from functools import lru_cache
from pathlib import Path

import numpy as np

from fastsim.errors import InputError
from fastsim.run.job import Job, stored_job
from fastsim.store.dataset import Dataset


@lru_cache(maxsize=4)
def _job(folder: Path, identity: str, rows: int) -> Job:
    return stored_job(folder)


def should_be_zero(data: Dataset, name: str, start: int, stop: int) -> bool:
    """Whether rows `start` to `stop` of the array are all zero by right. False if that cannot be told."""
    manifest = data.manifest
    if name not in ("params", "held_out") and data.recipe.is_surely_zero(name, data["params"][start:stop]):
        return True
    try:
        job = _job(data.path, manifest.identity, manifest.rows)
    except InputError:
        return False
    if name == "held_out" and (lines := job.distinct_lines) is not None and lines.max() + 1 < len(lines):
        return True  # stored datasets split a table that repeats its lines in either of two ways
    if name in ("params", "held_out"):
        return not getattr(job.rows(start, stop), name).any()
    with tempfile.TemporaryDirectory() as scratch:
        return not job.computed(name, np.array([start]), stop - start, Path(scratch)).any()
