"""The global signal, as the workflows see it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from learners.answer import Answer, Outcome, Question
from learners.global_signal.answers import global_answers
from learners.global_signal.encoders import SpectrumEncoder
from learners.global_signal.guard import SpectrumGuard
from learners.guard import Guard
from learners.inference import Inference, Method, general_methods
from learners.model import Model
from learners.parts import Encoder

if TYPE_CHECKING:
    from fastsim.figures import Figure

_HOME = "learners.global_signal"
_ENCODERS = {
    "whiten": f"{_HOME}.whitening:Whitened",
    "paper": f"{_HOME}.encoders:AsPublished",
    "standardise": f"{_HOME}.encoders:Standardised",
    "log-standardise": f"{_HOME}.encoders:LogStandardised",
    "log-normalise": f"{_HOME}.encoders:LogNormalised",
    "pca": f"{_HOME}.encoders:PrincipalComponents",
}
_KERNEL_SETTINGS = {"components": 18}  # a kernel cannot ignore components that are mostly noise


def _tripathi(summary: str, learner: str) -> Method:
    encoders = {"paper": _ENCODERS["paper"]} | _ENCODERS
    return Method(f"Tripathi et al.: {summary}", f"{_HOME}.{learner}", encoders, published=True)


class GlobalInference(Inference):
    methods = general_methods(_ENCODERS, _KERNEL_SETTINGS) | {
        "paper-rfr": _tripathi("the random forest", "published_forest:PaperForest"),
        "paper-gpr": _tripathi("the exact Gaussian process, with error bars", "exact_kernels:ExactGaussianProcess"),
        "paper-svr": _tripathi("exact support vector regression", "exact_kernels:ExactSupportVectors"),
        "paper-ann": _tripathi("the 64-27-18 network", "published_networks:PaperNetwork"),
        "paper-moments": _tripathi("the moment network, with error bars", "published_networks:MomentNetwork"),
    }

    def guard(self, encoder: Encoder) -> Guard:
        assert isinstance(encoder, SpectrumEncoder)
        return SpectrumGuard(encoder)

    def answers(self, model: Model, question: Question) -> Iterator[Outcome]:
        return global_answers(model, question)

    def figure(self, answer: Answer) -> "Figure":
        from learners.global_signal.figures import answer_figure

        return answer_figure(answer)
