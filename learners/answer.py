"""What the answers of both probes share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

import fastsim
from learners.guard import RefusedError
from learners.model import Model, point_estimate
from learners.posterior import Posterior

LEVELS = {"low95": 0.025, "low68": 0.16, "median": 0.5, "high68": 0.84, "high95": 0.975}


@dataclass(frozen=True)
class Answer:
    """`values` maps each quantity to its estimate and, for a model with error bars, its quantiles."""

    name: str
    values: dict[str, dict[str, float]]
    frequency_mhz: np.ndarray
    observed: np.ndarray  # a spectrum in K, or 1 - F as (sightlines, channels)
    fitted: np.ndarray  # the best-fitting spectrum, or the continuum's 1 - F
    note: str = ""

    def as_dict(self) -> dict[str, Any]:
        return {"name": self.name, "parameters": self.values} | ({"note": self.note} if self.note else {})


@contextmanager
def named_refusals(name: str, advice: str) -> Iterator[None]:
    """Put the observation's name before an error, and advice after a refusal."""
    try:
        yield
    except RefusedError as error:
        raise RefusedError(f"{name}: {error.reason}" + f". {advice}" * bool(advice)) from None
    except fastsim.InputError as error:
        raise fastsim.InputError(f"{name}: {error}") from None


def summaries(model: Model, prediction: np.ndarray | Posterior) -> list[dict[str, dict[str, float]]]:
    """`Answer.values` of each observation, from a prediction with each prior scaled to [0, 1]."""
    unit = [point_estimate(prediction)]
    if isinstance(prediction, Posterior):
        unit += [prediction.quantile(level) for level in LEVELS.values()]
    tables = (model.low + (model.high - model.low) * np.array(unit)).transpose(1, 2, 0).tolist()
    keys = ["estimate", *LEVELS][: len(unit)]
    return [
        {name: dict(zip(keys, row, strict=True)) for name, row in zip(model.parameter_names, table, strict=True)}
        for table in tables
    ]
