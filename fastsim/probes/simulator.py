"""All that the runner and the store know about how rows are made."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fastsim.errors import InputError
from fastsim.recipes.recipe import Recipe

_MOST_NOISE = 1e4  # times what is observed. Far beyond it, the fourth powers of a sightline's moments overflow


def check_noise_level(ratio: float, observed: str, keys: str) -> None:
    if not ratio <= _MOST_NOISE:
        raise InputError(
            f"the noise would be {ratio:.2g} times {observed}, and the limit is {_MOST_NOISE:g}; correct {keys}"
        )


@dataclass(frozen=True)
class Array:
    """One array of a dataset: the `shape` of one row, its NumPy `dtype`, its `units`, and any `columns`' names."""

    shape: tuple[int, ...]
    dtype: str
    units: str
    columns: tuple[str, ...] = ()

    @property
    def row_bytes(self) -> int:
        """The size of one row."""
        return int(np.prod(self.shape)) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Axis:
    """`values` that all rows of a dataset share, such as the channels' frequencies, and their `units`."""

    values: np.ndarray
    units: str


@dataclass(frozen=True)
class Rows:
    """Consecutive rows: the number of the `first`, their `params`, (rows, parameters), and which are `held_out`."""

    first: int
    params: np.ndarray
    held_out: np.ndarray


class Simulator(ABC):
    """Makes the rows of one recipe and seed. A row must depend on nothing else but its number.

    Workers get a pickled copy, so it should be small, and import its kernels on first use. A subclass sets `axes` and
    `arrays`, and defines `fill`.

    Attributes
    ----------
    recipe : Recipe
        As it was given, with anything that its input files have settled.
    arrays : dict of Array
        All that it can fill.
    axes : dict of Axis
    row_seconds : float
        About how long a row takes on one core, with its write. It sizes the shards.
    """

    axes: dict[str, Axis]
    arrays: dict[str, Array]
    row_seconds: float = 1e-5
    preparation_seconds: float = 0  # for each of `preparations`
    memory_bytes: int = 0  # that a worker needs beyond its block of rows
    scratch_bytes: int = 0
    input_digest: str = ""  # one word for each file of data that the rows depend on
    code_digest: str = ""  # of the user's functions
    can_be_rebuilt: bool = True  # whether the stored recipe alone can tell which rows are all zero

    def __init__(self, recipe: Recipe, seed: int) -> None:
        self.recipe, self.seed = recipe, seed

    @abstractmethod
    def fill(self, rows: Rows, out: Mapping[str, np.ndarray], scratch: Path) -> None:
        """Fill each of its arrays that is in `out`. All workers can read and write the folder `scratch`."""

    def parameters(self, groups: np.ndarray, cube: np.ndarray, given: Mapping[str, np.ndarray]) -> np.ndarray:
        """The parameters of these `groups`: the `given` columns, and the rest from points of the unit `cube`."""
        return self.recipe.prior.from_cube(cube, given)

    def default_rows(self) -> int:
        """How many rows to make if the user does not say."""
        return self.recipe.default_rows

    def check_table(self, table: Mapping[str, np.ndarray]) -> None:  # noqa: B027
        """Raise ValueError if these parameter values, each inside its prior, cannot be simulated."""

    def preparations(self, scratch: Path) -> list[Callable[[], object]]:
        """Work that `fill` would do on demand, offered so that workers can share it out first."""
        return []
