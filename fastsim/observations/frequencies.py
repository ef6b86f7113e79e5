"""A table's axis as frequencies, whether it holds those, wavelengths or the redshifts of the 21-cm line."""

from collections.abc import Sequence

import numpy as np

from fastsim.observations.columns import Column, matching
from fastsim.observations.units import converted, measures

LINE_MHZ = 1420.405752
REDSHIFT = "z"
FREQUENCY_UNITS = ("MHz", "Hz", "kHz", "GHz")  # in the order in which they are tried
LEAST_CHANNELS = 8

_SEEN_MHZ = (10, 1500)  # so narrow that the units, a factor of 1,000 apart, cannot be mistaken for each other
_FREQUENCY = r"freq|^nu(\b|_|[kmg]?hz)|^\W*[kmg]?hz\W*$|^ν|^[fv]\W*_?[kmg]?hz\W*$"  # noqa: RUF001
_REDSHIFT = r"redshift|^(1\s*\+\s*)?z(s|_?21|_obs|_hi)?\s*(\[.*\])?$"
_WAVELENGTH = r"wavelength|^wave\b|^lambda|^λ"
_NOT_AN_AXIS = r"width|resolution|^d_?(freq|nu)|delta|step|rest"


def axis_columns(columns: Sequence[Column]) -> list[Column]:
    """Those that say where the channels are: of frequency or, failing that, of redshift or wavelength."""
    places = [column for column in columns if not matching([column], _NOT_AN_AXIS)]
    return next((found for pattern in (_FREQUENCY, _REDSHIFT, _WAVELENGTH) if (found := matching(places, pattern))), [])


def is_even(values: np.ndarray) -> bool:
    """Whether the steps are of one size, or multiples of it where rows are missing."""
    steps = np.diff(np.sort(values))
    return bool(np.median(steps) > 0 and np.percentile(np.abs(steps / np.median(steps) - 1), 60) < 0.03)


def looks_like_axis(values: np.ndarray) -> bool:
    """Positive values that are evenly spaced, or at least in order."""
    if values.ndim != 1 or len(values) < LEAST_CHANNELS or not (values > 0).all():
        return False
    return bool(abs(np.sign(np.diff(values)).sum()) == len(values) - 1) or is_even(values)


def frequency_mhz(axis: Column, values: np.ndarray, given_unit: str | None = None) -> np.ndarray:
    """The `values` of that column, in MHz. `given_unit` is the user's, which must agree with any that it states."""
    is_redshift = bool(matching([axis], _REDSHIFT)) and not matching([axis], _FREQUENCY)
    stated = REDSHIFT if is_redshift else axis.unit
    if values.ndim != 1 or not (np.isfinite(values) & (values > 0)).all():
        raise ValueError(f"every channel needs one positive {'redshift' if is_redshift else 'frequency'}")
    if given_unit:
        known = {unit.lower(): unit for unit in (*FREQUENCY_UNITS, REDSHIFT)}
        if given_unit.lower() not in known:
            raise ValueError(f"--frequency-unit must be one of {', '.join(known.values())}")
        if stated and stated.lower() != given_unit.lower() and (is_redshift or measures(stated, "MHz")):
            raise ValueError(f"its header says {stated} and --frequency-unit says {given_unit}; correct one of them")
        stated = known[given_unit.lower()]
    if stated == REDSHIFT:
        return LINE_MHZ / (values + (not axis.heading.startswith("1")))
    if not stated and matching([axis], _WAVELENGTH):
        raise ValueError(f"{axis.name!r} needs its unit, as in wavelength [m]")
    if stated and not measures(stated, "MHz"):
        raise ValueError(f"{axis.name!r} is in {stated}, which is no unit of frequency")
    for unit in [stated] if stated else FREQUENCY_UNITS:
        mhz = converted(values, unit, "MHz")
        if mhz.max() >= _SEEN_MHZ[0] and mhz.min() <= _SEEN_MHZ[1]:
            return mhz
    typical = f"{np.median(values):g} {stated or ''}".strip()
    raise ValueError(f"a frequency of {typical} is not that of the 21-cm line; check its unit")
