"""All that the runner, the store and the loaders know about a probe."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fastsim.errors import InputError
from fastsim.settings import Recipe

_MOST_NOISE = 1e4  # times what is observed. Far beyond it, the fourth powers of a sightline's moments overflow


def check_noise_level(ratio: float, observed: str, keys: str) -> None:
    if not ratio <= _MOST_NOISE:
        raise InputError(
            f"the noise would be {ratio:.2g} times {observed}, and the limit is {_MOST_NOISE:g}; correct {keys}"
        )


@dataclass(frozen=True)
class Array:
    """One array of a dataset. `shape` is that of one row."""

    shape: tuple[int, ...]
    dtype: str
    units: str
    columns: tuple[str, ...] = ()

    @property
    def row_bytes(self) -> int:
        return int(np.prod(self.shape)) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Axis:
    values: np.ndarray
    units: str


@dataclass(frozen=True)
class Rows:
    """Consecutive rows to fill."""

    first: int
    params: np.ndarray
    held_out: np.ndarray


class Probe(ABC):
    """Small and picklable: workers get a copy. Kernels are imported on first use."""

    recipe: Recipe
    axes: dict[str, Axis]
    arrays: dict[str, Array]  # all that it can fill
    group_size: int = 1  # consecutive rows that share their parameters
    is_random: bool = True  # whether rows with the same parameters differ
    input_digest: str = ""  # one word for each file that the rows depend on
    memory_bytes: int = 0  # that a worker needs beyond its block of rows
    scratch_bytes: int = 0
    row_seconds: float  # on one core of a current x86 server, with the write
    preparation_seconds: float = 0  # for each

    def parameters(self, groups: np.ndarray, unit: np.ndarray, given: Mapping[str, np.ndarray]) -> np.ndarray:
        """The parameters of `groups`: the `given` columns, and the rest from points of the unit cube."""
        low, high = np.array(list(self.recipe.priors.values())).T
        params = unit * (high - low)
        params += low
        for column, name in enumerate(self.recipe.priors):
            params[:, column] = given.get(name, params[:, column])
        return params

    def check_table(self, table: Mapping[str, np.ndarray]) -> None:  # noqa: B027
        """Raise ValueError if these parameter values, each inside its prior, cannot be simulated."""

    def preparations(self, scratch: Path) -> list[Callable[[], object]]:
        """Work that `fill` would do on demand, offered so that workers can share it out first."""
        return []

    @abstractmethod
    def fill(self, rows: Rows, out: Mapping[str, np.ndarray], scratch: Path) -> None:
        """Fill each of this probe's arrays that is in `out`. All workers can read and write `scratch`."""
