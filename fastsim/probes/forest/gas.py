"""Gas along skewers: its checks, and what a source of it offers the probe."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fastsim.errors import InputError
from fastsim.probes.base import Rows

# Each field's limits, and the likely cause of a value beyond them.
FIELDS = {
    "density": (0, 1e8, "it must be Delta = rho / mean rho, not a contrast or a physical density"),
    "neutral_fraction": (0, 1.0001, "it must lie between 0 and 1"),
    "temperature_k": (1e-2, 1e10, "it must be positive and in kelvin"),
    "velocity_kms": (-3e4, 3e4, "its unit must be km/s"),
}
Gas = tuple[np.ndarray, ...]  # the four FIELDS, float32 (rows, cells)


def check_gas(gas: Gas) -> None:
    """Raise InputError, naming the first impossible value."""
    for (name, (least, most, cure)), field in zip(FIELDS.items(), gas, strict=True):
        if field.size and not (field.min() >= least and field.max() <= most):
            row, cell = np.argwhere(~((field >= least) & (field <= most)))[0]
            value = field[row, cell]
            found = "NaN" if np.isnan(value) else f"{value:g}"
            cure = cure if np.isfinite(value) else "it must be finite"
            raise InputError(f"{name} is {found} in skewer {row}, cell {cell}; {cure}")


@dataclass(frozen=True)
class GasFile:
    """One model of a user's gas."""

    fields: np.ndarray  # float32 (4, skewers, cells), in the order and units of FIELDS
    cell_kms: float
    redshift: float
    x_hi: float
    log_fx: float
    depth_k: float | None = None  # where the file states its cosmology
    gas_over_spin: np.ndarray | None = None  # the ratio of the two temperatures, (skewers, cells); otherwise 1
    box_lines: np.ndarray | None = None  # of a whole box: those along each side that the skewers are taken from
    box_side: int = 0

    def absorbing_fields(self) -> np.ndarray:
        """A line's depth goes as density over spin temperature, and its width follows the gas's temperature.

        The kernels have one temperature, so the density that they get carries the ratio of the two.
        """
        if self.gas_over_spin is None:
            return self.fields
        return np.stack([self.fields[0] * self.gas_over_spin, *self.fields[1:]], dtype=np.float32)


class GasSource(ABC):
    """Skewers of one length. Those of held-out rows are never those of training rows."""

    redshift: float
    cell_kms: float
    cells: int
    depth_k: float  # temperature times optical depth of neutral gas at the mean density
    input_digest: str = ""
    memory_bytes: int = 0
    scratch_bytes: int = 0
    file_seconds: float = 0.1  # for each of its preparations

    @abstractmethod
    def parameters(self, groups: np.ndarray, unit: np.ndarray, given: Mapping[str, np.ndarray]) -> np.ndarray:
        """(x_hi, log_fx) of each group."""

    @abstractmethod
    def check_table(self, table: Mapping[str, np.ndarray]) -> None:
        """Raise ValueError if these parameter values cannot be simulated."""

    @abstractmethod
    def preparations(self, scratch: Path) -> list[Callable[[], object]]:
        """Work that `sightlines` would do on demand."""

    @abstractmethod
    def sightlines(self, rows: Rows, chance: np.ndarray, scratch: Path) -> tuple[Gas, np.ndarray]:
        """One skewer for each number of `chance`, (rows, skewers) in [0, 1), end to end; and their numbers."""
