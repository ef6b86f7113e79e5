"""Spectra as observers keep them: which columns hold what, and in which units."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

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
_DERIVED = r"res|model|fit|err|unc|sig(?!nal)|rms|noise|std|foreground|^chan|index|^z$|redshift"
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


def _unit_in(name: str, known: Sequence[str]) -> str | None:
    words = [word for word in re.findall(r"[a-z]+", name.lower()) if word in known]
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


def _assemble(
    path: Path, columns: list[Column], column: str | None, unit: str | None, frequency_unit: str | None, several: bool
) -> Spectra:
    axis, weights, flags = (matching(columns, pattern) for pattern in (_FREQUENCY, _WEIGHT, _FLAG))
    if len(axis) > 1 and len({np.round(_in_mhz(column.read(), None), 6).tobytes() for column in axis}) > 1:
        raise ValueError("it has several frequency axes; save each spectrum in a file of its own")
    if not axis and len(columns) > 1 and (first := columns[0].read()).ndim == 1 and looks_like_frequency(first):
        axis = columns[:1]
    others = [c for c in columns if c not in axis + weights + flags]
    chosen = _observed(others, column, several)
    if len(others) > len(chosen) and not column:
        names = ", ".join(repr(c.name) for c in chosen[:3]) + ", ..." * (len(chosen) > 3)
        say(f"{path}: the spectrum is taken from {names}.")
    values, units = np.vstack([c.read() for c in chosen]), {_unit_in(c.name, list(UNITS)) for c in chosen}
    if len(units) > 1:
        raise ValueError("its spectra have different units")
    frequency = axis[0].read() if axis else None
    if frequency is not None and values.shape[1] != frequency.size:
        values = values.T
    for marks, is_good in (weights, lambda weight: weight > 0), (flags, lambda flag: flag == 0):
        if len(marks) not in (0, 1, len(chosen)):
            raise ValueError("it is not clear which weights or flags go with which spectrum; keep one of each for each")
        if marks and (good := is_good(np.vstack([mark.read() for mark in marks]))).mean() < 0.5:
            raise ValueError(f"{marks[0].name!r} flags most channels; a bad one has a weight of 0 or a flag of 1")
        values = np.where(good, values, np.nan) if marks else values
    if np.isinf(values).any() or (np.isfinite(values).sum(axis=1) < LEAST_CHANNELS).any():
        raise ValueError(f"each spectrum needs {LEAST_CHANNELS} or more unflagged channels, and finite values")
    standard, factor = UNITS.get(_agreed(units.pop(), unit, list(UNITS), "--unit") or "", (None, 1.0))
    if frequency is None:
        return Spectra(path, None, values * factor, standard)
    stated = _unit_in(axis[0].name, list(TO_MHZ))
    frequency = _in_mhz(frequency, _agreed(stated, frequency_unit, list(TO_MHZ), "--frequency-unit"))
    order = np.argsort(frequency)
    if len(order) != values.shape[1] or not np.diff(frequency[order]).all():
        raise ValueError("each channel needs a frequency of its own")
    return Spectra(path, frequency[order], values[:, order] * factor, standard)


def _from_dataset(path: Path, row: int) -> Spectra:
    data = dataset.open(path)
    name = next((name for name in ("spectrum", "noisy_absorption", "signal") if name in data.array_names), None)
    if name is None or not 0 <= row < len(data) // data.group_size:
        raise InputError(f"{path} has no observed spectrum number {row}")
    values = data[name][row * data.group_size : (row + 1) * data.group_size].astype(float)
    return Spectra(path, data["frequency_mhz"], values, "absorption" if data.recipe.probe == "forest" else "K")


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

    `column` is all or part of a heading. With `several`, many columns may each hold a spectrum.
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
    return spectra if row is None else Spectra(path, spectra.frequency_mhz, spectra.values[row : row + 1], spectra.unit)
