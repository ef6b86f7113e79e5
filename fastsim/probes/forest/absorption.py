"""From gas to absorption."""

import numpy as np
from numpy.typing import ArrayLike

from fastsim.errors import InputError
from fastsim.observations.frequencies import LINE_MHZ
from fastsim.observations.units import plain_numbers
from fastsim.probes.forest.cosmology import Cosmology
from fastsim.probes.forest.gas import FIELDS, Fields, check_gas
from fastsim.probes.forest.line_kernels import fill_absorption

_DEFAULT_COSMOLOGY = Cosmology()


def absorb(
    gas: Fields, cell_kms: float, redshift: float, frequency_mhz: np.ndarray, depth_k: float, out: np.ndarray
) -> None:
    """Fill `out` with 1 - F of checked gas, on evenly spaced, rising channels."""
    channel_mhz = (frequency_mhz[-1] - frequency_mhz[0]) / (len(frequency_mhz) - 1)
    in_channels = (LINE_MHZ / (1 + redshift) / channel_mhz, frequency_mhz[0] / channel_mhz - 0.5, len(frequency_mhz))
    fill_absorption(gas, tuple(map(float, (cell_kms, depth_k, *in_channels))), out)


def forest_absorption(
    density: ArrayLike,
    neutral_fraction: ArrayLike,
    temperature_k: ArrayLike,
    velocity_kms: ArrayLike,
    *,
    cell_kms: float,
    redshift: float,
    frequency_mhz: ArrayLike,
) -> np.ndarray:
    """The 21-cm forest of some gas: 1 - F, where F is the flux over that of the source, averaged over each channel.

    Parameters
    ----------
    density : array, shape (rows, cells)
        Over the mean density. The four fields broadcast against each other, and are linear between cells.
    neutral_fraction : array
    temperature_k : array
        In K. It is also the spin temperature.
    velocity_kms : array
        The proper peculiar velocity along the sightline, in km/s.
    cell_kms : float
        The Hubble velocity between two cells, in km/s.
    redshift : float
        Of the first cell.
    frequency_mhz : array, shape (channels,)
        The centres of evenly spaced channels, in MHz.

    Returns
    -------
    ndarray, shape (rows, channels)
        float32.

    Examples
    --------
    >>> grid = {"cell_kms": 20, "redshift": 6, "frequency_mhz": np.linspace(204, 205, 126)}
    >>> absorption = fastsim.forest_absorption(np.ones((1, 400)), 1, 30, 0, **grid)
    >>> round(float(absorption.mean()), 4)  # the optical depth of uniform gas is 0.156 K over its temperature
    0.0052
    """
    given = list(map(plain_numbers, (density, neutral_fraction, temperature_k, velocity_kms), FIELDS))
    cell_kms, redshift = plain_numbers(cell_kms, "cell_kms"), plain_numbers(redshift, "redshift")
    try:
        fields = np.atleast_2d(*given)
        shape = np.broadcast_shapes(*(field.shape for field in fields))
        whole = (field if field.shape == shape else np.broadcast_to(field, shape) for field in fields)
        gas = tuple(np.require(field, np.float32, ["C", "W", "A"]) for field in whole)
    except ValueError:
        gas = (np.empty(0),)
    if gas[0].ndim != 2 or gas[0].shape[1] < 2:
        raise InputError(f"{', '.join(FIELDS)} must be numbers of one shape, (rows, cells), with 2 or more cells")
    check_gas(gas)
    if not (1e-3 <= cell_kms <= 1e4 and 0 <= redshift <= 200):
        raise InputError(f"cell_kms must be 0.001 to 10000 and redshift 0 to 200, not {cell_kms} and {redshift}")
    frequency = np.asarray(plain_numbers(frequency_mhz, "frequency_mhz"), np.float64)
    if frequency.ndim != 1 or frequency.size < 2 or not ((frequency > 1) & (frequency < 1e4)).all():
        raise InputError("frequency_mhz must list two or more channels, in MHz")
    even, step = np.linspace(frequency[0], frequency[-1], len(frequency), retstep=True)
    if step == 0 or np.abs(frequency - even).max() > 0.02 * abs(step):
        raise InputError("frequency_mhz must be evenly spaced; compute an even band and select channels from it")
    out = np.empty((len(gas[0]), len(frequency)), np.float32)
    absorb(gas, cell_kms, redshift, np.sort(even), _DEFAULT_COSMOLOGY.depth_k(redshift), out)
    return out if step > 0 else out[:, ::-1]
