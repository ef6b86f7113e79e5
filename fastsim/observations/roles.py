"""Which columns of a table hold the spectra, and which their frequencies, errors, weights, flags and blank sky."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fastsim.observations.columns import Column, Table, listed, matching, without
from fastsim.observations.frequencies import LEAST_CHANNELS, axis_columns, is_even, looks_like_axis
from fastsim.observations.noise import white_noise
from fastsim.observations.units import without_brackets

VARIANCE = r"(?<![a-z])var(iance)?(?![a-z])"
_WEIGHT = r"weight|^wt?s?\d*$|^wgt|valid|good|unflag|(?<![a-z])i(nv(erse)?)?[ _]?var"
_FLAG = r"(?<!un)flag|(^|_)mask|^bad|^rfi$"
_ERROR = (
    rf"err|uncert|(?<![a-z])(unc|sig|sigma|rms|noise|std|stdd?ev)(?![a-z])|^e_|^d_?(t_?b?|s|f)(\b|_)|σ|±|{VARIANCE}"  # noqa: RUF001
)
_OF_A_FIT = r"res|model|fit"
_NOT_INTENSITY = r"^(stokes[ _]?)?[quv](\b|_)|^imag|^phase|^snr"
_DERIVED = rf"{_OF_A_FIT}|err|unc|sig(?!nal|ht)|rms|noise|std|foreground|continuum|^chan|index|width|^z$|redshift|^wave"
_VELOCITY = r"^vel|^v(rad|opt|lsr)?(\b|_)|km/s"
_NOT_FREQUENCY = rf"{_VELOCITY}|^chan|^ch$|index|^((?-i:i)|n|id|row|bin|pixel)$|^unnamed|^time|^lst"
_OFF_SOURCE = r"(?<![a-z])(off(?!set)|blank)"
# In order of preference.
_OBSERVED = (
    r"noisy_absorption",
    r"t_?sky|t_?ant|spectr(um|a)(?![a-z])",
    r"temp|flux|absorption|^(d?t|d?t_?b|f|s)(\b|_|\d)",
)

_MOST_REDSHIFT = 50  # an axis without a name that stays below this may be one
_SAME_SLOPE = 0.25
_ERRORS_WITHIN = 5  # times the scatter of their spectrum
_SMOOTH_ERRORS = 0.2  # of that scatter: their own is less, where a second sightline's is alike
_UNLIKE_NOISE = 20  # more than sightlines of one file are likely to differ


@dataclass(frozen=True)
class Roles:
    """Errors, weights and flags are one column for all spectra, one for each, or none."""

    axis: list[Column]
    spectra: list[Column]
    errors: list[Column]
    weights: list[Column]
    flags: list[Column]
    blank: list[Column]
    unused: list[Column]


def _are_errors(values: np.ndarray, spectrum: np.ndarray) -> bool:
    noise = white_noise(spectrum)
    is_small = not (values < 0).any() and 0 < np.nanmedian(values) < _ERRORS_WITHIN * noise
    return bool(is_small and white_noise(values) < _SMOOTH_ERRORS * noise)


def _is_smooth(values: np.ndarray) -> bool:
    """Noise gives the same scatter in differences of any order, and a curve ever less."""
    return bool(white_noise(values, 3) <= _SMOOTH_ERRORS * white_noise(values, 1))


def _check_are_sightlines(columns: list[Column]) -> None:
    """For columns whose headings do not say so: errors, weights or a continuum must not pass for a sightline."""
    for before, column in pairwise(columns):
        first, second = before.read(), column.read()
        if first.ndim == second.ndim == 1 and min(np.isfinite(first).sum(), np.isfinite(second).sum()) > LEAST_CHANNELS:
            least, most = sorted([white_noise(first), white_noise(second)])
            if most > _UNLIKE_NOISE * least or _is_smooth(first) != _is_smooth(second) or _are_errors(second, first):
                raise ValueError(
                    f"{before.name!r} and {column.name!r} are too unlike to be two sightlines; give each column a "
                    "heading, such as flux, err or weight, or choose one with --column"
                )


def _could_be_redshift(axis: np.ndarray, spectrum: np.ndarray) -> bool:
    """Only the sky is sure to tell: it is far brighter at lower frequencies."""
    low, high = spectrum[[axis.argmin(), axis.argmax()]]
    return bool(axis.min() > 2 and axis.max() <= _MOST_REDSHIFT and not low > 1.2 * high > 0)


def _starts_with_axis(rows: np.ndarray) -> bool:
    """The first of many skies is in order too, but then the second has nearly its slope."""
    if len(rows) < 2 or not looks_like_axis(rows[0]):
        return False
    with np.errstate(all="ignore"):
        first, second = np.log(rows[:2, -1] / rows[:2, 0])
    return not abs(second - first) < _SAME_SLOPE * abs(first)


def _is_numbered(rows: np.ndarray) -> bool:
    """Whether the channels' numbers come before their frequencies."""
    return len(rows) > 2 and rows[0, 0] in (0, 1) and (np.diff(rows[0]) == 1).all() and _starts_with_axis(rows[1:])


