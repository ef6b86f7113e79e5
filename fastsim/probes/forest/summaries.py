"""Band power and moments of forest spectra."""

from functools import lru_cache

import numpy as np

SCALE_STEP = 4  # channels of one scale in a channel of the next
_LOG_K = np.linspace(-0.5, 2.5, 13)  # centres of bins 0.25 dex wide, per MHz (Patil et al., section 2.3)
_FEWEST_SAMPLES = 8  # of a scale whose moments are kept
_MOMENTS = ("mean", "variance", "skewness", "kurtosis")


def _mode_weights(channels: int, channel_mhz: float) -> tuple[np.ndarray, np.ndarray]:
    """The centres of the bins that hold a mode, and the weights that take |DFT|^2 to their mean k P."""
    mode = np.arange(1, channels // 2 + 1)
    log_k = np.log10(2 * np.pi * mode / (channels * channel_mhz))
    inside = np.floor((log_k - _LOG_K[:, None]) / 0.25 + 0.5) == 0
    used = inside.any(axis=1)
    weights = inside[used] * (2 * np.pi * mode / channels**2) / inside[used].sum(axis=1, keepdims=True)
    return 10 ** _LOG_K[used], np.pad(weights, [(0, 0), (1, 0)])


@lru_cache(maxsize=8)
def power_plan(channels: int, channel_mhz: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What the kernel needs to get band powers from an FFT of a convenient length.

    2762 = 2 x 1381 is a slow length, but band power is linear in the autocorrelation. For real data and any
    M >= channels, the squared transform at the M frequencies (m + 1/4) / M determines the autocorrelation,
    so each band is a fixed weighted sum of those. M is `parts` transforms of a power of four.
    """
    size = 4
    while channels > 8 * size:
        size *= 4
    parts = -(-channels // size)
    length, lag = parts * size, np.arange(channels)
    by_lag = np.fft.fft(_mode_weights(channels, channel_mhz)[1], channels).real * np.where(lag, 2, 1)
    weights = np.fft.fft(by_lag * np.exp(-0.5j * np.pi * lag / length), length).real / length
    digits = (size.bit_length() - 1) // 2
    digit_reversed = np.arange(size).reshape((4,) * digits).T.ravel()
    weights = weights.T.reshape(size, parts, -1)[digit_reversed].transpose(1, 0, 2)
    weights = np.pad(weights, [(0, 0), (0, 0), (0, -len(by_lag) % 4)])
    return (
        np.exp(-2j * np.pi * np.outer(np.arange(parts) + 0.25, lag) / length).astype(np.complex64),
        np.exp(-2j * np.pi * np.arange(size) / size).astype(np.complex64),
        np.ascontiguousarray(weights, np.float32),
    )


class ForestSummaries:
    """Summaries of spectra with `channels` channels of `channel_mhz`."""

    def __init__(self, channels: int, channel_mhz: float) -> None:
        self.k = _mode_weights(channels, channel_mhz)[0]
        scales = [SCALE_STEP**level for level in range(4) if channels >= _FEWEST_SAMPLES * SCALE_STEP**level]
        self.moment_names = tuple(f"{moment}_{scale}" for scale in scales for moment in _MOMENTS)
        self._band = channels, channel_mhz

    def __call__(self, absorption: np.ndarray, with_power: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """k P(k), (rows, bins), and the moments, (rows, moments), of float32 spectra."""
        from fastsim.probes.forest.summary_kernels import fill_summaries

        power = np.empty((len(absorption), len(self.k) if with_power else 0), np.float32)
        moments = np.empty((len(absorption), len(self.moment_names)), np.float32)
        fill_summaries(absorption, power_plan(*self._band), SCALE_STEP, power, moments)
        return power, moments
