"""Tests marked needs_slurm run under .ci/with-slurm, never on a cluster that happens to be there."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest
from distributed import Client

import fastsim
import learners
from tests.helpers import ROOT, run, same_rows, wait_for

needs_slurm = pytest.mark.skipif(not os.environ.get("FASTSIM_TEST_SLURM"), reason="no test SLURM is running")
SMALL = ["global", "-n", "3000", "--set", "channels=200"]
AWKWARD = 'it\'s "a" $(touch ran) 100%j; x'


@pytest.fixture
def shell(tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    return lambda *words: subprocess.check_output(
        list(map(str, words)), text=True, cwd=tmp_path, env=environment
    ).strip()


def wait_until_over(shell, job):
    wait_for(lambda: not shell("squeue", "--noheader", "--jobs", job))


def test_a_dry_run_prints_scripts_in_which_paths_stay_text(tmp_path):
    result = run("fastsim", "submit", *SMALL, "--shard-rows", 500, "-o", AWKWARD, "--dry-run", cwd=tmp_path)
    assert "#SBATCH --array=0-5" in result.stdout
    line = next(line for line in result.stdout.splitlines() if "--task " in line)
    assert shlex.split(line)[5] == str(tmp_path / AWKWARD)
    assert not list(tmp_path.iterdir())


@needs_slurm
def test_a_users_function_runs_in_an_array(tmp_path, shell):
    (path := tmp_path / f"{AWKWARD}.py").write_text("def slope(params, mhz):\n    return params['k'][:, None] / mhz\n")
    options = {"settings": {"signal": f"{path}:slope", "priors.k": [1, 2], "channels": 32}, "shard_rows": 4096}
    wait_until_over(shell, fastsim.submit("global", tmp_path / "a", 8192, tasks=2, **options).finish_job)
    assert same_rows(fastsim.open(tmp_path / "a"), fastsim.generate("global", tmp_path / "b", 8192, **options))
    with pytest.raises(fastsim.InputError, match="give it as a file"):
        fastsim.submit(
            "global", tmp_path / "c", 10, settings=options["settings"] | {"signal": lambda p, f: p["k"][:, None] / f}
        )


@needs_slurm
def test_an_array_with_a_cancelled_task_is_finished_by_resubmitting_it(tmp_path, shell, global_data):
    out = tmp_path / AWKWARD
    options = {"settings": {"channels": 200}, "shard_rows": 400, "tasks": 3}
    first = fastsim.submit("global", out, 3000, sbatch_options=["--hold"], **options)
    shell("scancel", f"{first.array_job}_1")
    shell("scontrol", "release", f"{first.array_job}_0,{first.array_job}_2,{first.finish_job}")
    wait_until_over(shell, first.finish_job)
    assert "3 of 8 shards are missing" in next(out.glob("logs/*finish.log")).read_text()
    with pytest.raises(fastsim.InputError, match="unfinished"):
        fastsim.open(out)
    second = fastsim.submit("global", out, 3000, **options)
    assert second.tasks == [1]
    wait_until_over(shell, second.finish_job)
    assert same_rows(global_data, fastsim.open(out))
    assert not fastsim.submit("global", out, 3000, **options).finish_job


@needs_slurm
def test_a_jobqueue_cluster_writes_the_same_rows(tmp_path, global_data):
    from dask_jobqueue import SLURMCluster

    loopback = {"interface": "lo", "scheduler_options": {"dashboard_address": "127.0.0.1:0"}}
    loopback["worker_extra_args"] = ["--dashboard-address", "127.0.0.1:0"]
    with SLURMCluster(n_workers=2, cores=1, memory="1GB", log_directory=tmp_path / "logs", **loopback) as cluster:
        result = run("fastsim", "generate", *SMALL, "-o", tmp_path / "a", "--scheduler", cluster.scheduler_address)
        assert result.returncode == 0, result.stderr
        with Client(cluster) as client:
            data = fastsim.generate("global", tmp_path / "b", 3000, settings={"channels": 200}, client=client)
    assert same_rows(global_data, fastsim.open(tmp_path / "a"))
    assert same_rows(global_data, data)


@needs_slurm
@pytest.mark.parametrize("script", ["node", "array"])
def test_a_warned_job_stops_and_continues_when_requeued(tmp_path, shell, global_data, script):
    out, words = tmp_path / "d", [*SMALL, "--shard-rows", 3, "-o", "d"]
    if script == "node":
        last = job = shell("sbatch", "--parsable", "-c", 1, "--mem=1G", ROOT / "slurm/node.sbatch", *words)
    else:
        last = shell(ROOT / "slurm/array.sh", *words, "--tasks", 1)
        job = shell("squeue", "--noheader", "--jobs", last, "--format=%E").partition(":")[2].partition("_")[0]
    wait_for(lambda: any(out.glob("shards/*.h5")))
    shell("scancel", "--batch", "--signal=USR1", job)
    wait_for(lambda: "PENDING" in shell("squeue", "--noheader", "--jobs", job, "--format=%T"))
    assert not (out / "dataset.h5").exists()
    time.sleep(4)  # SLURM loses a job that restarts within the second of its requeue; left alone, it waits 120 s
    shell("scontrol", "update", f"jobid={job}", "StartTime=now")
    wait_until_over(shell, last)
    assert same_rows(global_data, fastsim.open(out))


@needs_slurm
def test_the_chain_ends_in_a_model(tmp_path, shell):
    fit = shell("env", "FIT_OPTIONS=-c 1 --mem=2G", ROOT / "slurm/chain.sh", "my data", "my model", "global", "-n", 400)
    wait_until_over(shell, fit)
    assert learners.load(tmp_path / "my model").card["data"]["rows"] == 400
