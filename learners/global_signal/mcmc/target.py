"""The density that the walkers sample."""

import numpy as np

from learners.global_signal.likelihood import Likelihood

# A Gaussian of this precision stands in for a scaled prior, where a proposal needs one: wide, but invertible.
FLAT_PRIOR_PRECISION = 4.0


class Target:
    """The posterior as emcee sees it: walkers hold the signal's parameters, and the foreground's come as blobs.

    Given a signal, the foreground's posterior is a Gaussian a million times narrower than its prior, to which no
    walker's step could be tuned. So it is drawn from that Gaussian and weighed by the exact likelihood, which
    leaves the joint posterior exact (a pseudo-marginal sampler, Andrieu & Roberts 2009).
    """

    def __init__(self, likelihood: Likelihood, best: np.ndarray, rng: np.random.Generator) -> None:
        self.likelihood, self.best, self.rng = likelihood, best, rng
        is_foreground = likelihood.is_foreground
        slopes = likelihood.jacobian(best[None], likelihood.residuals(best[None]))[0, is_foreground]
        covariance = np.linalg.inv(slopes @ slopes.T + FLAT_PRIOR_PRECISION * np.eye(len(slopes)))
        self._solve, self._root = (covariance @ slopes).T, np.linalg.cholesky(covariance).T
        self._centre = best[is_foreground] + FLAT_PRIOR_PRECISION * covariance @ (0.5 - best[is_foreground])

    def __call__(self, walkers: np.ndarray) -> np.ndarray:
        """ln of the weight, then the foreground's parameters, for each walker."""
        likelihood, is_foreground = self.likelihood, self.likelihood.is_foreground
        result = np.zeros((len(walkers), 1 + len(self._centre)))
        result[:, 0] = -np.inf
        inside = np.flatnonzero(((walkers >= 0) & (walkers <= 1)).all(axis=1))
        points = np.tile(self.best, (len(inside), 1))
        points[:, ~is_foreground] = walkers[inside]
        signal = likelihood.signal(points)
        normals = self.rng.standard_normal((len(inside), len(self._centre)))
        foreground = self._centre - likelihood.residuals(points, signal) @ self._solve + normals @ self._root
        points[:, is_foreground] = result[inside, 1:] = foreground
        residuals = likelihood.residuals(points.clip(0, 1), signal)
        weight = 0.5 * (np.vecdot(normals, normals) - np.vecdot(residuals, residuals))
        result[inside, 0] = np.where(((foreground >= 0) & (foreground <= 1)).all(axis=1), weight, -np.inf)
        return result
