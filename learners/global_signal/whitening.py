"""The default encoder of global spectra. On these data it matters more than the choice of learner."""

import numpy as np

from fastsim.recipes.settings import Settings
from learners.data.loader import Loader
from learners.global_signal.encoders import SpectrumEncoder
from learners.global_signal.sky_basis import principal_axes
from learners.models.standard import moments
from learners.parts import Size, Training

_LINEAR_BELOW_K = 5e-3  # of a signal alone, whose faint parts tell as much as its trough
_LEAST_DEPARTURE_K = 1e-5
_LEAST_DEPARTURE_RMS = 0.1  # for a channel that no star reaches
_IONOSPHERE_COMPONENTS = 4  # that it takes up


class WhiteningSettings(Settings):
    components: Size = 24
    channels: Size = 32  # at which the signal is estimated


class Whitened(SpectrumEncoder):
    """The foreground's coefficients, the whitened principal components of the rest, and the signal at a few channels.

    That signal is a linear estimate, given as the asinh of its departure from a universe without stars. The steps'
    tails are exponential, so this is nearly linear in their parameters.
    """

    settings: WhiteningSettings

    def _split(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Spectra in a form where the foreground is linear, and the factor that turns the rest back into K."""
        if not self.has_foreground:
            return np.arcsinh(spectra / _LINEAR_BELOW_K, dtype=np.float64), np.ones((len(spectra), 1))
        logs = np.log(spectra, dtype=np.float64)
        return logs, np.exp(logs.mean(axis=1, keepdims=True))

    def _components(self, spectra: np.ndarray) -> np.ndarray:
        values, brightness = self._split(spectra)
        components = values @ self.state["projection"]
        components[:, self.state["terms"] :] *= brightness
        return components

    def _white(self, spectra: np.ndarray) -> np.ndarray:
        return (self._components(spectra) - self.state["mean"]) @ self.state["whitening"]

    def _fit_whitening(self, loader: Loader, pilot: np.ndarray) -> None:
        """The pilot chooses the axes. Along those the covariance is near 1, so all rows can be summed into it."""

        def less_foreground(spectra: np.ndarray) -> np.ndarray:
            values, brightness = self._split(spectra)
            return (values - values @ smooth @ smooth.T) * brightness

        log_frequency = np.log(self.axes["frequency_mhz"])
        powers = min(len(self.recipe.foreground_names()), len(log_frequency) - 1)
        smooth = np.linalg.qr(np.vander(log_frequency - log_frequency.mean(), powers)).Q
        rest, terms = self._by_blocks(less_foreground, pilot), smooth.shape[1]
        count = min(
            self.settings.components + _IONOSPHERE_COMPONENTS * self.recipe.ionosphere,
            len(smooth) - terms,
            len(rest) - 1,
        )
        rest -= rest.mean(axis=0)
        axes, rms = principal_axes(rest, count)
        del rest
        axes = (axes - smooth @ (smooth.T @ axes)) / rms
        self.state |= {"projection": np.hstack([smooth, axes]), "terms": np.array(terms)}
        mean, covariance = moments(self._transformed(loader, self._components), full=True)
        covariance[terms:, :terms] = covariance[:terms, terms:] = 0
        lower = np.linalg.cholesky(covariance + np.diag(1e-12 * covariance.diagonal() + 1e-20))
        self.state |= {"mean": mean, "whitening": np.linalg.inv(lower).T}

    def _departure(self, spectra: np.ndarray, white: np.ndarray) -> np.ndarray:
        linear = white @ self.state["to_signal"] if self.has_foreground else spectra[:, self.state["channels"]]
        return np.arcsinh((linear - self.state["starless"]) / self.state["floor"])

    def fit(self, loader: Loader, training: Training) -> None:
        pilot = self._pilot(loader)
        self._fit_whitening(loader, pilot.spectra)
        frequency, white = self.axes["frequency_mhz"], self._by_blocks(self._white, pilot.spectra)
        wanted = np.geomspace(frequency[0], frequency[-1], self.settings.channels)
        channels = np.unique(np.abs(frequency - wanted[:, None]).argmin(axis=1))
        self.state |= {"channels": channels, "starless": self.sky.starless_signal()[channels]}
        self.state["floor"] = np.array(_LEAST_DEPARTURE_K)
        if self.has_foreground:
            signal = pilot.signals(channels)
            design = np.c_[white, np.ones(len(white))]
            solution = np.linalg.lstsq(design, signal)[0]
            floor = np.std(design @ solution - signal, axis=0) + _LEAST_DEPARTURE_K
            self.state |= {
                "to_signal": solution[:-1],
                "starless": self.state["starless"] - solution[-1],
                "floor": floor,
            }
        departure = self._departure(pilot.spectra, white)
        self.state |= {
            "departure_mean": departure.mean(axis=0),
            "departure_rms": departure.std(axis=0) + _LEAST_DEPARTURE_RMS,
        }

    def _features(self, spectra: np.ndarray) -> np.ndarray:
        white, terms = self._white(spectra), self.state["terms"]
        departure = (self._departure(spectra, white) - self.state["departure_mean"]) / self.state["departure_rms"]
        return np.hstack([white[:, :terms], np.arcsinh(white[:, terms:]), departure])  # the tails are heavy
