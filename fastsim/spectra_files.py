"""Spectra as observers keep them: which columns hold what, and in which units."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fastsim.errors import InputError
from fastsim.progress import say
from fastsim.spectra_formats import LEAST_CHANNELS, Column, looks_like_frequency, matching, read_columns
from fastsim.store import dataset

TO_MHZ = {"hz": 1e-6, "khz": 1e-3, "mhz": 1.0, "ghz": 1e3}
# Each unit's standard form, and the factor that leads there.
UNITS = {"k": ("K", 1.0), "kelvin": ("K", 1.0), "mk": ("K", 1e-3), "mjy": ("mJy", 1.0), "jy": ("mJy", 1e3)}
UNITS |= {"flux": ("flux", 1.0), "absorption": ("absorption", 1.0)}
_FREQUENCY = r"freq|^nu\b|^nu_|^\W*[kmg]?hz\W*$|^ν"  # noqa: RUF001
_WEIGHT, _FLAG = r"weight|^wt?s?\d*$|^wgt|valid|good|unflag", r"(?<!un)flag|^mask"
_DERIVED = r"res|model|fit|err|unc|sig(?!nal|ht)|rms|noise|std|foreground|^chan|index|^z$|redshift"
_ERROR = r"err|uncert|(?<![a-z])(unc|sig|sigma|rms|noise|std|stdd?ev)(?![a-z])"
_OF_A_FIT = r"res|model|fit"
_OFF_SOURCE = r"(?<![a-z])(off(?!set)|blank)"
# In order of preference.
_OBSERVED = (
    r"noisy_absorption",
    r"t_?sky|t_?ant|spectr(um|a)(?![a-z])",
    r"temp|flux|absorption|^(t|t_?b|f|s)(\b|_|\d)",
)


@dataclass(frozen=True)
class Spectra:
    """`values` is (spectra, channels), with NaN where a channel is flagged. Frequencies rise."""

    path: Path
    frequency_mhz: np.ndarray | None
    values: np.ndarray
    unit: str | None  # K, mJy, flux or absorption; None where neither the file nor the user says
    # The forest's only, from error or weight columns, columns of blank sky, and a dataset's recipe.
    errors: np.ndarray | None = None  # like `values`; from weights, only their ratios mean anything
    off_source: np.ndarray | None = None  # (spectra of blank sky, channels)
    source_redshift: np.ndarray | None = None  # (spectra,)


def _unit_in(name: str, known: Sequence[str]) -> str | None:
    joined = re.sub(r"(?<![a-z])([kmg])[ _](jy|hz)(?![a-z])", r"\1\2", name.lower())  # as in Flux M Jy
    words = [word for word in re.findall(r"[a-z]+", joined) if word in known]
    return words[-1] if words else None


def _agreed(stated: str | None, given: str | None, known: Sequence[str], option: str) -> str | None:
    if given and given.lower() not in known:
        raise ValueError(f"{option} must be one of {', '.join(known)}")
    if stated and given and stated != given.lower() and stated != "flux":
        raise ValueError(f"its header says {stated} and {option} says {given}; correct one of them")
    return given.lower() if given else stated


def _observed(columns: list[Column], wanted: str | None, several: bool) -> list[Column]:
    names = ", ".join(repr(column.name) for column in columns)
    if wanted:
        exact = [column for column in columns if column.name.casefold() == wanted.casefold()]
        chosen = exact or matching(columns, re.escape(wanted))
    else:
        plain = [column for column in columns if column not in matching(columns, _DERIVED)]
        chosen = next((found for pattern in _OBSERVED if (found := matching(plain, pattern))), plain)
    if not chosen or (len(chosen) > 1 and not several):
        raise ValueError(f"it is not clear which of {names or 'its columns'} is the spectrum; name it with --column")
    return chosen


def _in_mhz(frequency: np.ndarray, unit: str | None) -> np.ndarray:
    if frequency.ndim != 1 or not (np.isfinite(frequency) & (frequency > 0)).all():
        raise ValueError("every channel needs a positive frequency")
    # The line is seen between 2 and 1420 MHz, so without a unit only one is possible.
    factors = [TO_MHZ[unit]] if unit else TO_MHZ.values()
    for factor in factors:
        if 2 <= np.median(frequency) * factor < 2000:
            return frequency * factor
    raise ValueError(
        f"a frequency of {np.median(frequency):g} {unit or ''} is not that of the 21-cm line; check its unit"
    )


def _table(columns: list[Column], channels: int, unit: str | None = None) -> np.ndarray:
    """(spectra, channels). With `unit`, columns that state another of the same kind are brought to it."""
    parts = []
    for column in columns:
        own, values = _unit_in(column.name, list(UNITS)), np.atleast_2d(column.read())
        if unit and own and "flux" not in (own, unit):
            if UNITS[own][0] != UNITS[unit][0]:
                raise ValueError(f"{column.name!r} is in {own}, and the spectrum in {unit}")
            values = values * (UNITS[own][1] / UNITS[unit][1])
        parts.append(values if values.shape[1] == channels else values.T)
    return np.vstack(parts)


def _belonging(marks: list[Column], chosen: list[Column], offered: list[Column], kind: str) -> list[Column]:
    """The weights, flags or errors of the chosen spectra: one column for all, or one for each that the file offers."""
    if len(marks) in (0, 1, len(chosen)):
        return marks
    if len(marks) != len(offered) or not all(column in offered for column in chosen):
        raise ValueError(f"it is not clear which {kind} go with which spectrum; keep one column of them for each")
    return [marks[offered.index(column)] for column in chosen]


def _forest_errors(path: Path, errors: list[Column], weights: list[Column], shape: tuple, unit: str | None) -> Any:
    """From error columns or else from weights, as 1 / variance; None if the weights only flag."""
    if errors:
        table = _table(errors, shape[1], unit)
        if (table < 0).any() or np.mean(table > 0) < 0.5:
            raise ValueError(f"{errors[0].name!r} must be positive in most channels; 0 or NaN flags one")
        if weights:
            say(f"{path}: channels are weighed by {errors[0].name!r}, so {weights[0].name!r} only flags them.")
    elif weights and len(np.unique((table := _table(weights, shape[1]))[table > 0])) > 1:
        table = np.where(table > 0, table, np.nan) ** -0.5
    else:
        return None
    return np.broadcast_to(np.where(np.isfinite(table) & (table > 0), table, np.nan), shape)


def _is_usable(values: np.ndarray) -> bool:
    return not (np.isinf(values).any() or (np.isfinite(values).sum(axis=1) < LEAST_CHANNELS).any())


def _roles(path: Path, others: list[Column], column: str | None, several: bool) -> list[list[Column]]:
    """The columns of the chosen spectra, of all that could be spectra, of errors, and of blank sky."""
    errors = [c for c in matching(others, _ERROR) if several and c not in matching(others, _OF_A_FIT)]
    blank = [c for c in matching(others, _OFF_SOURCE) if several and c not in errors]
    offered = [c for c in others if c not in errors + blank]
    if not offered:  # a file of blank sky
        offered, blank = blank, []
    chosen = _observed(others if column else offered, column, several)
    errors, blank = ([c for c in some if c not in chosen] for some in (errors, blank))
    errors = [c for c in errors if not (blank and matching([c], _OFF_SOURCE))]
    if len(others) > len(chosen + errors + blank) and not column:
        names = ", ".join(repr(c.name) for c in chosen[:3]) + ", ..." * (len(chosen) > 3)
        say(f"{path}: the spectrum is taken from {names}.")
    return [chosen, offered, errors, blank]


def _assemble(
    path: Path, columns: list[Column], column: str | None, unit: str | None, frequency_unit: str | None, several: bool
) -> Spectra:
    axis, weights, flags = (matching(columns, pattern) for pattern in (_FREQUENCY, _WEIGHT, _FLAG))
    if len(axis) > 1 and len({np.round(_in_mhz(column.read(), None), 6).tobytes() for column in axis}) > 1:
        raise ValueError("it has several frequency axes; save each spectrum in a file of its own")
    if not axis and len(columns) > 1 and (first := columns[0].read()).ndim == 1 and looks_like_frequency(first):
        axis = columns[:1]
    others = [c for c in columns if c not in axis + weights + flags]
    chosen, offered, errors, blank = _roles(path, others, column, several)
    values, units = np.vstack([c.read() for c in chosen]), {_unit_in(c.name, list(UNITS)) for c in chosen}
    if len(units) > 1:
        raise ValueError("its spectra have different units")
    frequency = axis[0].read() if axis else None
    if frequency is not None and values.shape[1] != frequency.size:
        values = values.T
    stated_unit = _agreed(units.pop(), unit, list(UNITS), "--unit")
    weights, flags = (_belonging(marks, chosen, offered, "weights or flags") for marks in (weights, flags))
    errors = _belonging(errors, chosen, offered, "errors")
    sigmas = _forest_errors(path, errors, weights, values.shape, stated_unit) if several else None
    values = values if sigmas is None else np.where(np.isnan(sigmas), np.nan, values)
    for marks, is_good in (weights, lambda weight: weight > 0), (flags, lambda flag: flag == 0):
        if marks and (good := is_good(np.vstack([mark.read() for mark in marks]))).mean() < 0.5:
            raise ValueError(f"{marks[0].name!r} flags most channels; a bad one has a weight of 0 or a flag of 1")
        values = np.where(good, values, np.nan) if marks else values
    if not _is_usable(values):
        raise ValueError(f"each spectrum needs {LEAST_CHANNELS} or more unflagged channels, and finite values")
    order = np.arange(values.shape[1])
    if frequency is not None:
        stated = _unit_in(axis[0].name, list(TO_MHZ))
        frequency = _in_mhz(frequency, _agreed(stated, frequency_unit, list(TO_MHZ), "--frequency-unit"))
        frequency = frequency[order := np.argsort(frequency)]
        if len(order) != values.shape[1] or not np.diff(frequency).all():
            raise ValueError("each channel needs a frequency of its own")
    standard, factor = UNITS.get(stated_unit or "", (None, 1.0))
    off_source = _table(blank, len(order), stated_unit) if blank else None
    if off_source is not None and (off_source.shape[1] != len(order) or not _is_usable(off_source)):
        raise ValueError(f"each off-source spectrum needs the same channels, {LEAST_CHANNELS} or more of them finite")
    extras = (None if table is None else table[:, order] * factor for table in (sigmas, off_source))
    return Spectra(path, frequency, values[:, order] * factor, standard, *extras)


def _from_dataset(path: Path, row: int) -> Spectra:
    data = dataset.open(path)
    name = next((name for name in ("spectrum", "noisy_absorption", "signal") if name in data.array_names), None)
    if name is None or not 0 <= row < len(data) // data.group_size:
        raise InputError(f"{path} has no observed spectrum number {row}")
    values = data[name][row * data.group_size : (row + 1) * data.group_size].astype(float)
    recipe: Any = data.recipe
    if recipe.probe != "forest":
        return Spectra(path, data["frequency_mhz"], values, "K")
    redshift = np.resize(recipe.source_redshifts(), len(values))
    return Spectra(path, data["frequency_mhz"], values, "absorption", source_redshift=redshift)


def read_spectra(
    path: str | os.PathLike[str],
    *,
    column: str | None = None,
    unit: str | None = None,
    frequency_unit: str | None = None,
    row: int | None = None,
    several: bool = False,
) -> Spectra:
    """Read a file's spectra, or number `row` of them. For a dataset, `row` counts observations.

    `column` is all or part of a heading. With `several`, as for the forest, many columns may each hold a spectrum,
    and errors and off-source spectra are read too.
    """
    path = Path(path)
    if path.is_dir() or path.name == "dataset.h5":
        if column or unit or frequency_unit:
            raise InputError(f"{path} is a dataset, whose columns and units are known; only --row applies")
        if row is None:
            say(f"{path}: taking observation 0; --row chooses another.")
        return _from_dataset(path, row or 0)
    try:
        spectra = _assemble(path, read_columns(path), column, unit, frequency_unit, several)
    except InputError:
        raise
    except OSError as error:
        raise InputError(
            f"{path}: {os.strerror(error.errno) if error.errno else 'it is damaged or truncated'}"
        ) from None
    except (ValueError, TypeError, EOFError) as error:
        raise InputError(f"{path}: {error}") from None
    if row is not None and not 0 <= row < len(spectra.values):
        raise InputError(f"{path} has no spectrum number {row}; it has {len(spectra.values)}, counted from 0")
    if row is None:
        return spectra
    errors = None if spectra.errors is None else spectra.errors[row : row + 1]
    return replace(spectra, values=spectra.values[row : row + 1], errors=errors)
