"""Learners, and the names under which users pick them."""

import pkgutil
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Method:
    """A learner and the encoders that can feed it, the first by default. Classes are imported on first use."""

    summary: str
    learner: str
    encoders: dict[str, str]
    settings: dict[str, Any] = field(default_factory=dict)
    published: bool = False
    realistic: "Method | None" = None  # that takes its place on the forest's realistic instrument

    def for_recipe(self, recipe: Any) -> "Method":
        return self.realistic if self.realistic and recipe.instrument == "realistic" else self

    def learner_class(self) -> Any:
        return pkgutil.resolve_name(f"learners.models.{self.learner}")

    def encoder_class(self, name: str) -> Any:
        return pkgutil.resolve_name(f"learners.encoders.{self.encoders[name]}")


DEFAULT_MODEL = "posterior"
_SPECTRA = {
    "whiten": "whitening:Whitened",
    "paper": "spectra:AsPublished",
    "standardise": "spectra:Standardised",
    "log-standardise": "spectra:LogStandardised",
    "pca": "spectra:PrincipalComponents",
}
_FEWER = {"components": 18}  # a kernel cannot ignore components that are mostly noise


def _tripathi(summary: str, learner: str) -> Method:
    return Method(f"Tripathi et al.: {summary}", learner, {"paper": _SPECTRA["paper"]} | _SPECTRA, published=True)


def _patil(summary: str, encoder: str, **likelihood: bool) -> Method:
    learner = "power_likelihood:PowerLikelihood" if likelihood else "boosting:BoostedTrees"
    settings: dict[str, Any] = dict(likelihood) or {"rounds": 100, "depth": 6, "learning_rate": 0.3}  # section 4.1
    return Method(f"Patil et al.: {summary}", learner, {"paper": encoder}, settings, published=True)


MODELS: dict[str, dict[str, Method]] = {
    "global": {
        "posterior": Method("a network that gives a calibrated joint posterior", "mixture:MixtureNetwork", _SPECTRA),
        "gp": Method(
            "a sparse Gaussian process, with error bars", "sparse_kernels:SparseGaussianProcess", _SPECTRA, _FEWER
        ),
        "svr": Method(
            "support vector regression on a feature map", "sparse_kernels:SparseSupportVectors", _SPECTRA, _FEWER
        ),
        "random-forest": Method("a forest for each parameter", "random_forests:StreamingForest", _SPECTRA),
        "xgboost": Method("gradient-boosted trees", "boosting:BoostedTrees", _SPECTRA),
        "paper-rfr": _tripathi("the random forest", "random_forests:PaperForest"),
        "paper-gpr": _tripathi("the exact Gaussian process, with error bars", "exact_kernels:ExactGaussianProcess"),
        "paper-svr": _tripathi("exact support vector regression", "exact_kernels:ExactSupportVectors"),
        "paper-ann": _tripathi("the 64-27-18 network", "published_networks:PaperNetwork"),
        "paper-moments": _tripathi("the moment network, with error bars", "published_networks:MomentNetwork"),
    },
    "forest": {
        "posterior": Method(
            "a calibrated joint posterior from 1 to 50 sightlines",
            "pooling:PoolingNetwork",
            {"statistics": "sightlines:Statistics"},
            realistic=Method("the same", "ratio:RatioNetwork", {"contrasts": "contrasts:Contrasts"}),
        ),
        "a1": _patil("Gaussian likelihood of the noisy power", "sightlines:PowerAndNoise", subtract_noise=False),
        "a2": _patil("the same with the noise subtracted", "sightlines:PowerAndNoise", subtract_noise=True),
        "b1": _patil("XGBoost on the noisy power", "sightlines:MeanPower"),
        "b2": _patil("XGBoost on the power after a U-Net has denoised", "denoising:DenoisedPower"),
        "b3": _patil("XGBoost on the U-Net's latent features", "denoising:LatentFeatures"),
    },
}
