"""Whether any spectrum inside a model's priors fits an observed one. Many that look familiar have none."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from learners.likelihood import Likelihood
from learners.sky_basis import SkyBasis

_ROUGH_CHANNELS = 64  # at most; more than a basis has shapes
_SEARCHES = ((16, 5), (96, 15), (384, 25))  # new points and steps: for some spectra few starts reach the best fit
_MOST_NOISE = 1.15  # over the recipe's, that is not taken for a misfit; the guard judges the noise itself
_REASON = (
    "no spectrum inside the model's priors fits it: the best leaves a chi-squared of {:.4g}, and noise allows {:.4g}"
)


def _judged(likelihood: Likelihood, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Chi-squared at each point, and its limit."""
    residuals = likelihood.residuals(unit)
    chi2 = np.vecdot(residuals, residuals)
    white = (chi2 - np.vecdot(residuals[:, 1:], residuals[:, :-1])) / likelihood.channels
    return chi2, likelihood.chi2_limit() * white.clip(1, _MOST_NOISE**2)


class BestFit:
    """Parameters are the free ones, scaled so that each prior is [0, 1].

    A fit is first sought on a few channels of the denoised spectrum. That is only a short cut, which fails where the
    basis cannot hold the spectrum, so every fit is judged, and a poor one continued, on the spectrum itself.
    """

    def __init__(self, probe: Any, basis: SkyBasis) -> None:
        self._probe, self._basis = probe, basis
        self._step = -(-probe.recipe.channels // _ROUGH_CHANNELS)
        self._rough_probe = probe.thinned(self._step)

    def _roughened(self, spectra_k: np.ndarray) -> np.ndarray:
        if self._step == 1:
            return spectra_k
        rough_k = self._basis.denoised(spectra_k, self._step)
        if (flagged := np.isnan(spectra_k)).any():  # inside a gap the basis only guesses
            rough_k[np.logical_and.reduceat(flagged, range(0, flagged.shape[1], self._step), axis=1)] = np.nan
        return rough_k

    def _rough(self, rough_k: np.ndarray) -> Likelihood:
        likelihood = Likelihood(self._rough_probe, rough_k)
        likelihood.per_sigma *= self._step**0.5
        return likelihood

    def _attempts(self, whole: Likelihood, rough: Likelihood, guess: np.ndarray) -> Iterator[np.ndarray]:
        """Fits from ever more points."""
        rng = np.random.default_rng(0)
        near = (guess + np.linspace(0, 0.15, 16)[:, None] * rng.standard_normal((16, len(guess)))).clip(0, 1)
        points = near
        for count, iterations in _SEARCHES:
            points, chi2 = rough.descend(np.vstack([points, rng.random((count, len(guess)))]), iterations)
            yield (points := points[chi2.argsort()[:4]])
            yield whole.descend(points, 4)[0]
        points = np.vstack([points, near[::2], rng.random((20, len(guess)))])
        for _ in range(3):
            yield (points := whole.descend(points, 20)[0])

    def _search(self, spectrum_k: np.ndarray, rough_k: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, str | None]:
        whole = Likelihood(self._probe, spectrum_k)
        for points in self._attempts(whole, self._rough(rough_k), guess):
            chi2, limit = _judged(whole, points)
            if chi2[best := (chi2 / limit).argmin()] <= limit[best]:
                return points[best], None
        return points[best], _REASON.format(chi2[best], limit[best])

    def __call__(
        self, spectra_k: np.ndarray, guesses: np.ndarray, steps: int = 1
    ) -> Iterator[tuple[np.ndarray, str | None]]:
        """For each spectrum, a fit of `steps` steps or more, and the reason if even the best is too poor."""
        rough_k, unit, poor = self._roughened(spectra_k), guesses.astype(float).clip(0, 1), np.ones(len(guesses), bool)
        for is_rough, iterations in (True, steps), (True, 1), (False, 1), (False, 3), (False, 8):
            if poor.any():
                whole = Likelihood(self._probe, spectra_k[poor])
                unit[poor] = (self._rough(rough_k[poor]) if is_rough else whole).descend(unit[poor], iterations)[0]
                poor[poor] = np.greater(*_judged(whole, unit[poor]))
        for row, point in enumerate(unit):
            yield self._search(spectra_k[row], rough_k[row], point) if poor[row] else (point, None)
