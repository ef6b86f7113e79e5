"""The answer for one campaign: parameters, temperature, detection and limit, and what its figure shows."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np

from learners.answer import LEVELS, Answer, named_refusals, summaries
from learners.encoders.contrasts import ADDED_NOISE
from learners.forest.grid import GasGrid
from learners.forest.observation import Campaign
from learners.forest.verdict import Judge, Verdict, log_likelihoods
from learners.fresh_noise import NOISY
from learners.model import Model
from learners.posterior import Posterior

_DRAWS = 20_000


@dataclass(frozen=True, kw_only=True)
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


def _caveats(model: Model, campaign: Campaign, batch: Mapping[str, np.ndarray]) -> list[str]:
    if not model.encoder.takes_any_source:
        return []
    encoder: Any = model.encoder
    notes, trained, given = [], encoder.recipe.source_redshifts(), campaign.known.get("source_redshift")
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


def forest_answer(model: Model, name: str, campaign: Campaign, least_x_hi: float | None) -> ForestAnswer:
    encoder: Any = model.encoder
    with named_refusals(name, " ".join(campaign.notes)):
        ((batch, rows, prediction),) = model.predictions(campaign.absorption, **campaign.known)
    (values,), notes = summaries(model, prediction), campaign.notes + _caveats(model, campaign, batch)
    found: dict[str, Any] = {}
    if isinstance(prediction, Posterior) or least_x_hi is not None:
        judge = Judge(model, least_x_hi)
        (verdict,) = judge(batch, rows, prediction)
        notes.insert(0, _sentence(verdict))
    if isinstance(prediction, Posterior):
        grid, unit = judge.grid, prediction.sample(_DRAWS)[0].clip(0, 1)
        found = {"verdict": verdict, "grid": grid, "log_likelihood": next(log_likelihoods(prediction, grid))}
        if grid.knows_temperature:
            kelvin = dict(zip(LEVELS, np.quantile(grid.temperature_k(unit), [*LEVELS.values()]).tolist(), strict=True))
            values["neutral_temperature_k"] = {"estimate": kelvin["median"]} | kelvin
    continuum = (1 - campaign.absorption) / (1 - encoder.without_continuum(campaign.absorption))
    return ForestAnswer(
        name,
        values,
        model.axes["frequency_mhz"],
        campaign.absorption,
        1 - continuum,
        "\n".join(notes),
        used=encoder.in_front(batch) if encoder.takes_any_source else batch[NOISY],
        off_source=campaign.off_source,
        **found,
    )
