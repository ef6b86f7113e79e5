"""Measure how runs stand up to faults and to scale.

python -m benchmarks.faults kills | interrupts | scaling | shards | large
.ci/with-slurm python -m benchmarks.faults cancels
"""

import hashlib
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import fastsim
import learners
from tests.helpers import command, run, wait_for

RUNS = 50
JOB = ["global", "-n", 30_000, "--set", "channels=256", "--shard-rows", 200]


def digest(folder):
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.rglob("*.h5")))).hexdigest()


def generate(out, *words):
    started = time.perf_counter()
    result = run("fastsim", "generate", *words, "-o", out)
    assert result.returncode == 0, result.stderr
    return time.perf_counter() - started


def start(out, *words, **options):
    words = command("fastsim", "generate", *words, "-o", out)
    return psutil.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True, **options)


def kills(home):
    job = [*JOB, "--workers", 2]
    seconds, rng, same, struck = generate(home / "whole", *job), random.Random(0), 0, 0
    while struck < RUNS:
        driver = start(home / "broken", *job)
        time.sleep(rng.uniform(0.3, 1) * seconds)
        with suppress(psutil.NoSuchProcess, IndexError):
            workers = [child for child in driver.children() if "spawn_main" in " ".join(child.cmdline())]
            if driver.poll() is None:
                rng.choice(workers if struck % 2 else [driver]).kill()
                driver.wait(120)
                generate(home / "broken", *JOB)
                struck, same = struck + 1, same + (digest(home / "broken") == digest(home / "whole"))
        driver.wait(120)
        shutil.rmtree(home / "broken")
    print(f"{same} of {RUNS} killed runs, half by the driver and half by a worker, resumed to the same files")


def cancels(home):
    generate(home / "whole", *JOB)
    rng, same = random.Random(0), 0

    def queue():
        return subprocess.check_output(["squeue", "--noheader", "--array", "--format=%i %T"], text=True)

    for _ in range(RUNS // 2):
        out = home / "broken"
        run("fastsim", "submit", *JOB, "-o", out, "--tasks", 2)
        wait_for(lambda: queue().count("RUNNING") == 2)
        for line in queue().splitlines():
            if "RUNNING" in line and "_" in line:
                time.sleep(rng.uniform(0.1, 0.8))
                subprocess.run(["scancel", line.split()[0]], check=True)
        wait_for(lambda: not queue())
        run("fastsim", "submit", *JOB, "-o", out, "--tasks", 2)
        wait_for(lambda: not queue())
        same += digest(out) == digest(home / "whole")
        shutil.rmtree(out)
    print(f"{same} of {RUNS // 2} arrays, each with two tasks cancelled, were resubmitted to the same files")


def interrupts(home):
    for delay in 0.4, 0.8, 1.2, 2, 4:
        driver = start(home / str(delay), "global", "-n", 10**6)
        time.sleep(delay)
        family, started = [driver, *driver.children(recursive=True)], time.perf_counter()
        os.killpg(driver.pid, signal.SIGINT)
        driver.wait(60)
        wait_for(lambda family=family: all(not p.is_running() or p.status() == "zombie" for p in family))
        print(f"Ctrl-C after {delay} s: every process gone in {time.perf_counter() - started:.2f} s")


def scaling(home):
    generate(home / "boxes", "forest", "-n", 1000)
    words = "forest", "--set", "instrument=ideal", "-n", 400_000
    one, two = (generate(home / str(count), *words, "--workers", count) for count in (1, 2))
    print(f"400,000 forest rows: {one:.1f} s with one worker, {two:.1f} s with two, {one / two:.2f}x")


def watch(driver):
    """Seconds, the driver's CPU seconds, and its memory in MB at each tenth of a second."""
    started, memory, cpu = time.perf_counter(), [], 0
    with suppress(psutil.NoSuchProcess):
        while driver.poll() is None:
            memory.append(driver.memory_info().rss / 1e6)
            cpu = sum(driver.cpu_times()[:2])
            time.sleep(0.1)
    assert driver.wait() == 0
    return time.perf_counter() - started, cpu, memory


def shards(home):
    seconds, cpu, memory = watch(start(home / "d", "global-signal", "-n", 160_000, "--shard-rows", 16))
    print(f"10,000 shards: {seconds:.0f} s, {cpu / 10:.2f} ms of driver CPU each, driver peak {max(memory):.0f} MB")
    started = time.perf_counter()
    fastsim.open(home / "d")
    print(f"opened in {time.perf_counter() - started:.2f} s")


def large(home):
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
    seconds, _, memory = watch(
        start(home / "d", "global", "-n", 10**7, "--set", "arrays=spectrum", "--set", "channels=256")
    )
    marks = ", ".join(f"{memory[len(memory) * tenth // 10]:.0f}" for tenth in (2, 5, 9))
    print(f"10 million rows under 128 open files: {seconds:.0f} s; driver at 20, 50 and 90% of the run: {marks} MB")
    started = time.perf_counter()
    subprocess.run([sys.executable, "-c", "import fastsim, sys; fastsim.open(sys.argv[1])", home / "d"], check=True)
    print(f"Python started and opened it in {time.perf_counter() - started:.2f} s")
    started = time.perf_counter()
    rows = sum(len(batch["spectrum"]) for batch in learners.Loader(home / "d", ["spectrum"], split="all"))
    print(f"streamed {rows:,} shuffled rows in {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            {f.__name__: f for f in (kills, cancels, interrupts, scaling, shards, large)}[name](Path(scratch))
