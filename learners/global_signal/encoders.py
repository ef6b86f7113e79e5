"""Encoders of global spectra. All work in float64: the noise is a millionth of the sky."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from fastsim.errors import InputError
from fastsim.probes.global_signal.recipe import GlobalRecipe
from fastsim.probes.global_signal.sky import SkyModel
from fastsim.recipes.settings import Settings
from fastsim.store.dataset import Dataset
from learners.data.loader import Loader
from learners.global_signal.sky_basis import SkyBasis, by_blocks, fit_sky_basis, principal_axes
from learners.models.standard import moments, standardising
from learners.parts import Batch, Encoder, Size, Training

_PILOT_ROWS = (256, 4096)  # at least and at most
_PILOT_VALUES = 2**22


class Pilot:
    """A few thousand training rows, from which shapes are learnt.

    What a user's own physics gave is read from the dataset, so that a fit runs none of their code.
    """

    def __init__(self, encoder: "SpectrumEncoder", loader: Loader) -> None:
        self._sky, self._has_foreground, self.channels = encoder.sky, encoder.has_foreground, encoder.recipe.channels
        if stored := [name for name in encoder.recipe.own_inputs() if name not in loader.arrays]:
            loader = loader.with_arrays([*loader.arrays, *stored])
        count = int(np.clip(_PILOT_VALUES // self.channels, *_PILOT_ROWS))
        batches = list(islice(loader, -(-count // loader.batch_rows)))
        self._rows = {name: np.vstack([batch[name] for batch in batches])[:count] for name in loader.arrays}
        self.spectra = self._rows[encoder.observed]
        self._own = {name: self._rows[name] for name in encoder.recipe.own_inputs()}

    def _signal(self, rows: np.ndarray) -> np.ndarray:
        return self._own["signal"][rows] if "signal" in self._own else self._sky.signal(self._rows["params"][rows])

    def _noise_free(self, rows: np.ndarray) -> np.ndarray:
        if not self._has_foreground:
            return self._signal(rows).astype(float)
        foreground = self._own["foreground"][rows] if "foreground" in self._own else None
        return np.log(self._sky.sky(self._rows["params"][rows], self._signal(rows), foreground))

    def signals(self, channels: np.ndarray) -> np.ndarray:
        """The 21-cm signal of each row at these channels, in K."""
        return by_blocks(lambda rows: self._signal(rows)[:, channels], np.arange(len(self.spectra)), self.channels)

    def noise_free(self) -> np.ndarray:
        """Each row without its noise: ln T where there is a foreground, and otherwise T."""
        return by_blocks(self._noise_free, np.arange(len(self.spectra)), self.channels)


class SpectrumEncoder(Encoder):
    recipe: GlobalRecipe

    @property
    def observation_unit(self) -> str:
        return "K"

    @property
    def has_foreground(self) -> bool:
        return self.recipe.foreground != "none"

    @property
    def observed(self) -> str:
        return "spectrum" if self.has_foreground else "signal"

    @cached_property
    def sky(self) -> SkyModel:
        return SkyModel(self.recipe)

    @cached_property
    def basis(self) -> SkyBasis:
        return SkyBasis(self.state, self.has_foreground)

    def arrays(self) -> list[str]:
        return [self.observed]

    def repeated_parameters(self, data: Dataset) -> list[str]:
        if self.recipe.has_precomputed_signals:
            return [name for name in self.recipe.own_parameters() if name in self.prior.free_names]
        return super().repeated_parameters(data)

    def as_rows(self, observations: np.ndarray) -> tuple[dict[str, np.ndarray], int]:
        spectra, channels = np.atleast_2d(observations), self.recipe.channels
        if spectra.shape[1] != channels:
            raise InputError(f"the model takes spectra of {channels} channels, not {spectra.shape[1]}")
        if self.has_foreground and (spectra <= 0).any():
            raise InputError("the model takes sky temperatures in K, with the foreground, which are positive")
        return {self.observed: spectra}, 1

    def encode(self, batch: Batch, rows: int) -> np.ndarray:
        return self._features(self.basis.filled(batch[self.observed]))

    @abstractmethod
    def _features(self, spectra: np.ndarray) -> np.ndarray: ...

    def _pilot(self, loader: Loader) -> Pilot:
        """With its flags filled. The first call fits the basis."""
        pilot = Pilot(self, loader)
        self.state = self.state or fit_sky_basis(pilot.noise_free(), self.sky.noise_fraction, self.has_foreground)
        pilot.spectra[:] = self._by_blocks(lambda some: self.basis.filled(some).astype(some.dtype), pilot.spectra)
        return pilot

    def _by_blocks(self, function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        return by_blocks(function, rows, self.recipe.channels)

    def _transformed(self, loader: Loader, transform: Callable[[np.ndarray], np.ndarray]) -> Iterator[np.ndarray]:
        """All training spectra, with their flags filled."""
        return (transform(self.basis.filled(batch[self.observed])) for batch in loader)


class Standardised(SpectrumEncoder):
    """Each channel less its mean, over its rms."""

    def _values(self, spectra: np.ndarray) -> np.ndarray:
        return spectra.astype(np.float64)

    def fit(self, loader: Loader, training: Training) -> None:
        self._pilot(loader)
        self.state |= standardising(self._transformed(loader, self._values))

    def _features(self, spectra: np.ndarray) -> np.ndarray:
        standard = (self._values(spectra) - self.state["mean"]) / self.state["rms"]
        return standard @ self.state["axes"] if "axes" in self.state else standard


class LogStandardised(Standardised):
    """The logarithm first, where there is a foreground; the signal alone changes sign."""

    def _values(self, spectra: np.ndarray) -> np.ndarray:
        return np.log(spectra, dtype=np.float64) if self.has_foreground else spectra.astype(np.float64)


class LogNormalised(LogStandardised):
    """Between the two, each spectrum less its own mean, over its own rms: that leaves its shape.

    The sky's brightness and slope otherwise fill every channel, and hide the rest from trees and kernels.
    """

    def _values(self, spectra: np.ndarray) -> np.ndarray:
        shapes = super()._values(spectra)
        shapes -= shapes.mean(axis=1, keepdims=True)
        rms = shapes.std(axis=1, keepdims=True)
        return shapes / np.where(rms > 0, rms, 1)


class ComponentSettings(Settings):
    components: Size = 100  # as in Tripathi et al.


class PrincipalComponents(LogStandardised):
    """Then the leading principal components, each standardised."""

    settings: ComponentSettings

    def fit(self, loader: Loader, training: Training) -> None:
        super().fit(loader, training)
        standard = self._by_blocks(self._features, self._pilot(loader).spectra)
        axes, rms = principal_axes(standard, self.settings.components)
        self.state["axes"] = axes / rms
        # Components of noise spread less on new rows than on those that chose them.
        _, variance = moments(self._transformed(loader, self._features))
        self.state["axes"] /= np.sqrt(variance)


class AsPublished(PrincipalComponents):
    """The best of Tripathi et al. for each case: standardised for the signal alone, and otherwise PCA."""

    def fit(self, loader: Loader, training: Training) -> None:
        (PrincipalComponents if self.has_foreground else Standardised).fit(self, loader, training)
