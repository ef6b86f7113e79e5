"""A fitted model, with the recipe that it was fitted to."""

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import fastsim
from learners.best_fit import BestFit
from learners.fresh_noise import NOISY, FreshNoiseLoader
from learners.guard import guard_for, refuse
from learners.loader import Loader
from learners.models import MODELS
from learners.parts import Encoder, Learner, State, avoid_openmp_clash
from learners.posterior import Posterior
from learners.storage import read_model, write_model

_BLOCK_VALUES = 2**20
_PREDICTED_VALUES = 2**18  # at a time, so that they stay in the CPU's cache
_REFERENCE_ROWS = 8
_MOST_FLAGGED = 0.95
# A model does not care how rows were drawn or stored. It may also be tried on other gas.
_FREE_KEYS = ("design", "held_out_every", "arrays", "priors", "group_size", "first_channel_mhz", "igm")
# One that takes any source needs only the channels, and a noise within its range.
_CHANNEL_KEYS = ("probe", "channels", "channel_khz")


def point_estimate(prediction: np.ndarray | Posterior) -> np.ndarray:
    return prediction.mean() if isinstance(prediction, Posterior) else prediction


def parameter_ranges(data: fastsim.Dataset) -> dict[str, tuple[float, float]]:
    """The priors, or the values that the rows really span where a table or gas files set them."""
    ranges = data.recipe.priors | {name: (v.min(), v.max()) for name, v in data.manifest.table.items()}
    if data.manifest.input_digest:  # the first groups take every file in turn
        params = data["params"][: len(data.manifest.input_digest.split()) * data.group_size]
        ranges = dict(zip(ranges, zip(params.min(axis=0), params.max(axis=0), strict=True), strict=True))
    return {name: (float(low), float(high)) for name, (low, high) in ranges.items()}


