"""Gas along skewers: as users give and get it, its checks, and what a source of it offers the simulator."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fastsim.errors import InputError
from fastsim.files import written_hdf5
from fastsim.observations.frequencies import LINE_MHZ
from fastsim.observations.units import plain_numbers
from fastsim.probes.forest.cosmology import LIGHT_KMS
from fastsim.probes.forest.recipe import ForestRecipe
from fastsim.probes.simulator import Rows

# Each field's limits, and the likely cause of a value beyond them.
FIELDS = {
    "density": (0, 1e8, "it must be Delta = rho / mean rho, not a contrast or a physical density"),
    "neutral_fraction": (0, 1.0001, "it must lie between 0 and 1"),
    "temperature_k": (1e-2, 1e10, "it must be positive and in kelvin"),
    "velocity_kms": (-3e4, 3e4, "its unit must be km/s"),
}
SPIN = "spin_temperature_k"
NAMED_PARAMETERS = "parameters"  # the group of a skewer file whose attributes are all parameters
Fields = tuple[np.ndarray, ...]  # the four FIELDS, float32 (rows, cells)


def check_gas(fields: Fields) -> None:
    """Raise InputError, naming the first impossible value."""
    for (name, (least, most, cure)), values in zip(FIELDS.items(), fields, strict=True):
        if values.size and not (values.min() >= least and values.max() <= most):
            row, cell = np.argwhere(~((values >= least) & (values <= most)))[0]
            value = values[row, cell]
            found = "NaN" if np.isnan(value) else f"{value:g}"
            cure = cure if np.isfinite(value) else "it must be finite"
            raise InputError(f"{name} is {found} in skewer {row}, cell {cell}; {cure}")


def numbers_among(attributes: Mapping[str, object]) -> dict[str, float]:
    """Those of a file's attributes that are one number."""
    arrays = {name: np.asarray(value) for name, value in attributes.items()}
    return {
        name: float(array.item()) for name, array in arrays.items() if array.size == 1 and array.dtype.kind in "fiu"
    }


