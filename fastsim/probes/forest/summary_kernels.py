"""Noise, band power and moments of sightlines.

The summaries take one sightline per lane, so their buffers hold LANES numbers for each channel, mode or band. A
complex number takes twice that: its real lanes, and then its imaginary lanes.
"""

import numpy as np

from fastsim.kernels.elementary import load_in_row, store_in_row, total
from fastsim.kernels.jit import inline, kernel
from fastsim.kernels.lanes import LANES, Vector, arange, full, lane, load, load_fours, maximum, sqrt, store, where
from fastsim.kernels.noise import fill_normals, normals_buffer

_Plan = tuple[np.ndarray, np.ndarray, np.ndarray]  # of `summaries.power_plan`

_NOISE_STREAM = 1  # of `fill_normals`
_MOMENTS = 4  # on each scale
_LEAST_VARIANCE = 1e-36  # near the smallest normal float32; a sightline with less counts as constant
_GAUSSIAN_KURTOSIS = 3.0


@kernel
def add_noise(absorption: np.ndarray, sigma: np.ndarray, seed: int, first_row: int, out: np.ndarray) -> None:
    """Fill `out` with `absorption` plus Gaussian noise. Both are 1 - F, float32 (rows, channels).

    `sigma` is the noise's rms, (sources, channels), and the sightlines take its rows in turn.
    """
    channels = out.shape[1]
    normals = normals_buffer(channels)
    for row in range(len(out)):
        fill_normals(seed, _NOISE_STREAM, first_row + row, normals)
        rms = sigma[(first_row + row) % len(sigma)]
        for c in range(channels):
            out[row, c] = absorption[row, c] + rms[c] * normals[c]


