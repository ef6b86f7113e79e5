"""Damaged and full caches, locks, refusing schedulers, and runs that fail before their first shard."""

import errno
import fcntl
import os
import resource
import subprocess
import threading
from pathlib import Path

import pytest

import fastsim
from fastsim import cache
from fastsim.files import LOCK, claimed
from fastsim.run import job
from tests.helpers import SMALL_IGM, command, run

# The quickest kernel to compile.
CHECKSUM = "import numpy; from fastsim.kernels.checksum import fletcher32; print(fletcher32(numpy.ones(6, 'u1')))"
SIX_ONES = f"{0x0606_0303}\n"


def checksum_in_a_new_process(cache_folder, **options):
    environment = {"FASTSIM_CACHE": cache_folder} | options.pop("env", {})
    result = run("python", "-c", CHECKSUM, env=environment, **options)
    assert (result.returncode, result.stdout) == (0, SIX_ONES), result.stderr
    return result.stderr


def test_a_damaged_kernel_is_compiled_again(tmp_path):
    checksum_in_a_new_process(tmp_path)
    (index,), (code,) = tmp_path.rglob("*.nbi"), tmp_path.rglob("*.nbc")
    data = code.read_bytes()
    for path, damaged in (code, data[:500] + bytes(2000) + data[2500:]), (index, index.read_bytes()[:100]):
        path.write_bytes(damaged)
        assert "Compiling" in checksum_in_a_new_process(tmp_path)
    assert not checksum_in_a_new_process(tmp_path)


def test_each_type_of_cpu_has_its_own_kernels_and_a_full_cache_stops_nothing(tmp_path):
    def full_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    assert "cannot be kept" in checksum_in_a_new_process(tmp_path, preexec_fn=full_disk)
    checksum_in_a_new_process(tmp_path, env={"NUMBA_CPU_NAME": "generic"})
    assert len(list(tmp_path.glob("kernels/*"))) == 2


def test_a_full_cache_disk_is_not_blamed_on_the_datasets(tmp_path, monkeypatch):
    def fsync(descriptor):
        if "boxes" in str(Path(f"/proc/self/fd/{descriptor}").readlink()):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setenv("FASTSIM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache.os, "fsync", fsync)
    settings = {key.replace("__", "."): value for key, value in SMALL_IGM.items()}
    with pytest.raises(fastsim.RunError, match=r"cache/boxes/.*FASTSIM_CACHE"):
        fastsim.generate("forest", tmp_path / "d", 20, seed=913, settings=settings)


def test_a_claim_is_a_record_lock_which_gpfs_shares_between_nodes(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)  # as from another node
    attempt = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    refusals = []

    def claim_again():
        with pytest.raises(fastsim.InputError, match="another run") as refusal, claimed(tmp_path):
            pass
        refusals.append(refusal)

    with claimed(tmp_path, shared=True), claimed(tmp_path, shared=True):
        (thread := threading.Thread(target=claim_again)).start()
        thread.join()
        assert refusals
        assert "BlockingIOError" in run("python", "-c", attempt, tmp_path / LOCK).stderr
    assert not run("python", "-c", attempt, tmp_path / LOCK).returncode


@pytest.mark.parametrize("options", [["--mem-per-cpu", "2G"], ["--sbatch=--mem-per-cpu=2G"], ["--mem", "2G"]])
def test_memory_is_asked_for_in_one_way_only(tmp_path, options):
    result = run("fastsim", "submit", "global", "--dry-run", *options, cwd=tmp_path)
    assert "=2G" in result.stderr
    assert "#SBATCH --mem" not in result.stdout + result.stderr
    assert (
        "#SBATCH --mem="
        in fastsim.submit("global", tmp_path, dry_run=True, sbatch_options=["--mem-bind=v"]).task_script
    )


def test_an_array_whose_finishing_job_is_refused_is_cancelled_and_named(tmp_path, monkeypatch):
    scripts = {
        "sbatch": 'case "$*" in *dependency*) echo QOSMaxSubmitJobPerUserLimit >&2; exit 1;; esac; echo 4711',
        "scancel": 'echo "$1" > "$0.log"',
    }
    for name, line in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(fastsim.InputError, match=r"QOSMax.*job 4711, was cancelled"):
        fastsim.submit("global", tmp_path / "d", 100)
    assert (tmp_path / "scancel.log").read_text() == "4711\n"


def test_a_run_that_fails_at_once_does_not_refuse_the_corrected_command(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(job, "write_shard", lambda *_: 1 / 0)
        fastsim.generate("global", tmp_path, 10, settings={"channels": 16})
    assert len(fastsim.generate("global", tmp_path, 10, settings={"channels": 32})) == 10


@pytest.mark.parametrize(
    ("recipe", "settings", "cause"),
    [
        ("forest", {"channels": 16, "channel_khz": 0.5}, "span too little"),
        ("forest", {"hours": 1e-300}, "noise would be.*hours"),
        ("forest", {"sources": [{"flux_density_mjy": 1e-30}]}, "noise would be"),
        ("global", {"hours": 1e-300}, "noise would be.*hours"),
    ],
)
def test_settings_that_give_no_finite_rows_are_refused(tmp_path, recipe, settings, cause):
    with pytest.raises(fastsim.InputError, match=cause):
        fastsim.generate(recipe, tmp_path / "d", 10, settings=settings)
    assert not list(tmp_path.iterdir())


def test_closed_output(tmp_path):
    words = command("fastsim", "generate", "global", "-n", 10, "-o", tmp_path / "d")
    assert subprocess.run(["sh", "-c", '"$@" >&- 2>&-', "sh", *words]).returncode == 0
    assert fastsim.verify(tmp_path / "d", quiet=True)
