"""Stretching a posterior until its intervals hold the truth as often as they claim."""

import numpy as np
from scipy.special import ndtri

from learners.posterior import Mixture


def _shared(factors: np.ndarray, variance: float) -> np.ndarray:
    """Pull the factors together as far as chance, of this variance in the logarithm, explains their differences."""
    logs = np.log(factors)
    return np.exp(logs.mean() + (logs - logs.mean()) * max(0, 1 - variance / max(logs.var(), variance)))


def calibrating_factors(posterior: Mixture, truth: np.ndarray, tails: bool = False) -> np.ndarray:
    """For `Mixture.widened`: the stretches after which the 68% and 95% intervals hold the truth that often.

    With `tails` there are two for each parameter, which can meet both levels; one can only balance them.
    """
    levels, core, tail = np.array([0.68, 0.95]), np.ones(truth.shape[1]), np.ones(truth.shape[1])
    for _ in range(20):
        ranks = posterior.widened(np.stack([core, core * tail]) if tails else core).cdf(truth)
        scores = np.abs(ndtri(np.clip(ranks, 1e-4, 1 - 1e-4)))
        inner, outer = np.quantile(scores, levels, axis=0) / ndtri((1 + levels[:, None]) / 2)
        core = np.clip(core * (inner if tails else np.sqrt(inner * outer)), 0.1, 10)
        tail = np.clip(tail * (outer / np.maximum(inner, 1e-9)) ** 2, 1, 12)
    core = _shared(core, 1 / len(truth))
    return np.stack([core, core * _shared(tail, 20 / len(truth))]) if tails else core


def jointly_calibrating_factors(posterior: Mixture, truth: np.ndarray) -> np.ndarray:
    """The stretches that calibrate the marginals, then scaled together to calibrate the joint regions."""
    factors, levels = calibrating_factors(posterior, truth), np.array([0.68, 0.95])
    ranks = np.quantile(posterior.widened(factors).credibility(truth), levels).clip(0.01, 0.999)
    return factors * np.prod(np.log1p(-ranks) / np.log1p(-levels)) ** 0.25  # a radius is sqrt(-2 ln(1 - rank))
