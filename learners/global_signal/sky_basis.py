"""The few shapes that make up any noise-free global spectrum of a recipe. They fill flags and test spectra."""

from collections.abc import Callable

import numpy as np

from learners.parts import State

_BLOCK_VALUES = 2**19
_FAR_WIDER = 32
_SKY_ROUNDING, _SIGNAL_ROUNDING_K = 1e-7, 1e-5  # what a file may do to a spectrum that has no noise
_FLAGGED_ROWS = 256  # at a time
_MOST_SHAPES = 48
_LEAST_SIGNIFICANCE = 0.5  # of a shape's rms against the noise


def by_blocks(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, channels: int) -> np.ndarray:
    """function(rows), a few rows at a time, so that its temporary arrays stay small however wide the spectra are."""
    step = max(1, _BLOCK_VALUES // channels)
    first = function(rows[:step])
    result = np.empty((len(rows), *first.shape[1:]), first.dtype)
    result[:step] = first
    for start in range(step, len(rows), step):
        result[start : start + step] = function(rows[start : start + step])
    return result


def principal_axes(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading principal axes, (channels, count), and the rms along each. `centred` may be overwritten.

    An SVD of the data, not of their covariance, which would square seven decades into fourteen.
    """
    if centred.shape[1] > _FAR_WIDER * len(centred):  # a sketch would take more memory than the data
        from scipy.linalg import qr

        basis, small = qr(centred.T, overwrite_a=True, mode="economic", check_finite=False)
        mixtures, singular, _ = np.linalg.svd(small)
        axes = basis @ mixtures[:, :count]
    else:
        sketch = np.random.default_rng(0).standard_normal((centred.shape[1], min(*centred.shape, 2 * count + 16)))
        basis = np.linalg.qr(centred @ sketch).Q
        basis = np.linalg.qr(centred @ np.linalg.qr(centred.T @ basis).Q).Q
        _, singular, rows = np.linalg.svd(basis.T @ centred, full_matrices=False)
        axes = rows[:count].T
    return axes, np.maximum(singular[:count], 1e-10 * singular[0] + 1e-30) / np.sqrt(len(centred))


def fit_sky_basis(values: np.ndarray, noise_fraction: float, is_sky: bool) -> State:
    """From noise-free training spectra, which are overwritten: ln T where there is a foreground, and otherwise T."""
    sigma = noise_fraction or (_SKY_ROUNDING if is_sky else _SIGNAL_ROUNDING_K)
    values -= (mean := values.mean(axis=0))
    values /= sigma
    axes, rms = principal_axes(values, min(_MOST_SHAPES, values.shape[1] // 2))
    kept = rms > min(_LEAST_SIGNIFICANCE, rms[0] / 2)
    return {
        "basis.mean": mean,
        "basis.axes": axes[:, kept],
        "basis.rms": rms[kept],
        "basis.sigma": np.array(sigma),
    }


class SkyBasis:
    """Works in ln T where there is a foreground, and in units of the noise."""

    def __init__(self, state: State, is_sky: bool) -> None:
        self.mean, self.axes, self.rms, self.sigma = (state[f"basis.{k}"] for k in ("mean", "axes", "rms", "sigma"))
        self.is_sky = is_sky

    def _information(self, flagged: np.ndarray) -> np.ndarray:
        """Of each row's coefficients, from its unflagged channels and their spread in training."""
        lost = [axes.T @ axes for axes in (self.axes[row] for row in flagged)]
        return np.diag(1 + (2 * self.rms) ** -2) - lost

    def _fitted(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients, and the departures from the mean that they fit."""
        values = np.log(spectra, dtype=float) if self.is_sky else spectra.astype(float)
        values -= self.mean
        values *= 1 / self.sigma
        coefficients = values @ self.axes
        rows = np.flatnonzero(np.isnan(coefficients[:, 0]))
        for part in np.array_split(rows, -(-len(rows) // _FLAGGED_ROWS)) if len(rows) else ():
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
