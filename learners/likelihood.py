"""The Gaussian likelihood of global spectra, for many parameter vectors at once."""

from typing import Any

import numpy as np
from scipy.special import bdtrik

_DIFFERENCE_STEP = 2e-4  # of a prior's range: well above the float32 signal's rounding


class Likelihood:
    """Parameters are the recipe's free ones, scaled so that each prior is [0, 1]. NaN channels are left out.

    `spectrum_k` is one spectrum, or a row for each point that the methods are given.
    """

    def __init__(self, probe: Any, spectrum_k: np.ndarray) -> None:
        self.probe, recipe = probe, probe.recipe
        self.low, high = np.array(list(recipe.priors.values())).T
        self.free = np.flatnonzero(high > self.low)
        self.span, self.names = (high - self.low)[self.free], list(recipe.free_priors)
        self.is_foreground = np.array([name in recipe.foreground_names() for name in self.names])
        self.noise_factor = 1.0  # over the noise of the recipe
        flagged, self.spectrum_k = np.isnan(spectrum_k), spectrum_k.astype(float)
        self.channels = flagged.shape[-1] - np.count_nonzero(flagged, axis=-1)
        # The noise is a share of the sky, which the data give to a millionth.
        self.per_sigma = (1 / probe.noise_fraction) / self.spectrum_k
        self.spectrum_k[flagged] = self.per_sigma[flagged] = 0

    def chi2_limit(self) -> np.ndarray:
        """What noise, and the recipe's weak spikes, leave in a best fit about once in a million."""
        rfi = self.probe.recipe.rfi
        most_spikes = np.ceil(bdtrik(1 - 1e-6, self.channels, rfi.spike_fraction)) if rfi.spike_fraction else 0
        spikes = most_spikes * rfi.spike_sigma**2
        return self.channels + spikes + 5 * np.sqrt(2 * self.channels + 4 * spikes) + 15

    def params(self, unit: np.ndarray) -> np.ndarray:
        """Every parameter of the recipe, in its own units."""
        params = np.tile(self.low, (len(unit), 1))
        params[:, self.free] += unit * self.span
        return params

    def residuals(self, unit: np.ndarray, signal: np.ndarray | None = None) -> np.ndarray:
        """Model minus data, in standard deviations. `signal` spares computing it again."""
        params = self.params(unit)
        sky = self.probe.sky(params, self.probe.signal(params) if signal is None else signal)
        by_spectrum = sky if self.spectrum_k.ndim == 1 else sky.reshape(len(self.spectrum_k), -1, sky.shape[1])
        by_spectrum -= self.spectrum_k[..., None, :]
        by_spectrum *= self.per_sigma[..., None, :]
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
