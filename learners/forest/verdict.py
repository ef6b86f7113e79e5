"""Is there a forest, and how cold may the gas be?"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logsumexp

from fastsim.errors import InputError
from fastsim.probes.forest.recipe import ForestRecipe
from learners.forest.fresh_noise import NOISY
from learners.forest.grid import GasGrid
from learners.forest.grid_posterior import GridPosterior
from learners.model import Model
from learners.parts import Batch, Prediction
from learners.posterior import Mixture, Posterior

# Noise that the model knows reaches these odds less than once in as many tries, which leaves room for other noise.
DETECTION_ODDS = 1000
_MIXTURE_ODDS = 20  # the tails of a Gaussian mixture never give much more than 100
LEAST_X_HI = 0.1  # that a limit assumes: without neutral gas, no temperature could be excluded
_EXCLUDED = 0.2  # of the likelihood that is typical of the posterior; a Gaussian's one-sided 95% is 0.26 of its peak
_WEAKEST_SHARE = 0.1  # of the prior, which stands for no forest where a model has not learnt that case


@dataclass(frozen=True)
class Verdict:
    """What one forest observation says of the gas.

    Attributes
    ----------
    detected : bool
    detection_probability : float
        That there is a forest, if that was as likely as not beforehand.
    log_bayes_factor : float
        ln of the same odds.
    limit_k : float or None
        The 95% lower limit on the neutral gas's temperature in K. None if the model does not know that temperature.
    limit_least_x_hi : float
        The limit assumes that x_hi is this or more.
    limit_from_prior : bool
        Whether even the coldest gas of the prior is allowed.
    """

    detected: bool
    detection_probability: float
    log_bayes_factor: float
    limit_k: float | None
    limit_least_x_hi: float
    limit_from_prior: bool


def log_likelihoods(posterior: Posterior, grid: GasGrid) -> Iterator[np.ndarray]:
    """For each observation of a scaled posterior, ln likelihood at the grid's points, up to a constant."""
    if isinstance(posterior, GridPosterior):
        return (row @ posterior.basis for row in posterior.coefficients)
    assert isinstance(posterior, Mixture)
    return (each.log_density_nearby(grid.points[None])[0] for each in posterior.each())


class Judge:
    """Calling it with a batch, the rows in an observation and the model's posterior gives each one's Verdict."""

    def __init__(self, model: Model, least_x_hi: float | None) -> None:
        if not isinstance(model.recipe, ForestRecipe):
            raise InputError("only a forest model gives a detection and a limit")
        grid = GasGrid(model.recipe, model.axes)
        self.model, self.grid, self.prior, x_hi = model, grid, grid.point_prior, grid.x_hi(grid.points)
        if grid.knows_temperature:
            kelvin = grid.temperature_k(grid.points)
        else:  # only its order matters
            kelvin = 10 ** grid.prior.all_parameters(grid.points)[:, -1]
        lowest, _ = model.prior.ranges.get("x_hi", (x_hi.min(), 1))
        highest = x_hi[self.prior > 0].max()
        if least_x_hi is None:
            least_x_hi = LEAST_X_HI if highest >= LEAST_X_HI else highest / 2
        if not 0 <= least_x_hi <= highest:
            raise InputError(f"the least x_hi of a limit must be from 0 to {highest:.3g}, not {least_x_hi:g}")
        self.least_x_hi = max(least_x_hi, lowest)
        assumed = np.flatnonzero((x_hi >= least_x_hi) & (self.prior > 0))
        self.assumed = assumed[np.argsort(kelvin[assumed], kind="stable")]  # from cold to hot
        self.kelvin = kelvin[self.assumed]
        by_strength = np.argsort(x_hi / kelvin, kind="stable")
        weakest = by_strength[: np.searchsorted(self.prior[by_strength].cumsum(), _WEAKEST_SHARE) + 1]
        self.weakest = np.bincount(weakest, self.prior[weakest], len(self.prior)) / self.prior[weakest].sum()

    def _limit_k(self, logs: np.ndarray) -> tuple[float, bool]:
        """The coldest gas that is not excluded, and whether that is the coldest of all.

        A quantile of the posterior would exclude cold gas whatever the data, since most of the prior is hot. A
        likelihood ratio excludes the true gas at most as often as it says, whichever gas that is.
        """
        logs = logs[self.assumed] - logs[self.assumed].max()
        mass = np.exp(logs) * self.prior[self.assumed]
        level = np.log(_EXCLUDED * mass @ np.exp(logs) / mass.sum())
        first = int(np.argmax(logs >= level))
        if self.grid.is_discrete or not first:  # gas between two models is not known to be excluded
            return float(self.kelvin[max(first - 1, 0)]), not first
        last = logs[:first].argmax()
        return float(np.interp(level, logs[[last, first]], self.kelvin[[last, first]])), False

    def _mirrored(self, batch: Batch, rows: int) -> np.ndarray:
        """ln of the odds that the same data would give upside down, where they favour a forest.

        Gas only absorbs, so those odds come from a fault that the model does not know. They are taken off.
        """
        mirror = self.model.predicted({**batch, NOISY: -batch[NOISY]}, rows)
        assert isinstance(mirror, GridPosterior)
        return mirror.log_bayes_factor.clip(0)

    def __call__(self, batch: Batch, rows: int, posterior: Prediction) -> Iterator[Verdict]:
        if not isinstance(posterior, Posterior):
            raise InputError(f"the {self.model.name} model gives no error bars, so no limit; the default model does")
        learnt, needed = None, _MIXTURE_ODDS
        if isinstance(posterior, GridPosterior):
            learnt, needed = posterior.log_bayes_factor - self._mirrored(batch, rows), DETECTION_ODDS
        for number, logs in enumerate(log_likelihoods(posterior, self.grid)):
            odds = logsumexp(logs, b=self.prior) - logsumexp(logs, b=self.weakest) if learnt is None else learnt[number]
            limit_k, from_prior = self._limit_k(logs.astype(float))
            yield Verdict(
                detected=bool(odds > np.log(needed)),
                detection_probability=float(expit(odds)),
                log_bayes_factor=float(odds),
                limit_k=limit_k if self.grid.knows_temperature else None,
                limit_least_x_hi=float(self.least_x_hi),
                limit_from_prior=from_prior,
            )


def verdicts(
    model: Model,
    observations: ArrayLike,
    *,
    least_x_hi: float | None = None,
    check: bool = True,
    errors: ArrayLike | None = None,
    source_redshift: ArrayLike | None = None,
) -> list[Verdict]:
    """Whether a forest is detected in each observation, and how cold the gas may be.

    Parameters
    ----------
    model : Model
        Of the forest, with error bars.
    observations, check, errors, source_redshift
        As for `Model.predict`.
    least_x_hi : float, optional
        The limit assumes that x_hi is this or more; by default 0.1, or the least of the prior.

    Returns
    -------
    list of Verdict

    Examples
    --------
    >>> small = {"igm.cells": 32, "igm.box_mpc": 16, "igm.boxes": 2, "igm.test_boxes": 1, "channels": 256}
    >>> data = fastsim.generate("forest", "data/forest", 1000, settings=small | {"instrument": "ideal"})
    >>> (verdict,) = learners.verdicts(learners.fit(data, "models/forest"), data["noisy_absorption"][:10])
    >>> verdict.limit_k > 10
    True
    """
    judge, found = Judge(model, least_x_hi), list[Verdict]()
    for batch, rows, prediction in model.predictions(observations, check, errors, source_redshift):
        found += judge(batch, rows, prediction)
    return found
