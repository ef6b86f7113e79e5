import errno
import itertools
import os
import resource
import shutil
import signal
import subprocess
import threading
from collections import namedtuple
from dataclasses import replace

import psutil
import pytest
from distributed import Client

import fastsim
from fastsim.files import claimed
from fastsim.recipes import designs
from fastsim.run import folder, job, machine, workers
from fastsim.store import manifest
from tests.helpers import ON_LOOPBACK, command, flip_byte, make, run, same_rows, toy_gas, wait_for, write_skewers

SMALL = {"settings": {"channels": 200}, "shard_rows": 1100}


@pytest.fixture(scope="module")
def client():
    with Client(processes=False, n_workers=1, threads_per_worker=1, **ON_LOOPBACK) as client:
        yield client


@pytest.fixture
def copy(global_data, tmp_path):
    return shutil.copytree(global_data.path, tmp_path / "d")


def stamps(path):
    return {p: (p.stat().st_ino, p.stat().st_mtime_ns) for p in path.rglob("*.h5")}


def test_a_finished_dataset_is_left_alone(copy):
    before = stamps(copy)
    assert len(fastsim.generate("global", copy, 3000, settings={"channels": 200})) == 3000
    assert stamps(copy) == before


def test_only_missing_and_truncated_shards_are_written_again(copy, global_data, client):
    first, second, third = sorted(copy.glob("shards/*"))
    first.unlink()
    os.truncate(third, 5000)
    kept = stamps(copy)[second]
    assert same_rows(global_data, fastsim.generate("global", copy, 3000, client=client, **SMALL))
    assert stamps(copy)[second] == kept


def test_more_rows_extend_a_dataset(tmp_path, global_data, client):
    make("global", tmp_path, 1234, channels=200)
    before = stamps(tmp_path / "shards")
    assert same_rows(global_data, fastsim.generate("global", tmp_path, 3000, client=client, **SMALL))
    assert before.items() < stamps(tmp_path / "shards").items()


def test_an_abandoned_extension_is_unreadable_until_it_is_withdrawn(copy, global_data):
    larger = folder.continued(job.plan("global", copy, 9000, 0, None, {"channels": 200}, None))
    folder.begin(larger)
    with pytest.raises(fastsim.InputError, match="unfinished"):
        fastsim.open(copy)
    assert not fastsim.verify(copy)
    assert same_rows(global_data, fastsim.generate("global", copy, 3000, **SMALL))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "seed = 0, not 1"),
        ({"settings": {"channels": 200, "hours": 5}}, "hours = 1000.0, not 5.0"),
        ({"rows": 100}, "rows up to 3,000"),
        ({"params": {"J_z0": [10]}}, "another parameter table"),
        ({"recipe": "global-signal"}, "holds a dataset that has"),
    ],
)
def test_another_dataset_is_never_mixed_in(copy, change, cause):
    before = stamps(copy)
    with pytest.raises(fastsim.InputError, match=cause):
        fastsim.generate(**{"recipe": "global", "out": copy, "rows": 3000} | SMALL | change)
    assert stamps(copy) == before


def test_a_design_that_depends_on_the_total_is_not_extended(tmp_path):
    make("global", tmp_path, 50, design="hammersley")
    with pytest.raises(fastsim.InputError, match="hammersley design"):
        fastsim.generate("global", tmp_path, 60, settings={"design": "hammersley"})


def test_changed_gas_is_refused_and_moved_gas_is_not(tmp_path, client):
    make("forest", tmp_path / "d", 20, igm__source=write_skewers(tmp_path / "a.h5", toy_gas(20, 256)))
    moved = {"igm.source": (tmp_path / "a.h5").rename(tmp_path / "b.h5")}
    assert len(fastsim.generate("forest", tmp_path / "d", 30, settings=moved, client=client)) == 30
    write_skewers(tmp_path / "b.h5", toy_gas(20, 256, seed=1))
    with pytest.raises(fastsim.InputError, match="changed since"):
        fastsim.generate("forest", tmp_path / "d", 40, settings=moved)


def test_other_code_continues_only_if_it_gives_the_same_rows(copy, client, monkeypatch):
    old = replace(fastsim.open(copy).manifest, code_version="0.0.1+other")
    manifest.write_manifest(old, copy / "dataset.h5")
    assert len(fastsim.generate("global", copy, 3100, client=client, **SMALL)) == 3100
    monkeypatch.setattr(designs, "_DESIGNS", {"sobol": designs._uniform})
    with pytest.raises(fastsim.InputError, match=r"0\.0\.1\+other"):
        fastsim.generate("global", copy, 3200, client=client, **SMALL)
    assert len(fastsim.open(copy)) == 3100


def test_a_lost_manifest_is_rebuilt_only_by_the_command_that_made_it(copy, global_data):
    (copy / "dataset.h5").write_bytes(b"junk")
    with pytest.raises(fastsim.InputError, match="damaged"):
        fastsim.generate("global", copy, 3000, seed=1, **SMALL)
    assert same_rows(global_data, fastsim.generate("global", copy, 3000, settings={"channels": 200}))


@pytest.mark.parametrize("name", ["thesis.tex", "dataset.h5", "shards"])
def test_a_folder_that_is_not_ours_is_refused(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(fastsim.InputError):
        fastsim.generate("global", tmp_path, 10)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_second_run_is_turned_away(tmp_path):
    with claimed(tmp_path), pytest.raises(fastsim.InputError, match="another run"):
        fastsim.generate("global", tmp_path, 10)


def test_verify_names_bad_shards_and_repair_rebuilds_just_those(copy, global_data):
    first, second, third = sorted(copy.glob("shards/*"))
    first.unlink()
    flip_byte(third, 300_000)
    kept, result = stamps(copy)[second], run("fastsim", "verify", copy)
    assert result.returncode == 2
    assert [path.name in result.stdout for path in (first, second, third)] == [True, False, True]
    assert run("fastsim", "verify", copy, "--repair", "--workers", 1).returncode == 0
    assert stamps(copy)[second] == kept
    assert same_rows(global_data, fastsim.open(copy))


def test_too_little_disk_is_refused_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(10**6))
    with pytest.raises(fastsim.InputError, match=r"1\.0 MB is free"):
        fastsim.generate("global", tmp_path / "d", 1000)
    assert not list(tmp_path.iterdir())


