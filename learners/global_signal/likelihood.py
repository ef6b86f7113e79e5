"""The Gaussian likelihood of global spectra, for many parameter vectors at once."""

import numpy as np
from scipy.special import bdtrik

from fastsim.probes.global_signal.sky import SkyModel

# Steps of finite differences, as shares of a prior's range. The signal is float32, and the foreground float64.
_SIGNAL_STEP, _FOREGROUND_STEP = 2e-4, 1e-7
_RARE = 1e-6  # the chance that noise passes the limit on chi-squared
_RARE_SIGMAS, _SKEW_ALLOWANCE = 5, 15  # the same for a Gaussian, and what chi-squared of few channels needs beyond it
# Levenberg-Marquardt's damping, in chi-squared over a whole prior: where it starts, its limits, and how it changes.
_FIRST_DAMPING, _DAMPING_LIMITS = 1e4, (10, 1e14)
_AFTER_SUCCESS, _AFTER_FAILURE = 0.25, 6
_CORRECTIONS, _CORRECTION_DAMPING = 2, 10


class Likelihood:
    """Points are the recipe's free parameters, scaled, as (points, free). NaN channels are left out.

    `spectrum_k` is one spectrum, or a row for each point that the methods are given.
    """

    def __init__(self, sky: SkyModel, spectrum_k: np.ndarray) -> None:
        self.sky, self.prior = sky, sky.prior
        self.is_foreground = np.array([name in sky.foreground_only_names for name in self.prior.free_names])
        self._is_float64 = self.is_foreground & ("foreground" not in sky.functions)  # a user's may not be
        self.noise_factor = 1.0  # over the noise of the recipe
        flagged, self.spectrum_k = np.isnan(spectrum_k), spectrum_k.astype(float)
        self.channels = flagged.shape[-1] - np.count_nonzero(flagged, axis=-1)
        # The noise is a share of the sky, which the data give to a millionth.
        self.per_sigma = (1 / sky.noise_fraction) / self.spectrum_k
        self.spectrum_k[flagged] = self.per_sigma[flagged] = 0

    def chi2_limit(self) -> np.ndarray:
        """What noise, and the recipe's weak spikes, leave in a best fit about once in a million."""
        rfi = self.sky.recipe.rfi
        most_spikes = np.ceil(bdtrik(1 - _RARE, self.channels, rfi.spike_fraction)) if rfi.spike_fraction else 0
        spikes = most_spikes * rfi.spike_sigma**2
        scatter = np.sqrt(2 * self.channels + 4 * spikes)  # of a non-central chi-squared
        return self.channels + spikes + _RARE_SIGMAS * scatter + _SKEW_ALLOWANCE

    def signal(self, points: np.ndarray) -> np.ndarray:
        """The 21-cm signal in K, (points, channels)."""
        return self.sky.signal(self.prior.all_parameters(points))

    def residuals(self, points: np.ndarray, signal: np.ndarray | None = None) -> np.ndarray:
        """Model minus data, in standard deviations. `signal` spares computing it again."""
        params = self.prior.all_parameters(points)
        sky = self.sky.sky(params, self.sky.signal(params) if signal is None else signal)
        by_spectrum = sky if self.spectrum_k.ndim == 1 else sky.reshape(len(self.spectrum_k), -1, sky.shape[1])
        by_spectrum -= self.spectrum_k[..., None, :]
        by_spectrum *= self.per_sigma[..., None, :]
        return sky

    def jacobian(self, points: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """Of the residuals, (points, free, channels). Each step is towards the middle of the prior."""
        count, free = points.shape
        steps = np.where(points > 0.5, -1, 1) * np.where(self._is_float64, _FOREGROUND_STEP, _SIGNAL_STEP)
        neighbours = points[:, None] + steps[:, None] * np.eye(free)
        slopes = self.residuals(neighbours.reshape(-1, free)).reshape(count, free, -1)
        slopes -= residuals[:, None]
        slopes /= steps[..., None]
        return slopes

    def _trial(self, points: np.ndarray, residuals: np.ndarray, damping: np.ndarray) -> np.ndarray:
        """One damped Gauss-Newton step. A parameter that pushes against an end of its prior stays there."""

        def step(normal: np.ndarray, gradient: np.ndarray) -> np.ndarray:
            return np.linalg.solve(normal, gradient[..., None])[..., 0]

        def among(chosen: np.ndarray) -> np.ndarray:
            return chosen[:, None] & chosen[..., None]

        jacobian, ridge = self.jacobian(points, residuals), damping[:, None, None] * np.eye(points.shape[1])
        gradient = np.vecdot(jacobian, residuals[:, None])
        is_loose = ~(((points <= 0) & (gradient > 0)) | ((points >= 1) & (gradient < 0)))
        normal = jacobian @ jacobian.mT * among(is_loose) + ridge
        trial = (points - step(normal, gradient * is_loose)).clip(0, 1)
        # The valley is narrow and curved: more steps with the same slopes return to its floor.
        for _ in range(_CORRECTIONS):
            moves = is_loose & (trial > 0) & (trial < 1)
            gradient = np.vecdot(jacobian, self.residuals(trial)[:, None]) * moves
            trial = (trial - step(normal * among(moves) + _CORRECTION_DAMPING * ridge, gradient)).clip(0, 1)
        return trial

    def least_squares(self, points: np.ndarray, iterations: int) -> tuple[np.ndarray, np.ndarray]:
        """Levenberg-Marquardt from each point, inside the prior. Returns the points and their chi-squared."""
        points, residuals = points.copy(), self.residuals(points)
        chi2, damping = np.vecdot(residuals, residuals), np.full(len(points), _FIRST_DAMPING)
        for _ in range(iterations):
            trial = self._trial(points, residuals, damping)
            trial_residuals = self.residuals(trial)
            trial_chi2 = np.vecdot(trial_residuals, trial_residuals)
            better = trial_chi2 < chi2
            points[better], residuals[better], chi2[better] = trial[better], trial_residuals[better], trial_chi2[better]
            damping = np.clip(damping * np.where(better, _AFTER_SUCCESS, _AFTER_FAILURE), *_DAMPING_LIMITS)
        return points, chi2
