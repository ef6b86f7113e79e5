"""The answer for one campaign: parameters, temperature, detection and limit, and what its figure shows."""

from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from fastsim.errors import InputError
from learners.answer import Answer, Question, summaries
from learners.forest.contrasts import ADDED_NOISE, Contrasts
from learners.forest.encoders import SightlineEncoder
from learners.forest.grid import GasGrid
from learners.forest.observation import Campaign, read_campaign
from learners.forest.verdict import Judge, Verdict, log_likelihoods
from learners.guard import RefusedError
from learners.model import Model
from learners.parts import Batch, Prediction
from learners.posterior import QUANTILES, Posterior

_DRAWS = 20_000


@dataclass(frozen=True, kw_only=True, repr=False)
class ForestAnswer(Answer):
    """Only `used` and `off_source` are there for a model without error bars."""

    used: np.ndarray  # 1 - F without its continuum, (sightlines, channels), with NaN for what was left out
    off_source: np.ndarray | None = None
    verdict: Verdict | None = None
    grid: GasGrid | None = None
    log_likelihood: np.ndarray | None = None  # at the grid's points

    def as_dict(self) -> dict[str, Any]:
        verdict = asdict(self.verdict) if self.verdict else {field.name: None for field in fields(Verdict)}
        return super().as_dict() | verdict


def _sentence(verdict: Verdict) -> str:
    chance = "above 0.999" if verdict.detection_probability > 0.999 else f"{verdict.detection_probability:.3g}"
    found = "A forest is detected" if verdict.detected else "No detection, so read these as limits"
    found += f": the probability of a forest is {chance}, from even odds."
    if verdict.limit_k is None:
        return f"{found} This model does not hold its gas's temperatures; generate its dataset again for a limit."
    limit = f"If x_hi >= {verdict.limit_least_x_hi:.3g}, the neutral gas is above {verdict.limit_k:.3g} K (95%)"
    weak = "; that is the coldest gas of the prior, which these data allow" * verdict.limit_from_prior
    return f"{found} {limit}{weak}."


def _caveats(encoder: SightlineEncoder, campaign: Campaign, batch: Batch) -> list[str]:
    if not isinstance(encoder, Contrasts):
        return []
    notes, trained, given = [], encoder.recipe.source_redshifts(), campaign.source_redshift
    if batch[ADDED_NOISE].any():
        notes.append(
            f"Noise was added to {np.count_nonzero(batch[ADDED_NOISE])} of the sightlines, which are quieter than any "
            "in training. A model made --like the file would say more."
        )
    if given is None and len(np.unique(encoder.beyond(trained), axis=0)) > 1:
        notes.append(f"Every source was taken to be at z = {trained.min():g}; give each its own --source-redshift.")
    if given is not None and (given > trained.max()).any() and encoder.beyond(given).any(axis=1).all():
        notes.append(f"Gas beyond z = {trained.max():g} was not used, since the model's recipe has none.")
    return notes


def _checked_prediction(model: Model, name: str, campaign: Campaign) -> tuple[Batch, int, Prediction]:
    """Any error gets the observation's name, and a refusal also what the model cannot do."""
    try:
        (answered,) = model.predictions(campaign.absorption, True, campaign.errors, campaign.source_redshift)
    except RefusedError as error:
        raise RefusedError(f"{name}: {error.reason}" + f". {' '.join(campaign.notes)}" * bool(campaign.notes)) from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    return answered


def _temperature(grid: GasGrid, posterior: Posterior) -> dict[str, float]:
    """That of the neutral gas, as one of `Answer.values`."""
    (draws,) = posterior.sample(_DRAWS)
    places, levels = draws.clip(0, 1), np.array(list(QUANTILES.values()))
    # With separate models of gas, an interval holds both the likely models and the gas between them.
    at, between = (np.quantile(kelvin(places), levels) for kelvin in (grid.temperature_k, grid.temperature_between_k))
    ends = np.select([levels < 0.5, levels > 0.5], [np.minimum(at, between), np.maximum(at, between)], at)
    kelvin = dict(zip(QUANTILES, ends.tolist(), strict=True))
    return {"estimate": kelvin["median"]} | kelvin


def forest_answer(model: Model, question: Question) -> ForestAnswer:
    encoder = model.encoder
    assert isinstance(encoder, SightlineEncoder)
    campaign = read_campaign(encoder, question)
    count = len(campaign.absorption)
    name = f"{', '.join(map(str, question.paths))} ({count} sightline{'s' * (count > 1)})"
    batch, rows, prediction = _checked_prediction(model, name, campaign)
    (values,), notes = summaries(model.prior, prediction), campaign.notes + _caveats(encoder, campaign, batch)
    verdict = grid = log_likelihood = None
    if isinstance(prediction, Posterior) or question.least_x_hi is not None:  # a limit that cannot be given is refused
        judge = Judge(model, question.least_x_hi)
        (verdict,), grid = judge(batch, rows, prediction), judge.grid
        notes.insert(0, _sentence(verdict))
    if grid and isinstance(prediction, Posterior):
        (log_likelihood,) = log_likelihoods(prediction, grid)
        if grid.knows_temperature:
            values["neutral_temperature_k"] = _temperature(grid, prediction)
    continuum = (1 - campaign.absorption) / (1 - encoder.without_continuum(campaign.absorption))
    return ForestAnswer(
        probe=model.recipe.probe,
        name=name,
        values=values,
        frequency_mhz=model.axes["frequency_mhz"],
        observed=campaign.absorption,
        fitted=1 - continuum,
        note="\n".join(notes),
        used=encoder.in_front(batch),
        off_source=campaign.off_source,
        verdict=verdict,
        grid=grid,
        log_likelihood=log_likelihood,
    )
