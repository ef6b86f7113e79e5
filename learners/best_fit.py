"""Whether any spectrum inside a model's priors fits an observed one. Many that look familiar have none."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from learners.likelihood import Likelihood
from learners.sky_basis import SkyBasis

_ROUGH_CHANNELS = 64  # at most; more than a basis has shapes
_SEARCHES = ((16, 5), (96, 15), (384, 25))  # new points and steps; of some spectra only a few per cent reach the best
_REASON = (
    "no spectrum inside the model's priors fits it: the best leaves a chi-squared of {:.4g}, and noise allows {:.4g}"
)


class BestFit:
    """Parameters are the free ones, scaled so that each prior is [0, 1].

    Fits are sought on a few channels of the denoised spectrum, and judged on the spectrum itself.
    """

    def __init__(self, recipe: Any, basis: SkyBasis) -> None:
        self._probe, self._basis = recipe.build(0), basis
        self._step = -(-recipe.channels // _ROUGH_CHANNELS)
        self._rough_probe = self._probe.thinned(self._step)

    def _descend(self, rough_k: np.ndarray, unit: np.ndarray, iterations: int) -> np.ndarray:
        likelihood = Likelihood(self._rough_probe, rough_k)
        likelihood.per_sigma *= self._step**0.5
        return likelihood.descend(unit.clip(0, 1), iterations)[0]

    def _search(self, spectrum_k: np.ndarray, rough_k: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, float]:
        """From ever more points, and before a refusal on every channel."""
        likelihood, rng = Likelihood(self._probe, spectrum_k), np.random.default_rng(0)
        points = guess + np.linspace(0, 0.15, 16)[:, None] * rng.standard_normal((16, len(guess)))
        for count, iterations in _SEARCHES:
            points = self._descend(rough_k, np.vstack([points, rng.random((count, len(guess)))]), iterations)
            chi2 = np.concatenate([likelihood.chi2(points[i : i + 32]) for i in range(0, len(points), 32)])
            points = points[chi2.argsort()[:4]]
            if chi2.min() <= likelihood.chi2_limit():
                return points[0], chi2.min()
        points, chi2 = likelihood.descend(points, 12)
        return points[chi2.argmin()], chi2.min()

    def __call__(
        self, spectra_k: np.ndarray, guesses: np.ndarray, steps: int = 1
    ) -> Iterator[tuple[np.ndarray, str | None]]:
        """For each spectrum, a fit of `steps` steps or more, and the reason if even the best is too poor."""
        rough_k, unit = self._basis.denoised(spectra_k, self._step), guesses.astype(float)
        chi2, limit, poor = np.empty(len(unit)), np.empty(len(unit)), np.arange(len(unit))
        for iterations in steps, 1, 4:
            if len(poor):
                unit[poor] = self._descend(rough_k[poor], unit[poor], iterations)
                likelihood = Likelihood(self._probe, spectra_k[poor])
                chi2[poor], limit[poor] = likelihood.chi2(unit[poor]), likelihood.chi2_limit()
                poor = poor[chi2[poor] > limit[poor]]
        for row in range(len(unit)):
            if chi2[row] > limit[row]:
                unit[row], chi2[row] = self._search(spectra_k[row], rough_k[row], unit[row])
            yield unit[row], None if chi2[row] <= limit[row] else _REASON.format(chi2[row], limit[row])
