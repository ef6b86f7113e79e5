"""Fitting and dividing out a source's continuum, as an observer must. Spectra are 1 - F; NaN marks a flag."""

import numpy as np

import fastsim

_COARSE_BINS = 16


class Continuum:
    """A polynomial in ln frequency. Of order 2 in ln flux it is a power law with curvature."""

    def __init__(self, frequency_mhz: np.ndarray, used: np.ndarray, order: int = 2) -> None:
        logs = np.log(frequency_mhz)
        self._basis = np.polynomial.legendre.legvander(2 * (logs - logs.mean()) / np.ptp(logs), order).T
        self._used = used
        self._fit = np.linalg.pinv(self._basis * used).astype(np.float32)

    def removed(self, absorption: np.ndarray) -> np.ndarray:
        """For spectra whose continuum is within a few per cent of 1, where a fit to F is a fit to ln F."""
        absorption = absorption if self._used.all() else np.where(self._used, absorption, 0)
        fit = absorption @ self._fit @ self._basis.astype(np.float32)
        result = absorption - fit
        result /= 1 - fit
        return result

    def normalised(self, flux: np.ndarray) -> np.ndarray:
        """1 - F from flux in any unit, ready for `removed`."""
        bins = np.array_split(np.flatnonzero(self._used), _COARSE_BINS)
        continuum = np.ones(flux.shape)
        for _ in range(2):  # the second pass undoes what binning did to the first
            levels = np.stack([(flux[:, channels] / continuum[:, channels]).mean(axis=1) for channels in bins], axis=1)
            if not (levels > 0).all():
                raise fastsim.InputError("a spectrum's flux is not positive, so its continuum cannot be fitted")
            coarse = np.stack([self._basis[:, channels].mean(axis=1) for channels in bins], axis=1)
            continuum *= np.exp(np.log(levels) @ np.linalg.pinv(coarse) @ self._basis)
        return 1 - flux / continuum
