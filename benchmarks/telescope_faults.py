"""Spectra without a forest, under a telescope's faults. None of this uses the product's own instrument.

Each kind takes a random generator, the shape (campaigns, sightlines, channels), the nominal noise of each channel and
the channels' frequencies, and returns 1 - F.
"""

import numpy as np
from scipy.ndimage import convolve1d, median_filter, uniform_filter1d
from scipy.signal import lfilter


def white(rng, shape, sigma, mhz):
    return sigma * rng.standard_normal(shape)


def louder(factor):
    return lambda *given: factor * white(*given)


def stretch_errors(sigma, mhz):
    return sigma * np.where(np.abs(mhz - mhz[len(mhz) // 3]) < 1, 2, 1)


def noisy_stretch(rng, shape, sigma, mhz):
    return white(rng, shape, stretch_errors(sigma, mhz), mhz)


def filtered(*weights):
    return lambda *given: convolve1d(white(*given), weights, mode="mirror")


def ripple(amplitude, shared=False):
    def draw(rng, shape, sigma, mhz):
        each = (shape[0], 1 if shared else shape[1], 1)
        waves = np.sin(2 * np.pi * (mhz / rng.uniform(0.8, 1.25, each) + rng.random(each)))
        return white(rng, shape, sigma, mhz) + amplitude * waves

    return draw


def rebinned(rng, shape, sigma, mhz):
    """Channels of 6.1 kHz, each put whole into the nearest of 8."""
    target = (np.arange(int(shape[2] * 8 / 6.1) + 1) * 6.1 / 8).astype(int).clip(max=shape[2] - 1)
    fine = rng.standard_normal((*shape[:2], len(target))) * np.sqrt(8 / 6.1)
    return sigma * np.add.reduceat(fine, np.searchsorted(target, np.arange(shape[2])), axis=2) / np.bincount(target)


def heavy_tails(rng, shape, sigma, mhz):
    return sigma * rng.standard_t(3, shape)


def autoregressive(memory):
    return lambda *given: lfilter([np.sqrt(1 - memory**2)], [1, -memory], white(*given))


def random_walk(rng, shape, sigma, mhz):
    return white(rng, shape, sigma, mhz) + 0.3 * white(rng, shape, sigma, mhz).cumsum(axis=2)


def sawtooth(rng, shape, sigma, mhz):
    phase = mhz / rng.uniform(0.3, 3, (shape[0], 1, 1)) + rng.random((*shape[:2], 1))
    return white(rng, shape, sigma, mhz) + 3 * sigma * (phase % 1 - 0.5)


def scalloping(rng, shape, sigma, mhz):
    """The gain sags at the edges of each coarse channel, and the noise rises there."""
    edge = np.abs(2 * (mhz / rng.uniform(0.2, 1.3, (shape[0], 1, 1)) % 1) - 1) ** 8
    return white(rng, shape, sigma, mhz) * (1 + edge) + 3 * sigma * edge


def many_ripples(rng, shape, sigma, mhz):
    periods, phases = np.exp(rng.uniform(np.log(0.05), np.log(5), (6, *shape[:2], 1))), rng.random((6, *shape[:2], 1))
    return white(rng, shape, sigma, mhz) + sum(
        0.7 * sigma * np.sin(2 * np.pi * (mhz / period + phase)) for period, phase in zip(periods, phases, strict=True)
    )


def bursts(rng, shape, sigma, mhz):
    """The noise level wanders on a scale of 0.3 MHz."""
    level = uniform_filter1d(rng.standard_normal(shape), 40) * np.sqrt(40)
    return white(rng, shape, sigma, mhz) * np.exp(0.5 * level)


def broad_interference(rng, shape, sigma, mhz):
    """Faint emission, some channels wide."""
    lines = uniform_filter1d(rng.exponential(size=shape) * (rng.random(shape) < 0.01), 7) * 7
    return white(rng, shape, sigma, mhz) - 2 * sigma * lines


def shared_pattern(rng, shape, sigma, mhz):
    """One bandpass error, with dips, in every sightline of a campaign."""
    one = (shape[0], 1, shape[2])
    dips = 6 * convolve1d((rng.random(one) < 0.002).astype(float), [0.5, 1, 0.5])
    return white(rng, shape, sigma, mhz) + sigma * (dips + 0.2 * rng.standard_normal(one).cumsum(axis=2))


def dead_channels(rng, shape, sigma, mhz):
    """A few unflagged channels are far too low, in each sightline at other places."""
    return white(rng, shape, sigma, mhz) + 8 * sigma * (rng.random(shape) < 0.001)


def median_filtered(rng, shape, sigma, mhz):
    noise = random_walk(rng, shape, sigma, mhz)
    return noise - np.reshape([median_filter(row, 101) for row in noise.reshape(-1, shape[2])], shape)


def interpolated_flags(rng, shape, sigma, mhz):
    """A pipeline has filled a fifth of the band with the continuum."""
    is_filled = (rng.random((*shape[:2], shape[2] // 50 + 1)) < 0.2).repeat(50, axis=2)[..., : shape[2]]
    return np.where(is_filled, 0, white(rng, shape, sigma, mhz))


# Faults that make a model of white noise see a forest.
COMMON = {
    "white noise": white,
    "noise 5% high": louder(1.05),
    "noise 10% high": louder(1.1),
    "noise 20% high": louder(1.2),
    "a 55 mJy source for 64": louder(64.2 / 55),
    "noise doubled over 2 MHz": noisy_stretch,
    "correlation of 0.1": filtered(0.05, 0.9975, 0.05),
    "Hanning": filtered(0.25, 0.5, 0.25),
    "ripple of 0.2%": ripple(0.002),
    "ripple of 0.5%": ripple(0.005),
    "one ripple of 0.5% in all": ripple(0.005, shared=True),
    "6.1 kHz rebinned to 8": rebinned,
}
# Kinds that the realistic instrument does not have.
OTHER = {
    "Student's t of 3": heavy_tails,
    "autoregressive, 0.5": autoregressive(0.5),
    "autoregressive, 0.85": autoregressive(0.85),
    "boxcar of 5": filtered(*[0.2] * 5),
    "random walk": random_walk,
    "sawtooth": sawtooth,
    "scalloping": scalloping,
    "six ripples": many_ripples,
    "bursts of noise": bursts,
    "broad interference": broad_interference,
    "one pattern in all": shared_pattern,
    "dead channels": dead_channels,
    "after a median filter": median_filtered,
    "flags filled in": interpolated_flags,
}
