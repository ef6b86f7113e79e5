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

    def learner_class(self) -> Any:
        return pkgutil.resolve_name(f"learners.models.{self.learner}")

    def encoder_class(self, name: str) -> Any:
        return pkgutil.resolve_name(f"learners.encoders.{self.encoders[name]}")


DEFAULT_MODEL = "posterior"
_WHITENED = {"whiten": "spectra:Whitened"}

MODELS: dict[str, dict[str, Method]] = {
    "global": {
        "posterior": Method("a network that returns a calibrated joint posterior", "mixture:MixtureNetwork", _WHITENED),
    },
    "forest": {
        "posterior": Method(
            "a network that returns a calibrated joint posterior",
            "mixture:MixtureNetwork",
            {"summaries": "sightlines:MeanSummaries"},
        ),
    },
}
