"""The few shapes that make up any noise-free global spectrum of a recipe. They fill flags and test spectra."""

from functools import cached_property
from typing import Any

import numpy as np

from learners.parts import State

_MOST_SHAPES = 48
_LEAST_SIGNIFICANCE = 0.5  # of a shape's rms against the noise


def principal_axes(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading principal axes, (channels, count), and the rms along each.

    A randomised SVD of the data, not of their covariance, which would square seven decades into fourteen.
    """
    sketch = np.random.default_rng(0).standard_normal((centred.shape[1], min(*centred.shape, 2 * count + 16)))
    basis = np.linalg.qr(centred @ sketch).Q
    basis = np.linalg.qr(centred @ np.linalg.qr(centred.T @ basis).Q).Q
    _, singular, axes = np.linalg.svd(basis.T @ centred, full_matrices=False)
    return axes[:count].T, np.maximum(singular[:count], 1e-10 * singular[0] + 1e-30) / np.sqrt(len(centred))


def fit_sky_basis(recipe: Any, params: np.ndarray) -> State:
    """From noise-free spectra of these training parameters."""
    probe = recipe.build(0)
    signal, is_sky = probe.signal(params), recipe.foreground != "none"
    values = np.log(probe.sky(params, signal)) if is_sky else signal.astype(float)
    sigma = probe.noise_fraction or (1e-7 if is_sky else 1e-5)  # without noise: what rounding may do to a file
    axes, rms = principal_axes((values - values.mean(axis=0)) / sigma, min(_MOST_SHAPES, recipe.channels // 2))
    kept = rms > min(_LEAST_SIGNIFICANCE, rms[0] / 2)
    return {
        "basis.mean": values.mean(axis=0),
        "basis.axes": axes[:, kept],
        "basis.rms": rms[kept],
        "basis.sigma": np.array(sigma),
    }


class SkyBasis:
    """Works in ln T where there is a foreground, and in units of the noise."""

    def __init__(self, state: State, is_sky: bool) -> None:
        self.mean, self.axes, self.rms, self.sigma = (state[f"basis.{k}"] for k in ("mean", "axes", "rms", "sigma"))
        self.is_sky = is_sky

    @cached_property
    def _products(self) -> np.ndarray:
        return (self.axes[:, :, None] * self.axes[:, None]).reshape(len(self.axes), -1)

    def _information(self, flagged: np.ndarray) -> np.ndarray:
        """Of each row's coefficients, from its unflagged channels and their spread in training."""
        touched = flagged.any(axis=0)
        lost = (flagged[:, touched] @ self._products[touched]).reshape(len(flagged), len(self.rms), -1)
        return np.diag(1 + (2 * self.rms) ** -2) - lost

    def _fitted(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients, and the departures from the mean that they fit."""
        values = np.log(spectra, dtype=float) if self.is_sky else spectra.astype(float)
        values -= self.mean
        values *= 1 / self.sigma
        coefficients = values @ self.axes
        rows = np.flatnonzero(np.isnan(coefficients[:, 0]))
        for part in np.array_split(rows, -(-len(rows) // 256)) if len(rows) else ():
            flagged = np.isnan(values[part])
            information = self._information(flagged[:1] if (flagged == flagged[0]).all() else flagged)
            seen = np.where(flagged, 0, values[part]) @ self.axes
            coefficients[part] = np.linalg.solve(information, seen[..., None])[..., 0]
        return coefficients, values

    def project(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients, and residuals with NaN at the flags."""
        coefficients, values = self._fitted(spectra)
        values -= coefficients @ self.axes.T
        return coefficients, values

    def denoised(self, spectra: np.ndarray, step: int = 1) -> np.ndarray:
        """Every `step`-th channel, at the value that all channels imply."""
        values = self.mean[::step] + self.sigma * self._fitted(spectra)[0] @ self.axes[::step].T
        return np.exp(values) if self.is_sky else values

    def filled(self, spectra: np.ndarray) -> np.ndarray:
        """With each flagged channel denoised."""
        flagged = np.isnan(spectra)
        return np.where(flagged, self.denoised(spectra), spectra) if flagged.any() else spectra

    def inflation(self, flagged: np.ndarray) -> np.ndarray:
        """By how much each row's flags widen the errors of the coefficients, in the mean."""
        result = np.ones(len(flagged))
        if (rows := flagged.any(axis=1)).any():
            variances = np.linalg.inv(self._information(flagged[rows])).diagonal(axis1=1, axis2=2)
            result[rows] = np.sqrt(np.mean(variances * (1 + (2 * self.rms) ** -2), axis=1))
        return result
