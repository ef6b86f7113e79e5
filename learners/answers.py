"""From observers' files to checked answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import fastsim
from learners.encoders.sightlines import MOST_SIGHTLINES
from learners.guard import RefusedError
from learners.model import Model, point_estimate
from learners.posterior import Posterior

_LEVELS = {"low95": 0.025, "low68": 0.16, "median": 0.5, "high68": 0.84, "high95": 0.975}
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


def _summary(model: Model, observation: np.ndarray) -> tuple[dict[str, dict[str, float]], Posterior | None]:
    prediction = model.raw_prediction(observation)
    columns = {"estimate": model.low + (model.high - model.low) * point_estimate(prediction)[0]}
    posterior = replace(prediction, low=model.low, high=model.high) if isinstance(prediction, Posterior) else None
    if posterior:
        columns |= {key: posterior.quantile(level)[0] for key, level in _LEVELS.items()}
    return {
        name: {k: float(v[i]) for k, v in columns.items()} for i, name in enumerate(model.parameter_names)
    }, posterior


def _global_answer(model: Model, name: str, spectrum_k: np.ndarray) -> Answer:
    values, recipe = _summary(model, spectrum_k)[0], model.encoder.recipe
    if recipe.noise:
        from learners.mcmc.likelihood import best_fit

        fitted, chi2, limit = best_fit(recipe, spectrum_k, model.starting_points(spectrum_k, 6, 0))
        if chi2 > limit:
            raise RefusedError(
                f"no spectrum inside the model's priors fits it: the best leaves a chi-squared of {chi2:.4g}, "
                f"and noise allows {limit:.4g}"
            )
    else:
        probe = recipe.build(0)
        params = np.array(
            [[values[key]["estimate"] if key in values else ends[0] for key, ends in recipe.priors.items()]]
        )
        signal = probe.signal(np.clip(params, *np.array(list(recipe.priors.values())).T))
        fitted = (probe.sky(params, signal) if recipe.foreground != "none" else signal)[0]
    return Answer(name, values, model.axes["frequency_mhz"], spectrum_k, fitted)


def _forest_answer(model: Model, name: str, absorption: np.ndarray) -> Answer:
    (values, posterior), encoder = _summary(model, absorption), model.encoder
    recipe, draws, note = encoder.recipe, None, ""
    if posterior and len(values) == 2:
        draws = posterior.sample(20_000)[0].clip(model.low, model.high)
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
    if is_forest:
        rows = _forest_rows(model, spectra, first)
        observations = {f"{', '.join(map(str, paths))} ({len(rows)} sightline{'s' * (len(rows) > 1)})": rows}
    else:
        observations = {
            f"{file.path}, spectrum {row}" if len(file.values) > 1 else str(file.path): spectrum
            for file in spectra
            for row, spectrum in enumerate(
                fastsim.in_kelvin(file, fastsim.on_channels(file, model.axes["frequency_mhz"]))[:first]
            )
        }
    answers = []
    for name, observation in observations.items():
        try:
            answers.append((_forest_answer if is_forest else _global_answer)(model, name, observation))
        except fastsim.InputError as error:
            raise type(error)(f"{name}: {error}") from None
    return answers
