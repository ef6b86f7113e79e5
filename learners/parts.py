"""The two parts of every model: an encoder turns observations into features, and a learner maps those to parameters.

Both keep all that they learn in `state`, a dict of arrays, which is all that is saved of them.
"""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

import fastsim
from learners.examples import Block, Examples
from learners.loader import Loader
from learners.posterior import Posterior

State = dict[str, np.ndarray]


def _has_two_openmp_runtimes() -> bool:
    """On macOS torch and XGBoost each load their own, and the process crashes once either starts threads."""
    return sys.platform == "darwin" and {"torch", "xgboost"} <= sys.modules.keys()


def avoid_openmp_clash() -> None:
    if _has_two_openmp_runtimes():
        sys.modules["torch"].set_num_threads(1)
        sys.modules["xgboost"].set_config(nthread=1)


def threads() -> int:
    """The CPUs that a fit may use, within OMP_NUM_THREADS if the user has set it."""
    if _has_two_openmp_runtimes():
        return 1
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return min(fastsim.available_cpus(), int(wanted) or 1) if wanted.isdigit() else fastsim.available_cpus()


@dataclass(frozen=True)
class Training:
    """How a fit is run."""

    memory_bytes: int
    seed: int
    device: str
    quiet: bool
    checkpoint: Path  # a file that a long fit may write, and continues from
    label: str = "Training"


class Part:
    defaults: ClassVar[dict[str, Any]] = {}  # its settings; None where the value follows from the data
    choices: ClassVar[dict[str, tuple[str, ...]]] = {}

    def __init__(self, recipe: fastsim.Recipe, axes: Mapping[str, np.ndarray], settings: Mapping[str, Any]) -> None:
        self.recipe: Any = recipe
        self.axes = axes
        self.settings = {key: settings.get(key, default) for key, default in self.defaults.items()}
        self.state: State = {}
        self.parameter_names = list(recipe.free_priors)


class Encoder(Part, ABC):
    observation_axes: ClassVar[int]  # of one observation, as a user gives it
    observation_unit: ClassVar[str]
    takes_any_source: ClassVar[bool] = False  # whether brightness, flags and errors may differ from the recipe's

    @property
    def observation_rows(self) -> int:
        """How many of a dataset's rows make one observation in training."""
        return 1

    def check_rows(self, rows: int) -> None:
        """Raise InputError unless it takes observations of that many rows."""
        if rows != self.observation_rows:
            raise fastsim.InputError(f"the model takes observations of {self.observation_rows} sightlines, not {rows}")

    @abstractmethod
    def arrays(self) -> list[str]:
        """Those that it reads from a dataset."""

    @abstractmethod
    def fit(self, loader: Loader, training: Training) -> None:
        """Learn from the loader's training rows."""

    def with_sources_of(self, recipe: Any, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """A batch of whole groups from a dataset, with what its recipe knows of their sources."""
        return batch

    def own_examples(self, loader: Loader, training: Training, examples: Examples) -> bool:
        """Fill `examples` and return True, if training takes something other than the encoded rows."""
        return False

    @abstractmethod
    def encode(self, batch: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        """Features of each observation of `rows` rows, (observations, features)."""

    @abstractmethod
    def as_rows(self, observations: np.ndarray) -> tuple[dict[str, np.ndarray], int]:
        """A user's array as a batch, and the rows in an observation. Raises InputError if it does not fit."""

    def as_informed_rows(
        self, observations: np.ndarray, errors: np.ndarray | None, source_redshift: np.ndarray | None
    ) -> tuple[dict[str, np.ndarray], int]:
        """As `as_rows`, with each value's error and each sightline's source redshift where those are known."""
        if errors is not None or source_redshift is not None:
            raise fastsim.InputError(
                "only the default forest model of the realistic instrument takes errors or a source redshift; "
                "this model knows only those of its recipe"
            )
        return self.as_rows(observations)


class Learner(Part, ABC):
    """Its parameters are scaled so that each prior is [0, 1]."""

    search: ClassVar[dict[str, tuple]] = {}  # ranges from which `tune` draws settings, evenly in the logarithm

    def check(self, rows: int, memory_bytes: int) -> None:
        """Raise InputError, before any work, if that many training rows cannot be fitted."""

    def observations(self, block: Block) -> Block:
        """Some examples as `predict` takes them, with their parameters."""
        return block

    @abstractmethod
    def fit(self, examples: Examples, training: Training) -> None: ...

    @abstractmethod
    def predict(self, features: np.ndarray) -> np.ndarray | Posterior:
        """A Posterior if the learner has error bars, and otherwise point estimates, (rows, parameters)."""
