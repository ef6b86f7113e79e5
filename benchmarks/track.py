"""Save a run of the benchmarks, or compare a new run with a saved one.

python -m benchmarks.track save FILE [PYTEST OPTIONS]
python -m benchmarks.track compare FILE [PYTEST OPTIONS]

What is compared is each benchmark's speed over that of its baseline in the same run. A fall of more than 20% fails.
One disturbed run must not decide, so `save` keeps the lower ratio of two, and `compare` measures a fall again.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

ALLOWED_SLOWDOWN = 1.2


def measure(options, tests=("benchmarks",)):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "run.json")
        words = [
            sys.executable,
            "-m",
            "pytest",
            *tests,
            "-q",
            "--benchmark-quiet",
            f"--benchmark-json={report}",
            *options,
        ]
        if status := subprocess.call(words, cwd=Path(__file__).parents[1]):
            sys.exit(status)
        return {
            each["fullname"]: each["extra_info"]["speedup"] for each in json.loads(report.read_text())["benchmarks"]
        }


def regressions(saved, now):
    return {name: saved[name] / now[name] for name in now if saved.get(name, 0) > ALLOWED_SLOWDOWN * now[name]}


def main(action, path, *options):
    if action == "save":
        first, second = measure(options), measure(options)
        Path(path).write_text(json.dumps({name: min(first[name], second[name]) for name in first}, indent=1))
        return 0
    saved, now = json.loads(Path(path).read_text()), measure(options)
    if slower := regressions(saved, now):
        slower = regressions(saved, measure(options, slower))
    for name, factor in slower.items():
        print(f"{name} takes {factor - 1:.0%} longer, relative to its baseline")
    print(f"{len(slower)} of {len(saved.keys() & now.keys())} benchmarks regressed")
    return int(bool(slower) or not saved.keys() & now.keys())


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in ("save", "compare"):
        sys.exit(__doc__)
    sys.exit(main(*sys.argv[1:]))
