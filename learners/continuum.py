"""Fitting and dividing out a source's continuum, as an observer must. NaN marks a flag."""

import numpy as np

import fastsim

_ORDER = 2  # in ln frequency: a power law with curvature
_ITERATIONS = 4


class Continuum:
    def __init__(self, frequency_mhz: np.ndarray) -> None:
        logs = np.log(frequency_mhz)
        self._basis = np.polynomial.legendre.legvander(2 * (logs - logs.mean()) / np.ptp(logs), _ORDER)

    def _fit(self, values: np.ndarray) -> np.ndarray:
        """The least-squares polynomial through each row."""
        basis = self._basis.astype(values.dtype)
        if not (flagged := np.isnan(values)).any():
            return values @ np.linalg.pinv(basis).T @ basis.T
        normal = (~flagged @ (basis[:, :, None] * basis[:, None]).reshape(len(basis), -1)).reshape(
            -1, _ORDER + 1, _ORDER + 1
        )
        return np.linalg.solve(normal, (np.where(flagged, 0, values) @ basis)[..., None])[..., 0] @ basis.T

    def removed(self, absorption: np.ndarray) -> np.ndarray:
        """For 1 - F whose continuum is within a few per cent of 1, where a fit to F is a fit to ln F."""
        fit = self._fit(absorption)
        result = absorption - fit
        result /= 1 - fit
        return result

    def normalised(self, flux: np.ndarray) -> np.ndarray:
        """1 - F from flux in any unit, by Gauss-Newton steps in the continuum's logarithm."""
        level = np.nanmean(flux, axis=1, keepdims=True)
        if not (level > 0).all():
            raise fastsim.InputError("a spectrum's flux is not positive, so its continuum cannot be fitted")
        flux = flux / level
        for _ in range(_ITERATIONS):
            flux /= np.exp(self._fit(flux - 1).clip(-1, 1))
        return 1 - flux
