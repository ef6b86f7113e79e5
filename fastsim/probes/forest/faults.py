"""Finding a telescope's faults in recorded sightlines, which are (rows, channels) with NaN for flags."""

import numpy as np

from fastsim.observations.noise import white_noise

_LOWEST_MODE = 3  # slower changes along the band go with the continuum
_CHANCE_SIGMA = 5  # independent sightlines hardly ever agree this well, in any of a dozen octaves
_OFF_SOURCE_SIGMA = 3  # an off-source spectrum is expected to agree
_SPIKE_SIGMA, _SPIKE_REACH = 5.5, 3  # noise passes this once in 10,000 spectra; channels to a spike's surroundings
_HELD_SIGMA = 4  # so that one sightline's spike or line cannot speak for all
_PROFILE_SAMPLES = 200  # of off-source noise in each estimate of its level, which is then good to 7%


def plateau_noise(values: np.ndarray, width: int = 4) -> np.ndarray:
    """The rms of each row's white noise, (rows,), from means of `width` channels, which smoothing hardly lowers."""
    blocks = values[:, : values.shape[1] // width * width].reshape(len(values), -1, width)
    seen, ones = ~np.isnan(blocks), np.ones(width, values.dtype)
    with np.errstate(divide="ignore", invalid="ignore"):
        variances = 1 / (seen @ ones)
        means = np.where(seen, blocks, 0) @ ones * variances
        return white_noise(
            np.diff(means, 2) / np.sqrt(variances[:, :-2] + 4 * variances[:, 1:-1] + variances[:, 2:]), 0
        )


def _centred(values: np.ndarray) -> np.ndarray:
    """About each row's mean, with 0 for flags."""
    seen = ~np.isnan(values)
    mean = np.where(seen, values, 0).sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True).clip(1)
    return np.where(seen, values - mean.astype(values.dtype), 0)


def _shared_pattern(values: np.ndarray, sigmas: float) -> np.ndarray:
    """The part of each row that the other rows predict, in the octaves where the rows agree beyond chance."""
    from scipy import fft

    length = fft.next_fast_len(values.shape[1], real=True)
    modes = fft.rfft(_centred(values), length)[:, _LOWEST_MODE:]
    starts = _LOWEST_MODE * (2 ** np.arange(int(np.log2(modes.shape[1] / _LOWEST_MODE + 1))) - 1)
    sizes = np.diff(starts, append=modes.shape[1])

    def by_octave(each: np.ndarray) -> np.ndarray:
        return np.add.reduceat(each, starts, axis=-1)

    even = modes / np.sqrt(by_octave(np.abs(modes) ** 2) + 1e-30).repeat(sizes, axis=1)
    power, others = np.abs(even) ** 2, even.sum(axis=0) - even
    agreement = by_octave((even * others.conj()).real.sum(axis=0))
    is_shared = agreement > sigmas * np.sqrt(by_octave((power * (power.sum(axis=0) - power)).sum(axis=0)) + 1e-30)
    if not is_shared.any():
        return np.zeros_like(values)
    slopes = is_shared * by_octave((modes * others.conj()).real) / (by_octave(np.abs(others) ** 2) + 1e-30)
    pattern = np.pad(slopes.clip(0).repeat(sizes, axis=1) * others, [(0, 0), (_LOWEST_MODE, 0)])
    return fft.irfft(pattern, length)[:, : values.shape[1]]


def _spikes(values: np.ndarray) -> np.ndarray:
    """Each channel against its surroundings, in units of the row's usual scatter; 0 where that is not known."""
    around = np.pad(values, [(0, 0), (_SPIKE_REACH, _SPIKE_REACH)], "reflect")
    heights = values - (around[:, : -2 * _SPIKE_REACH] + around[:, 2 * _SPIKE_REACH :]) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(heights / white_noise(heights, 0)[:, None], posinf=0, neginf=0)


def without_shared_faults(campaign: np.ndarray) -> np.ndarray:
    """Sightlines less any pattern that they share, and with channels flagged where many have a spike.

    Different sightlines pass through different gas, so whatever they have at the same frequency is the telescope's.
    Left in, one fault would count as evidence once for each sightline.
    """
    left = campaign - _shared_pattern(campaign, _CHANCE_SIGMA)
    heights = _spikes(left).clip(-_HELD_SIGMA, _HELD_SIGMA)
    variance = np.vecdot(heights, heights) / np.count_nonzero(heights, axis=1).clip(1)
    return np.where(np.abs(heights.sum(axis=0)) > _SPIKE_SIGMA * np.sqrt(variance.sum()), np.nan, left)


def with_off_source(values: np.ndarray, off_source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Spectra less the pattern that they share with blank sky, and flagged where that has a spike; and the rms of the
    blank sky's noise in each channel, (channels,)."""
    from scipy.ndimage import uniform_filter1d

    heights, blank = _spikes(off_source), _centred(off_source).mean(axis=0)
    has_spike = np.abs(_spikes(blank[None])[0]) > _SPIKE_SIGMA
    patterns = [_shared_pattern(np.stack([row, blank]), _OFF_SOURCE_SIGMA)[0] for row in values]
    window = max(_PROFILE_SAMPLES // len(off_source), 1) | 1
    usable = (heights != 0) & ~has_spike
    squares, counts = (
        uniform_filter1d(each.sum(axis=0, dtype=float), window) for each in (heights**2 * usable, usable)
    )
    variance = (squares * window + 1) / (counts * window + 1)  # 1 where blank sky is all flagged
    return np.where(has_spike, np.nan, values - patterns), np.sqrt(variance) * np.mean(plateau_noise(off_source))
