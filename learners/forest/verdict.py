"""Is there a forest, and how cold may the gas be?"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logsumexp

import fastsim
from learners.forest.grid import GasGrid
from learners.forest.grid_posterior import GridPosterior
from learners.fresh_noise import NOISY
from learners.model import Model
from learners.posterior import Posterior

# Noise that the model knows reaches these odds less than once in as many tries, which leaves room for other noise.
DETECTION_ODDS = 1000
_MIXTURE_ODDS = 20  # the tails of a Gaussian mixture never give much more than 100
LEAST_X_HI = 0.1  # that a limit assumes: without neutral gas, no temperature could be excluded
_EXCLUDED = 0.2  # of the likelihood that is typical of the posterior; a Gaussian's one-sided 95% is 0.26 of its peak
_WEAKEST_SHARE = 0.1  # of the prior, which stands for no forest where a model has not learnt that case


@dataclass(frozen=True)
class Verdict:
    """`limit_k` is the 95% lower limit on the neutral gas's temperature, if x_hi is `limit_least_x_hi` or more."""

    detected: bool
    detection_probability: float  # that there is a forest, if that was as likely as not beforehand
    log_bayes_factor: float  # ln of the same odds
    limit_k: float | None  # None if the model does not know its gas's temperature
    limit_least_x_hi: float
    limit_from_prior: bool  # whether even the coldest gas of the prior is allowed


def log_likelihoods(posterior: Posterior, grid: GasGrid) -> Iterator[np.ndarray]:
    """For each observation of a posterior on the unit square, ln likelihood at the grid's points, up to a constant."""
    if isinstance(posterior, GridPosterior):
        return (row @ posterior.basis for row in posterior.coefficients)
    mixture: Any = posterior
    return (each.log_density_nearby(grid.points[None])[0] for each in mixture.each())


class Judge:
    """Calling it with a batch, the rows in an observation and the model's posterior gives each one's Verdict."""

    def __init__(self, model: Model, least_x_hi: float | None) -> None:
        self.model, self.grid = model, GasGrid(model.recipe, model.axes)
        self.prior = np.bincount(self.grid.owner, self.grid.prior, len(self.grid.points))
        x_hi, log_fx = self.grid.parameters(self.grid.points).T
        kelvin = self.grid.temperature_k(self.grid.points) if self.grid.knows_temperature else 10**log_fx
        lowest, highest = model.recipe.priors["x_hi"][0], x_hi[self.prior > 0].max()
        if least_x_hi is None:
            least_x_hi = LEAST_X_HI if highest >= LEAST_X_HI else highest / 2
        if not 0 <= least_x_hi <= highest:
            raise fastsim.InputError(f"the least x_hi of a limit must be from 0 to {highest:.3g}, not {least_x_hi:g}")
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

    def _mirrored(self, batch: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        """ln of the odds that the same data would give upside down, where they favour a forest.

        Gas only absorbs, so those odds come from a fault that the model does not know. They are taken off.
        """
        mirror: Any = self.model.predicted({**batch, NOISY: -batch[NOISY]}, rows)
        return mirror.log_bayes_factor.clip(0)

    def __call__(
        self, batch: Mapping[str, np.ndarray], rows: int, posterior: np.ndarray | Posterior
    ) -> Iterator[Verdict]:
        if not isinstance(posterior, Posterior):
            raise fastsim.InputError(
                f"the {self.model.name} model gives no error bars, so no limit; the default model does"
            )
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
    model: Model, observations: ArrayLike, *, least_x_hi: float | None = None, check: bool = True, **known: Any
) -> list[Verdict]:
    """For each forest observation, as `Model.posterior` takes them: whether a forest is detected, and the limit.

    The limit assumes that x_hi is `least_x_hi` or more; by default 0.1, or the least of the prior.
    """
    if model.recipe.probe != "forest":
        raise fastsim.InputError("only a forest model gives a detection and a limit")
    judge, found = Judge(model, least_x_hi), list[Verdict]()
    for batch, rows, prediction in model.predictions(observations, check, **known):
        found += judge(batch, rows, prediction)
    return found
