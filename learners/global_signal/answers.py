"""An answer, or a refusal, for each global spectrum of some files."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastsim.errors import InputError
from fastsim.observations.channels import evened, in_kelvin, on_channels
from fastsim.reading import read_spectra
from learners.answer import Answer, File, Outcome, Question, summaries
from learners.global_signal.guard import SpectrumGuard
from learners.guard import UNLIKE, RefusedError
from learners.model import Model
from learners.parts import point_estimate

_BLOCK_ROWS = 256
_NO_BEST_FIT = "A model runs none of your physics, so it has not checked that these values fit to within the noise."
_SHOWN_FIT_STEPS = 3  # a check needs only a fit that is good enough; a figure needs the best


def _fitted_spectra(model: Model, spectra_k: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    guard = model.guard
    assert isinstance(guard, SpectrumGuard)
    encoder = guard.encoder
    if encoder.recipe.own_inputs():  # the shapes that its training spectra have stand in for a user's own physics
        return encoder.basis.denoised(spectra_k)
    if guard.judges_predictions:
        guesses = np.array([fit for fit, _ in guard.best_fit(spectra_k, guesses, _SHOWN_FIT_STEPS)])
    params = model.prior.all_parameters(guesses.clip(0, 1))
    signal = encoder.sky.signal(params)
    return encoder.sky.sky(params, signal) if encoder.has_foreground else signal


def _reasons(model: Model, spectra_k: np.ndarray) -> list[str | None]:
    """Why each is refused. One that is no spectrum at all, being negative or all flagged, is found by halving."""
    try:
        return [reason and f"this {UNLIKE}: {reason}" for reason in model.check(spectra_k)]
    except InputError as error:
        if len(spectra_k) == 1:
            return [str(error)]
        return [reason for half in np.array_split(spectra_k, 2) for reason in _reasons(model, half)]


def _answered(model: Model, spectra_k: np.ndarray, names: list[str], check: bool) -> list[Answer]:
    if not names:
        return []
    prediction = model.scaled_prediction(spectra_k, check)
    fitted_k = _fitted_spectra(model, spectra_k, point_estimate(prediction))
    each = zip(names, summaries(model.prior, prediction), spectra_k, fitted_k, strict=True)
    frequency_mhz = model.axes["frequency_mhz"]
    note, label = (_NO_BEST_FIT, "smoothed") if model.recipe.own_inputs() else ("", "best fit")
    return [
        Answer(model.recipe.probe, name, values, frequency_mhz, observed, fitted, note, label)
        for name, values, observed, fitted in each
    ]


def _block_outcomes(model: Model, spectra_k: np.ndarray, names: list[str]) -> list[Outcome]:
    try:
        return list(_answered(model, spectra_k, names, check=True))
    except InputError:  # which ones, and why, takes longer to find
        reasons = _reasons(model, spectra_k)
    good = [row for row, reason in enumerate(reasons) if not reason]
    answers = iter(_answered(model, spectra_k[good], [names[row] for row in good], check=False))
    return [RefusedError(f"{name}: {why}") if why else next(answers) for name, why in zip(names, reasons, strict=True)]


def _file_outcomes(model: Model, path: File, question: Question) -> Iterator[Outcome]:
    try:
        file = read_spectra(path, **question.reading)
        file = file if model.recipe.is_random else evened(file)
        rows = range(len(file.values))[: question.first]
        for block in (rows[start : start + _BLOCK_ROWS] for start in rows[::_BLOCK_ROWS]):
            part = replace(file, values=file.values[block.start : block.stop])
            spectra_k = in_kelvin(part, on_channels(part, model.axes["frequency_mhz"]))
            names = [f"{file.path}, spectrum {row}" if len(file.values) > 1 else str(file.path) for row in block]
            yield from _block_outcomes(model, spectra_k, names)
    except InputError as error:
        yield error


def global_answers(model: Model, question: Question) -> Iterator[Outcome]:
    if question.source_redshift is not None or question.off_source or question.least_x_hi is not None:
        raise InputError("--source-redshift, --off-source and --least-x-hi are for the forest only")
    return (outcome for path in question.paths for outcome in _file_outcomes(model, path, question))
