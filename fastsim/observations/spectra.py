"""Spectra as observers keep them, in the product's units."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fastsim.errors import InputError
from fastsim.observations.columns import Column, Table, listed, matching
from fastsim.observations.files import naming, read_table
from fastsim.observations.frequencies import LEAST_CHANNELS, frequency_mhz
from fastsim.observations.roles import VARIANCE, Roles, find_roles
from fastsim.observations.units import PURE, converted, measures
from fastsim.progress import say

_WITH_UNITS = ("K", "mJy")
_PURE_KINDS = {"absorption": r"absorption|^1\s*-\s*f\b", "tau": r"^tau|optical[ _]?depth", "flux": "flux"}
_LOGARITHM = r"^(log(10|2)?|ln|lg)(\b|_|(?-i:[A-Z]))"
# In a note, a unit that follows a number is that number's.
_UNIT_IN_NOTE = re.compile(r"(?<![\d.])(?<![\d.] )(?<![a-z])([mu]k|[mu]?jy|millikelvin)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class Spectra:
    """The spectra of one file, as `fastsim.read_spectra` gives them.

    Attributes
    ----------
    path : Path
    frequency_mhz : ndarray, shape (channels,), or None
        Rising. None if the file has no frequencies.
    values : ndarray, shape (spectra, channels)
        NaN where a channel is flagged.
    unit : {"K", "mJy", "flux", "absorption"} or None
        None where neither the file nor the user says.
    errors : ndarray or None
        For the forest, like `values`. From weights, only their ratios mean anything.
    off_source : ndarray, shape (spectra of blank sky, channels), or None
    source_redshift : ndarray, shape (spectra,), or None
        From a dataset's recipe.
    """

    path: Path
    frequency_mhz: np.ndarray | None
    values: np.ndarray
    unit: str | None
    errors: np.ndarray | None = None
    off_source: np.ndarray | None = None
    source_redshift: np.ndarray | None = None

    def __repr__(self) -> str:
        count, channels = self.values.shape
        band = "" if self.frequency_mhz is None else f", {self.frequency_mhz[0]:g} to {self.frequency_mhz[-1]:g} MHz"
        unit = f", in {self.unit}" if self.unit else ""
        return f"<{count:,} spectr{'um' if count == 1 else 'a'} of {channels:,} channels{band}{unit}, from {self.path}>"


@dataclass(frozen=True)
class _Scale:
    """What the spectra hold, and the unit of any column that states none."""

    kind: str | None  # K, mJy, or one of _PURE_KINDS
    unit: str

    @property
    def standard(self) -> str:
        return self.kind if self.kind in _WITH_UNITS else PURE


def _kind_of(unit: str) -> str | None:
    return next((kind for kind in _WITH_UNITS if measures(unit, kind)), None)


def _given_scale(unit: str) -> _Scale:
    if unit.lower() in _PURE_KINDS:
        return _Scale(unit.lower(), PURE)
    if not (kind := _kind_of(unit)):
        raise ValueError(f"--unit must be a temperature, a flux density, or one of {', '.join(_PURE_KINDS)}")
    return _Scale(kind, unit)


def _stated_scale(column: Column) -> _Scale | None:
    """None if its unit is of no use."""
    if not column.unit or measures(column.unit, PURE):
        kind = next((kind for kind, pattern in _PURE_KINDS.items() if matching([column], pattern)), None)
        return _Scale(kind, column.unit or PURE)
    return _Scale(kind, column.unit) if (kind := _kind_of(column.unit)) else None


def _scale(table: Table, spectra: list[Column], unit: str | None) -> _Scale:
    first, scales = spectra[0], [_stated_scale(column) for column in spectra]
    if logs := matching(spectra, _LOGARITHM):
        raise ValueError(f"{logs[0].name!r} is a logarithm; give the spectrum itself")
    if len({scale and scale.kind for scale in scales}) > 1:
        raise ValueError(f"its spectra, {listed(spectra)}, have units of different kinds; choose one with --column")
    stated = scales[0]
    if unit:
        given = _given_scale(unit)
        if stated and (stated.unit != PURE or stated.kind not in (None, "flux")):
            factor = converted(1.0, stated.unit, given.unit) if stated.kind == given.kind else 0
            if not np.isclose(factor, 1):
                says = stated.kind if stated.unit == PURE else stated.unit
                raise ValueError(f"its header says {says} and --unit says {unit}; correct one of them")
        return given
    if not stated:
        raise ValueError(
            f"{first.name!r} is in {first.unit}, which is not known as a temperature or a flux density; "
            "correct the heading, or give --unit"
        )
    if not first.unit and (note := next(filter(None, map(_UNIT_IN_NOTE.search, table.notes)), None)):
        raise ValueError(
            f"its note {note.string.strip()[:60]!r} speaks of {note[1]}, but the spectrum's column has no unit; "
            "put the unit in that column's heading, or give --unit"
        )
    return stated


def _stacked(arrays: list[np.ndarray], channels: int, what: str) -> np.ndarray:
    """(spectra, channels), whichever way each array lies."""
    rows = [values if values.shape[1] == channels else values.T for values in map(np.atleast_2d, arrays)]
    if misfit := next((values.size for values in rows if values.shape[1] != channels), None):
        raise ValueError(f"{what} has {misfit:,} values, which do not fit {channels:,} channels")
    return np.vstack(rows) if len(rows) > 1 else rows[0]  # a large file is held once


def _measured(columns: list[Column], scale: _Scale, channels: int) -> np.ndarray:
    """Spectra or their errors, in the standard unit."""
    arrays = []
    for column in columns:
        unit, values = column.unit if column.unit and _stated_scale(column) else scale.unit, column.read()
        if matching([column], VARIANCE):  # only the shape of the errors counts
            unit, values = scale.unit, np.copysign(np.sqrt(np.abs(values)), values)
        if not measures(unit := scale.unit if unit == PURE else unit, scale.standard):
            raise ValueError(f"{column.name!r} is in {unit}, and the spectrum in {scale.kind or 'no unit'}")
        arrays.append(converted(values, unit, scale.standard))
    return _stacked(arrays, channels, listed(columns))


def _marks(columns: list[Column], shape: tuple[int, ...]) -> np.ndarray:
    marks = _stacked([column.read() for column in columns], shape[1], listed(columns))
    if np.isnan(marks).all():
        raise ValueError(f"{listed(columns)} is empty; fill it in or remove it")
    if len(marks) not in (1, shape[0]):
        raise ValueError(f"{listed(columns)} has {len(marks):,} rows for {shape[0]:,} spectra")
    return marks


def _forest_errors(path: Path, roles: Roles, scale: _Scale, shape: tuple[int, ...]) -> np.ndarray | None:
    """From error columns or else from weights, as 1 / variance; None if the weights only flag."""
    errors, weights = roles.errors, roles.weights
    if errors:
        table = _measured(errors, scale, shape[1])
        if (table < 0).any() or np.mean(table > 0) < 0.5:
            raise ValueError(f"{errors[0].name!r} must be positive in most channels; 0 or NaN flags one")
        if weights:
            say(f"{path}: channels are weighed by {errors[0].name!r}, so {weights[0].name!r} only flags them.")
    elif weights and len(np.unique((table := _marks(weights, shape))[table > 0])) > 1:
        table = np.where(table > 0, table, np.nan) ** -0.5
    else:
        return None
    return np.broadcast_to(np.where(np.isfinite(table) & (table > 0), table, np.nan), shape)


def _flagged(values: np.ndarray, roles: Roles) -> np.ndarray:
    for marks, is_good in (roles.weights, lambda weight: weight > 0), (roles.flags, lambda flag: flag == 0):
        if marks and (good := is_good(_marks(marks, values.shape))).mean() < 0.5:
            raise ValueError(f"{marks[0].name!r} flags most channels; a bad one has a weight of 0 or a flag of 1")
        values = np.where(good, values, np.nan) if marks else values
    return values


def is_usable(values: np.ndarray) -> np.ndarray:
    """For each of (spectra, channels), whether it has enough unflagged channels and no infinite one."""
    return ~np.isinf(values).any(axis=1) & (np.isfinite(values).sum(axis=1) >= LEAST_CHANNELS)


def _check_usable(values: np.ndarray, what: str) -> None:
    if not is_usable(values).all():
        raise ValueError(f"each {what} needs {LEAST_CHANNELS} or more unflagged channels, and finite values")


def _frequencies(table: Table, axis: list[Column], unit: str | None) -> np.ndarray:
    """In MHz, in the file's order."""
    values = axis[0].read()
    if values.ndim == 1 and not (values > 0).all():
        place = table.place(int(np.argmin(values > 0))) if len(table.lines) in (0, len(values)) else "its first row"
        raise ValueError(f"{place}: every channel needs a positive number in {axis[0].name!r}")
    first = frequency_mhz(axis[0], values, unit)
    for other in (frequency_mhz(column, column.read()) for column in axis[1:]):
        if other.shape != first.shape or not np.allclose(other, first, rtol=0, atol=1e-3):
            raise ValueError(f"it has several frequency axes, {listed(axis)}; keep one, or choose with --column")
    order = np.argsort(first, kind="stable")
    if (repeats := order[1:][np.diff(first[order]) == 0]).size:
        place = f"{table.place(repeats.min())}: " * (len(table.lines) == len(first))
        raise ValueError(
            f"{place}{first[repeats.min()]:.9g} MHz comes twice; each channel needs a frequency of its own"
        )
    return first


