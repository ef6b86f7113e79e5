"""The Gaussian likelihood of one spectrum, for many parameter vectors at once."""

from typing import Any, cast

import numpy as np

import fastsim

_DIFFERENCE_STEP = 2e-4  # of a prior's range: well above the float32 signal's rounding


class Likelihood:
    """Parameters are the recipe's free ones, scaled so that each prior is [0, 1]. NaN channels are left out."""

    def __init__(self, recipe: fastsim.Recipe, spectrum_k: np.ndarray) -> None:
        self.probe = cast(Any, recipe.build(0))
        self.low, high = np.array(list(recipe.priors.values())).T
        self.free = np.flatnonzero(high > self.low)
        self.span = (high - self.low)[self.free]
        self.names = [list(recipe.priors)[column] for column in self.free]
        self.is_foreground = np.isin(self.names, self.probe.recipe.foreground_names())
        self.noise_factor = 1.0  # over the noise of the recipe
        self.channels = int(np.isfinite(spectrum_k).sum())
        self.spectrum_k = np.nan_to_num(spectrum_k.astype(float))
        # The noise is a share of the sky, which the data give to a millionth.
        self.per_sigma = np.nan_to_num(1 / (self.probe.noise_fraction * spectrum_k.astype(float)))

    def chi2_limit(self) -> float:
        """What noise, and the recipe's weak spikes, leave in a best fit about once in a million."""
        rfi = self.probe.recipe.rfi
        spikes = rfi.spike_fraction * rfi.spike_sigma**2
        variance = 2 + spikes * (4 + rfi.spike_sigma**2)
        return self.channels * (1 + spikes) + 5 * np.sqrt(self.channels * variance) + 15

    def params(self, unit: np.ndarray) -> np.ndarray:
        """Every parameter of the recipe, in its own units."""
        params = np.tile(self.low, (len(unit), 1))
        params[:, self.free] += unit * self.span
        return params

    def residuals(self, unit: np.ndarray, signal: np.ndarray | None = None) -> np.ndarray:
        """Model minus data, in standard deviations. `signal` spares computing it again."""
        params = self.params(unit)
        sky = self.probe.sky(params, self.probe.signal(params) if signal is None else signal)
        sky -= self.spectrum_k
        sky *= self.per_sigma
        return sky

    def jacobian(self, unit: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Of the residuals, (points, parameters, channels)."""
        points, p = unit.shape
        steps = np.where(unit > 0.5, -1, 1) * np.where(self.is_foreground, 1e-7, _DIFFERENCE_STEP)
        moved = self.residuals((unit[:, None] + steps[:, None] * np.eye(p)).reshape(-1, p)).reshape(points, p, -1)
        moved -= residuals[:, None]
        moved /= steps[..., None]
        return moved

    def descend(self, unit: np.ndarray, iterations: int) -> tuple[np.ndarray, np.ndarray]:
        """Levenberg-Marquardt from each point, inside the prior. Returns the points and their chi-squared."""
        unit, residuals, damping = unit.copy(), self.residuals(unit), np.full(len(unit), 1e4)
        chi2, eye = np.vecdot(residuals, residuals), np.eye(unit.shape[1])
        for _ in range(iterations):
            jacobian = self.jacobian(unit, residuals)
            gradient = np.vecdot(jacobian, residuals[:, None])
            pinned = ((unit <= 0) & (gradient > 0)) | ((unit >= 1) & (gradient < 0))
            normal = jacobian @ jacobian.mT * ~(pinned[:, None] | pinned[..., None]) + damping[:, None, None] * eye
            trial = unit - np.linalg.solve(normal, (gradient * ~pinned)[..., None])[..., 0]
            # The valley is narrow and curved: two more steps with the same slopes return to its floor.
            for _ in range(2):
                trial = trial.clip(0, 1)
                moves = ~pinned & (trial > 0) & (trial < 1)
                stiff = normal * (moves[:, None] & moves[..., None]) + 10 * damping[:, None, None] * eye
                gradient = np.vecdot(jacobian, self.residuals(trial)[:, None]) * moves
                trial = trial - np.linalg.solve(stiff, gradient[..., None])[..., 0]
            trial = trial.clip(0, 1)
            trial_residuals = self.residuals(trial)
            trial_chi2 = np.vecdot(trial_residuals, trial_residuals)
            better = trial_chi2 < chi2
            unit[better], residuals[better], chi2[better] = trial[better], trial_residuals[better], trial_chi2[better]
            damping = np.clip(damping * np.where(better, 0.25, 6), 10, 1e14)
        return unit, chi2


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


def best_fit(recipe: fastsim.Recipe, spectrum_k: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The best spectrum inside the priors, its chi-squared, and the most that noise would leave."""
    likelihood = Likelihood(recipe, spectrum_k)
    points, chi2 = likelihood.descend(starts, 8)
    if chi2.min() > likelihood.chi2_limit():  # look properly before refusing
        points, chi2 = likelihood.descend(
            np.vstack([points, np.random.default_rng(0).random((26, points.shape[1]))]), 60
        )
    params = likelihood.params(points[[chi2.argmin()]])
    return likelihood.probe.sky(params, likelihood.probe.signal(params))[0], chi2.min(), likelihood.chi2_limit()
