"""From observers' files to checked answers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import fastsim
from learners.encoders.sightlines import MOST_SIGHTLINES
from learners.guard import RefusedError
from learners.model import Model, point_estimate
from learners.posterior import Posterior

_LEVELS = {"low95": 0.025, "low68": 0.16, "median": 0.5, "high68": 0.84, "high95": 0.975}
_BLOCK_ROWS = 256
_LEAST_DETECTION = 0.95  # probability that the gas absorbs more than a tenth of the noise on a sightline's mean


@dataclass(frozen=True)
class Answer:
    """`values` maps each quantity to its estimate and, for a model with error bars, its quantiles."""

    name: str
    values: dict[str, dict[str, float]]
    frequency_mhz: np.ndarray
    observed: np.ndarray  # a spectrum in K, or 1 - F as (sightlines, channels)
    fitted: np.ndarray  # the best-fitting spectrum, or the continuum's 1 - F
    draws: np.ndarray | None = None  # from the forest's posterior
    note: str = ""

    def as_dict(self) -> dict[str, Any]:
        return {"name": self.name, "parameters": self.values} | ({"note": self.note} if self.note else {})


def _named_prediction(model: Model, observations: np.ndarray, source: str, names: list[str]) -> np.ndarray | Posterior:
    try:
        return model.raw_prediction(observations)
    except RefusedError as error:
        raise RefusedError(f"{names[error.observation]}: {error.reason}") from None
    except fastsim.InputError as error:
        raise fastsim.InputError(f"{source}: {error}") from None


def _summaries(model: Model, prediction: np.ndarray | Posterior) -> list[dict[str, dict[str, float]]]:
    unit = [point_estimate(prediction)]
    if isinstance(prediction, Posterior):
        unit += [prediction.quantile(level) for level in _LEVELS.values()]
    tables = (model.low + (model.high - model.low) * np.array(unit)).transpose(1, 2, 0).tolist()
    keys = ["estimate", *_LEVELS][: len(unit)]
    return [
        {name: dict(zip(keys, row, strict=True)) for name, row in zip(model.parameter_names, table, strict=True)}
        for table in tables
    ]


def _fitted_spectra(model: Model, probe: Any, spectra_k: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    recipe = model.encoder.recipe
    if model.best_fit:
        guesses = np.array([unit for unit, _ in model.best_fit(spectra_k, guesses, steps=3)])
    free = dict(zip(model.parameter_names, (model.low + (model.high - model.low) * guesses.clip(0, 1)).T, strict=True))
    params = np.stack([free.get(name, np.full(len(guesses), low)) for name, (low, _) in recipe.priors.items()], axis=1)
    return probe.signal(params) if recipe.foreground == "none" else probe.sky(params, probe.signal(params))


def _global_answers(model: Model, file: Any, first: int | None) -> Iterator[Answer]:
    frequency_mhz, probe = model.axes["frequency_mhz"], model.recipe.build(0)
    spectra_k = fastsim.in_kelvin(file, fastsim.on_channels(file, frequency_mhz))[:first]
    names = [
        f"{file.path}, spectrum {row}" if len(file.values) > 1 else str(file.path) for row in range(len(spectra_k))
    ]
    for start in range(0, len(spectra_k), _BLOCK_ROWS):
        block_k, block_names = spectra_k[start : start + _BLOCK_ROWS], names[start : start + _BLOCK_ROWS]
        prediction = _named_prediction(model, block_k, str(file.path), block_names)
        fitted_k = _fitted_spectra(model, probe, block_k, point_estimate(prediction))
        for name, values, *spectra in zip(block_names, _summaries(model, prediction), block_k, fitted_k, strict=True):
            yield Answer(name, values, frequency_mhz, *spectra)


def _forest_answer(model: Model, name: str, absorption: np.ndarray) -> Answer:
    prediction, encoder = _named_prediction(model, absorption, name, [name]), model.encoder
    (values,), recipe, draws, note = _summaries(model, prediction), encoder.recipe, None, ""
    if isinstance(prediction, Posterior) and len(values) == 2:
        draws = model.low + (model.high - model.low) * prediction.sample(20_000)[0].clip(0, 1)
    if draws is not None and not recipe.igm.source:
        kelvin = recipe.neutral_temperature_k(*draws.T)
        quantiles = {key: float(np.quantile(kelvin, level)) for key, level in _LEVELS.items()}
        values["neutral_temperature_k"] = {"estimate": quantiles["median"]} | quantiles
        if np.mean(kelvin < 10 * np.quantile(kelvin, 0.05)) < _LEAST_DETECTION and (draws[:, 0] > 0.1).any():
            limit = np.quantile(kelvin[draws[:, 0] > 0.1], 0.05)
            note = (
                f"No detection, so read these as limits: if x_hi > 0.1, the neutral gas is above {limit:.3g} K (95%)."
            )
    left = encoder.as_rows(absorption)[0]["noisy_absorption"]
    return Answer(name, values, model.axes["frequency_mhz"], absorption, 1 - (1 - absorption) / (1 - left), draws, note)


def _forest_rows(model: Model, spectra: Sequence[Any], first: int | None) -> np.ndarray:
    encoder: Any = model.encoder
    parts, known = list[np.ndarray](), encoder.settings["continuum"] == "known"
    for file in spectra:
        source_mjy = np.roll(encoder.instrument.source_mjy, -sum(map(len, parts)), axis=0) if known else None
        parts.append(fastsim.as_absorption(file, fastsim.on_channels(file, model.axes["frequency_mhz"]), source_mjy))
    rows = np.vstack(parts)[:first]
    if 1 < len(rows) <= MOST_SIGHTLINES:  # a repeated spectrum would count as new evidence
        steps = np.nan_to_num(np.diff(rows))
        steps /= np.linalg.norm(steps, axis=1, keepdims=True) + 1e-300
        if len(twins := np.argwhere(np.abs(np.triu(steps @ steps.T, 1)) > 0.9)):
            raise fastsim.InputError(
                "sightlines {} and {} are the same spectrum; give each once, or use --column".format(*twins[0])
            )
    return rows


def answer_files(
    model: Model, paths: Sequence[str | Path], *, first: int | None = None, **options: Any
) -> list[Answer]:
    """One answer for each global spectrum in the files, or one for all their forest sightlines (or the `first` few).

    `options` are those of `fastsim.read_spectra`. Raises RefusedError for data that the model must not answer.
    """
    if first is not None and first < 1:
        raise fastsim.InputError("--first must be 1 or more")
    is_forest = model.recipe.probe == "forest"
    spectra = [fastsim.read_spectra(path, several=is_forest, **options) for path in paths]
    if not is_forest:
        return [answer for file in spectra for answer in _global_answers(model, file, first)]
    rows = _forest_rows(model, spectra, first)
    return [_forest_answer(model, f"{', '.join(map(str, paths))} ({len(rows)} sightline{'s' * (len(rows) > 1)})", rows)]
