"""Band power and moments of forest spectra."""

from functools import lru_cache

import numpy as np

# The bands of the power: Patil et al., section 2.3.
_LOG_K = np.linspace(-0.5, 2.5, 13)  # log10 of their centres, per MHz
_BAND_DEX = 0.25

# The scales of the moments are chosen.
SCALE_STEP = 4  # channels of one scale in a channel of the next
_SCALES = 4  # so means over 1 to 64 channels
_FEWEST_SAMPLES = 8  # of a scale whose moments are kept
_MOMENTS = ("mean", "variance", "skewness", "kurtosis")

_RADIX = 4  # of the kernel's FFT
_BANDS_AT_ONCE = 4  # that the kernel sums
_MOST_PARTS = 8  # chosen: shorter transforms stay in the CPU's cache, but each reads the whole sightline


def _mode_weights(channels: int, channel_mhz: float) -> tuple[np.ndarray, np.ndarray]:
    """The centres of the bands that hold a mode, and the weights, (bands, modes), that take |DFT|^2 to mean k P."""
    mode = np.arange(1, channels // 2 + 1)
    log_k = np.log10(2 * np.pi * mode / (channels * channel_mhz))
    is_inside = np.floor((log_k - _LOG_K[:, None]) / _BAND_DEX + 0.5) == 0
    is_used = is_inside.any(axis=1)
    to_k_power = 2 * np.pi * mode / channels**2
    weights = is_inside[is_used] * to_k_power / is_inside[is_used].sum(axis=1, keepdims=True)
    return 10 ** _LOG_K[is_used], np.pad(weights, [(0, 0), (1, 0)])  # mode 0, the mean, has no weight


@lru_cache(maxsize=8)
def power_plan(channels: int, channel_mhz: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What the kernel needs to get band powers from an FFT of a convenient length.

    2762 = 2 x 1381 is a slow length, but band power is linear in the autocorrelation. For real data and any
    M >= channels, the squared transform at the M frequencies (m + 1/4) / M determines the autocorrelation,
    so each band is a fixed weighted sum of those. M is `parts` transforms of a `size` that is a power of four.

    Returns the phases that shift a sightline to each part's frequencies, (parts, channels); the FFT's twiddle
    factors, (size,); and the weights of its squared output, (parts, size, bands rounded up to a multiple of 4).
    """
    size, digits = _RADIX, 1
    while channels > _MOST_PARTS * size:
        size *= _RADIX
        digits += 1
    parts = -(-channels // size)
    length, lag = parts * size, np.arange(channels)

    _, by_mode = _mode_weights(channels, channel_mhz)
    by_lag = np.fft.fft(by_mode, channels).real * np.where(lag, 2, 1)  # a lag stands for its negative too
    by_frequency = np.fft.fft(by_lag * np.exp(-0.5j * np.pi * lag / length), length).real / length

    digit_reversed = np.arange(size).reshape((_RADIX,) * digits).T.ravel()  # the order that the FFT leaves
    weights = by_frequency.T.reshape(size, parts, -1)[digit_reversed].transpose(1, 0, 2)
    weights = np.pad(weights, [(0, 0), (0, 0), (0, -len(by_mode) % _BANDS_AT_ONCE)])
    phases = np.exp(-2j * np.pi * np.outer(np.arange(parts) + 0.25, lag) / length)
    twiddles = np.exp(-2j * np.pi * np.arange(size) / size)
    return phases.astype(np.complex64), twiddles.astype(np.complex64), np.ascontiguousarray(weights, np.float32)


class ForestSummaries:
    """Summaries of spectra with `channels` channels of `channel_mhz`.

    `k` holds the centres of the power's bands, per MHz. `moment_names` end in the channels that are averaged first.
    """

    def __init__(self, channels: int, channel_mhz: float) -> None:
        self.k, _ = _mode_weights(channels, channel_mhz)
        scales = [SCALE_STEP**level for level in range(_SCALES)]
        kept = [scale for scale in scales if channels >= _FEWEST_SAMPLES * scale]
        self.moment_names = tuple(f"{moment}_{scale}" for scale in kept for moment in _MOMENTS)
        self._channels, self._channel_mhz = channels, channel_mhz

    def __call__(self, absorption: np.ndarray, with_power: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """k P(k), (rows, bands), and the moments, (rows, moments), of 1 - F, float32 (rows, channels)."""
        from fastsim.probes.forest.summary_kernels import fill_summaries

        if absorption.shape[1] != self._channels:  # the kernel checks no index
            raise ValueError(f"sightlines must have {self._channels} channels, not {absorption.shape[1]}")
        power = np.empty((len(absorption), len(self.k) if with_power else 0), np.float32)
        moments = np.empty((len(absorption), len(self.moment_names)), np.float32)
        fill_summaries(absorption, power_plan(self._channels, self._channel_mhz), SCALE_STEP, power, moments)
        return power, moments
