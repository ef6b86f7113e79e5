"""Encoders of global spectra. All work in float64: the noise is a millionth of the sky."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import islice

import numpy as np

import fastsim
from learners.loader import Loader
from learners.parts import Encoder, Training
from learners.sky_basis import SkyBasis, by_blocks, fit_sky_basis, principal_axes

_PILOT_ROWS = 4096
_PILOT_BYTES = 2**25


def _first_rows(loader: Loader, count: int, *names: str) -> list[np.ndarray]:
    batches = list(islice(loader, -(-count // loader.batch_rows)))
    return [np.vstack([batch[name] for batch in batches])[:count] for name in names]


class SpectrumEncoder(Encoder):
    observation_axes, observation_unit = 1, "K"

    @property
    def has_foreground(self) -> bool:
        return self.recipe.foreground != "none"

    @property
    def observed(self) -> str:
        return "spectrum" if self.has_foreground else "signal"

    @cached_property
    def basis(self) -> SkyBasis:
        return SkyBasis(self.state, self.has_foreground)

    def arrays(self) -> list[str]:
        return [self.observed]

    def as_rows(self, observations: np.ndarray) -> tuple[dict[str, np.ndarray], int]:
        spectra, channels = np.atleast_2d(observations), len(self.axes["frequency_mhz"])
        if spectra.shape[1] != channels:
            raise fastsim.InputError(f"the model takes spectra of {channels} channels, not {spectra.shape[1]}")
        if self.has_foreground and (spectra <= 0).any():
            raise fastsim.InputError("the model takes sky temperatures in K, with the foreground, which are positive")
        return {self.observed: spectra}, 1

    def encode(self, batch: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        return self._features(self.basis.filled(batch[self.observed]))

    @abstractmethod
    def _features(self, spectra: np.ndarray) -> np.ndarray: ...

    def _pilot(self, loader: Loader) -> tuple[np.ndarray, np.ndarray]:
        """A few thousand training spectra, and their parameters. The first call fits the basis."""
        wanted = int(np.clip(_PILOT_BYTES // 8 // len(self.axes["frequency_mhz"]), 256, _PILOT_ROWS))
        spectra, params = _first_rows(loader, wanted, self.observed, "params")
        self.state = self.state or fit_sky_basis(self.recipe, params)
        return self._by_blocks(lambda some: self.basis.filled(some).astype(some.dtype), spectra), params

    def _by_blocks(self, function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        return by_blocks(function, rows, len(self.axes["frequency_mhz"]))

    def _moments(
        self, loader: Loader, transform: Callable[[np.ndarray], np.ndarray], full: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean of transformed training spectra, and their covariance or variances, in one pass."""
        count, shift, total, squares = 0, None, 0.0, 0.0
        for batch in loader:
            values = transform(self.basis.filled(batch[self.observed]))
            shift = values.mean(axis=0) if shift is None else shift
            values = values - shift
            count, total = count + len(values), total + values.sum(axis=0)
            squares = squares + (values.T @ values if full else (values**2).sum(axis=0))
        mean = np.divide(total, count)
        return mean + shift, np.divide(squares, count) - (np.outer(mean, mean) if full else mean**2)


class Standardised(SpectrumEncoder):
    """Each channel less its mean, over its rms."""

    def _scaled(self, spectra: np.ndarray) -> np.ndarray:
        return spectra.astype(np.float64)

    def fit(self, loader: Loader, training: Training) -> None:
        self._pilot(loader)
        mean, variance = self._moments(loader, self._scaled, full=False)
        self.state |= {"mean": mean, "rms": np.sqrt(np.maximum(variance, 1e-14 * variance.max()))}

    def _features(self, spectra: np.ndarray) -> np.ndarray:
        standard = (self._scaled(spectra) - self.state["mean"]) / self.state["rms"]
        return standard @ self.state["axes"] if "axes" in self.state else standard


class LogStandardised(Standardised):
    """The logarithm first, where there is a foreground; the signal alone changes sign."""

    def _scaled(self, spectra: np.ndarray) -> np.ndarray:
        return np.log(spectra, dtype=np.float64) if self.has_foreground else spectra.astype(np.float64)


class PrincipalComponents(LogStandardised):
    """Then the leading principal components, each standardised."""

    defaults = {"components": 100}

    def fit(self, loader: Loader, training: Training) -> None:
        super().fit(loader, training)
        axes, rms = principal_axes(self._by_blocks(self._features, self._pilot(loader)[0]), self.settings["components"])
        self.state["axes"] = axes / rms
        # Components of noise spread less on new rows than on those that chose them.
        self.state["axes"] /= np.sqrt(self._moments(loader, self._features, full=False)[1])


class AsPublished(PrincipalComponents):
    """The best of Tripathi et al. for each case: standardised for the signal alone, and otherwise PCA."""

    def fit(self, loader: Loader, training: Training) -> None:
        (PrincipalComponents if self.has_foreground else Standardised).fit(self, loader, training)
