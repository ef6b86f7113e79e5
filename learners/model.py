"""A fitted model, with the recipe that it was fitted to."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import fastsim
from learners.fresh_noise import NOISY, FreshNoiseLoader
from learners.loader import Loader
from learners.models import MODELS
from learners.parts import Encoder, Learner, State
from learners.posterior import Posterior
from learners.storage import read_model, write_model

_BLOCK_VALUES = 2**20
_REFERENCE_ROWS = 8
# A model does not care how rows were drawn or stored. It may also be tried on other gas.
_FREE_KEYS = ("design", "held_out_every", "arrays", "priors", "group_size", "igm")


def point_estimate(prediction: np.ndarray | Posterior) -> np.ndarray:
    return prediction.mean() if isinstance(prediction, Posterior) else prediction


class Model:
    """`card` says how it was made: the recipe, the settings, the training data and the library versions."""

    def __init__(self, card: dict[str, Any], axes: Mapping[str, np.ndarray]) -> None:
        self.card, self.axes, self.name = card, dict(axes), card["model"]
        self.path: Path | None = None
        self.recipe = fastsim.load_recipe(card["recipe"])
        free = {name: ends for name, ends in self.recipe.priors.items() if ends[0] < ends[1]}
        self.parameter_names = list(free)
        self.low, self.high = np.reshape(list(free.values()), (-1, 2)).T
        method = MODELS[self.recipe.probe][self.name]
        self.encoder: Encoder = method.encoder_class(card["encoder"])(self.recipe, self.axes, card["settings"])
        self.learner: Learner = method.learner_class()(self.recipe, self.axes, card["settings"])

    def __repr__(self) -> str:
        return f"<{self.name} model of {', '.join(self.parameter_names)}>"

    def _other_noise(self, data: fastsim.Dataset) -> dict[str, Any]:
        """The model's settings of the forest's instrument, where they differ from the dataset's."""
        keys = fastsim.ForestInstrument.KEYS if self.recipe.probe == data.recipe.probe == "forest" else ()
        return {
            key: getattr(self.recipe, key) for key in keys if getattr(self.recipe, key) != getattr(data.recipe, key)
        }

    def loader(self, data: fastsim.Dataset, **options: Any) -> Loader:
        """A loader of what the model reads. Noise that the dataset lacks is drawn over its clean sightlines."""
        arrays = ["params", *self.encoder.arrays()]
        options["batch_rows"] = int(np.clip(_BLOCK_VALUES // len(self.axes["frequency_mhz"]), 1, 4096))
        if NOISY in arrays and (self._other_noise(data) or NOISY not in data.array_names):
            return FreshNoiseLoader(data, arrays, self._other_noise(data), **options)
        return Loader(data, arrays, **options)

    def examples(self, loader: Loader, rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Features of observations of `rows` rows, and their free parameters with each prior scaled to [0, 1]."""
        data, group = loader.data, loader.data.group_size
        columns = [data.parameter_names.index(name) for name in self.parameter_names]
        for batch in loader:
            if group % rows:
                kept = np.arange(len(batch["params"])) % group < group // rows * rows
                batch = {name: array[kept] for name, array in batch.items()}
            yield (
                self.encoder.encode(batch, rows),
                (batch["params"][::rows, columns] - self.low) / (self.high - self.low),
            )

    def check_fits(self, data: fastsim.Dataset, fresh_noise: bool = False) -> None:
        """Raise InputError unless the dataset's observations are of the kind that the model was trained on."""
        faults = [
            f"{key} = {theirs}, not {ours}"
            for key, (ours, theirs) in fastsim.recipe_differences(self.recipe, data.recipe).items()
            if key.partition(".")[0] not in (*_FREE_KEYS, *(self._other_noise(data) if fresh_noise else ()))
        ]
        if not faults and not np.allclose(self.axes["frequency_mhz"], data["frequency_mhz"], rtol=1e-7):
            faults.append("other frequencies")
        for name, (low, high) in self.recipe.priors.items() if not faults else ():
            values = data.manifest.table.get(name, data.recipe.priors[name])
            if np.min(values) < low or np.max(values) > high:
                faults.append(f"{name} beyond the model's prior, {low:g} to {high:g}")
        if faults:
            raise fastsim.InputError(f"{data.path} does not fit the model: it has {faults[0]}; fit a model to it")

    def _features(self, observations: ArrayLike) -> np.ndarray:
        values = np.asarray(observations)
        if values.dtype.kind not in "fiu" or not values.size or not np.isfinite([values.min(), values.max()]).all():
            raise fastsim.InputError("observations must be an array of finite numbers")
        rows, group_size = self.encoder.as_rows(values)
        count, width = next(iter(rows.values())).shape
        step = max(1, _BLOCK_VALUES // width // group_size) * group_size
        blocks = ({name: array[i : i + step] for name, array in rows.items()} for i in range(0, count, step))
        return np.vstack([self.encoder.encode(block, group_size) for block in blocks])

    def raw_prediction(self, observations: ArrayLike) -> np.ndarray | Posterior:
        """What the learner says, with each prior scaled to [0, 1]."""
        return self.learner.predict(self._features(observations))

    def estimate(self, observations: ArrayLike) -> np.ndarray:
        features = self._features(observations)
        blocks = np.array_split(features, -(-len(features) // 512))
        return self.low + (self.high - self.low) * np.vstack([point_estimate(self.learner.predict(b)) for b in blocks])

    def predict(self, observations: ArrayLike) -> np.ndarray:
        """Best estimates, (observations, parameters), in the order of `parameter_names`.

        A global observation is a spectrum in K. A forest observation is 1 - F, as (sightlines, channels).
        """
        return self.estimate(observations)

    def posterior(self, observations: ArrayLike) -> Posterior:
        """The posterior of each observation, for a model that has error bars."""
        prediction = self.raw_prediction(observations)
        if not isinstance(prediction, Posterior):
            raise fastsim.InputError(f"the {self.name} model gives no error bars; the default model does")
        return replace(prediction, low=self.low, high=self.high)

    def save(self, folder: Path, features: np.ndarray) -> None:
        """Write the model, with its answers for some `features`, which `load` checks."""
        features = features[:_REFERENCE_ROWS]
        reference: State = {"features": features, "answers": point_estimate(self.learner.predict(features))}
        self.card["settings"] = self.encoder.settings | self.learner.settings
        parts = {"axes": self.axes, "encoder": self.encoder.state, "learner": self.learner.state}
        write_model(folder, self.card, {**parts, "reference": reference})
        self.path = folder.absolute()


def load(path: str | os.PathLike[str]) -> Model:
    """Load the model in a folder. A damaged or foreign one raises InputError."""
    card, states = read_model(Path(path))
    try:
        model = Model(card, states["axes"])
        model.encoder.state, model.learner.state = states.get("encoder", {}), states["learner"]
        answers = point_estimate(model.learner.predict(states["reference"]["features"]))
    except KeyError as error:
        raise fastsim.InputError(f"{path}: this fastsim21 does not know the model's {error}; upgrade it") from None
    if not np.allclose(answers, states["reference"]["answers"], atol=1e-3):
        raise fastsim.InputError(
            f"{path}: the model no longer gives the answers that it gave with {card['versions']}; fit it again"
        )
    model.path = Path(path).absolute()
    return model
