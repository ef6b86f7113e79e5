"""The 21-cm forest, as the workflows see it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fastsim.probes.forest.instrument import ForestInstrument
from fastsim.probes.forest.recipe import IGM_PARAMETERS, ForestRecipe
from fastsim.recipes.prior import Prior
from fastsim.recipes.recipe import Recipe
from fastsim.store.dataset import Dataset
from learners.answer import Answer, Outcome, Question
from learners.forest.answer import ForestAnswer, forest_answer
from learners.forest.contrasts import Contrasts
from learners.forest.grid import gas_models
from learners.forest.guards import CampaignGuard, SightlineGuard
from learners.guard import Guard
from learners.inference import DEFAULT_MODEL, Inference, Method
from learners.model import Model
from learners.parts import Encoder

if TYPE_CHECKING:
    from fastsim.figures import Figure

TILE = 100 * 0.05 * 0.2  # of (x_hi, log_fx), in per cent: the scale of E in Patil et al., eqs 10 and 11

_HOME = "learners.forest"
_PUBLISHED_TREES = {"rounds": 100, "depth": 6, "learning_rate": 0.3}  # Patil et al., section 4.1
_ON_A_REAL_TELESCOPE = Method(
    "the same, on the realistic instrument",
    f"{_HOME}.ratio:RatioNetwork",
    {"contrasts": f"{_HOME}.contrasts:Contrasts"},
)


def _patil(summary: str, learner: str, encoder: str, settings: dict[str, Any]) -> Method:
    return Method(f"Patil et al.: {summary}", learner, {"paper": f"{_HOME}.{encoder}"}, settings, published=True)


def _likelihood(summary: str, subtract_noise: bool) -> Method:
    learner = f"{_HOME}.power_likelihood:PowerLikelihood"
    return _patil(summary, learner, "encoders:PowerAndNoise", {"subtract_noise": subtract_noise})


def _trees(summary: str, encoder: str) -> Method:
    return _patil(summary, "learners.models.boosting:BoostedTrees", encoder, _PUBLISHED_TREES)


class ForestInference(Inference):
    methods = {
        DEFAULT_MODEL: Method(
            "a calibrated joint posterior from 1 to 50 sightlines",
            f"{_HOME}.pooling:PoolingNetwork",
            {"statistics": f"{_HOME}.statistics:Statistics"},
        ),
        "a1": _likelihood("Gaussian likelihood of the noisy power", subtract_noise=False),
        "a2": _likelihood("the same with the noise subtracted", subtract_noise=True),
        "b1": _trees("XGBoost on the noisy power", "encoders:MeanPower"),
        "b2": _trees("XGBoost on the power after a U-Net has denoised", "denoising:DenoisedPower"),
        "b3": _trees("XGBoost on the U-Net's latent features", "denoising:LatentFeatures"),
    }
    recipe_keys = ForestInstrument.KEYS
    reports_posterior_e = True

    def method(self, name: str, recipe: Recipe) -> Method:
        assert isinstance(recipe, ForestRecipe)
        return (
            _ON_A_REAL_TELESCOPE if name == DEFAULT_MODEL and recipe.instrument == "realistic" else self.methods[name]
        )

    def axes(self, data: Dataset, recipe: Recipe) -> dict[str, np.ndarray]:
        assert isinstance(recipe, ForestRecipe)
        noise_rms = ForestInstrument(recipe, data["frequency_mhz"]).noise_rms
        return dict(data.axes) | gas_models(data, recipe) | {"noise_rms": noise_rms}

    def guard(self, encoder: Encoder) -> Guard:
        return CampaignGuard(encoder) if isinstance(encoder, Contrasts) else SightlineGuard(encoder)

    def tile(self, prior: Prior) -> float | None:
        return TILE if prior.free_names == list(IGM_PARAMETERS) else None

    def answers(self, model: Model, question: Question) -> Iterator[Outcome]:
        return iter([forest_answer(model, question)])

    def figure(self, answer: Answer) -> "Figure":
        from learners.forest.figure import answer_figure

        assert isinstance(answer, ForestAnswer)
        return answer_figure(answer)