@kernel
def fill_flags(spectra: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with `spectra`, both float32 (rows, channels), with each NaN at its row's mean."""
    channels = spectra.shape[1]
    for row in range(len(out)):
        sums = counts = full(np.float32(0))
        for c in range(0, channels, LANES):
            value = load_in_row(spectra, row, c)
            is_seen = (value < np.inf) & (arange(np.float32) < channels - c)  # NaN fails every comparison
            sums += where(is_seen, value, 0.0)
            counts += where(is_seen, full(np.float32(1)), 0.0)
        mean = total(sums) / total(counts)
        for c in range(0, channels, LANES):
            value = load_in_row(spectra, row, c)
            store_in_row(out, row, c, where(value < np.inf, value, mean))


@inline
def _transpose(spectra: np.ndarray, first_row: int, values: np.ndarray) -> None:
    """Put the sightlines from `first_row` on into the lanes of `values`. The last one fills any spare lanes."""
    channels = spectra.shape[1]
    offsets = np.empty(LANES, np.int64)
    for number in range(LANES):
        offsets[number] = min(first_row + number, len(spectra) - 1) * channels
    for start in range(0, channels, 4):
        c = min(start, channels - 4)  # the last four may overlap those before, to stay inside the row
        fours = load_fours(spectra, offsets, 0, c)
        for k in range(4):
            store(values, (c + k) * LANES, fours[k])


@inline
def _put_column(out: np.ndarray, first_row: int, column: int, value: Vector) -> None:
    for number in range(min(LANES, len(out) - first_row)):
        out[first_row + number, column] = lane(value, number)


@inline
def _centre(values: np.ndarray, count: int) -> tuple[Vector, Vector]:
    """Subtract the mean in place; returns it and the variance."""
    mean, variance = full(np.float32(0)), full(np.float32(0))
    for c in range(count):
        mean += load(values, c * LANES)
    mean = mean / count
    for c in range(count):
        deviation = load(values, c * LANES) - mean
        store(values, c * LANES, deviation)
        variance += deviation * deviation
    return mean, variance / count


@inline
def _skewness_kurtosis(centred: np.ndarray, count: int, variance: Vector) -> tuple[Vector, Vector]:
    """The kurtosis is the excess over a Gaussian's. Both are 0 for a constant sightline."""
    varies = full(np.float32(_LEAST_VARIANCE)) < variance
    per_rms = where(varies, 1.0 / sqrt(variance), 0.0)  # a hot IGM's fourth powers would underflow
    third, fourth = full(np.float32(0)), full(np.float32(0))
    for c in range(count):
        z = load(centred, c * LANES) * per_rms
        third += z * z * z
        fourth += (z * z) * (z * z)
    return third / count, where(varies, fourth / count - _GAUSSIAN_KURTOSIS, 0.0)


@inline
def _coarsen(values: np.ndarray, count: int, step: int) -> None:
    """Replace the first `count` values by the means of `step` at a time."""
    for c in range(count):
        summed = full(np.float32(0))
        for k in range(step):
            summed += load(values, (step * c + k) * LANES)
        store(values, c * LANES, summed * (1 / step))


@inline
def _store_product(modes: np.ndarray, at: int, real: Vector, imaginary: Vector, twiddle: complex) -> None:
    store(modes, at, real * twiddle.real - imaginary * twiddle.imag)
    store(modes, at + LANES, real * twiddle.imag + imaginary * twiddle.real)


@inline
def _sum_and_difference(modes: np.ndarray, first: int, second: int) -> tuple[Vector, Vector]:
    return load(modes, first) + load(modes, second), load(modes, first) - load(modes, second)


@inline
def _transform(modes: np.ndarray, twiddles: np.ndarray) -> None:
    """Radix-4 FFT in place, by decimation in frequency, which leaves the modes' base-4 digits reversed."""
    size = len(twiddles)
    quarter = size // 4
    while quarter:
        gap, stride = 2 * LANES * quarter, size // (4 * quarter)
        for block in range(0, size, 4 * quarter):
            for j in range(quarter):
                a = 2 * LANES * (block + j)
                b, c, d = a + gap, a + 2 * gap, a + 3 * gap
                # even = a + c, odd = b + d, diff = a - c and cross = -i (b - d).
                even_re, diff_re = _sum_and_difference(modes, a, c)
                odd_re, cross_im = _sum_and_difference(modes, d, b)
                even_im, diff_im = _sum_and_difference(modes, a + LANES, c + LANES)
                odd_im, cross_re = _sum_and_difference(modes, b + LANES, d + LANES)
                store(modes, a, even_re + odd_re)
                store(modes, a + LANES, even_im + odd_im)
                _store_product(modes, c, even_re - odd_re, even_im - odd_im, twiddles[2 * j * stride])
                _store_product(modes, b, diff_re + cross_re, diff_im + cross_im, twiddles[j * stride])
                _store_product(modes, d, diff_re - cross_re, diff_im - cross_im, twiddles[3 * j * stride])
        quarter //= 4


@inline
def _add_band_power(values: np.ndarray, channels: int, plan: _Plan, modes: np.ndarray, power: np.ndarray) -> None:
    """For each part of the plan: shift the sightlines in frequency, wrap them to the FFT's size, and transform."""
    phases, twiddles, weights = plan
    size = len(twiddles)
    for part in range(len(phases)):
        for j in range(size):
            real, imaginary = full(np.float32(0)), full(np.float32(0))
            for c in range(j, channels, size):
                real += load(values, c * LANES) * phases[part, c].real
                imaginary += load(values, c * LANES) * phases[part, c].imag
            store(modes, 2 * j * LANES, real)
            store(modes, (2 * j + 1) * LANES, imaginary)
        _transform(modes, twiddles)
        for j in range(size):  # the squares overwrite modes that have been read
            real, imaginary = load(modes, 2 * j * LANES), load(modes, (2 * j + 1) * LANES)
            store(modes, j * LANES, real * real + imaginary * imaginary)
        for band in range(0, weights.shape[2], 4):  # four sums at once need not wait for each other
            first = second = third = fourth = full(np.float32(0))
            for j in range(size):
                square = load(modes, j * LANES)
                first += square * weights[part, j, band]
                second += square * weights[part, j, band + 1]
                third += square * weights[part, j, band + 2]
                fourth += square * weights[part, j, band + 3]
            for k, value in enumerate((first, second, third, fourth)):
                store(power, (band + k) * LANES, load(power, (band + k) * LANES) + value)


@kernel
def fill_summaries(spectra: np.ndarray, plan: _Plan, step: int, power: np.ndarray, moments: np.ndarray) -> None:
    """Fill `power` and `moments` from `spectra`, float32 (rows, channels) without flags.

    `power` is k P(k), (rows, bands); with no columns it skips the transform. `moments` is (rows, 4 x scales): the
    mean, variance, skewness and excess kurtosis of means over 1, `step`, `step`^2, ... channels.
    """
    _, twiddles, weights = plan
    values = np.empty(spectra.shape[1] * LANES, np.float32)
    modes = np.empty(2 * len(twiddles) * LANES, np.float32)
    bands = np.empty(weights.shape[2] * LANES, np.float32)
    for first_row in range(0, len(spectra), LANES):
        _transpose(spectra, first_row, values)
        count, mean = spectra.shape[1], full(np.float32(0))
        for column in range(0, moments.shape[1], _MOMENTS):
            shift, variance = _centre(values, count)
            mean += shift  # a coarser scale drops the last few channels, which moves its mean
            skewness, kurtosis = _skewness_kurtosis(values, count, variance)
            for k, moment in enumerate((mean, variance, skewness, kurtosis)):
                _put_column(moments, first_row, column + k, moment)
            if column == 0 and power.shape[1]:
                bands[:] = 0
                _add_band_power(values, count, plan, modes, bands)
                for band in range(power.shape[1]):  # some weights are negative, so rounding can leave less than 0
                    _put_column(power, first_row, band, maximum(load(bands, band * LANES), 0.0))
            count //= step
            _coarsen(values, count, step)