def _errors_like(errors: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray | None:
    errors = fastsim.plain_numbers(errors, "errors")
    try:
        return None if errors is None else np.broadcast_to(np.asarray(errors, float), shape)
    except ValueError:
        raise fastsim.InputError(f"errors must be numbers that broadcast to the observations, {shape}") from None


def _redshifts(given: ArrayLike | None) -> np.ndarray | None:
    if given is None:
        return None
    redshift = np.ravel(fastsim.plain_numbers(given, "source_redshift"))
    if not (redshift.dtype.kind in "fiu" and (redshift > 0).all()):
        raise fastsim.InputError("a source redshift must be a number above 0")
    return redshift.astype(float)


class Model:
    """`card` says how it was made: the recipe, the settings, the training data and the library versions."""

    def __init__(self, card: dict[str, Any], axes: Mapping[str, np.ndarray]) -> None:
        self.card, self.axes, self.name = card, dict(axes), card["model"]
        self.path: Path | None = None
        self.recipe = fastsim.load_recipe(card["recipe"])
        self.parameter_names = list(self.recipe.free_priors)
        self.low, self.high = np.reshape(list(self.recipe.free_priors.values()), (-1, 2)).T
        method = MODELS[self.recipe.probe][self.name].for_recipe(self.recipe)
        self.encoder: Encoder = method.encoder_class(card["encoder"])(self.recipe, self.axes, card["settings"])
        self.learner: Learner = method.learner_class()(self.recipe, self.axes, card["settings"])
        avoid_openmp_clash()
        self.guard = guard_for(self.encoder)

    def __repr__(self) -> str:
        return f"<{self.name} model of {', '.join(self.parameter_names)}>"

    def _other_noise(self, data: fastsim.Dataset) -> dict[str, Any]:
        """The model's settings of the forest's instrument, where they differ from the dataset's."""
        keys = fastsim.ForestInstrument.KEYS if self.recipe.probe == data.recipe.probe == "forest" else ()
        return {
            key: getattr(self.recipe, key) for key in keys if getattr(self.recipe, key) != getattr(data.recipe, key)
        }

    def loader(self, data: fastsim.Dataset, fresh_noise: bool = True, **options: Any) -> Loader:
        """A loader of what the model reads. Noise that the dataset lacks is drawn over its clean sightlines, and with
        `fresh_noise` so is that of the model's own telescope."""
        arrays = ["params", *self.encoder.arrays()]
        options["batch_rows"] = int(np.clip(_BLOCK_VALUES // len(self.axes["frequency_mhz"]), 1, 4096))
        instrument = self._other_noise(data) if fresh_noise else {}
        if NOISY in arrays and (instrument or NOISY not in data.array_names):
            return FreshNoiseLoader(data, arrays, instrument, **options)
        return Loader(data, arrays, **options)

    def examples(self, loader: Loader, rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Features of observations of `rows` rows, and their free parameters with each prior scaled to [0, 1]."""
        data, group = loader.data, loader.data.group_size
        columns = [data.parameter_names.index(name) for name in self.parameter_names]
        for batch in loader:
            batch = self.encoder.with_sources_of(data.recipe, batch)
            if group % rows:
                kept = np.arange(len(batch["params"])) % group < group // rows * rows
                batch = {name: array[kept] for name, array in batch.items()}
            yield (
                self.encoder.encode(batch, rows),
                (batch["params"][::rows, columns] - self.low) / (self.high - self.low),
            )

    def check_fits(self, data: fastsim.Dataset, fresh_noise: bool = False) -> None:
        """Raise InputError unless the dataset's observations are of the kind that the model was trained on."""
        encoder: Any = self.encoder
        free = (*_FREE_KEYS, *(self._other_noise(data) if fresh_noise else ()))
        free += ("systematics",) * (getattr(self.recipe, "instrument", None) == "ideal")
        faults = [
            f"{key} = {theirs}, not {ours}"
            for key, (ours, theirs) in fastsim.recipe_differences(self.recipe, data.recipe).items()
            if (key in _CHANNEL_KEYS if encoder.takes_any_source else key.partition(".")[0] not in free)
        ]
        if not faults and encoder.takes_any_source and not (fresh_noise and self._other_noise(data)):
            (least, most), noise = encoder.noise_limits, np.atleast_2d(data["noise_rms"]).mean(axis=1)
            if noise.min() < least or noise.max() > most:
                other = next(iter(self._other_noise(data)), "sources")
                faults.append(f"{other} with a noise beyond the model's range, {least:.2g} to {most:.2g} of the flux")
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

    @cached_property
    def best_fit(self) -> BestFit | None:
        """For a model of global spectra with noise, which have an exact likelihood."""
        encoder: Any = self.encoder
        return BestFit(self.recipe.build(0), encoder.basis) if getattr(self.recipe, "noise", False) else None

    def blocks(
        self, observations: ArrayLike, errors: ArrayLike | None = None, source_redshift: ArrayLike | None = None
    ) -> Iterator[tuple[dict[str, np.ndarray], int]]:
        """Batches, with the rows in an observation. An array on disk is read a block at a time."""
        numbers = partial(fastsim.plain_numbers, name="the observation", unit=self.encoder.observation_unit)
        given: Any = observations if hasattr(observations, "shape") else np.asarray(numbers(observations))
        shape, axes = tuple(given.shape), self.encoder.observation_axes
        if not 1 <= len(shape) <= axes + 1 or 0 in shape:
            raise fastsim.InputError(f"observations must be an array of up to {axes + 1} axes, not of shape {shape}")
        step = max(1, _PREDICTED_VALUES // math.prod(shape[1:]))
        sigmas, redshift = _errors_like(errors, shape), _redshifts(source_redshift)
        for part in (slice(i, i + step) for i in range(0, shape[0], step)) if len(shape) > axes else [slice(None)]:
            values = np.asarray(numbers(given[part]))
            if values.dtype.kind not in "fiu":
                raise fastsim.InputError("observations must be an array of numbers")
            if not np.isfinite(values).all() and (
                np.isinf(values).any() or (np.isnan(values).mean(axis=-1) > _MOST_FLAGGED).any()
            ):
                raise fastsim.InputError(
                    "observations must be finite, with NaN for flagged channels and some that are not"
                )
            yield self.encoder.as_informed_rows(values, None if sigmas is None else sigmas[part], redshift)

    def _reasons(self, batch: Mapping[str, np.ndarray], rows: int) -> list[str | None]:
        reasons = self.guard.reasons(batch)
        if rows > 1:
            reasons = [reason and f"sightline {i % rows}: {reason}" for i, reason in enumerate(reasons)]
        return [next(filter(None, reasons[i : i + rows]), None) for i in range(0, len(reasons), rows)]

    def predicted(self, batch: Mapping[str, np.ndarray], rows: int) -> np.ndarray | Posterior:
        """What the learner says of a batch, unchecked."""
        return self.learner.predict(self.encoder.encode(batch, rows))

    def _misfits(self, batch: Mapping[str, np.ndarray], prediction: np.ndarray | Posterior) -> Iterator[str | None]:
        if self.best_fit:
            yield from (reason for _, reason in self.best_fit(batch["spectrum"], point_estimate(prediction)))

    def check(self, observations: ArrayLike, **known: Any) -> list[str | None]:
        """For each observation, why the model would refuse it, or None."""
        reasons = list[str | None]()
        for batch, rows in self.blocks(observations, **known):
            found = self._reasons(batch, rows)
            if self.best_fit and not all(found):
                passed = {name: array[[not reason for reason in found]] for name, array in batch.items()}
                misfits = self._misfits(passed, self.predicted(passed, rows))
                found = [reason or next(misfits) for reason in found]
            reasons += found
        return reasons

    def predictions(
        self, observations: ArrayLike, check: bool = True, **known: Any
    ) -> Iterator[tuple[dict[str, np.ndarray], int, np.ndarray | Posterior]]:
        """Each of `blocks`, with what the learner says of it."""
        done = 0
        for batch, rows in self.blocks(observations, **known):
            count = len(next(iter(batch.values()))) // rows
            refuse(self._reasons(batch, rows) if check else [], done, count)
            prediction = self.predicted(batch, rows)
            refuse(self._misfits(batch, prediction) if check else [], done, count)
            done += count
            yield batch, rows, prediction

    def raw_prediction(self, observations: ArrayLike, check: bool = True, **known: Any) -> np.ndarray | Posterior:
        """What the learner says, with each prior scaled to [0, 1]."""
        parts: list[Any] = [part for *_, part in self.predictions(observations, check, **known)]
        return parts[0].joined(parts[1:]) if isinstance(parts[0], Posterior) else np.vstack(parts)

    def starting_points(self, observation: np.ndarray, count: int, seed: int) -> np.ndarray:
        """Plausible parameters of one observation, with each prior scaled to [0, 1]."""
        guess = self.raw_prediction(observation)
        if isinstance(guess, Posterior):
            return guess.sample(count, seed)[0].clip(0, 1)
        return (guess + 0.05 * np.random.default_rng(seed).standard_normal((count, guess.shape[1]))).clip(0, 1)

    def predict(self, observations: ArrayLike, *, check: bool = True, **known: Any) -> np.ndarray:
        """Best estimates, (observations, parameters), in the order of `parameter_names`.

        A global observation is a spectrum in K. A forest observation is 1 - F, as (sightlines, channels). NaN or a mask
        marks a flagged channel. With `check`, data unlike the training set raise RefusedError. The default forest model
        also takes `errors`, of each value, and `source_redshift`, of all sightlines or of each.
        """
        unit = np.vstack([point_estimate(part) for *_, part in self.predictions(observations, check, **known)])
        return self.low + (self.high - self.low) * unit

    def posterior(self, observations: ArrayLike, *, check: bool = True, **known: Any) -> Posterior:
        """The posterior of each observation, for a model that has error bars."""
        prediction = self.raw_prediction(observations, check, **known)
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
