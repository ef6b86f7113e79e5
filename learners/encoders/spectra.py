"""Encoders of global spectra. All work in float64: the noise is a millionth of the sky."""

from abc import abstractmethod
from collections.abc import Mapping

import numpy as np

import fastsim
from learners.loader import Loader
from learners.parts import Encoder, Training

_PILOT_ROWS = 4096
_PILOT_BYTES = 2**25


class SpectrumEncoder(Encoder):
    @property
    def has_foreground(self) -> bool:
        return self.recipe.foreground != "none"

    @property
    def observed(self) -> str:
        return "spectrum" if self.has_foreground else "signal"

    def arrays(self, stored: list[str]) -> list[str]:
        return [self.observed]

    def as_rows(self, observations: np.ndarray) -> tuple[dict[str, np.ndarray], int]:
        spectra, channels = np.atleast_2d(observations), len(self.axes["frequency_mhz"])
        if spectra.ndim != 2 or spectra.shape[1] != channels:
            raise fastsim.InputError(f"the model takes spectra of {channels} channels, not shape {observations.shape}")
        if self.has_foreground and spectra.size and spectra.min() <= 0:
            raise fastsim.InputError("the model takes sky temperatures in K, with the foreground, which are positive")
        return {self.observed: spectra}, 1

    def encode(self, batch: Mapping[str, np.ndarray], group_size: int) -> np.ndarray:
        return self._features(batch[self.observed])

    @abstractmethod
    def _features(self, spectra: np.ndarray) -> np.ndarray: ...

    def _pilot(self, loader: Loader) -> np.ndarray:
        """A few thousand training spectra, from all over the dataset."""
        wanted = int(np.clip(_PILOT_BYTES // 8 // len(self.axes["frequency_mhz"]), 256, _PILOT_ROWS))
        parts: list[np.ndarray] = []
        for batch in loader:
            parts.append(batch[self.observed])
            if sum(map(len, parts)) >= wanted:
                break
        return np.vstack(parts)[:wanted]


def principal_axes(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The leading principal axes, (channels, count), and the rms along each.

    A randomised SVD of the data, not of their covariance, which would square seven decades into fourteen.
    """
    sketch = np.random.default_rng(0).standard_normal((centred.shape[1], min(*centred.shape, 2 * count + 16)))
    basis = np.linalg.qr(centred @ sketch).Q
    basis = np.linalg.qr(centred @ np.linalg.qr(centred.T @ basis).Q).Q
    _, singular, axes = np.linalg.svd(basis.T @ centred, full_matrices=False)
    return axes[:count].T, singular[:count] / np.sqrt(len(centred))


class Whitened(SpectrumEncoder):
    """The foreground's coefficients, and the whitened principal components of what the foreground leaves."""

    defaults = {"components": 24, "softening": 0.1}  # noqa: RUF012

    def _split(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Spectra in a form where the foreground is linear, and the factor that turns the rest back into K."""
        if not self.has_foreground:
            return spectra.astype(np.float64), np.ones((len(spectra), 1))
        logs = np.log(spectra, dtype=np.float64)
        return logs, np.exp(logs.mean(axis=1, keepdims=True))

    def fit(self, loader: Loader, training: Training) -> None:
        values, brightness = self._split(self._pilot(loader))
        log_frequency = np.log(self.axes["frequency_mhz"])
        smooth = np.linalg.qr(np.vander(log_frequency - log_frequency.mean(), 4 * self.has_foreground)).Q
        coefficients = values @ smooth
        rest = (values - coefficients @ smooth.T) * brightness
        mean = rest.mean(axis=0)
        axes, rms = principal_axes(rest - mean, self.settings["components"])
        axes = (axes - smooth @ (smooth.T @ axes)) / np.maximum(rms, 1e-7 * rms[0] + 1e-30)
        centre, mixing = coefficients.mean(axis=0), np.eye(0)
        if self.has_foreground:
            mixing, spread = principal_axes(coefficients - centre, smooth.shape[1])
            mixing = mixing / np.maximum(spread, 1e-9)
        self.state = {
            "projection": np.hstack([smooth @ mixing, axes]),
            "centre": centre @ mixing,
            "offset": mean @ axes,
        }

    def _features(self, spectra: np.ndarray) -> np.ndarray:
        values, brightness = self._split(spectra)
        foreground, rest = np.split(values @ self.state["projection"], [len(self.state["centre"])], axis=1)
        components = rest * brightness - self.state["offset"]
        # The components have heavy tails, and weak signals differ only near zero: show both scales.
        softened = np.arcsinh(components / self.settings["softening"]) / np.arcsinh(1 / self.settings["softening"])
        return np.hstack([foreground - self.state["centre"], np.arcsinh(components), softened])
