"""Stretching a posterior until its intervals hold the truth as often as they claim."""

import numpy as np
from scipy.special import ndtri

from learners.posterior import EDGE, Mixture

_LEVELS = np.array([0.68, 0.95])
_ROUNDS = 20  # each gains a digit or so
_CORE_LIMITS, _TAIL_LIMITS = (0.1, 10), (1, 12)  # of a stretch, and of the tails' further one
# The variance of ln of each, times the number of rows that it is measured on.
_CORE_CHANCE, _TAIL_CHANCE = 1, 20
_JOINT_ROUNDS = 3
_SURE_RANKS = (0.01, 0.985)  # between which the 89 points of `Mixture.credibility` resolve a rank


def _shared(factors: np.ndarray, variance: float) -> np.ndarray:
    """Pull the factors together as far as chance, of this variance in the logarithm, explains their differences."""
    logs = np.log(factors)
    return np.exp(logs.mean() + (logs - logs.mean()) * max(0, 1 - variance / max(logs.var(), variance)))


def calibrating_factors(posterior: Mixture, truth: np.ndarray, tails: bool = False) -> np.ndarray:
    """For `Mixture.widened`: the stretches after which the 68% and 95% intervals hold the truth that often.

    With `tails` there are two for each parameter, which can meet both levels; one can only balance them.
    """
    core, tail = np.ones((2, truth.shape[1]))
    for _ in range(_ROUNDS):
        ranks = posterior.widened(np.stack([core, core * tail]) if tails else core).cdf(truth)
        sigmas = np.abs(ndtri(np.clip(ranks, EDGE, 1 - EDGE)))
        inner, outer = np.quantile(sigmas, _LEVELS, axis=0) / ndtri((1 + _LEVELS[:, None]) / 2)
        core = np.clip(core * (inner if tails else np.sqrt(inner * outer)), *_CORE_LIMITS)
        tail = np.clip(tail * (outer / np.maximum(inner, 1e-9)) ** 2, *_TAIL_LIMITS)
    core = _shared(core, _CORE_CHANCE / len(truth))
    return np.stack([core, core * _shared(tail, _TAIL_CHANCE / len(truth))]) if tails else core


def jointly_calibrating_factors(posterior: Mixture, truth: np.ndarray) -> np.ndarray:
    """The stretches that calibrate the marginals; for one or two parameters, then scaled to calibrate their regions."""
    factors = calibrating_factors(posterior, truth)
    for _ in range(_JOINT_ROUNDS * (truth.shape[1] <= 2)):
        measured = np.quantile(posterior.widened(factors).credibility(truth), _LEVELS)
        ranks = measured.clip(*_SURE_RANKS)
        # A radius is sqrt(-2 ln(1 - rank)), and this is the geometric mean of its error at the two levels.
        factors = factors * np.prod(np.log1p(-ranks) / np.log1p(-_LEVELS)) ** 0.25
        if (ranks == measured).all():
            break
    return factors