def _assemble(path: Path, column: str | None, unit: str | None, frequency_unit: str | None, several: bool) -> Spectra:
    table = read_table(path)
    roles = find_roles(table, column, several, bool(frequency_unit))
    if frequency_unit and not roles.axis:
        raise ValueError("it has no frequencies, so --frequency-unit does not apply")
    frequency = _frequencies(table, roles.axis, frequency_unit) if roles.axis else None
    channels = roles.spectra[0].read().shape[-1] if frequency is None else len(frequency)
    scale = _scale(table, roles.spectra, unit)
    values = _measured(roles.spectra, scale, channels)
    errors = _forest_errors(path, roles, scale, values.shape) if several else None
    values = _flagged(values if errors is None else np.where(np.isnan(errors), np.nan, values), roles)
    if several or not is_usable(values).any():  # of many global spectra, each is judged alone
        _check_usable(values, "spectrum")
    if (off_source := _measured(roles.blank, scale, channels) if roles.blank else None) is not None:
        _check_usable(off_source, "off-source spectrum")
    if roles.unused and not column:
        say(f"{path}: the spectrum is taken from {listed(roles.spectra)}.")
    if roles.errors and not several:
        say(f"{path}: {listed(roles.errors)} is not used: a global spectrum's noise is that of the recipe.")
    kind = scale.kind
    if kind == "tau":
        kind, values = "absorption", -np.expm1(-values)
    if frequency is not None and (np.diff(frequency) < 0).any():
        order = np.argsort(frequency)
        frequency, values = frequency[order], values[:, order]
        errors, off_source = (None if each is None else each[:, order] for each in (errors, off_source))
    return Spectra(path, frequency, values, kind, errors, off_source)


def read_spectra_file(
    path: Path, column: str | None, unit: str | None, frequency_unit: str | None, row: int | None, several: bool
) -> Spectra:
    """As `fastsim.read_spectra`, for a file."""
    with naming(path):
        spectra = _assemble(path, column, unit, frequency_unit, several)
    if row is not None and not 0 <= row < len(spectra.values):
        raise InputError(f"{path} has no spectrum number {row}; it has {len(spectra.values)}, counted from 0")
    if row is None:
        return spectra
    with naming(f"{path}, spectrum {row}"):
        _check_usable(spectra.values[row : row + 1], "spectrum")
    errors = None if spectra.errors is None else spectra.errors[row : row + 1]
    return replace(spectra, values=spectra.values[row : row + 1], errors=errors)
