"""From observers' files to checked answers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import fastsim
from learners.answer import Answer, summaries
from learners.forest.answer import forest_answer
from learners.forest.observation import read_campaign
from learners.guard import UNLIKE, RefusedError
from learners.model import Model, point_estimate

_BLOCK_ROWS = 256

Outcome = Answer | fastsim.InputError


def _fitted_spectra(model: Model, probe: Any, spectra_k: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    recipe = model.encoder.recipe
    if model.best_fit:
        guesses = np.array([unit for unit, _ in model.best_fit(spectra_k, guesses, steps=3)])
    free = dict(zip(model.parameter_names, (model.low + (model.high - model.low) * guesses.clip(0, 1)).T, strict=True))
    params = np.stack([free.get(name, np.full(len(guesses), low)) for name, (low, _) in recipe.priors.items()], axis=1)
    return probe.signal(params) if recipe.foreground == "none" else probe.sky(params, probe.signal(params))


def _reasons(model: Model, spectra_k: np.ndarray) -> list[str | None]:
    """Why each is refused. One that is no spectrum at all, being negative or all flagged, is found by halving."""
    try:
        return [reason and f"this {UNLIKE}: {reason}" for reason in model.check(spectra_k)]
    except fastsim.InputError as error:
        if len(spectra_k) == 1:
            return [str(error)]
        return [reason for half in np.array_split(spectra_k, 2) for reason in _reasons(model, half)]


def _block_answers(model: Model, probe: Any, spectra_k: np.ndarray, names: list[str]) -> Iterator[Outcome]:
    try:
        reasons: list[str | None] = [None] * len(names)
        prediction = model.raw_prediction(spectra_k)
    except fastsim.InputError:  # which ones, and why, takes longer to find
        reasons = _reasons(model, spectra_k)
        spectra_k = spectra_k[[not reason for reason in reasons]]
        prediction = model.raw_prediction(spectra_k, check=False) if len(spectra_k) else np.empty(0)
    answered: Iterator[Any] = iter(())
    if len(spectra_k):
        fitted_k = _fitted_spectra(model, probe, spectra_k, point_estimate(prediction))
        answered = zip(summaries(model, prediction), spectra_k, fitted_k, strict=True)
    for name, reason in zip(names, reasons, strict=True):
        if reason:
            yield RefusedError(f"{name}: {reason}")
        else:
            values, observed_k, model_k = next(answered)
            yield Answer(name, values, model.axes["frequency_mhz"], observed_k, model_k)


def _global_answers(model: Model, path: str | Path, first: int | None, options: dict[str, Any]) -> Iterator[Outcome]:
    probe = model.recipe.build(0)
    try:
        file = fastsim.read_spectra(path, **options)
        file = file if model.encoder.recipe.noise else fastsim.evened(file)
        rows = range(len(file.values))[:first]
        for block in (rows[start : start + _BLOCK_ROWS] for start in rows[::_BLOCK_ROWS]):
            part = replace(file, values=file.values[block.start : block.stop])
            spectra_k = fastsim.in_kelvin(part, fastsim.on_channels(part, model.axes["frequency_mhz"]))
            names = [f"{file.path}, spectrum {row}" if len(file.values) > 1 else str(file.path) for row in block]
            yield from _block_answers(model, probe, spectra_k, names)
    except fastsim.InputError as error:
        yield error


def each_answer(
    model: Model,
    paths: Sequence[str | Path],
    *,
    first: int | None = None,
    source_redshift: Sequence[float] | float | None = None,
    off_source: Sequence[str | Path] = (),
    least_x_hi: float | None = None,
    **options: Any,
) -> Iterator[Outcome]:
    """One answer for each global spectrum in the files, or one for all their forest sightlines (or the `first` few).

    For the forest, `source_redshift` is that of all sightlines or of each, `off_source` has one file of blank sky for
    all files or one for each, and the limit assumes an x_hi of `least_x_hi` or more. `options` are those of
    `fastsim.read_spectra`. A global spectrum or file that cannot be answered gives its error in place of an answer.
    """
    if first is not None and first < 1:
        raise fastsim.InputError("--first must be 1 or more")
    if model.recipe.probe == "forest":
        campaign = read_campaign(model, paths, first, source_redshift, off_source, options)
        count = len(campaign.absorption)
        name = f"{', '.join(map(str, paths))} ({count} sightline{'s' * (count > 1)})"
        return iter([forest_answer(model, name, campaign, least_x_hi)])
    if source_redshift is not None or off_source or least_x_hi is not None:
        raise fastsim.InputError("--source-redshift, --off-source and --least-x-hi are for the forest only")
    return (outcome for path in paths for outcome in _global_answers(model, path, first, options))


def answer_files(model: Model, paths: Sequence[str | Path], **options: Any) -> list[Answer]:
    """All of `each_answer`. Raises RefusedError for the first observation that the model must not answer."""
    answers = []
    for outcome in each_answer(model, paths, **options):
        if isinstance(outcome, fastsim.InputError):
            raise outcome
        answers.append(outcome)
    return answers