def test_a_truncated_shard_counts_towards_the_disk_that_is_needed(copy, monkeypatch):
    os.truncate(min(copy.glob("shards/*")), 5000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(10**6))
    with pytest.raises(fastsim.InputError, match=r"1\.0 MB is free"):
        fastsim.generate("global", copy, 3000, **SMALL)


def test_a_disk_that_fills_leaves_a_resumable_dataset(tmp_path, global_data, client, monkeypatch):
    write, room = os.pwrite, [4 * 10**6]

    def write_until_full(descriptor, data, offset):
        room[0] -= len(data)
        if room[0] < 0:
            raise OSError(errno.ENOSPC, "full")
        return write(descriptor, data, offset)

    with monkeypatch.context() as patch, pytest.raises(fastsim.RunError, match="free some space"):
        patch.setattr(os, "pwrite", write_until_full)
        fastsim.generate("global", tmp_path, 3000, client=client, **SMALL)
    assert len(list(tmp_path.glob("shards/*.h5"))) == 1
    assert same_rows(global_data, fastsim.generate("global", tmp_path, 3000, client=client, **SMALL))


@pytest.mark.parametrize("blow", ["kill the driver", "kill a worker", "ctrl-c"])
def test_a_run_survives_a_blow(tmp_path, global_data, blow):
    words = ["fastsim", "generate", "global", "-n", 3000, "--set", "channels=200", "--shard-rows", 10, "-o", tmp_path]
    driver = subprocess.Popen(
        command(*words, "--workers", 2), start_new_session=True, stderr=subprocess.PIPE, text=True
    )
    wait_for(lambda: any(tmp_path.glob("shards/*.h5")))
    children = psutil.Process(driver.pid).children(recursive=True)
    sockets = [c for p in (psutil.Process(driver.pid), *children) for c in p.net_connections() if c.status == "LISTEN"]
    assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
    if blow == "ctrl-c":
        os.killpg(driver.pid, signal.SIGINT)
    else:
        (driver if blow == "kill the driver" else max(children, key=lambda p: p.memory_info().rss)).kill()
    errors = driver.communicate(timeout=120)[1]
    wait_for(lambda: all(not p.is_running() or p.status() == "zombie" for p in children))
    assert "Traceback" not in errors
    if blow != "kill a worker":
        with pytest.raises(fastsim.InputError, match="unfinished"):
            fastsim.open(tmp_path)
        assert run(*words).returncode == 0
    assert same_rows(global_data, fastsim.open(tmp_path))
    assert {path.name for path in tmp_path.rglob(".*")} == {".lock"}


def test_ctrl_c_stops_a_job_in_this_process(tmp_path, global_data, monkeypatch):
    write, calls = os.pwrite, itertools.count()

    def interrupted(*arguments):
        if next(calls) == 5:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return write(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "pwrite", interrupted)
        fastsim.generate("global", tmp_path, 3000, **SMALL)
    assert not list(tmp_path.rglob("*.partial"))
    assert same_rows(global_data, fastsim.generate("global", tmp_path, 3000, **SMALL))


def test_a_failed_sync_in_the_background_loses_no_error(tmp_path, monkeypatch):
    def fail_off_the_writing_thread(descriptor):
        if threading.current_thread() is not threading.main_thread():
            raise OSError(errno.EIO, "")

    monkeypatch.setattr(os, "fsync", fail_off_the_writing_thread)
    with pytest.raises(OSError, match=r"Input/output error.*shards"):
        make("global", tmp_path, 1000)
    assert not list(tmp_path.glob("shards/*"))


def test_flags_do_not_stop_other_code_from_continuing(tmp_path):
    data = make("global", tmp_path, 50, rfi__flagged_fraction=0.1)
    manifest.write_manifest(replace(data.manifest, code_version="0.0.1+other"), tmp_path / "dataset.h5")
    assert len(fastsim.generate(data.recipe, tmp_path, 60)) == 60


def test_a_read_only_home_and_few_file_handles(tmp_path):
    result = run(
        *["fastsim", "generate", "global-signal", "-n", 200, "--shard-rows", 1, "--workers", 1, "-o", tmp_path],
        env={"FASTSIM_CACHE": "", "XDG_CACHE_HOME": "/dev/null/cache", "HOME": "/dev/null"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)),
    )
    assert result.returncode == 0, result.stderr
    assert "FASTSIM_CACHE" in result.stderr


def test_limits_of_cgroups_and_slurm(tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    for name, text in {
        "own": "0::/job/step",
        "job/cpu.max": "1550000 100000",
        "job/step/cpu.max": "max 100000",
    }.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "job/memory.max").write_text("1500000000")
    monkeypatch.setattr(machine, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (machine.available_cpus(), machine.available_memory_bytes()) == (16, 1.5e9)
    count, reason = workers.choose_workers(job.plan("global", tmp_path, 10**6, 0, None, None, None), 64, [*range(200)])
    assert (count, "not 64: 1.5 GB of memory" in reason) == (3, True)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1000")
    assert (machine.available_cpus(), machine.available_memory_bytes()) == (3, 1000 * 2**20)
