"""A dataset as a SLURM job array, with a dependent job that finishes it."""

import itertools
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastsim.errors import InputError, RunError, check_count
from fastsim.files import claimed
from fastsim.probes.loading import RecipeSource
from fastsim.recipes.functions import is_function_name, is_stand_in
from fastsim.run import folder
from fastsim.run.generate import explaining_full_disk
from fastsim.run.job import Job, plan
from fastsim.run.parameter_table import TableSource
from fastsim.run.workers import worker_bytes

LOGS = "logs"
_MOST_TASKS = 1000  # SLURM's default MaxArraySize
_WARNING_S = 30
_MEMORY_OPTION = re.compile(r"--mem(-per-[cg]pu)?(=|$)")

_TASK_SCRIPT = """\
#!/bin/bash
#SBATCH --job-name=fastsim
#SBATCH --array={array}
#SBATCH --cpus-per-task=1
{memory}#SBATCH --time=60
#SBATCH --signal=B:USR1@{warning_s}
#SBATCH --requeue
#SBATCH --open-mode=append

export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
{command} --task "$SLURM_ARRAY_TASK_ID" --tasks {tasks} &
task=$!
# Before the time limit: stop, and return to the queue with the finished shards kept.
trap 'kill -USR1 $task; wait $task || scontrol requeue "${{SLURM_ARRAY_JOB_ID}}_$SLURM_ARRAY_TASK_ID"; exit' USR1
wait $task
"""

_FINISH_SCRIPT = """\
#!/bin/bash
#SBATCH --job-name=fastsim-finish
#SBATCH --cpus-per-task=1
{memory}#SBATCH --time=60

exec {command}
"""


@dataclass(frozen=True)
class Submission:
    """What `submit` queued: the numbers of its `tasks`, the two batch scripts, and the two jobs' numbers.

    A job's number is empty for a dry run, and where there is nothing for that job to do.
    """

    tasks: list[int]
    task_script: str = field(repr=False)
    finish_script: str = field(repr=False)
    array_job: str = ""
    finish_job: str = ""


def _ranges(numbers: list[int]) -> str:
    runs = ([number for _, number in run] for _, run in itertools.groupby(enumerate(numbers), lambda p: p[1] - p[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _scripts(job: Job, missing: list[int], tasks: int, options: Sequence[str]) -> Submission:
    def memory(size: str) -> str:
        # sbatch refuses two ways of asking for memory, even if one is in the script.
        return "" if any(map(_MEMORY_OPTION.match, options)) else f"#SBATCH --mem={size}\n"

    def command(step: str, *others: str) -> str:
        # -P keeps a folder named fastsim in the working directory from hiding the package.
        return shlex.join([sys.executable, "-P", "-m", "fastsim21_cli.fastsim_command", step, str(job.folder), *others])

    # A task runs a function because this script names it, never because the dataset does.
    inputs = job.manifest.recipe.own_inputs()
    functions = [f"--set={key}={name}" for key, name in inputs.items() if is_function_name(name)]
    todo = sorted({number % tasks for number in missing})
    task_script = _TASK_SCRIPT.format(
        array=_ranges(todo),
        memory=memory(f"{-(-worker_bytes(job) // 2**20) + 200}M"),
        warning_s=_WARNING_S,
        command=command("task", *functions),
        tasks=tasks,
    )
    return Submission(
        todo, task_script if todo else "", _FINISH_SCRIPT.format(memory=memory("1G"), command=command("finish"))
    )


def _sbatch(script: str, options: Sequence[str]) -> str:
    done = subprocess.run(["sbatch", "--parsable", *options], input=script, text=True, capture_output=True)
    if done.returncode:
        reason = " ".join(done.stderr.split())
        raise InputError(f"SLURM refused the job ({reason}); correct the options and submit again")
    return done.stdout.strip().partition(";")[0]


def submit(
    recipe: RecipeSource,
    out: str | os.PathLike[str],
    rows: int | None = None,
    *,
    seed: int = 0,
    params: TableSource | None = None,
    settings: Mapping[str, Any] | None = None,
    shard_rows: int | None = None,
    tasks: int = 64,
    sbatch_options: Sequence[str] = (),
    dry_run: bool = False,
) -> Submission:
    """Queue what `generate` would do on SLURM, as an array of one-core tasks and a job that finishes the dataset.

    The same call again queues only the tasks that failed.

    Parameters
    ----------
    recipe, out, rows, seed, params, settings, shard_rows
        As for `generate`. Your own functions and gas must be files.
    tasks : int
        At most this many.
    sbatch_options : sequence of str
        These go to sbatch as they are, as in ``["--partition=short"]``.
    dry_run : bool
        Only make the scripts.

    Returns
    -------
    Submission

    Examples
    --------
    >>> queued = fastsim.submit("global", "data/large", 1_000_000, tasks=8, dry_run=True)
    >>> "#SBATCH --array=0-7" in queued.task_script
    True
    """
    tasks = check_count("the number of tasks", tasks, 1, _MOST_TASKS)
    wanted = plan(recipe, Path(out), rows, seed, params, settings, shard_rows)
    if unsaved := [key for key, name in wanted.manifest.recipe.own_inputs().items() if is_stand_in(name)]:
        raise InputError(
            f"{unsaved[0]} is an object of this Python, which SLURM's tasks cannot reach; give it as a file"
        )
    job = folder.continued(wanted)
    if "\\" in str(job.folder):
        raise InputError(f"{out}: SLURM cannot write logs to a path with a backslash; choose another folder")
    missing = folder.unsound_shards(job)
    if not missing and folder.is_published(job):
        return Submission([], "", "")
    if dry_run:
        return _scripts(job, missing, tasks, sbatch_options)
    if not shutil.which("sbatch"):
        raise RunError("sbatch was not found; run this on a SLURM login node, or use fastsim generate")
    folder.check_disk(job, missing)
    with claimed(job.folder), explaining_full_disk(job.folder):
        job = folder.continued(wanted)
        missing = folder.unsound_shards(job)
        if job.manifest.code_digest:
            job.check_same_rows(missing)
        folder.begin(job, missing)
        (job.folder / LOGS).mkdir(exist_ok=True)
    queued, logs = _scripts(job, missing, tasks, sbatch_options), str(job.folder / LOGS).replace("%", "%%")
    array_job = _sbatch(queued.task_script, [f"--output={logs}/%A_%a.log", *sbatch_options]) if queued.tasks else ""
    # After any outcome, so that a failed task ends in a message, not in a job that waits for ever.
    after = [f"--dependency=afterany:{array_job}"] if array_job else []
    try:
        finish_job = _sbatch(queued.finish_script, [f"--output={logs}/%j_finish.log", *sbatch_options, *after])
    except InputError as refusal:
        if not array_job:
            raise
        is_cancelled = shutil.which("scancel") and not subprocess.run(["scancel", array_job]).returncode
        fate = "was cancelled, since nothing would finish its work" if is_cancelled else "is still queued"
        raise InputError(f"the finishing job: {refusal}. The array, job {array_job}, {fate}") from None
    return Submission(queued.tasks, queued.task_script, queued.finish_script, array_job, finish_job)
