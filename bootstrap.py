"""Install fastsim21 into .venv, then run the demonstration or the tests. Needs only Python 3.11 or newer.

python3 bootstrap.py demo
python3 bootstrap.py test [PYTEST OPTIONS]
"""

import argparse
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"

DEMO = [
    "fastsim generate global -n 8000 -o demo/data/global",
    "learners fit demo/data/global -o demo/global",
    "learners evaluate demo/global",
    "fastsim generate forest -n 20000 -o demo/data/forest --set igm.boxes=5 --set igm.test_boxes=1",
    "learners fit demo/data/forest -o demo/forest",
    "learners evaluate demo/forest",
]


def run(program: str, *arguments: str) -> None:
    if status := subprocess.call([ENVIRONMENT / "bin" / program, *arguments], cwd=ROOT):
        sys.exit(status)


def install() -> None:
    stamp = ENVIRONMENT / "installed.txt"
    wanted = "".join((ROOT / name).read_text() for name in ("pyproject.toml", "constraints.txt"))
    if not stamp.exists() or stamp.read_text() != wanted:
        venv.create(ENVIRONMENT, with_pip=True, symlinks=True)
        run("python", "-m", "pip", "install", "--constraint", "constraints.txt", "--editable", ".[dev]")
        stamp.write_text(wanted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=["demo", "test", "install"])
    arguments, pytest_options = parser.parse_known_args()
    install()
    if arguments.task == "test":
        run("pytest", "--numprocesses=2", *pytest_options)
    elif arguments.task == "demo":
        for line in DEMO:
            print(f"\n$ {line}", flush=True)
            run(*line.split())


if __name__ == "__main__":
    main()
