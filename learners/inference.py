"""The one object that a probe's folder hands to the workflows."""

import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fastsim.errors import InputError
from fastsim.recipes.prior import Prior
from fastsim.recipes.recipe import Recipe
from fastsim.store.dataset import Dataset
from learners.answer import Answer, Outcome, Question
from learners.guard import DistanceGuard, Guard
from learners.model import Model
from learners.parts import Encoder, Learner

if TYPE_CHECKING:
    from fastsim.figures import Figure

DEFAULT_MODEL = "posterior"


@dataclass(frozen=True)
class Method:
    """A kind of model. Classes are named as "module:Class", and imported on first use.

    Parameters
    ----------
    summary : str
    learner : str
    encoders : dict of str
        Those that can feed it, by name. The first is the default.
    settings : dict
        Any that differ from the classes' defaults.
    published : bool
        Whether it is a paper's method as it stands, which `compare` leaves out by default.
    """

    summary: str
    learner: str
    encoders: Mapping[str, str]
    settings: Mapping[str, Any] = field(default_factory=dict)
    published: bool = False

    def learner_class(self) -> type[Learner]:
        """The class that `learner` names."""
        return pkgutil.resolve_name(self.learner)

    def encoder_class(self, name: str) -> type[Encoder]:
        """The class of one of `encoders`."""
        return pkgutil.resolve_name(self.encoders[name])


def general_methods(encoders: Mapping[str, str], kernel_settings: Mapping[str, Any]) -> dict[str, Method]:
    """The learners that serve any probe, on these encoders."""
    kernels, home = "learners.models.sparse_kernels", "learners.models"
    return {
        DEFAULT_MODEL: Method(
            "a network that gives a calibrated joint posterior", f"{home}.mixture:MixtureNetwork", encoders
        ),
        "gp": Method(
            "a sparse Gaussian process, with error bars", f"{kernels}:SparseGaussianProcess", encoders, kernel_settings
        ),
        "svr": Method(
            "support vector regression on a feature map", f"{kernels}:SparseSupportVectors", encoders, kernel_settings
        ),
        "random-forest": Method("a forest for each parameter", f"{home}.random_forests:StreamingForest", encoders),
        "xgboost": Method("gradient-boosted trees", f"{home}.boosting:BoostedTrees", encoders),
    }


class Inference:
    """How one probe's parameters are inferred.

    As it stands it serves any probe: the general learners see its observed array, standardised. A subclass, made known
    through `learners.register_inference`, brings encoders, checks and answers of its own.

    Attributes
    ----------
    methods : dict of Method
        The kinds of model, by name.
    """

    methods: ClassVar[dict[str, Method]] = general_methods({"standardise": "learners.models.standard:Standardised"}, {})
    recipe_keys: ClassVar[tuple[str, ...]] = ()  # that a fit's settings may change, without new rows
    reports_posterior_e: ClassVar[bool] = False

    def method(self, name: str, recipe: Recipe) -> Method:
        """The method that a name stands for with this recipe."""
        return self.methods[name]

    def axes(self, data: Dataset, recipe: Recipe) -> dict[str, np.ndarray]:
        """Those that a model of this recipe keeps, when it is fitted to this dataset."""
        return dict(data.axes)

    def guard(self, encoder: Encoder) -> Guard:
        """What refuses observations that are unlike the training set."""
        return DistanceGuard(encoder)

    def tile(self, prior: Prior) -> float | None:
        """The volume of parameters in whose units `posterior_e` is a density; None if it has no meaning here."""
        return None

    def answers(self, model: Model, question: Question) -> Iterator[Outcome]:
        """For `learners.each_answer`."""
        raise InputError(f"the {model.recipe.probe} probe reads no files; give model.predict an array in Python")

    def figure(self, answer: Answer) -> "Figure":
        """For `learners.plot_answer`, of one of its own `answers`."""
        raise NotImplementedError
