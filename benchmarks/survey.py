"""Time each feature as users call it, through the commands and from Python, at 1, 1,000 and 1,000,000 rows.

python -m benchmarks.survey FOLDER [ROWS...]

A million rows need 23 GB in FOLDER. Each cell is "command / Python", with kernels compiled and boxes built.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

import fastsim
import learners
from tests.helpers import FOREST_MHZ, command, prior_draws, run, toy_gas

FIT_ROWS = 1000  # the fewest that are fitted; a single row is given to that model
BLOCK_ROWS = 10_000
IDEAL_WORDS = ["--set", "instrument=ideal"]
RECIPES = {"global": "global", "forest": {"probe": "forest", "instrument": "ideal"}}
OBSERVED = {"global": "spectrum", "forest": "noisy_absorption"}


def seconds(call):
    started = time.perf_counter()
    call()
    elapsed = time.perf_counter() - started
    return f"{elapsed:.3g} s" if elapsed >= 0.1 else f"{1e3 * elapsed:.2g} ms"


def warm(call, rows):
    """A short call is timed the second time, when Python has imported what it needs."""
    if rows <= FIT_ROWS:
        call()
    return seconds(call)


def typed(*words):
    return seconds(lambda: subprocess.run(command(*words), check=True, capture_output=True))


def in_blocks(rows):
    return [slice(start, min(start + BLOCK_ROWS, rows)) for start in range(0, rows, BLOCK_ROWS)]


def functions(rows):
    mhz, params = np.linspace(20, 220, 1024), prior_draws(min(rows, BLOCK_ROWS))
    gas = toy_gas(min(rows, BLOCK_ROWS), 1536)
    calls = {
        "`global_signal`": lambda: fastsim.global_signal(params, mhz),
        "`global_spectrum`": lambda: fastsim.global_spectrum(params, mhz, hours=1000),
        "`forest_absorption`": lambda: fastsim.forest_absorption(
            *gas, cell_kms=19.5, redshift=6, frequency_mhz=FOREST_MHZ
        ),
    }
    for name, call in calls.items():
        yield name, "-", warm(lambda call=call: [call() is None for _ in in_blocks(rows)], rows)


def datasets(probe, rows, home):
    path, name = home / probe, OBSERVED[probe]
    by_command = typed("fastsim", "generate", probe, "-n", rows, "-o", path, *IDEAL_WORDS * (probe == "forest"))
    shutil.rmtree(path)
    yield "generate", by_command, seconds(lambda: fastsim.generate(RECIPES[probe], path, rows, quiet=True))
    data = fastsim.open(path)
    yield "verify", typed("fastsim", "verify", path), warm(lambda: fastsim.verify(path, quiet=True), rows)
    yield "read in order", "-", warm(lambda: [len(data[name][block]) for block in in_blocks(rows)], rows)
    figure = home / "figure.png"
    yield "plot", typed("fastsim", "plot", path, "-o", figure), warm(lambda: fastsim.plot(data, figure), rows)


def predict(model, observations):
    """About one good observation in a million is refused. Its block is then answered without it."""
    try:
        model.predict(observations)
    except learners.RefusedError as error:
        print(error, flush=True)
        predict(model, np.delete(observations, error.observation, axis=0))


def models(probe, rows, home):
    path, out = home / probe, home / f"{probe}-model"
    if rows >= FIT_ROWS:
        by_command = typed("learners", "fit", path, "-o", out)
        again = seconds(lambda: learners.fit(path, out, overwrite=True, quiet=True)) if rows == FIT_ROWS else "-"
        yield "fit", by_command, again
        yield "evaluate", typed("learners", "evaluate", out), warm(lambda: learners.evaluate(out), rows)
    else:
        learners.fit(fastsim.generate(RECIPES[probe], home / f"{probe}-more", FIT_ROWS, quiet=True), out, quiet=True)
    model, stored = learners.load(out), fastsim.open(path)[OBSERVED[probe]]
    shape = (-1, *(min(rows, 10),) * (probe == "forest"), stored.shape[1])
    by_command = "-"
    if rows <= (FIT_ROWS if probe == "global" else 1):  # the command takes one forest observation
        np.save(home / "sky.npy", stored[:])
        by_command = typed("learners", "predict", out, home / "sky.npy", "--figure", home / "figure.png")
    by_python = warm(lambda: [predict(model, stored[block].reshape(shape)) for block in in_blocks(rows)], rows)
    yield "predict", by_command, by_python


def first_runs(home):
    """With no kernel compiled. The small boxes leave out the time to build the real ones."""
    small = [word for key in ("cells=16", "boxes=1", "test_boxes=1") for word in ("--set", f"igm.{key}")]
    for probe, words in ("global", []), ("forest", small + IDEAL_WORDS):
        words = ["fastsim", "generate", probe, "-n", 1, "-o", home / f"first-{probe}", *words]
        cache = {"FASTSIM_CACHE": home / f"cache-{probe}"}
        print(f"first run of {probe}: {seconds(lambda w=words, c=cache: run(*w, env=c).check_returncode())}")


def main(folder, *sizes):
    sizes, table = [int(size) for size in sizes] or [1, 1000, 10**6], defaultdict(dict)
    for rows in 0, *sizes:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            home = Path(scratch)
            if not rows:
                first_runs(home)
                for probe in OBSERVED:
                    fastsim.generate(probe, home / probe, 1, quiet=True)
                continue
            cells = list(functions(rows))
            for probe in OBSERVED:
                found = [*datasets(probe, rows, home), *models(probe, rows, home)]
                cells += [(f"{probe}: {name}", *times) for name, *times in found]
                shutil.rmtree(home / probe)
                print(f"{rows:,} rows of {probe}: {found}", file=sys.stderr, flush=True)
            for name, *times in cells:
                table[name][rows] = " / ".join(times)
    print("| rows | " + " | ".join(f"{rows:,}" for rows in sizes) + " |\n" + "|---" * (1 + len(sizes)) + "|")
    for name in [name for name, *_ in cells]:
        print(f"| {name} | " + " | ".join(table[name].get(rows, "") for rows in sizes) + " |")


if __name__ == "__main__":
    main(*sys.argv[1:])
