"""Radiometer noise on a background source's normalised flux."""

import re
from collections.abc import Callable

import numpy as np

from fastsim.errors import InputError
from fastsim.observations.columns import Column, Table, listed, matching, only_column, without
from fastsim.observations.units import measures, without_brackets

Sensitivity = tuple[tuple[float, float], ...]  # (MHz, A_eff / T_sys in m^2/K) of the whole array

_BOLTZMANN_MJY_M2_PER_K = 1.380649e6

_AGREEMENT = 0.05  # between two columns that give the same sensitivity
_AREA, _TEMPERATURE = r"(?:a_?e(?:ff)?|(?:effective.?)?area|a)", r"(?:t_?sys|t_?system|system.?temp\w*|t)"
_OVER = r"[ _]*(?:/|over|on|per|_|)[ _]*"
# What a column may hold, with its unit. The first pattern that a heading matches decides, or else its unit.
_QUANTITIES = {
    "A_eff/T_sys": (rf"^{_AREA}{_OVER}{_TEMPERATURE}(?![a-z])|a_?eff.*t_?sys|sens", "m2/K"),
    "T_sys/A_eff": (rf"^{_TEMPERATURE}{_OVER}{_AREA}(?![a-z])", "K/m2"),
    "SEFD": (r"sefd|system.equivalent", "mJy"),
    "A_eff": (rf"^{_AREA}(?![a-z])|a_?eff|area", "m2"),
    "T_sys": (r"t_?sys|system.?temp|^t(\W*$|_k$)", "K"),
    "gain": (r"gain|dpfu", "K/Jy"),
}
_OF_ANOTHER_KIND = r"noise|rms|sigma|gain|temp|^t_?(sky|rec|rcv|rx)|flux|log|err"
_IN_A_NOTE = re.compile(r"sefd|(?<![a-z])m?jy(?![a-z])", re.IGNORECASE)

# Braun et al. (2019), figure 8, as read off by Soltinsky et al. (2025).
# fmt: off
TELESCOPES: dict[str, Sensitivity] = {
    "uGMRT": (
        (120.69, 32.87), (130.2, 40.19), (145.26, 52.21), (159.36, 66.45), (179.29, 81.28), (198.35, 97.42),
        (221.29, 119.15), (233.11, 147.08), (244.66, 164.52), (273.89, 187.49),
    ),
    "SKA1-low": (
        (120.0, 472.9), (130.0, 493.9), (140.0, 538.4), (150.0, 572.8), (160.0, 593.3), (170.0, 599.7),
        (180.0, 609.1), (190.0, 612.0), (200.0, 626.4), (210.0, 632.4), (220.0, 646.5), (230.0, 627.5),
        (240.0, 631.7), (250.0, 656.4),
    ),
    "SKA2": (
        (120.22, 4397.1), (128.58, 4578.94), (145.87, 5273.34), (164.1, 5604.36), (179.99, 5721.03),
        (194.14, 5839.55), (220.23, 6083.13), (233.57, 5964.32), (247.73, 6210.67), (254.72, 6388.6),
    ),
    "LOFAR": (
        (120.78, 74.84), (139.33, 76.42), (160.72, 73.47), (188.54, 69.24), (213.85, 63.95),
        (236.53, 59.05),
    ),
}
# fmt: on


def _quantity(column: Column) -> str | None:
    if matching([column], "err|^log|^t_?(sky|rec|rcv|rx)"):
        return None
    if column.unit and measures(column.unit, "m2/K"):
        return "A_eff/T_sys"
    name = without_brackets(column.heading)
    return next((kind for kind, (pattern, _) in _QUANTITIES.items() if re.search(pattern, name, re.IGNORECASE)), None)


def _stated_quantities(table: Table) -> dict[str, np.ndarray]:
    found = {}
    for kind, (_, unit) in _QUANTITIES.items():
        if column := only_column([each for each in table.columns if _quantity(each) == kind], kind):
            found[kind] = table.whole(column, unit) * (1e3 if kind == "SEFD" and not column.unit else 1)  # from Jy
    return found


def _unnamed_sensitivity(table: Table) -> np.ndarray:
    """A lone column that says nothing else of itself is A_eff / T_sys."""
    numeric = [column for column in table.columns if not column.labels] or table.columns
    columns = without(numeric, matching(numeric, _OF_ANOTHER_KIND))
    is_doubtful = any(map(_quantity, columns)) or any(map(_IN_A_NOTE.search, table.notes))
    if len(numeric) != 1 or not columns or is_doubtful:
        raise ValueError(
            f"it is not clear how {listed(numeric)} gives the sensitivity; head one column Aeff/Tsys or SEFD, "
            "or two Aeff and Tsys"
        )
    return table.whole(columns[0], "m2/K")


def sensitivity_m2_per_k(table: Table) -> np.ndarray:
    """A_eff / T_sys from a user's table, less its frequencies: as such, or from the SEFD, or from its two parts."""
    given = _stated_quantities(table)
    with np.errstate(divide="ignore", invalid="ignore"):
        ways: dict[tuple[str, ...], Callable[..., np.ndarray]] = {
            ("A_eff/T_sys",): lambda ratio: ratio,
            ("T_sys/A_eff",): lambda ratio: 1 / ratio,
            ("SEFD",): lambda sefd_mjy: 2 * _BOLTZMANN_MJY_M2_PER_K / sefd_mjy,
            ("A_eff", "T_sys"): lambda area_m2, system_k: area_m2 / system_k,
            ("gain", "T_sys"): lambda k_per_jy, system_k: 2e-3 * _BOLTZMANN_MJY_M2_PER_K * k_per_jy / system_k,
        }
        found = {" with ".join(way): to(*map(given.get, way)) for way, to in ways.items() if given.keys() >= set(way)}
    if not found:
        return _unnamed_sensitivity(table)
    (first, sensitivity), *others = found.items()
    for name, other in others:
        if not np.allclose(other, sensitivity, rtol=_AGREEMENT):
            raise ValueError(
                f"{first} gives {sensitivity[0]:.4g} m^2/K and {name} gives {other[0]:.4g} in its first row, and they "
                "must agree in every row; keep only the columns that are for the whole array"
            )
    return sensitivity


def flux_noise_mjy(
    sensitivity: Sensitivity, frequency_mhz: np.ndarray, channel_khz: float, hours: float, polarisations: int
) -> np.ndarray:
    """The rms noise per channel. With two polarisations this is eq. 3 of Patil et al."""
    known_mhz, m2_per_k = np.array(sensitivity).T
    if frequency_mhz[0] < known_mhz[0] or frequency_mhz[-1] > known_mhz[-1]:
        raise InputError(
            f"telescope: its sensitivity is known from {known_mhz[0]:g} to {known_mhz[-1]:g} MHz, but the band is "
            f"{frequency_mhz[0]:.1f} to {frequency_mhz[-1]:.1f} MHz; use fewer channels or a wider table"
        )
    samples = polarisations * channel_khz * 1e3 * hours * 3600
    return 2 * _BOLTZMANN_MJY_M2_PER_K / np.interp(frequency_mhz, known_mhz, m2_per_k) / np.sqrt(samples)
