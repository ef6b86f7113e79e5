"""From observers' files to checked answers."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import fastsim
from learners.answer import Answer, named_refusals, summaries
from learners.forest.answer import forest_answer
from learners.forest.observation import read_campaign
from learners.model import Model, point_estimate

_BLOCK_ROWS = 256


def _fitted_spectra(model: Model, probe: Any, spectra_k: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    recipe = model.encoder.recipe
    if model.best_fit:
        guesses = np.array([unit for unit, _ in model.best_fit(spectra_k, guesses, steps=3)])
    free = dict(zip(model.parameter_names, (model.low + (model.high - model.low) * guesses.clip(0, 1)).T, strict=True))
    params = np.stack([free.get(name, np.full(len(guesses), low)) for name, (low, _) in recipe.priors.items()], axis=1)
    return probe.signal(params) if recipe.foreground == "none" else probe.sky(params, probe.signal(params))


def _global_answers(model: Model, file: Any, first: int | None) -> Iterator[Answer]:
    frequency_mhz, probe = model.axes["frequency_mhz"], model.recipe.build(0)
    file = file if model.encoder.recipe.noise else fastsim.evened(file)
    spectra_k = fastsim.in_kelvin(file, fastsim.on_channels(file, frequency_mhz))[:first]
    names = [
        f"{file.path}, spectrum {row}" if len(file.values) > 1 else str(file.path) for row in range(len(spectra_k))
    ]
    for start in range(0, len(spectra_k), _BLOCK_ROWS):
        block_k, block_names = spectra_k[start : start + _BLOCK_ROWS], names[start : start + _BLOCK_ROWS]
        with named_refusals(str(file.path), block_names):
            prediction = model.raw_prediction(block_k)
        fitted_k = _fitted_spectra(model, probe, block_k, point_estimate(prediction))
        for name, values, *spectra in zip(block_names, summaries(model, prediction), block_k, fitted_k, strict=True):
            yield Answer(name, values, frequency_mhz, *spectra)


def answer_files(
    model: Model,
    paths: Sequence[str | Path],
    *,
    first: int | None = None,
    source_redshift: Sequence[float] | float | None = None,
    off_source: Sequence[str | Path] = (),
    least_x_hi: float | None = None,
    **options: Any,
) -> list[Answer]:
    """One answer for each global spectrum in the files, or one for all their forest sightlines (or the `first` few).

    For the forest, `source_redshift` is that of all sightlines or of each, `off_source` has one file of blank sky for
    all files or one for each, and the limit assumes an x_hi of `least_x_hi` or more. `options` are those of
    `fastsim.read_spectra`. Raises RefusedError for data that the model must not answer.
    """
    if first is not None and first < 1:
        raise fastsim.InputError("--first must be 1 or more")
    if model.recipe.probe == "forest":
        campaign = read_campaign(model, paths, first, source_redshift, off_source, options)
        count = len(campaign.absorption)
        name = f"{', '.join(map(str, paths))} ({count} sightline{'s' * (count > 1)})"
        return [forest_answer(model, name, campaign, least_x_hi)]
    if source_redshift is not None or off_source or least_x_hi is not None:
        raise fastsim.InputError("--source-redshift, --off-source and --least-x-hi are for the forest only")
    spectra = [fastsim.read_spectra(path, **options) for path in paths]
    return [answer for file in spectra for answer in _global_answers(model, file, first)]
