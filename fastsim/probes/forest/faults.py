"""Finding a telescope's faults in recorded sightlines, which are (rows, channels) with NaN for flags.

The thresholds are chosen: lower ones find weaker faults, and take more noise and forest for faults.
"""

import numpy as np

from fastsim.observations.noise import white_noise

_LOWEST_MODE = 3  # slower changes along the band go with the continuum
_SHARED_SIGMA = 5  # independent sightlines hardly ever agree this well, in any of a dozen octaves
_OFF_SOURCE_SIGMA = 3  # an off-source spectrum is expected to agree
_SPIKE_SIGMA = 5.5  # noise passes this once in 10,000 spectra
_SPIKE_REACH = 3  # channels from a spike to its surroundings
_CLIP_SIGMA = 4  # so that one sightline's spike or line cannot speak for all
_PROFILE_SAMPLES = 200  # of off-source noise in each estimate of its level, which is then good to 7%
_TINY = 1e-30  # stands in for a divisor of 0


def plateau_noise(values: np.ndarray, width: int = 4) -> np.ndarray:
    """The rms of each row's white noise, (rows,), in the unit of `values`, (rows, channels).

    It is measured on means of `width` channels, which smoothing hardly lowers.
    """
    whole_blocks = values.shape[1] // width * width
    blocks = values[:, :whole_blocks].reshape(len(values), -1, width)
    is_seen = ~np.isnan(blocks)
    ones = np.ones(width, values.dtype)  # a product with these is faster than a sum over so short an axis
    with np.errstate(divide="ignore", invalid="ignore"):
        variances = 1 / (is_seen @ ones)  # of each mean, over that of a channel
        means = np.where(is_seen, blocks, 0) @ ones * variances
        difference_variances = variances[:, :-2] + 4 * variances[:, 1:-1] + variances[:, 2:]  # weights 1, -2, 1
        return white_noise(np.diff(means, 2) / np.sqrt(difference_variances), 0)


def _centred(values: np.ndarray) -> np.ndarray:
    """About each row's mean, with 0 for flags."""
    is_seen = ~np.isnan(values)
    mean = np.where(is_seen, values, 0).sum(axis=1, keepdims=True) / is_seen.sum(axis=1, keepdims=True).clip(1)
    return np.where(is_seen, values - mean.astype(values.dtype), 0)


def _shared_pattern(values: np.ndarray, sigmas: float) -> np.ndarray:
    """The part of each row that the other rows predict, in the octaves where the rows agree beyond chance."""
    from scipy import fft

    length = fft.next_fast_len(values.shape[1], real=True)
    modes = fft.rfft(_centred(values), length)[:, _LOWEST_MODE:]
    octaves = int(np.log2(modes.shape[1] / _LOWEST_MODE + 1))
    starts = _LOWEST_MODE * (2 ** np.arange(octaves) - 1)
    sizes = np.diff(starts, append=modes.shape[1])

    def octave_sums(by_mode: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_mode, starts, axis=-1)

    def for_each_mode(by_octave: np.ndarray) -> np.ndarray:
        return by_octave.repeat(sizes, axis=1)

    # Each row gets the same power in an octave, so that the noisiest does not decide.
    levelled = modes / for_each_mode(np.sqrt(octave_sums(np.abs(modes) ** 2) + _TINY))
    power = np.abs(levelled) ** 2
    others = levelled.sum(axis=0) - levelled
    agreement = octave_sums((levelled * others.conj()).real.sum(axis=0))
    chance_variance = octave_sums((power * (power.sum(axis=0) - power)).sum(axis=0))  # were the phases random
    is_shared = agreement > sigmas * np.sqrt(chance_variance + _TINY)
    if not is_shared.any():
        return np.zeros_like(values)

    # Regress each row on the sum of the others.
    slopes = is_shared * octave_sums((modes * others.conj()).real) / (octave_sums(np.abs(others) ** 2) + _TINY)
    pattern = np.pad(for_each_mode(slopes.clip(0)) * others, [(0, 0), (_LOWEST_MODE, 0)])
    return fft.irfft(pattern, length)[:, : values.shape[1]]


def _spike_heights(values: np.ndarray) -> np.ndarray:
    """Each channel against its surroundings, over the row's usual scatter; 0 where that is not known."""
    padded = np.pad(values, [(0, 0), (_SPIKE_REACH, _SPIKE_REACH)], "reflect")
    below, above = padded[:, : -2 * _SPIKE_REACH], padded[:, 2 * _SPIKE_REACH :]
    heights = values - (below + above) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(heights / white_noise(heights, 0)[:, None], posinf=0, neginf=0)


def without_shared_faults(campaign: np.ndarray) -> np.ndarray:
    """Sightlines, (rows, channels), less any pattern that they share, and flagged where many have a spike.

    Different sightlines pass through different gas, so whatever they have at the same frequency is the telescope's.
    Left in, one fault would count as evidence once for each sightline.
    """
    cleaned = campaign - _shared_pattern(campaign, _SHARED_SIGMA)
    heights = _spike_heights(cleaned).clip(-_CLIP_SIGMA, _CLIP_SIGMA)
    variances = np.vecdot(heights, heights) / np.count_nonzero(heights, axis=1).clip(1)
    has_spike = np.abs(heights.sum(axis=0)) > _SPIKE_SIGMA * np.sqrt(variances.sum())
    return np.where(has_spike, np.nan, cleaned)


def with_off_source(values: np.ndarray, off_source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Use spectra of blank sky, (any number, channels), to clean `values`, (rows, channels), in the same unit.

    Returns the values less the pattern that they share with blank sky, and flagged where that has a spike; and the
    rms of the blank sky's noise in each channel, (channels,).
    """
    from scipy.ndimage import uniform_filter1d

    blank = _centred(off_source).mean(axis=0)
    has_spike = np.abs(_spike_heights(blank[None])[0]) > _SPIKE_SIGMA
    patterns = [_shared_pattern(np.stack([row, blank]), _OFF_SOURCE_SIGMA)[0] for row in values]

    window = max(_PROFILE_SAMPLES // len(off_source), 1) | 1  # odd, so that it is centred

    def window_sums(samples: np.ndarray) -> np.ndarray:
        return uniform_filter1d(samples.sum(axis=0, dtype=float), window) * window

    heights = _spike_heights(off_source)
    is_usable = (heights != 0) & ~has_spike
    # One more sample of the usual size is counted in, which is all there is where blank sky is flagged.
    relative_variance = (window_sums(heights**2 * is_usable) + 1) / (window_sums(is_usable) + 1)
    errors = np.sqrt(relative_variance) * np.mean(plateau_noise(off_source))
    return np.where(has_spike, np.nan, values - patterns), errors
