"""Per-channel shapes of the foregrounds, the ionosphere and the beam, and the noise."""

import numpy as np

from fastsim.kernels.padding import pad
from fastsim.observations.columns import Table, listed, matching, only_column, without
from fastsim.observations.units import PURE
from fastsim.probes.global_signal.physics import FOREGROUND_PIVOT_MHZ
from fastsim.probes.simulator import check_noise_level

BeamTable = tuple[tuple[float, float], ...]  # (MHz, chromaticity factor)

PIVOT_MHZ = 75.0  # of the EDGES foreground and of the ionosphere's optical depth
_COLLISION_MHZ = 10.0  # in the D layer; this and the next: Shen et al. (2021)
_F_LAYER_KM = (200, 400)
_NOT_A_FACTOR = r"fwhm|width|solid|angle|(?<![a-z])dbi?(?![a-z])|err|sigma"
_FACTOR_LIMITS = (0.2, 5)  # it is the sky through the beam, over the same at a reference frequency
_EARTH_KM = 6371.0
_ZENITH_ANGLES = (np.arange(360) + 0.5) / 360 * np.pi / 2


def radiometer_fraction(channel_hz: float, hours: float) -> float:
    """The rms noise of a channel, over the sky's temperature."""
    fraction = max(float(channel_hz * hours * 3600), 1e-300) ** -0.5
    check_noise_level(fraction, "the sky", "hours")
    return fraction


def log_polynomial_terms(frequency_mhz: np.ndarray, order: int) -> np.ndarray:
    """log2 T for each unit coefficient, (terms, channels)."""
    return np.log2(10) * np.log10(frequency_mhz / FOREGROUND_PIVOT_MHZ) ** np.arange(order + 1)[:, None]


def edges_terms(frequency_mhz: np.ndarray) -> np.ndarray:
    """The five linear terms of Bowman et al. (2018), mixed to be orthonormal under the power law.

    They span the same spectra. The published coefficients cancel so closely that no box could be their prior.
    """
    x = frequency_mhz / PIVOT_MHZ
    q, r = np.linalg.qr(np.stack([x**0, np.log(x), np.log(x) ** 2, x**-2, x**0.5], axis=1))
    return (q * np.sign(r.diagonal()) * np.sqrt(len(x))).T * x**-2.5


def ionosphere_terms(frequency_mhz: np.ndarray) -> np.ndarray:
    """Optical depth for 1 at the pivot, and the change of gain by refraction for a plasma frequency of 1 MHz.

    The F layer bends a ray by dtheta, to first order in (nu_p / nu)^2, which turns a cos^2 beam B(theta) into
    B(theta + dtheta) over a uniform sky.
    """
    theta = _ZENITH_ANGLES
    inner, outer = (np.tan(np.arcsin(np.sin(theta) * _EARTH_KM / (_EARTH_KM + height))) for height in _F_LAYER_KM)
    gain = np.sum(-np.sin(2 * theta) * (inner - outer) / 2 * np.sin(theta)) / np.sum(np.cos(theta) ** 2 * np.sin(theta))
    depth = (PIVOT_MHZ**2 + _COLLISION_MHZ**2) / (frequency_mhz**2 + _COLLISION_MHZ**2)
    return np.stack([depth, gain / frequency_mhz**2])


def gaussian_chromaticity(frequency_mhz: np.ndarray, fwhm_deg: float, contrast: float) -> np.ndarray:
    """A Gaussian beam whose width goes as the wavelength, on a sky that is 1 + contrast cos^2(zenith angle)."""
    theta = _ZENITH_ANGLES
    widths = np.radians(fwhm_deg) * FOREGROUND_PIVOT_MHZ / np.r_[FOREGROUND_PIVOT_MHZ, frequency_mhz]
    beam = np.exp(-4 * np.log(2) * (theta / widths[:, None]) ** 2) * np.sin(theta)
    seen = (beam * (1 + contrast * np.cos(theta) ** 2)).sum(axis=1) / beam.sum(axis=1)
    return seen[1:] / seen[0]


def chromaticity_factor(table: Table) -> np.ndarray:
    """The factor in a user's table, less its frequencies."""
    columns = without(table.columns, matching(table.columns, _NOT_A_FACTOR))
    columns = [column for column in columns if not column.labels] or columns
    column = only_column(matching(columns, "factor|chrom|^c$") or matching(columns, "beam") or columns, "the factor")
    if not column:
        raise ValueError(f"it needs a column of the chromaticity factor, and has only {listed(table.columns)}")
    factor = table.whole(column, PURE)
    if not _FACTOR_LIMITS[0] < np.median(factor) < _FACTOR_LIMITS[1]:
        raise ValueError(f"{column.name!r} is about {np.median(factor):.3g}, and a chromaticity factor is near 1")
    return factor


def tabulated_chromaticity(frequency_mhz: np.ndarray, table: BeamTable) -> np.ndarray:
    """By a cubic spline, since the corners of straight lines would stand far above the noise."""
    from scipy.interpolate import CubicSpline

    return CubicSpline(*np.array(table).T)(frequency_mhz)


def sky_terms(foreground: np.ndarray, *others: np.ndarray) -> tuple[np.ndarray, ...]:
    """The foreground's, the beam's and the ionosphere's terms for the kernel. Those that are absent have no rows."""
    groups = foreground, *others, *[foreground[:0]] * (2 - len(others))
    return tuple(pad(group, np.float64) for group in groups)
