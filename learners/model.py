"""A fitted model, with the recipe that it was fitted to."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastsim.errors import InputError
from fastsim.memory import keep_freed_memory
from fastsim.observations.units import plain_numbers
from fastsim.store.dataset import Dataset
from learners.data.loader import Loader, spanned_ranges
from learners.estimates import Estimates
from learners.guard import Guard, refuse
from learners.parts import Batch, Encoder, Learner, Prediction, point_estimate
from learners.posterior import Posterior

_PREDICTED_VALUES = 2**18  # at a time, so that they stay in the CPU's cache
_MOST_FLAGGED = 0.95
_PRIOR_ROUNDING = 1e-6


def _errors_like(errors: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray | None:
    errors = plain_numbers(errors, "errors")
    try:
        return None if errors is None else np.broadcast_to(np.asarray(errors, float), shape)
    except ValueError:
        raise InputError(f"errors must be numbers that broadcast to the observations, {shape}") from None


def _redshifts(given: ArrayLike | None) -> np.ndarray | None:
    if given is None:
        return None
    redshift = np.ravel(plain_numbers(given, "source_redshift"))
    if not (redshift.dtype.kind in "fiu" and (redshift > 0).all()):
        raise InputError("a source redshift must be a number above 0")
    return redshift.astype(float)


def _check_values(values: np.ndarray) -> None:
    if values.dtype.kind not in "fiu":
        raise InputError("observations must be an array of numbers")
    if np.isfinite(values).all():
        return
    if np.isinf(values).any() or (np.isnan(values).mean(axis=-1) > _MOST_FLAGGED).any():
        raise InputError("observations must be finite, with NaN for flagged channels and some that are not")


class Model:
    """A fitted model, from `learners.fit` or `learners.load`.

    An observation of the global signal is a spectrum in K, (channels,). One of the forest is 1 - F, as (sightlines,
    channels). A further axis in front holds many. NaN or a mask marks a flagged channel.

    Attributes
    ----------
    name : str
        The kind of model.
    parameter_names : list of str
        Those that it infers, in the order of its answers.
    prior : fastsim.Prior
    recipe : fastsim.Recipe
    axes : dict of ndarray
        Such as ``axes["frequency_mhz"]``, its channels.
    card : dict
        How it was made: the recipe, the settings, the training data and the libraries' versions.
    path : Path
    """

    def __init__(self, card: dict[str, Any], encoder: Encoder, learner: Learner, guard: Guard) -> None:
        self.card, self.encoder, self.learner, self.guard = card, encoder, learner, guard
        self.recipe, self.prior, self.axes = encoder.recipe, encoder.prior, dict(encoder.axes)
        self.name: str = card["model"]
        self.parameter_names = self.prior.free_names
        self.path: Path | None = None

    def __repr__(self) -> str:
        return f"<{self.name} model of {', '.join(self.parameter_names)}>"

    def predict(
        self,
        observations: ArrayLike,
        *,
        check: bool = True,
        errors: ArrayLike | None = None,
        source_redshift: ArrayLike | None = None,
    ) -> Estimates:
        """The best estimate of each parameter.

        Parameters
        ----------
        observations : array
            One or many. An array of a dataset is read a block at a time.
        check : bool
            Raise RefusedError for data unlike the training set.
        errors : array, optional
            Of each value, for the default forest model. Only their ratios along the band count.
        source_redshift : float or array, optional
            Of all sightlines or of each, for the default forest model.

        Returns
        -------
        Estimates, shape (observations, parameters)
            In the parameters' own units.

        Examples
        --------
        >>> data = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
        >>> model = learners.fit(data, "models/sky")
        >>> model.predict(data["spectrum"][:3]).to_dataframe().shape
        (3, 10)
        """
        answered = self.predictions(observations, check, errors, source_redshift)
        scaled = np.vstack([point_estimate(prediction) for *_, prediction in answered])
        return Estimates.named(self.prior.unscaled(scaled), self.parameter_names)

    def posterior(
        self,
        observations: ArrayLike,
        *,
        check: bool = True,
        errors: ArrayLike | None = None,
        source_redshift: ArrayLike | None = None,
    ) -> Posterior:
        """The posterior of each observation, for a model that has error bars.

        Parameters
        ----------
        observations, check, errors, source_redshift
            As for `predict`.

        Returns
        -------
        Posterior

        Examples
        --------
        >>> data = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
        >>> posterior = learners.fit(data, "models/sky").posterior(data["spectrum"][:3])
        >>> posterior.quantile(0.16).shape, posterior.sample(500).shape
        ((3, 10), (3, 500, 10))
        """
        prediction = self.scaled_prediction(observations, check, errors, source_redshift)
        if not isinstance(prediction, Posterior):
            raise InputError(f"the {self.name} model gives no error bars; the default model does")
        return replace(prediction, prior=self.prior)

    def check(
        self, observations: ArrayLike, *, errors: ArrayLike | None = None, source_redshift: ArrayLike | None = None
    ) -> list[str | None]:
        """Why the model would refuse each observation.

        Parameters
        ----------
        observations, errors, source_redshift
            As for `predict`.

        Returns
        -------
        list
            For each observation the reason, or None if it would be answered.

        Examples
        --------
        >>> data = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
        >>> in_kelvin = data["spectrum"][0]
        >>> reasons = learners.fit(data, "models/sky").check([in_kelvin, 1000 * in_kelvin])
        >>> reasons[0] is None, "check its unit" in reasons[1]
        (True, True)
        """
        reasons = list[str | None]()
        for batch, rows in self._batches(observations, errors, source_redshift):
            found = self._reasons(batch, rows)
            if self.guard.judges_predictions and not all(found):
                passed = {name: array[[not reason for reason in found]] for name, array in batch.items()}
                misfits = self.guard.misfits(passed, self.predicted(passed, rows))
                found = [reason or next(misfits) for reason in found]
            reasons += found
        return reasons

    def features(self, observations: ArrayLike) -> np.ndarray:
        """The numbers that its encoder makes of each observation, for a method of your own. Nothing is refused.

        Parameters
        ----------
        observations : array
            As for `predict`.

        Returns
        -------
        ndarray, shape (observations, features)
            The forest's default models give those of each sightline in turn.

        Examples
        --------
        >>> data = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
        >>> len(learners.fit(data, "models/sky").features(data["spectrum"][:3]))
        3
        """
        return np.concatenate([self.encoder.encode(*each) for each in self._batches(observations, None, None)])

    # What follows serves the workflows and the probes. Its parameters are scaled, so that each prior is [0, 1].

    def _batches(
        self, observations: ArrayLike, errors: ArrayLike | None, source_redshift: ArrayLike | None
    ) -> Iterator[tuple[Batch, int]]:
        """With the rows in an observation."""
        keep_freed_memory()
        numbers = partial(plain_numbers, name="the observation", unit=self.encoder.observation_unit)
        given: Any = observations if hasattr(observations, "shape") else np.asarray(numbers(observations))
        shape, axes = tuple(given.shape), self.encoder.observation_axes
        if not 1 <= len(shape) <= axes + 1 or 0 in shape:
            raise InputError(f"observations must be an array of up to {axes + 1} axes, not of shape {shape}")
        step = max(1, _PREDICTED_VALUES // math.prod(shape[1:])) if len(shape) > axes else shape[0]
        sigmas, redshift = _errors_like(errors, shape), _redshifts(source_redshift)
        for part in (slice(start, start + step) for start in range(0, shape[0], step)):
            _check_values(values := np.asarray(numbers(given[part])))
            yield self.encoder.as_informed_rows(values, None if sigmas is None else sigmas[part], redshift)

    def _reasons(self, batch: Batch, rows: int) -> list[str | None]:
        reasons = self.guard.reasons(batch)
        if rows > 1:
            reasons = [reason and f"sightline {i % rows}: {reason}" for i, reason in enumerate(reasons)]
        return [next(filter(None, reasons[i : i + rows]), None) for i in range(0, len(reasons), rows)]

    def predicted(self, batch: Batch, rows: int) -> Prediction:
        """What the learner says of a batch, unchecked."""
        return self.learner.predict(self.encoder.encode(batch, rows))

    def predictions(
        self,
        observations: ArrayLike,
        check: bool = True,
        errors: ArrayLike | None = None,
        source_redshift: ArrayLike | None = None,
    ) -> Iterator[tuple[Batch, int, Prediction]]:
        """Each batch of the observations, the rows in one of them, and what the learner says."""
        done = 0
        for batch, rows in self._batches(observations, errors, source_redshift):
            count = len(next(iter(batch.values()))) // rows
            refuse(self._reasons(batch, rows) if check else [], done, count)
            prediction = self.predicted(batch, rows)
            refuse(self.guard.misfits(batch, prediction) if check else [], done, count)
            done += count
            yield batch, rows, prediction

    def scaled_prediction(
        self,
        observations: ArrayLike,
        check: bool = True,
        errors: ArrayLike | None = None,
        source_redshift: ArrayLike | None = None,
    ) -> Prediction:
        """All of `predictions` in one."""
        parts = [prediction for *_, prediction in self.predictions(observations, check, errors, source_redshift)]
        posteriors = [part for part in parts if isinstance(part, Posterior)]
        return posteriors[0].joined(posteriors[1:]) if posteriors else np.vstack(list(map(point_estimate, parts)))

    def examples(self, loader: Loader, rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Features of a dataset's observations of `rows` rows, and their parameters."""
        group = loader.data.group_size
        for batch in loader:
            batch = self.encoder.with_context_of(loader.data, batch)
            if group % rows:
                kept = np.arange(len(batch["params"])) % group < group // rows * rows
                batch = {name: array[kept] for name, array in batch.items()}
            yield self.encoder.encode(batch, rows), self.prior.scaled_free(batch["params"][::rows])

    def _mismatch(self, data: Dataset, fresh_noise: bool) -> str | None:
        if data.recipe.probe != self.recipe.probe:
            return f"probe = {data.recipe.probe}, not {self.recipe.probe}; fit a model to it"
        if fault := self.encoder.mismatch(data, fresh_noise):
            return fault
        if data.parameter_names != self.prior.names:
            return f"the parameters {', '.join(data.parameter_names)}; fit a model to it"
        for name, (least, most) in spanned_ranges(data).items():
            low, high = self.prior.ranges[name]
            if least < low - _PRIOR_ROUNDING or most > high + _PRIOR_ROUNDING:
                return f"{name} beyond the model's prior, {low:g} to {high:g}; fit a model to it"
        return None

    def check_fits(self, data: Dataset, fresh_noise: bool = False) -> None:
        """Raise InputError unless the dataset's observations are of the kind that the model was trained on."""
        if fault := self._mismatch(data, fresh_noise):
            raise InputError(f"{data.path} does not fit the model: it has {fault}")
