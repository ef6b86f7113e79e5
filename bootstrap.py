"""Install fastsim21 into .venv, then run the demonstration or the tests, or build the API reference.

It needs only Python 3.11 or newer.

python3 bootstrap.py demo
python3 bootstrap.py test [PYTEST OPTIONS]
python3 bootstrap.py reference
python3 bootstrap.py install [--torch cpu|cuda|cuda12]
"""

import argparse
import shutil
import subprocess
import sys
import sysconfig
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

TORCH_INDEX = "https://download.pytorch.org/whl"
# For each build of torch, what to ask pip for. Later entries are for a machine that reaches only a mirror of PyPI.
TORCH_BUILDS = {
    "cpu": [["torch==2.13.0+cpu"], ["torch", "--index-url", f"{TORCH_INDEX}/cpu"], ["torch"]],
    "cuda12": [["torch", "--index-url", f"{TORCH_INDEX}/cu126"], ["torch<2.8"]],
    "cuda": [["torch"]],
}
# PyPI's torch for Linux is built for CUDA 13, which needs both of these. A V100 has a compute capability of 7.0.
CUDA_13_DRIVER, CUDA_13_CAPABILITY = 580, 7.5


def call(program: str, *arguments: str, quiet: bool = False) -> int:
    errors = subprocess.DEVNULL if quiet else None
    return subprocess.call([ENVIRONMENT / "bin" / program, *arguments], cwd=ROOT, stderr=errors)


def run(program: str, *arguments: str) -> None:
    if status := call(program, *arguments):
        sys.exit(status)


def fitting_torch_build() -> str:
    """For this machine's NVIDIA GPUs. Without one, the CPU build spares several GB."""
    if not shutil.which("nvidia-smi"):
        return "cpu"
    query = ["nvidia-smi", "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True)
    if answer.returncode or not answer.stdout.strip():  # a driver too old to be asked, or a cluster's login node
        return "cuda12"
    gpus = [line.split(",") for line in answer.stdout.strip().splitlines()]
    are_new = all(
        int(driver.split(".")[0]) >= CUDA_13_DRIVER and float(cap) >= CUDA_13_CAPABILITY for driver, cap in gpus
    )
    return "cuda" if are_new else "cuda12"


def install_torch(build: str) -> None:
    print(f"Installing torch for {build}; --torch chooses another build.", flush=True)
    call("python", "-m", "pip", "uninstall", "--quiet", "--yes", "torch", quiet=True)
    *preferred, last = TORCH_BUILDS[build] if sys.platform == "linux" else [["torch"]]
    if all(call("python", "-m", "pip", "install", "--retries=1", *wanted, quiet=True) for wanted in preferred):
        run("python", "-m", "pip", "install", *last)


def install(torch_build: str | None) -> None:
    stamp, wanted = ENVIRONMENT / "installed.txt", (ROOT / "pyproject.toml").read_text()
    if not stamp.exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=True)
    if torch_build or not stamp.exists():
        install_torch(torch_build or fitting_torch_build())
    if torch_build or not stamp.exists() or stamp.read_text() != wanted:
        run("python", "-m", "pip", "install", "--editable", ".[dev]")
        # An editable install is found through an import hook, which type checkers and editors cannot follow.
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": ENVIRONMENT}))
        (packages / "fastsim21-types.pth").write_text(f"{ROOT}\n")
        stamp.write_text(wanted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=["demo", "test", "reference", "install"])
    parser.add_argument("--torch", choices=TORCH_BUILDS, help="its build (default: the one that fits this machine)")
    arguments, pytest_options = parser.parse_known_args()
    install(arguments.torch)
    if arguments.task == "test":
        run("pytest", "--numprocesses=2", *pytest_options)
    elif arguments.task == "reference":
        run("pdoc", "fastsim", "learners", "--docformat=numpy", "--no-show-source", "--output-directory=docs/api")
        print("The API reference is docs/api/index.html.")
    elif arguments.task == "demo":
        for line in DEMO:
            print(f"\n$ {line}", flush=True)
            run(*line.split())


if __name__ == "__main__":
    main()
