"""One campaign, from all the files that an observer gives."""

from dataclasses import dataclass, field, replace

import numpy as np

from fastsim.errors import InputError
from fastsim.observations.channels import as_absorption, on_channels
from fastsim.observations.spectra import Spectra
from fastsim.probes.forest.sightlines import Sightlines, as_sightlines
from fastsim.reading import read_spectra
from learners.answer import Question
from learners.forest.contrasts import Contrasts
from learners.forest.encoders import MOST_SIGHTLINES, SightlineEncoder

_SAME_SPECTRUM = 0.9  # correlation between the steps of two sightlines
_SAME_MHZ = 1e-3  # frequencies in a text file are often rounded this much
_PUBLISHED = "This published method cannot tell a telescope's faults from a forest; the default model can."
_IDEAL = (
    "This model is of the ideal instrument: it assumes white noise of a known level, and takes a real telescope's "
    "faults for a forest. For measured spectra, fit one to a recipe with instrument = realistic."
)


@dataclass(frozen=True)
class Campaign:
    """Arrays are (spectra, channels), in units of the continuum."""

    absorption: np.ndarray
    errors: np.ndarray | None = None
    source_redshift: np.ndarray | None = None  # (spectra,), or (1,) for all
    off_source: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)


def _with_blank_sky(files: list[Spectra], question: Question) -> list[Spectra]:
    if len(question.off_source) not in (0, 1, len(files)):
        raise InputError(f"give one --off-source file for all {len(files)} files, or one for each")
    unit, frequency_unit = question.reading.get("unit"), question.reading.get("frequency_unit")
    blanks = [
        read_spectra(path, several=True, unit=unit, frequency_unit=frequency_unit) for path in question.off_source
    ]
    result = []
    for file, blank in zip(files, blanks * len(files), strict=False):
        axes = [each.frequency_mhz for each in (file, blank) if each.frequency_mhz is not None]
        same_count = blank.values.shape[1] == file.values.shape[1]
        if not (same_count and blank.unit == file.unit and (not axes or np.ptp(axes, axis=0).max() < _SAME_MHZ)):
            raise InputError(f"{blank.path} must have the channels and the unit of {file.path}")
        tables = [table for table in (file.off_source, blank.values, blank.off_source) if table is not None]
        result.append(replace(file, off_source=np.vstack(tables)))
    return result or files


def _check_distinct(rows: np.ndarray) -> None:
    """A repeated spectrum would count as new evidence."""
    steps = np.nan_to_num(np.diff(rows))
    steps /= np.linalg.norm(steps, axis=1, keepdims=True) + 1e-300
    if len(twins := np.argwhere(np.abs(np.triu(steps @ steps.T, 1)) > _SAME_SPECTRUM)):
        first, second = twins[0]
        raise InputError(f"sightlines {first} and {second} are the same spectrum; give each once, or use --column")


def _source_mjy(encoder: SightlineEncoder, before: int) -> np.ndarray | None:
    """The continuum of the sightlines that follow `before` others, for a model that takes it as known."""
    return np.roll(encoder.instrument.source_mjy, -before, axis=0) if encoder.settings.continuum == "known" else None


def _as_recipe_has_it(encoder: SightlineEncoder, files: list[Spectra]) -> Campaign:
    """For a model that knows only its recipe's noise."""
    parts, notes = list[np.ndarray](), [_IDEAL if encoder.recipe.instrument == "ideal" else _PUBLISHED]
    for file in files:
        values = on_channels(file, encoder.axes["frequency_mhz"])
        parts.append(as_absorption(file, values, _source_mjy(encoder, sum(map(len, parts)))))
    if any(file.errors is not None or file.off_source is not None for file in files):
        notes.append("Errors, weights and off-source spectra were not used: this model has only its recipe's noise.")
    return Campaign(np.vstack(parts), notes=notes)


def _as_observed(encoder: Contrasts, files: list[Spectra]) -> Campaign:
    parts, errors, redshifts = list[Sightlines](), [], []
    for file in files:
        before = sum(len(part.absorption) for part in parts)
        parts.append(part := as_sightlines(file, encoder.axes["frequency_mhz"], _source_mjy(encoder, before)))
        errors.append(np.broadcast_to(encoder.nominal, part.absorption.shape) if part.errors is None else part.errors)
        nearest = np.full(len(part.absorption), encoder.recipe.source_redshifts().min())
        redshifts.append(nearest if file.source_redshift is None else file.source_redshift)
    blanks = [part.off_source for part in parts if part.off_source is not None]
    return Campaign(
        np.vstack([part.absorption for part in parts]),
        np.vstack(errors) if any(part.errors is not None for part in parts) else None,
        np.concatenate(redshifts) if any(file.source_redshift is not None for file in files) else None,
        np.vstack(blanks) if blanks else None,
    )


def read_campaign(encoder: SightlineEncoder, question: Question) -> Campaign:
    """The files' sightlines, or the first few, on the model's channels."""
    files = [read_spectra(path, several=True, **question.reading) for path in question.paths]
    files = _with_blank_sky(files, question)
    whole = _as_observed(encoder, files) if isinstance(encoder, Contrasts) else _as_recipe_has_it(encoder, files)
    errors, redshift = (
        None if each is None else each[: question.first] for each in (whole.errors, whole.source_redshift)
    )
    if question.source_redshift is not None:
        redshift = np.ravel(question.source_redshift)
    if 1 < len(rows := whole.absorption[: question.first]) <= MOST_SIGHTLINES:
        _check_distinct(rows)
    return replace(whole, absorption=rows, errors=errors, source_redshift=redshift)