def _named_grid(grid: np.ndarray, has_frequency_unit: bool) -> list[Column]:
    """Frequency, then values, each perhaps with its errors. A column of 0 and 1 holds weights, and ends the values."""
    rows = np.atleast_2d(grid)
    is_upright = (_starts_with_axis(rows.T) or _is_numbered(rows.T)) and (
        rows.shape[1] < len(rows) or not _starts_with_axis(rows)
    )
    rows = rows.T if rows.shape[1] < LEAST_CHANNELS or is_upright else rows
    rows = rows[1:] if _is_numbered(rows) else rows
    if not _starts_with_axis(rows):
        if len(rows) > 1 and (np.diff(rows[0]) >= 0).mean() > 0.9 and not (np.diff(rows[1]) >= 0).mean() > 0.9:
            return [Column("frequency", rows[0].copy), Column("spectrum", rows[1:].copy)]  # a faulty axis
        return [Column("spectrum", lambda: rows)]
    if not is_even(rows[0]) and looks_like_axis(rows[1]) and is_even(rows[1]):
        raise ValueError("its second column looks more like frequencies than its first; add a header")
    if not has_frequency_unit and _could_be_redshift(rows[0], rows[1]):
        raise ValueError("its first column could be in MHz or a redshift; add a header, or --frequency-unit MHz or z")
    columns, role, spectrum = [Column("frequency", rows[0].copy)], "column", None
    for number, values in enumerate(rows[1:], 2):
        own = role
        if role == "column" and np.isin(values, (0, 1)).all():
            if values.mean() < 0.5:
                raise ValueError(f"column {number} could hold weights or flags; add a header that names it")
            own, role = "weight", "derived fit" if number > 2 else role
        elif spectrum is not None and _are_errors(values, spectrum):
            own, spectrum = "errors", None
        elif role == "column":
            spectrum = values
        columns.append(Column(f"{own} {number}", values.copy))
    return columns


def _unnamed_axis(columns: list[Column]) -> list[Column]:
    """The first column, if its heading does not say what it is and its values are those of an axis."""
    if len(columns) < 2 or columns[0].labels or matching(columns[:1], _NOT_FREQUENCY):
        if velocity := matching(columns, _VELOCITY):
            raise ValueError(f"{velocity[0].name!r} does not give the channels' frequencies; add a column of them")
        return []
    first = columns[0].read()
    is_spectrum = matching(columns[:1], "|".join(_OBSERVED)) and not is_even(first)
    return columns[:1] if looks_like_axis(first) and not is_spectrum else []


def _wanted(columns: list[Column], wanted: str) -> list[Column]:
    """Those with that name, or else with it in their name."""
    wanted = wanted.casefold().strip("/")
    numbered = re.sub(r"^(spectrum )?(?=\d+$)", "column ", wanted)
    for names in (lambda c: [c.name], lambda c: [without_brackets(c.name), without_brackets(c.heading)]):
        if exact := [c for c in columns if {wanted, numbered} & {name.casefold() for name in names(c)}]:
            return exact
    parts = wanted.rpartition("/")  # the name of a group stands for its data
    found = [c for c in columns if wanted in c.name.casefold() or parts[0] == without_brackets(c.name).casefold()]
    return without(found, matching(found, _ERROR)) or found


def _observed(offered: list[Column], several: bool) -> list[Column]:
    plain = without(offered, matching(offered, _DERIVED), matching(offered, f"{_NOT_FREQUENCY}|{_NOT_INTENSITY}"))
    for pattern in _OBSERVED:
        if found := matching(plain, pattern):
            return found
    plain = [column for column in plain if not column.labels] or plain
    if several:
        _check_are_sightlines(plain)
    return plain


def _nearest(columns: list[Column], spectra: list[Column]) -> list[Column]:
    """In a file of several parts, those of the spectra's own part, and none that belong to another spectrum's."""
    groups = {spectrum.group for spectrum in spectra}
    return [column for column in columns if column.group in groups] or columns


def _belonging(marks: list[Column], chosen: list[Column], offered: list[Column], kind: str) -> list[Column]:
    """The weights, flags or errors of the chosen spectra: one column for all, or one for each that the file offers."""
    foreign = {column.group for column in offered} - {column.group for column in chosen} - {""}
    marks = _nearest([mark for mark in marks if mark.group not in foreign], chosen)
    if len(marks) in (0, 1, len(chosen)):
        return marks
    if len(marks) != len(offered) or without(chosen, offered):
        raise ValueError(f"it is not clear which {kind} go with which spectrum; keep one column of them for each")
    return [marks[offered.index(column)] for column in chosen]


def find_roles(table: Table, wanted: str | None, several: bool, has_frequency_unit: bool) -> Roles:
    """`wanted` is all or part of the spectrum's heading. With `several`, as for the forest, many may be spectra."""
    columns = table.columns if (grid := table.grid) is None else _named_grid(grid, has_frequency_unit)
    axis, weights = axis_columns(columns) or _unnamed_axis(columns), matching(columns, _WEIGHT)
    flags = without(matching(columns, _FLAG), weights)
    others = without(columns, axis, weights, flags)
    errors = without(matching(others, _ERROR), matching(others, _OF_A_FIT))
    errors = errors if without(others, errors) else []  # alone, dT is the signal
    blank = without(matching(others, _OFF_SOURCE), errors) if several else []
    offered = without(others, errors, blank)
    if not offered:  # a file of blank sky
        offered, blank = blank, []
    chosen = _wanted(others, wanted) if wanted else _observed(offered, several)
    if not chosen or (len(chosen) > 1 and not several):
        if not others:
            raise ValueError(f"it has no spectrum, only {listed(columns)}")
        raise ValueError(f"it is not clear which of {listed(chosen or others)} is the spectrum; name it with --column")
    errors, blank = without(errors, chosen, matching(errors, _OFF_SOURCE) if blank else []), without(blank, chosen)
    weights, flags = (_belonging(marks, chosen, offered, "weights or flags") for marks in (weights, flags))
    unused = without(others, chosen, errors, blank)
    errors = _belonging(errors, chosen, offered, "errors") if several else errors
    return Roles(_nearest(axis, chosen), chosen, errors, weights, flags, blank, unused)
