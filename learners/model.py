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
from learners.guard import GUARDS, RefusedError
from learners.loader import Loader
from learners.models import MODELS
from learners.parts import Encoder, Learner, State
from learners.posterior import Posterior
from learners.storage import read_model, write_model

_BLOCK_VALUES = 2**20
_REFERENCE_ROWS = 8
_MOST_FLAGGED = 0.95
# A model does not care how rows were drawn or stored. It may also be tried on other gas.
_FREE_KEYS = ("design", "held_out_every", "arrays", "priors", "group_size", "first_channel_mhz", "igm")


def point_estimate(prediction: np.ndarray | Posterior) -> np.ndarray:
    return prediction.mean() if isinstance(prediction, Posterior) else prediction


def parameter_ranges(data: fastsim.Dataset) -> dict[str, tuple[float, float]]:
    """The priors, or the values that the rows really span where a table or gas files set them."""
    ranges = data.recipe.priors | {name: (v.min(), v.max()) for name, v in data.manifest.table.items()}
    if data.manifest.input_digest:  # the first groups take every file in turn
        params = data["params"][: len(data.manifest.input_digest.split()) * data.group_size]
        ranges = dict(zip(ranges, zip(params.min(axis=0), params.max(axis=0), strict=True), strict=True))
    return {name: (float(low), float(high)) for name, (low, high) in ranges.items()}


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
        self.guard = GUARDS[self.recipe.probe](self.encoder)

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
        for name, (least, most) in parameter_ranges(data).items() if not faults else ():
            low, high = self.recipe.priors[name]
            if least < low - 1e-6 or most > high + 1e-6:
                faults.append(f"{name} beyond the model's prior, {low:g} to {high:g}")
        if faults:
            other_noise = faults[0].partition(" ")[0] in self._other_noise(data)
            cure = "draw the model's noise with --fresh-noise" if other_noise else "fit a model to it"
            raise fastsim.InputError(f"{data.path} does not fit the model: it has {faults[0]}; {cure}")

    def _blocks(self, observations: ArrayLike) -> Iterator[tuple[dict[str, np.ndarray], int]]:
        values = np.asarray(observations)
        if values.dtype.kind not in "fiu" or not values.size or not values.ndim:
            raise fastsim.InputError("observations must be an array of numbers")
        if np.isinf(values).any() or (np.isnan(values).mean(axis=-1) > _MOST_FLAGGED).any():
            raise fastsim.InputError("observations must be finite, with NaN for flagged channels and some that are not")
        batch, rows = self.encoder.as_rows(values)
        count, width = next(iter(batch.values())).shape
        step = max(1, _BLOCK_VALUES // width // rows) * rows
        return (({name: array[i : i + step] for name, array in batch.items()}, rows) for i in range(0, count, step))

    def _reasons(self, batch: Mapping[str, np.ndarray], rows: int) -> list[str | None]:
        reasons = self.guard.reasons(batch)
        if rows > 1:
            reasons = [reason and f"sightline {i % rows}: {reason}" for i, reason in enumerate(reasons)]
        return [next(filter(None, reasons[i : i + rows]), None) for i in range(0, len(reasons), rows)]

    def check(self, observations: ArrayLike) -> list[str | None]:
        """For each observation, why the model would refuse it, or None."""
        return [reason for block in self._blocks(observations) for reason in self._reasons(*block)]

    def _features(self, observations: ArrayLike, check: bool) -> np.ndarray:
        features: list[np.ndarray] = []
        for batch, rows in self._blocks(observations):
            reasons = self._reasons(batch, rows) if check else []
            for number, reason in enumerate(reasons, sum(map(len, features))):
                if reason:
                    which = f"observation {number}" if features or len(reasons) > 1 else "this"
                    raise RefusedError(f"{which} is not like the model's training data: {reason}")
            features.append(self.encoder.encode(batch, rows))
        return np.vstack(features)

    def raw_prediction(self, observations: ArrayLike, check: bool = True) -> np.ndarray | Posterior:
        """What the learner says, with each prior scaled to [0, 1]."""
        return self.learner.predict(self._features(observations, check))

    def starting_points(self, observation: np.ndarray, count: int, seed: int) -> np.ndarray:
        """Plausible parameters of one observation, with each prior scaled to [0, 1]."""
        guess = self.raw_prediction(observation)
        if isinstance(guess, Posterior):
            return guess.sample(count, seed)[0].clip(0, 1)
        return (guess + 0.05 * np.random.default_rng(seed).standard_normal((count, guess.shape[1]))).clip(0, 1)

    def predict(self, observations: ArrayLike, *, check: bool = True) -> np.ndarray:
        """Best estimates, (observations, parameters), in the order of `parameter_names`.

        A global observation is a spectrum in K. A forest observation is 1 - F, as (sightlines, channels). NaN
        marks a flagged channel. With `check`, data unlike the training set raise RefusedError.
        """
        features = self._features(observations, check)
        blocks = np.array_split(features, -(-len(features) // 512))
        return self.low + (self.high - self.low) * np.vstack([point_estimate(self.learner.predict(b)) for b in blocks])

    def posterior(self, observations: ArrayLike, *, check: bool = True) -> Posterior:
        """The posterior of each observation, for a model that has error bars."""
        prediction = self.raw_prediction(observations, check)
        if not isinstance(prediction, Posterior):
            raise fastsim.InputError(f"the {self.name} model gives no error bars; the default model does")
        return replace(prediction, low=self.low, high=self.high)

    def save(self, folder: Path, features: np.ndarray) -> None:
        """Write the model, with its answers for some `features`, which `load` checks."""
        features = features[:_REFERENCE_ROWS]
        reference: State = {"features": features, "answers": point_estimate(self.learner.predict(features))}
        self.card["settings"] = self.encoder.settings | self.learner.settings
        parts = {"axes": self.axes, "encoder": self.encoder.state, "learner": self.learner.state}
        write_model(folder, self.card, {**parts, "guard": self.guard.state, "reference": reference})
        self.path = folder.absolute()


def load(path: str | os.PathLike[str]) -> Model:
    """Load the model in a folder. A damaged or foreign one raises InputError."""
    card, states = read_model(Path(path))
    try:
        model = Model(card, states["axes"])
        model.encoder.state, model.learner.state = states.get("encoder", {}), states["learner"]
        model.guard.state = states["guard"]
        answers = point_estimate(model.learner.predict(states["reference"]["features"]))
    except KeyError as error:
        raise fastsim.InputError(f"{path}: this fastsim21 does not know the model's {error}; upgrade it") from None
    if not np.allclose(answers, states["reference"]["answers"], atol=1e-3):
        raise fastsim.InputError(
            f"{path}: the model no longer gives the answers that it gave with {card['versions']}; fit it again"
        )
    model.path = Path(path).absolute()
    return model
