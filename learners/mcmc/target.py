"""The density that the walkers sample."""

import numpy as np

from learners.likelihood import Likelihood


class Target:
    """The posterior as emcee sees it: walkers hold the signal's parameters, and the foreground's come as blobs.

    Given a signal, the foreground's posterior is a Gaussian a million times narrower than its prior, to which no
    walker's step could be tuned. So it is drawn from that Gaussian and weighed by the exact likelihood, which
    leaves the joint posterior exact (a pseudo-marginal sampler, Andrieu & Roberts 2009).
    """

    def __init__(self, likelihood: Likelihood, best: np.ndarray, rng: np.random.Generator) -> None:
        self.likelihood, self.best, self.rng = likelihood, best, rng
        fast = likelihood.is_foreground
        slopes = likelihood.jacobian(best[None], likelihood.residuals(best[None]))[0, fast]
        prior_precision = 4.0
        covariance = np.linalg.inv(slopes @ slopes.T + prior_precision * np.eye(len(slopes)))
        self._solve, self._root = (covariance @ slopes).T, np.linalg.cholesky(covariance).T
        self._centre = best[fast] + prior_precision * covariance @ (0.5 - best[fast])

    def __call__(self, walkers: np.ndarray) -> np.ndarray:
        """ln of the weight, then the foreground's parameters, for each walker."""
        likelihood, fast = self.likelihood, self.likelihood.is_foreground
        result = np.zeros((len(walkers), 1 + len(self._centre)))
        result[:, 0] = -np.inf
        inside = np.flatnonzero(((walkers >= 0) & (walkers <= 1)).all(axis=1))
        unit = np.tile(self.best, (len(inside), 1))
        unit[:, ~fast] = walkers[inside]
        signal = likelihood.probe.signal(likelihood.params(unit))
        normals = self.rng.standard_normal((len(inside), len(self._centre)))
        foreground = self._centre - likelihood.residuals(unit, signal) @ self._solve + normals @ self._root
        unit[:, fast] = result[inside, 1:] = foreground
        residuals = likelihood.residuals(unit.clip(0, 1), signal)
        weight = 0.5 * (np.vecdot(normals, normals) - np.vecdot(residuals, residuals))
        result[inside, 0] = np.where(((foreground >= 0) & (foreground <= 1)).all(axis=1), weight, -np.inf)
        return result
