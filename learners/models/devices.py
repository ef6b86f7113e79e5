"""Where networks train, and why a GPU that is there cannot be used."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from functools import cache

import torch

from fastsim.errors import InputError
from fastsim.progress import say

_CURE = (
    "install a torch for it, as with: python3 bootstrap.py install --torch cuda (or cuda12 for an older GPU or driver)"
)
_NVIDIA_SMI_S = 20


def _gpu_is_there() -> bool:
    """Whether this process was given one, whatever torch can do with it."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return visible not in ("", "-1", "NoDevFiles")
    if shutil.which("nvidia-smi"):
        with suppress(OSError, subprocess.TimeoutExpired):
            listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=_NVIDIA_SMI_S)
            return listing.stdout.startswith("GPU")
    return bool(os.environ.get("SLURM_JOB_GPUS"))


def _fault(name: str) -> str | None:
    """Why torch cannot compute on that GPU. A build that lacks its code can still find it and allocate on it."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA"
    try:
        (torch.ones(1, device=name) + 1).item()
    except (RuntimeError, AssertionError) as error:
        return f"torch {torch.__version__} says: {str(error).strip().splitlines()[0]}"
    return None


@cache
def _best_device() -> str:
    if not (torch.cuda.is_available() or _gpu_is_there()):
        return "cpu"
    if fault := _fault("cuda"):
        say(f"There is a GPU, but training runs on the CPU, because {fault}. To use the GPU, {_CURE}")
    return "cpu" if fault else "cuda"


def choose_device(name: str) -> torch.device:
    """From auto, cpu, cuda or cuda:N. Raises InputError for any other, and for a GPU that cannot be used."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(name)):
        why = ": Apple's GPUs lack operations that training needs" * (str(name) == "mps")
        raise InputError(f"device {name} is not available{why}; use auto, cpu or cuda")
    if str(name).startswith("cuda") and (fault := _fault(name)):
        raise InputError(f"device {name} is not available, because {fault}; use auto or cpu, or {_CURE}")
    return torch.empty(1, device=_best_device() if name == "auto" else name).device
