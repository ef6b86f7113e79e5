"""A question about observers' files, and its answers."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from fastsim.errors import InputError
from fastsim.recipes.prior import Prior
from learners.parts import Prediction, point_estimate
from learners.posterior import QUANTILES, Posterior

if TYPE_CHECKING:
    import pandas as pd

File = str | os.PathLike[str]


class Reading(TypedDict, total=False):
    """Options of `fastsim.read_spectra`."""

    column: str | None
    unit: str | None
    frequency_unit: str | None
    row: int | None


@dataclass(frozen=True)
class Question:
    """The arguments of `learners.each_answer`."""

    paths: Sequence[File]
    reading: Reading
    first: int | None
    source_redshift: Sequence[float] | float | None
    off_source: Sequence[File]
    least_x_hi: float | None


@dataclass(frozen=True, repr=False)
class Answer:
    """What a model says of one observation in a file.

    Attributes
    ----------
    name : str
        Of the file, and of the spectrum in it.
    values : dict
        For each quantity its "estimate" and, for a model with error bars, "low95", "low68", "median", "high68" and
        "high95".
    frequency_mhz : ndarray, shape (channels,)
    observed : ndarray
        A spectrum in K, or 1 - F as (sightlines, channels), on the model's channels.
    fitted : ndarray
        The best-fitting spectrum, or the continuum's 1 - F.
    note : str
        What else its reader must know, such as a detection or a limit.
    """

    probe: str
    name: str
    values: dict[str, dict[str, float]]
    frequency_mhz: np.ndarray
    observed: np.ndarray
    fitted: np.ndarray
    note: str = ""
    fitted_label: str = "best fit"

    def __repr__(self) -> str:
        estimates = ", ".join(f"{name} = {row['estimate']:.4g}" for name, row in self.values.items())
        return f"<Answer for {self.name}: {estimates}>"

    def as_dict(self) -> dict[str, Any]:
        """As `learners predict --json` prints it."""
        return {"name": self.name, "parameters": self.values} | ({"note": self.note} if self.note else {})

    def to_dataframe(self) -> "pd.DataFrame":
        """`values`, with a row for each quantity."""
        import pandas as pd

        return pd.DataFrame.from_dict(self.values, orient="index").rename_axis("parameter")


Outcome = Answer | InputError


def summaries(prior: Prior, prediction: Prediction) -> list[dict[str, dict[str, float]]]:
    """`Answer.values` of each observation."""
    scaled = {"estimate": point_estimate(prediction)}
    if isinstance(prediction, Posterior):
        scaled |= {key: prediction.quantile(level) for key, level in QUANTILES.items()}
    tables = prior.unscaled(np.array(list(scaled.values()))).transpose(1, 2, 0).tolist()  # (observations, free, keys)
    return [
        {name: dict(zip(scaled, row, strict=True)) for name, row in zip(prior.free_names, table, strict=True)}
        for table in tables
    ]
