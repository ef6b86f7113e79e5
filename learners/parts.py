"""The two parts of every model: an encoder turns observations into features, and a learner maps those to parameters.

Both keep all that they learn in `state`, a dict of arrays, which is all that is saved of them.
"""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, get_type_hints

import numpy as np
from pydantic import Field

from fastsim.errors import InputError
from fastsim.recipes.recipe import Recipe
from fastsim.recipes.settings import Count, Number, Settings, differences
from fastsim.run.machine import available_cpus
from fastsim.store.dataset import Dataset
from learners.data.examples import Block, Examples
from learners.data.loader import Loader
from learners.posterior import Posterior

State = dict[str, np.ndarray]
Batch = Mapping[str, np.ndarray]  # rows, by the name of their array
Batches = Callable[[np.random.Generator], Iterator[tuple[np.ndarray, ...]]]  # one pass over the training rows
Prediction = np.ndarray | Posterior  # of scaled parameters: point estimates, (observations, free), or posteriors

# For the settings of parts. Where one is None, its value follows from the data.
Size = Annotated[Count, Field(ge=1)]
Positive = Annotated[Number, Field(gt=0)]
NotNegative = Annotated[Number, Field(ge=0)]

_BATCH_VALUES, _MOST_BATCH_ROWS = 2**20, 4096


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
    return min(available_cpus(), int(wanted) or 1) if wanted.isdigit() else available_cpus()


def settled(setting: int | None) -> int:
    """A setting that was left open, after `Part.settle` has given it a value."""
    assert setting is not None
    return setting


def point_estimate(prediction: Prediction) -> np.ndarray:
    return prediction.mean() if isinstance(prediction, Posterior) else prediction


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
    """A subclass declares its settings by annotating `settings` with a subclass of Settings."""

    recipe: Recipe
    settings: Settings

    def __init__(self, recipe: Recipe, axes: Mapping[str, np.ndarray], settings: Mapping[str, Any]) -> None:
        self.recipe, self.prior, self.axes = recipe, recipe.prior, axes
        # A fit checks its settings first. Those of a stored model stay as they were, whatever the limits are now.
        kind = self.settings_class()
        self.settings = kind.model_construct(**{key: settings[key] for key in kind.model_fields if key in settings})
        self.state: State = {}

    @classmethod
    def settings_class(cls) -> type[Settings]:
        """What checks its settings."""
        return get_type_hints(cls)["settings"]

    def settle(self, **values: object) -> None:
        """Give these values to any settings that the user left open."""
        left_open = {key: value for key, value in values.items() if getattr(self.settings, key) is None}
        self.settings = self.settings.model_copy(update=left_open)


class Encoder(Part, ABC):
    """Turns a probe's rows, or a user's observations, into features for a learner.

    A subclass defines `arrays`, `fit`, `encode` and `as_rows`, and keeps what it learns in the dict of arrays `state`.
    """

    observation_axes: ClassVar[int] = 1  # of one observation, as a user gives it
    why_no_errors: ClassVar[str] = "no errors or source redshift can be given"
    scoring_caveat: ClassVar[str] = ""  # what scores on the user's own training files do not show
    # Keys in which a dataset may differ from the model's recipe. A model does not care how rows were drawn or stored.
    free_keys: ClassVar[tuple[str, ...]] = ("design", "held_out_every", "arrays", "priors")

    @abstractmethod
    def arrays(self) -> list[str]:
        """Those that it reads from a dataset."""

    @abstractmethod
    def fit(self, loader: Loader, training: Training) -> None:
        """Learn from the loader's training rows."""

    @abstractmethod
    def encode(self, batch: Batch, rows: int) -> np.ndarray:
        """Features of each observation of `rows` rows, (observations, features)."""

    @abstractmethod
    def as_rows(self, observations: np.ndarray) -> tuple[dict[str, np.ndarray], int]:
        """A user's array as a batch, and the rows in an observation. Raises InputError if it does not fit."""

    @property
    def observation_unit(self) -> str:
        """That to which a user's Quantity is converted."""
        return "1"

    @property
    def observation_rows(self) -> int:
        """How many of a dataset's rows make one observation in training."""
        return 1

    def scored_rows(self, data: Dataset) -> int:
        """The same for `evaluate`, unless the user says."""
        return self.observation_rows

    def check_rows(self, rows: int) -> None:
        """Raise InputError unless it takes observations of that many rows."""
        if rows != self.observation_rows:
            raise InputError(f"the model takes observations of {self.observation_rows} sightlines, not {rows}")

    def as_informed_rows(
        self, observations: np.ndarray, errors: np.ndarray | None, source_redshift: np.ndarray | None
    ) -> tuple[dict[str, np.ndarray], int]:
        """As `as_rows`, with each value's error and each sightline's source redshift where those are known."""
        if errors is not None or source_redshift is not None:
            raise InputError(f"{self.why_no_errors}; this model knows only those of its recipe")
        return self.as_rows(observations)

    def _batch_rows(self) -> int:
        channels = max((len(axis) for axis in self.axes.values() if axis.ndim == 1), default=1)
        return int(np.clip(_BATCH_VALUES // channels, 1, _MOST_BATCH_ROWS))

    def loader(self, data: Dataset, fresh_noise: bool = True, **options: Any) -> Loader:
        """A loader of the parameters and of what it reads. With `fresh_noise`, it may draw noise of its own."""
        return Loader(data, ["params", *self.arrays()], batch_rows=self._batch_rows(), **options)

    def with_context_of(self, data: Dataset, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """A batch of whole groups from a dataset, with whatever else its observer would know of them."""
        return batch

    def own_examples(self, loader: Loader, training: Training, examples: Examples) -> bool:
        """Fill `examples` and return True, if training takes something other than the encoded rows."""
        return False

    def repeated_parameters(self, data: Dataset) -> list[str]:
        """Those whose values come again in rows that are much the same, so that a learner could know them by heart."""
        return self.prior.free_names if data.manifest.table and not self.recipe.is_random else []

    def check_rows_can_be_set_aside(self, data: Dataset) -> None:
        """Raise InputError if training rows are too alike for some of them to calibrate or tune a fit to the rest."""

    def differing_keys(self, data: Dataset) -> dict[str, str]:
        """Each key in which the dataset differs from the model and that could matter, with what it has."""
        movable = self.recipe.own_inputs().keys() & data.recipe.own_inputs().keys()
        return {
            key: f"{key} = {theirs}, not {ours}"
            for key, (ours, theirs) in differences(self.recipe, data.recipe).items()
            if key.partition(".")[0] not in self.free_keys and key not in movable
        }

    def mismatch(self, data: Dataset, fresh_noise: bool) -> str | None:
        """What a dataset of its probe has that it cannot take, and the cure."""
        fault = next(iter(self.differing_keys(data).values()), None)
        return fault and f"{fault}; fit a model to it"


class Learner(Part, ABC):
    """It sees scaled parameters: each prior is [0, 1]."""

    search: ClassVar[dict[str, tuple[float, float]]] = {}  # from which `tune` draws settings, evenly in the logarithm

    def check(self, rows: int, memory_bytes: int) -> None:
        """Raise InputError, before any work, if that many training rows cannot be fitted."""

    def observations(self, block: Block) -> Block:
        """Some examples as `predict` takes them, with their parameters."""
        return block

    @abstractmethod
    def fit(self, examples: Examples, training: Training) -> None: ...

    @abstractmethod
    def predict(self, features: np.ndarray) -> Prediction:
        """A Posterior if the learner has error bars, and otherwise point estimates, (rows, parameters)."""
