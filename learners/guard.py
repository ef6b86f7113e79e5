"""Whether an observation is of the kind that a model was trained on.

Each check measures the observation, and accepts what training rows gave with a margin so wide that a model's own
kind of data hardly ever fails.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastsim.errors import InputError
from learners.parts import Batch, Encoder, Prediction, State

UNLIKE = "is not like the model's training data"
LIKE = "fit a model to a recipe from fastsim recipe NAME --like FILE"
IN_TRAINING = "({low:.3g} to {high:.3g} in training)"


class RefusedError(InputError):
    """An observation that the model must not answer.

    Attributes
    ----------
    observation : int
        Its number among those that were given.
    reason : str
        The message without that number.
    """

    observation, reason = 0, ""


def refuse(reasons: Iterable[str | None], first: int, count: int) -> None:
    """Raise RefusedError for the earliest of `count` observations, numbered from `first`, that has a reason."""
    for number, reason in enumerate(reasons, first):
        if reason:
            unlike = f"{UNLIKE}: {reason}"
            error = RefusedError(f"observation {number} {unlike}" if first + count > 1 else f"this {unlike}")
            error.observation, error.reason = number, f"this {unlike}"
            raise error


@dataclass(frozen=True)
class Check:
    """The margins below and above are in units of the range that the training rows gave; None leaves that side open.

    They are chosen so that about one row in a million of a model's own kind fails, and gross faults always do.
    """

    reason: str  # with the fields value, low and high
    margin_below: float | None = None
    margin_above: float | None = None
    least_margin: float = 0.0  # in the measure's own units, for one that hardly varies in training


class Limits(NamedTuple):
    """Of one check."""

    low: float  # this and the next: in training
    high: float
    least: float  # this and the next: that is accepted
    most: float


class Guard(ABC):
    judges_predictions = False  # whether it has `misfits`

    def __init__(self, encoder: Encoder) -> None:
        self.encoder, self.state = encoder, State()

    @abstractmethod
    def checks(self) -> dict[str, Check]:
        """In the order in which their reasons are most telling."""

    @abstractmethod
    def measure(self, batch: Batch) -> dict[str, np.ndarray]:
        """For each check, a value for each row."""

    def prepare(self, batch: Batch) -> None:  # noqa: B027
        """Learn what `measure` needs from training rows."""

    def misfits(self, batch: Batch, prediction: Prediction) -> Iterator[str | None]:
        """For each observation, any reason for refusing it that needs the model's answer."""
        return iter(())

    def limits(self, name: str) -> Limits:
        return Limits(*self.state[f"limits.{name}"])

    def set_limits(self, name: str, limits: Limits) -> None:
        self.state[f"limits.{name}"] = np.array(limits)

    def fit(self, batches: Iterable[Batch]) -> None:
        measured: list[dict[str, np.ndarray]] = []
        for batch in batches:
            if not measured:
                self.prepare(batch)
            measured.append(self.measure(batch))
        for name, check in self.checks().items():
            values = np.concatenate([each[name] for each in measured])
            low, high = values.min(), values.max()
            below, above = (
                np.inf if margin is None else max(margin * (high - low), check.least_margin)
                for margin in (check.margin_below, check.margin_above)
            )
            self.set_limits(name, Limits(low, high, low - below, high + above))

    def reasons(self, batch: Batch) -> list[str | None]:
        """For each row, why it is refused."""
        with np.errstate(all="ignore"):
            measured = self.measure(batch)
        reasons: list[str | None] = [None] * len(next(iter(measured.values())))
        for name, check in self.checks().items():
            (low, high, least, most), values = self.limits(name), measured[name]
            for row in np.flatnonzero(~((values >= least) & (values <= most))):
                reasons[row] = reasons[row] or check.reason.format(value=values[row], low=low, high=high)
        return reasons


class DistanceGuard(Guard):
    """For any probe: how far a row's features lie from zero, where an encoder has put their mean."""

    def checks(self) -> dict[str, Check]:
        return {
            "distance": Check(
                f"its features have an rms of {{value:.3g}} {IN_TRAINING}", margin_above=1, least_margin=1
            )
        }

    def measure(self, batch: Batch) -> dict[str, np.ndarray]:
        return {"distance": np.sqrt(np.mean(self.encoder.encode(batch, 1) ** 2, axis=1))}
