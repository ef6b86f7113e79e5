"""The errors that a user can cure."""

import shlex
from numbers import Integral
from pathlib import Path
from typing import Any


class InputError(ValueError):
    """Bad input. The message names the file, the field and the cure; the commands exit with status 2."""


class OverBudgetError(InputError):
    """The work would not fit the memory budget."""


class NewerFormatError(InputError):
    """A later release wrote this file, or a probe that is not known here."""


class DamagedShardError(InputError):
    """A shard cannot be trusted."""

    def __init__(self, folder: Path, shard: str, fault: str) -> None:
        super().__init__(folder, shard, fault)
        self.folder, self.shard, self.fault = folder, shard, fault

    def __str__(self) -> str:
        cure = shlex.join(["fastsim", "verify", str(self.folder), "--repair"])
        return f"{self.folder / self.shard} {self.fault}; rebuild it with: {cure}"


class RunError(RuntimeError):
    """A run stopped for a known reason that is not its input. The commands print it and exit with status 1."""


def check_count(name: str, value: Any, least: int, most: int) -> int:
    """The value as an int, or an InputError that names it."""
    if isinstance(value, bool) or not isinstance(value, int | Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value}")
    return int(value)
