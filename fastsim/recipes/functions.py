"""A user's own function: how a recipe names it, how it is loaded, and how a change to it is noticed."""

import ast
import hashlib
import importlib.util
import inspect
import re
import sys
import textwrap
import traceback
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from types import ModuleType

import numpy as np

from fastsim.errors import InputError
from fastsim.memory import keep_freed_memory
from fastsim.observations.text import read_text

Function = Callable[[Mapping[str, np.ndarray], np.ndarray], object]

ARRAYS = "<arrays from Python>"
_FUNCTION_NAME = re.compile(r"(.+\.py):([^\W\d][\w.]*)", re.DOTALL)
_being_loaded: set[Path] = set()


def is_function_name(text: str) -> bool:
    """Whether it has the form FILE.py:function."""
    return bool(_FUNCTION_NAME.fullmatch(text))


def stand_in(given: object) -> str:
    """What a recipe holds in place of an object from Python."""
    return f"<Python function {getattr(given, '__name__', type(given).__name__)}>" if callable(given) else ARRAYS


def is_stand_in(text: str) -> bool:
    return text.startswith("<") and text.endswith(">")


def _digest(source: str) -> str:
    """Of code, whatever its comments and layout."""
    return hashlib.sha256(ast.unparse(ast.parse(source)).encode()).hexdigest()[:24]


def _failure(name: str, error: BaseException) -> InputError:
    """Names the last line of the user's own code that the error passed through."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    theirs = [frame for frame in frames if frame.filename == frames[0].filename]
    place = f" at line {theirs[-1].lineno} of {Path(theirs[-1].filename).name}" if theirs else ""
    return InputError(f"{name} failed{place}: {type(error).__name__}: {error}")


def _file_digest(path: Path, source: str) -> str:
    try:
        return _digest(source)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid Python: {error.msg}") from None


@lru_cache(maxsize=8)
def _module(path: Path, digest: str) -> ModuleType:
    """Run the file once in each process, as if it were imported from its own folder."""
    if path in _being_loaded:
        raise InputError(f'{path} starts a run when it is loaded; put that under: if __name__ == "__main__":')
    if _file_digest(path, source := read_text(path)) != digest:
        raise InputError(f"{path} changed during the run")
    spec = importlib.util.spec_from_file_location(f"fastsim_user_{digest}", path)
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    _being_loaded.add(path)
    try:
        exec(compile(source, path, "exec"), vars(module))  # the text that was checked, not a stale .pyc
    except (Exception, SystemExit) as error:
        raise _failure(f"loading {path}", error) from error
    finally:
        _being_loaded.remove(path)
    return module


def _callable_digest(function: Function) -> str:
    """Of its own source, where Python still has that. What it calls is noticed only by the rows that it gives."""
    try:
        return _digest(textwrap.dedent(inspect.getsource(function)))
    except (OSError, TypeError, SyntaxError):
        return "no source"


class UserFunction:
    """function(params, frequency_mhz), from FILE.py:function or from Python. Workers load a file for themselves."""

    def __init__(self, key: str, given: object) -> None:
        self._function: Function | None = given if callable(given) else None
        self.name = f"the {key} {stand_in(given) if self._function else given}"
        if self._function:
            self.digest = _callable_digest(self._function)
        else:
            file, _, self._attribute = str(given).rpartition(":")
            self._path = Path(file)
            self._file_digest = _file_digest(self._path, read_text(self._path))
            self.digest = f"{self._file_digest}:{self._attribute}"

    def _loaded(self) -> Function:
        if self._function:
            return self._function
        found: object = _module(self._path, self._file_digest)
        for part in self._attribute.split("."):
            found = getattr(found, part, None)
        if inspect.isclass(found):
            raise InputError(f"{self._path}: {self._attribute} is a class; name an instance or a function")
        if not callable(found):
            raise InputError(f"{self._path} has no function {self._attribute}")
        return found

    def __call__(self, params: Mapping[str, np.ndarray], frequency_mhz: np.ndarray) -> object:
        """What it returns. It gets copies, which it may change."""
        keep_freed_memory()
        function, columns = self._loaded(), {name: np.array(values) for name, values in params.items()}
        try:
            return function(columns, frequency_mhz.copy())
        except (Exception, SystemExit) as error:
            failure = _failure(self.name, error)
            if isinstance(error, KeyError) and error.args and error.args[0] not in columns:
                failure = InputError(
                    f"{failure}; it is given {', '.join(columns)}, and any other needs an entry in priors, under a "
                    "name that no built-in parameter has in any letter case"
                )
            raise failure from error
