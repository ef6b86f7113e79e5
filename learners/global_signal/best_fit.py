"""Whether any spectrum inside a model's priors fits an observed one. Many that look familiar have none."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastsim.probes.global_signal.sky import SkyModel
from learners.global_signal.likelihood import Likelihood
from learners.global_signal.sky_basis import SkyBasis


class _Refinement(NamedTuple):
    is_rough: bool  # on a few channels of the denoised spectrum, and not on the spectrum itself
    iterations: int


class _Search(NamedTuple):
    new_points: int
    iterations: int


# Effort rises until a fit is good enough. These amounts only trade time against false refusals.
# First, for all spectra at once, from the model's own answers:
_REFINEMENTS = (
    _Refinement(is_rough=True, iterations=1),
    _Refinement(is_rough=False, iterations=1),
    _Refinement(is_rough=False, iterations=3),
    _Refinement(is_rough=False, iterations=8),
)
# Then, for one spectrum at a time, from ever more points of the prior, since for some few starts reach the best fit:
_ROUGH_SEARCHES = (
    _Search(new_points=16, iterations=5),
    _Search(new_points=96, iterations=15),
    _Search(new_points=384, iterations=25),
)
_KEPT_POINTS, _POLISHING_ITERATIONS = 4, 4  # of each search
_NEAR_POINTS, _NEAR_REACH = 16, 0.15  # around the model's answer, in shares of the prior
# And at last on the spectrum itself:
_LAST_SEARCH, _LAST_ROUNDS = _Search(new_points=20, iterations=20), 3

_ROUGH_CHANNELS = 64  # at most; more than a basis has shapes
_MOST_NOISE = 1.15  # over the recipe's, that is not taken for a misfit; the guard judges the noise itself
_REASON = (
    "no spectrum inside the model's priors fits it: the best leaves a chi-squared of {:.4g}, and noise allows {:.4g}"
)


def _judged(likelihood: Likelihood, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Chi-squared at each point, and its limit."""
    residuals = likelihood.residuals(points)
    chi2 = np.vecdot(residuals, residuals)
    # What neighbouring channels do not share is noise.
    white_variance = (chi2 - np.vecdot(residuals[:, 1:], residuals[:, :-1])) / likelihood.channels
    return chi2, likelihood.chi2_limit() * white_variance.clip(1, _MOST_NOISE**2)


class BestFit:
    """Parameters are the free ones, scaled.

    A fit is first sought on a few channels of the denoised spectrum. That is only a short cut, which fails where the
    basis cannot hold the spectrum, so every fit is judged, and a poor one continued, on the spectrum itself.
    """

    def __init__(self, sky: SkyModel, basis: SkyBasis) -> None:
        self._sky, self._basis = sky, basis
        self._step = -(-sky.recipe.channels // _ROUGH_CHANNELS)
        self._rough_sky = sky.thinned(self._step)

    def _roughened(self, spectra_k: np.ndarray) -> np.ndarray:
        if self._step == 1:
            return spectra_k
        rough_k = self._basis.denoised(spectra_k, self._step)
        if (flagged := np.isnan(spectra_k)).any():  # inside a gap the basis only guesses
            rough_k[np.logical_and.reduceat(flagged, range(0, flagged.shape[1], self._step), axis=1)] = np.nan
        return rough_k

    def _rough(self, rough_k: np.ndarray) -> Likelihood:
        likelihood = Likelihood(self._rough_sky, rough_k)
        likelihood.per_sigma *= self._step**0.5  # each channel stands for `step` of them
        return likelihood

    def _attempts(self, whole: Likelihood, rough: Likelihood, guess: np.ndarray) -> Iterator[np.ndarray]:
        """Fits from ever more points."""
        rng, free = np.random.default_rng(0), len(guess)
        reach = np.linspace(0, _NEAR_REACH, _NEAR_POINTS)[:, None]
        points = near = (guess + reach * rng.standard_normal((_NEAR_POINTS, free))).clip(0, 1)
        for search in _ROUGH_SEARCHES:
            starts = np.vstack([points, rng.random((search.new_points, free))])
            points, chi2 = rough.least_squares(starts, search.iterations)
            points = points[chi2.argsort()[:_KEPT_POINTS]]
            yield points
            yield whole.least_squares(points, _POLISHING_ITERATIONS)[0]
        points = np.vstack([points, near[::2], rng.random((_LAST_SEARCH.new_points, free))])
        for _ in range(_LAST_ROUNDS):
            points, _ = whole.least_squares(points, _LAST_SEARCH.iterations)
            yield points

    def _search(self, spectrum_k: np.ndarray, rough_k: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, str | None]:
        whole = Likelihood(self._sky, spectrum_k)
        for points in self._attempts(whole, self._rough(rough_k), guess):
            chi2, limit = _judged(whole, points)
            best = (chi2 / limit).argmin()
            if chi2[best] <= limit[best]:
                return points[best], None
        return points[best], _REASON.format(chi2[best], limit[best])

    def __call__(
        self, spectra_k: np.ndarray, guesses: np.ndarray, iterations: int = 1
    ) -> Iterator[tuple[np.ndarray, str | None]]:
        """For each spectrum, a fit of that many iterations or more, and the reason if even the best is too poor."""
        rough_k, fits = self._roughened(spectra_k), guesses.astype(float).clip(0, 1)
        is_poor = np.ones(len(guesses), bool)
        for refinement in _Refinement(is_rough=True, iterations=iterations), *_REFINEMENTS:
            if not is_poor.any():
                break
            whole = Likelihood(self._sky, spectra_k[is_poor])
            likelihood = self._rough(rough_k[is_poor]) if refinement.is_rough else whole
            fits[is_poor], _ = likelihood.least_squares(fits[is_poor], refinement.iterations)
            chi2, limit = _judged(whole, fits[is_poor])
            is_poor[is_poor] = chi2 > limit
        for row, fit in enumerate(fits):
            yield self._search(spectra_k[row], rough_k[row], fit) if is_poor[row] else (fit, None)
