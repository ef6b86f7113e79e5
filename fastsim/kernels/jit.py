"""The one owner of Numba's options and cache."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from llvmlite.binding import get_host_cpu_name
from numba.core import event
from numba.core.codegen import get_host_cpu_features

from fastsim.cache import cache_folder
from fastsim.files import locked
from fastsim.kernels.compiled_files import only_sound_files
from fastsim.progress import say

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def _source_digest() -> str:
    # Numba checks only a kernel's own file, so an edited callee would leave its callers stale.
    package = Path(__file__).parents[1]
    sources = sorted([*package.glob("kernels/*.py"), *package.rglob("*kernels.py"), *package.rglob("physics.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]


def _cpu_digest() -> str:
    # Nodes of several types may share a home, and locks may not reach from one node to another.
    name = numba.config.CPU_NAME or get_host_cpu_name()
    return hashlib.sha256(f"{name} {numba.config.CPU_FEATURES or get_host_cpu_features()}".encode()).hexdigest()[:8]


_CACHE = cache_folder(f"kernels/{_source_digest()}-{_cpu_digest()}")


@cache
def _say_not_kept(cause: str) -> None:
    say(f"Compiled kernels cannot be kept in {_CACHE} ({cause}); FASTSIM_CACHE names another folder.")


def kernel(function: Function) -> Function:
    """Compile a serial, GIL-free function that Python calls, and keep it on disk where that is possible."""
    compiled = numba.njit(**_OPTIONS)(function)
    if _CACHE is None:
        return compiled
    # The setting is global, and the user's own Numba code must not inherit it.
    config: Any = numba.config
    theirs, config.CACHE_DIR = config.CACHE_DIR, str(_CACHE)
    try:
        compiled.enable_caching()
    finally:
        config.CACHE_DIR = theirs
    compile_or_load, lock_path = compiled.compile, _CACHE / f"{function.__name__}.lock"

    def one_at_a_time(signature: Any) -> Any:
        # One process compiles and the rest load its work. Numba's slow start-up stays outside the lock.
        compiled.targetctx.refresh()
        try:
            lock_path.parent.mkdir(parents=True, exist_ok=True)  # the cache may be cleared at any time
            with locked(lock_path), only_sound_files(Path(compiled.stats.cache_path), function.__name__):
                return compile_or_load(signature)
        except OSError as error:
            _say_not_kept(error.strerror)
            compiled._cache.disable()
            return compile_or_load(signature)

    compiled.compile = one_at_a_time
    return compiled


def inline(function: Function) -> Function:
    """Compile a function that only kernels call, into its callers."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


class _CompileNotice(event.Listener):
    """Explains the pause of a first run, once in each process that compiles."""

    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("fastsim."):
            self.said = True
            kept = "later runs reuse them" if _CACHE else "set FASTSIM_CACHE to a writable folder to keep them"
            say(f"Compiling kernels for this CPU; {kept}.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
