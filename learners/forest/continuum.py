"""Fitting and dividing out a source's continuum, as an observer must. NaN marks a flag."""

import numpy as np

from fastsim.errors import InputError

_ORDER = 2  # in ln frequency: a power law with curvature
_ITERATIONS = 4
_FLAT = (0.05, 0.005, 0.005)  # coefficients within which a fit to F errs by under 2e-5


class Continuum:
    def __init__(self, frequency_mhz: np.ndarray) -> None:
        logs = np.log(frequency_mhz)
        basis = np.polynomial.legendre.legvander(2 * (logs - logs.mean()) / np.ptp(logs), _ORDER)
        self._basis, self._inverse = np.ascontiguousarray(basis.T), np.linalg.pinv(basis).T
        self._products = (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1)

    def _coefficients(self, values: np.ndarray) -> np.ndarray:
        """Of the least-squares polynomial through each row."""
        coefficients = values @ self._inverse.astype(values.dtype)
        if (rows := np.isnan(coefficients[:, 0])).any():
            seen = ~np.isnan(values[rows])
            normal = (seen @ self._products).reshape(-1, _ORDER + 1, _ORDER + 1)
            sums = np.where(seen, values[rows], 0) @ self._basis.T
            coefficients[rows] = np.linalg.solve(normal, sums[..., None])[..., 0]
        return coefficients

    def removed(self, absorption: np.ndarray) -> np.ndarray:
        """For 1 - F whose continuum is within a few per cent of 1, where a fit to F is a fit to ln F."""
        fit = self._coefficients(absorption) @ self._basis.astype(absorption.dtype)
        result = absorption - fit
        result /= np.subtract(1, fit, out=fit)
        return result

    def normalised(self, absorption: np.ndarray) -> np.ndarray:
        """Float32 1 - F without its continuum, from 1 - flux in any unit."""
        result = absorption.astype(np.float32)
        is_flat = (np.abs(self._coefficients(result)) < _FLAT).all(axis=1)
        if not is_flat.all():
            result[~is_flat] = 1 - self._flattened(1 - absorption[~is_flat].astype(float))
        return self.removed(result)

    def _flattened(self, flux: np.ndarray) -> np.ndarray:
        """By Gauss-Newton steps in the continuum's logarithm."""
        level = np.nanmean(flux, axis=1, keepdims=True)
        if not (level > 0).all():
            raise InputError("a spectrum's flux is not positive, so its continuum cannot be fitted")
        flux /= level
        for _ in range(_ITERATIONS):
            flux /= np.exp((self._coefficients(flux - 1) @ self._basis).clip(-1, 1))
        return flux
