"""How far a spectrum lies from the nearest training signals: the check of a model that has no likelihood."""

from functools import cached_property

import numpy as np

from learners.global_signal.encoders import SpectrumEncoder
from learners.parts import Batch

_KEPT_CHANNELS = 64  # of a denoised spectrum, which has fewer shapes than this
_MOST_SIGNALS = 2048


class KnownSignals:
    def __init__(self, encoder: SpectrumEncoder) -> None:
        self._encoder, self._step = encoder, -(-encoder.recipe.channels // _KEPT_CHANNELS)

    @cached_property
    def _smooth(self) -> np.ndarray:
        """Orthonormal polynomials in ln frequency, (channels, terms)."""
        log_mhz = np.log(self._encoder.axes["frequency_mhz"][:: self._step])
        return np.linalg.qr(np.vander(log_mhz - log_mhz.mean(), self._encoder.recipe.foreground_order + 1)).Q

    def _without_foreground(self, batch: Batch) -> np.ndarray:
        """What a log-polynomial leaves, in K at the sky's mean level, so that the foreground's brightness drops out."""
        denoised = self._encoder.basis.denoised(batch[self._encoder.observed], self._step)
        if not self._encoder.has_foreground:
            return denoised
        logs = np.log(denoised)
        return (logs - logs @ self._smooth @ self._smooth.T) * np.exp(logs.mean(axis=1, keepdims=True))

    def collect(self, batch: Batch) -> np.ndarray:
        """Those of some training rows, each signal once."""
        recipe = self._encoder.recipe
        columns = [recipe.prior.names.index(name) for name in recipe.signal_parameters() | recipe.own_parameters()]
        _, firsts = np.unique(batch["params"][:, columns], axis=0, return_index=True)
        return self._without_foreground(batch)[np.sort(firsts)[:_MOST_SIGNALS]]

    def distance_mk(self, batch: Batch, known: np.ndarray) -> np.ndarray:
        """The rms difference from the second nearest, since a training row's nearest may be itself."""
        from scipy.spatial.distance import cdist

        distances, second = cdist(self._without_foreground(batch), known), min(1, len(known) - 1)
        return 1e3 * np.partition(distances, second, axis=1)[:, second] / np.sqrt(known.shape[1])
