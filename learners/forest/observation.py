"""One campaign, from all the files that an observer gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

import fastsim
from learners.encoders.sightlines import MOST_SIGHTLINES
from learners.model import Model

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
    known: dict[str, Any] = field(default_factory=dict)  # `errors` and `source_redshift`, for the model
    off_source: np.ndarray | None = None
    notes: list[str] = field(default_factory=list)


def _with_blank_sky(files: list[Any], paths: Sequence[str | Path], options: dict[str, Any]) -> list[Any]:
    if len(paths) not in (0, 1, len(files)):
        raise fastsim.InputError(f"give one --off-source file for all {len(files)} files, or one for each")
    units = {key: options.get(key) for key in ("unit", "frequency_unit")}
    blanks, result = [fastsim.read_spectra(path, several=True, **units) for path in paths], []
    for file, blank in zip(files, blanks * len(files), strict=False):
        axes = [each.frequency_mhz for each in (file, blank) if each.frequency_mhz is not None]
        same_band = blank.values.shape[1] == file.values.shape[1] and (
            not axes or np.ptp(axes, axis=0).max() < _SAME_MHZ
        )
        if not same_band or blank.unit != file.unit:
            raise fastsim.InputError(f"{blank.path} must have the channels and the unit of {file.path}")
        tables = (table for table in (file.off_source, blank.values, blank.off_source) if table is not None)
        result.append(replace(file, off_source=np.vstack(list(tables))))
    return result or files


def _check_distinct(rows: np.ndarray) -> None:
    """A repeated spectrum would count as new evidence."""
    steps = np.nan_to_num(np.diff(rows))
    steps /= np.linalg.norm(steps, axis=1, keepdims=True) + 1e-300
    if len(twins := np.argwhere(np.abs(np.triu(steps @ steps.T, 1)) > _SAME_SPECTRUM)):
        raise fastsim.InputError(
            "sightlines {} and {} are the same spectrum; give each once, or use --column".format(*twins[0])
        )


def _source_mjy(model: Model, before: int) -> np.ndarray | None:
    """The continuum of the sightlines that follow `before` others, for a model that takes it as known."""
    encoder: Any = model.encoder
    return np.roll(encoder.instrument.source_mjy, -before, axis=0) if encoder.settings["continuum"] == "known" else None


def _as_recipe_has_it(model: Model, files: list[Any]) -> Campaign:
    """For a model that knows only its recipe's noise."""
    parts, notes = list[np.ndarray](), [_IDEAL if model.encoder.recipe.instrument == "ideal" else _PUBLISHED]
    for file in files:
        values = fastsim.on_channels(file, model.axes["frequency_mhz"])
        parts.append(fastsim.as_absorption(file, values, _source_mjy(model, sum(map(len, parts)))))
    if any(file.errors is not None or file.off_source is not None for file in files):
        notes.append("Errors, weights and off-source spectra were not used: this model has only its recipe's noise.")
    return Campaign(np.vstack(parts), notes=notes)


def _as_observed(model: Model, files: list[Any]) -> Campaign:
    encoder: Any = model.encoder
    parts, errors, redshifts = list[Any](), [], []
    for file in files:
        before = sum(len(part.absorption) for part in parts)
        parts.append(part := fastsim.as_sightlines(file, model.axes["frequency_mhz"], _source_mjy(model, before)))
        errors.append(np.broadcast_to(encoder.nominal, part.absorption.shape) if part.errors is None else part.errors)
        nearest = np.full(len(part.absorption), encoder.recipe.source_redshifts().min())
        redshifts.append(nearest if file.source_redshift is None else file.source_redshift)
    known = {}
    if any(part.errors is not None for part in parts):
        known["errors"] = np.vstack(errors)
    if any(file.source_redshift is not None for file in files):
        known["source_redshift"] = np.concatenate(redshifts)
    blanks = [part.off_source for part in parts if part.off_source is not None]
    return Campaign(np.vstack([part.absorption for part in parts]), known, np.vstack(blanks) if blanks else None)


def read_campaign(
    model: Model,
    paths: Sequence[str | Path],
    first: int | None,
    source_redshift: Sequence[float] | float | None,
    off_source: Sequence[str | Path],
    options: dict[str, Any],
) -> Campaign:
    """The files' sightlines, or the `first` few, on the model's channels."""
    files = _with_blank_sky(
        [fastsim.read_spectra(path, several=True, **options) for path in paths], off_source, options
    )
    whole = (_as_observed if model.encoder.takes_any_source else _as_recipe_has_it)(model, files)
    known = {name: values[:first] for name, values in whole.known.items()}
    if source_redshift is not None:
        known["source_redshift"] = np.ravel(source_redshift)
    if 1 < len(rows := whole.absorption[:first]) <= MOST_SIGHTLINES:
        _check_distinct(rows)
    return replace(whole, absorption=rows, known=known)