class Gas:
    """The gas of one model, along skewers: straight lines of cells. A list of these can be a recipe's `igm.source`.

    Parameters
    ----------
    density : array, shape (skewers, cells)
        Over the mean density. Each field may also be anything that broadcasts to this shape.
    neutral_fraction : array
    temperature_k : array
        In K.
    velocity_kms : array
        The proper peculiar velocity along the skewer, in km/s.
    cell_kms : float
        The Hubble velocity between two cells, in km/s.
    redshift : float
        Of the first cell.
    parameters : mapping
        The model's value of each parameter, under any names.
    spin_temperature_k : array, optional
        In K, if it is not that of the gas.

    Examples
    --------
    >>> density = np.random.default_rng(0).lognormal(-0.125, 0.5, (50, 400))
    >>> gas = fastsim.Gas(density, 1, 30, 0, cell_kms=20, redshift=6, parameters={"heating": 1.5})
    >>> gas
    <Gas of shape (50, 400) at z = 6: heating = 1.5>
    >>> gas.save("warm.h5")
    """

    def __init__(
        self,
        density: ArrayLike,
        neutral_fraction: ArrayLike,
        temperature_k: ArrayLike,
        velocity_kms: ArrayLike,
        *,
        cell_kms: float,
        redshift: float,
        parameters: Mapping[str, float],
        spin_temperature_k: ArrayLike | None = None,
    ) -> None:
        given = dict(zip(FIELDS, (density, neutral_fraction, temperature_k, velocity_kms), strict=True))
        given |= {} if spin_temperature_k is None else {SPIN: spin_temperature_k}
        plain = [plain_numbers(values, name) for name, values in given.items()]
        try:
            fields = np.broadcast_arrays(*(np.asarray(values, np.float32) for values in plain))
        except (ValueError, TypeError):
            raise InputError(f"{', '.join(given)} must be numbers of one shape, (skewers, cells)") from None
        self.density, self.neutral_fraction, self.temperature_k, self.velocity_kms = fields[: len(FIELDS)]
        self.spin_temperature_k = fields[-1] if SPIN in given else None
        self.cell_kms, self.redshift = float(plain_numbers(cell_kms, "cell_kms")), float(redshift)
        self.parameters = {name: float(plain_numbers(value, name)) for name, value in parameters.items()}

    def __repr__(self) -> str:
        values = ", ".join(f"{name} = {value:.4g}" for name, value in self.parameters.items())
        return f"<Gas of shape {self.density.shape} at z = {self.redshift:g}: {values}>"

    @property
    def frequency_mhz(self) -> np.ndarray:
        """Where each cell absorbs, with its peculiar velocity, in MHz. It has the fields' shape."""
        velocity_kms = self.cell_kms * np.arange(self.density.shape[-1]) + self.velocity_kms
        return LINE_MHZ / (1 + self.redshift) / (1 - velocity_kms / LIGHT_KMS)

    def arrays(self) -> dict[str, np.ndarray]:
        """The fields by name."""
        return {name: values for name in (*FIELDS, SPIN) if (values := getattr(self, name)) is not None}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a skewer file, in HDF5, that `igm.source` can name. An existing file is not replaced."""
        if Path(path).exists():
            raise InputError(f"{path} exists; remove it, or choose another name")
        with written_hdf5(Path(path)) as file:
            file.update(self.arrays())
            file.attrs.update(cell_kms=self.cell_kms, redshift=self.redshift)
            file.create_group(NAMED_PARAMETERS, track_order=True).attrs.update(self.parameters)


@dataclass(frozen=True)
class GasModel:
    """One model of a user's gas, as it was read."""

    fields: np.ndarray  # float32 (4, skewers, cells), in the order and units of FIELDS
    cell_kms: float
    redshift: float
    stated: dict[str, float]  # every number that could be a parameter
    depth_k: float | None = None  # where the file states its cosmology
    named: list[str] = field(default_factory=list)  # those of `stated` that the file itself calls parameters
    gas_over_spin: np.ndarray | None = None  # the ratio of the two temperatures, (skewers, cells); otherwise 1
    box_lines: np.ndarray | None = None  # of a whole box: those along each side that the skewers are taken from
    box_side: int = 0

    def absorbing_fields(self) -> np.ndarray:
        """A line's depth goes as density over spin temperature, and its width follows the gas's temperature.

        The kernels have one temperature, so the density that they get carries the ratio of the two.
        """
        if self.gas_over_spin is None:
            return self.fields
        density, *others = self.fields
        return np.stack([density * self.gas_over_spin, *others], dtype=np.float32)


class GasSource(ABC):
    """Skewers of one length. Those of held-out rows are never those of training rows."""

    recipe: ForestRecipe  # with anything that the source has settled
    redshift: float
    cell_kms: float
    cells: int
    depth_k: float  # temperature times optical depth of neutral gas at the mean density
    input_digest: str = ""
    memory_bytes: int = 0
    scratch_bytes: int = 0
    file_seconds: float = 0.1  # for each of its preparations

    @abstractmethod
    def parameters(self, groups: np.ndarray, cube: np.ndarray, given: Mapping[str, np.ndarray]) -> np.ndarray:
        """Those of each group, (groups, parameters)."""

    @abstractmethod
    def check_table(self, table: Mapping[str, np.ndarray]) -> None:
        """Raise ValueError if these parameter values cannot be simulated."""

    @abstractmethod
    def preparations(self, scratch: Path) -> list[Callable[[], object]]:
        """Work that `sightlines` would do on demand."""

    @abstractmethod
    def sightlines(self, rows: Rows, chance: np.ndarray, scratch: Path) -> tuple[Fields, np.ndarray]:
        """One skewer for each number of `chance`, (rows, skewers) in [0, 1), end to end; and their numbers."""

    def physical_fields(self, fields: Fields, skewers: np.ndarray) -> dict[str, np.ndarray]:
        """By name, the gas itself along one row of `sightlines`, whose fields are those that absorb."""
        return {name: values[0] for name, values in zip(FIELDS, fields, strict=True)}
