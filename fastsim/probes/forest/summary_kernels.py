"""Noise, band power and moments of sightlines. The summaries take one sightline per lane."""

import numpy as np

from fastsim.kernels.elementary import load_in_row, store_in_row, total
from fastsim.kernels.jit import inline, kernel
from fastsim.kernels.lanes import LANES, Vector, arange, full, lane, load, load_fours, maximum, sqrt, store, where
from fastsim.kernels.noise import fill_normals, room_for_normals

_NOISE_STREAM = 1


@kernel
def add_noise(absorption: np.ndarray, sigma: np.ndarray, seed: int, first_row: int, out: np.ndarray) -> None:
    """`absorption` plus Gaussian noise of `sigma`, whose rows the sightlines take in turn."""
    channels = out.shape[1]
    normals = room_for_normals(channels)
    for row in range(len(out)):
        fill_normals(seed, _NOISE_STREAM, first_row + row, normals)
        rms = sigma[(first_row + row) % len(sigma)]
        for c in range(channels):
            out[row, c] = absorption[row, c] + rms[c] * normals[c]


@kernel
def fill_flags(spectra: np.ndarray, out: np.ndarray) -> None:
    """The spectra with each NaN at its row's mean."""
    channels = spectra.shape[1]
    for row in range(len(out)):
        sums = counts = full(np.float32(0))
        for c in range(0, channels, LANES):
            value = load_in_row(spectra, row, c)
            is_seen = (value < np.inf) & (arange(np.float32) < channels - c)
            sums, counts = sums + where(is_seen, value, 0.0), counts + where(is_seen, full(np.float32(1)), 0.0)
        mean = total(sums) / total(counts)
        for c in range(0, channels, LANES):
            value = load_in_row(spectra, row, c)
            store_in_row(out, row, c, where(value < np.inf, value, mean))


@inline
def _transpose(spectra: np.ndarray, first: int, x: np.ndarray) -> None:
    channels = spectra.shape[1]
    offsets = np.empty(LANES, np.int64)
    for number in range(LANES):
        offsets[number] = min(first + number, len(spectra) - 1) * channels
    for start in range(0, channels, 4):
        c = min(start, channels - 4)
        fours = load_fours(spectra, offsets, 0, c)
        for k in range(4):
            store(x, (c + k) * LANES, fours[k])


@inline
def _put(out: np.ndarray, first: int, column: int, value: Vector) -> None:
    for number in range(min(LANES, len(out) - first)):
        out[first + number, column] = lane(value, number)


@inline
def _centre(x: np.ndarray, count: int) -> tuple[Vector, Vector]:
    """Subtract the mean in place; returns it and the variance."""
    mean, variance = full(np.float32(0)), full(np.float32(0))
    for c in range(count):
        mean += load(x, c * LANES)
    mean = mean / count
    for c in range(count):
        deviation = load(x, c * LANES) - mean
        store(x, c * LANES, deviation)
        variance += deviation * deviation
    return mean, variance / count


@inline
def _skewness_kurtosis(x: np.ndarray, count: int, variance: Vector) -> tuple[Vector, Vector]:
    varies = full(np.float32(1e-36)) < variance
    scale = where(varies, 1.0 / sqrt(variance), 0.0)  # a hot IGM's fourth powers would underflow
    third, fourth = full(np.float32(0)), full(np.float32(0))
    for c in range(count):
        z = load(x, c * LANES) * scale
        third += z * z * z
        fourth += (z * z) * (z * z)
    return third / count, where(varies, fourth / count - 3.0, 0.0)


@inline
def _store_turned(z: np.ndarray, i: int, real: Vector, imaginary: Vector, turn: complex) -> None:
    store(z, i, real * turn.real - imaginary * turn.imag)
    store(z, i + LANES, real * turn.imag + imaginary * turn.real)


@inline
def _transform(z: np.ndarray, turns: np.ndarray) -> None:
    """Radix-4 FFT in place, leaving base-4 digits reversed. Real and imaginary lanes alternate."""
    size = len(turns)
    quarter = size // 4
    while quarter:
        gap, stride = 2 * LANES * quarter, size // (4 * quarter)
        for block in range(0, size, 4 * quarter):
            for j in range(quarter):
                a = 2 * LANES * (block + j)
                b, c, d = a + gap, a + 2 * gap, a + 3 * gap
                sum_re, diff_re = load(z, a) + load(z, c), load(z, a) - load(z, c)
                odd_re, cross_im = load(z, b) + load(z, d), load(z, d) - load(z, b)
                sum_im, diff_im = (load(z, a + LANES) + load(z, c + LANES), load(z, a + LANES) - load(z, c + LANES))
                odd_im, cross_re = (load(z, b + LANES) + load(z, d + LANES), load(z, b + LANES) - load(z, d + LANES))
                store(z, a, sum_re + odd_re)
                store(z, a + LANES, sum_im + odd_im)
                _store_turned(z, c, sum_re - odd_re, sum_im - odd_im, turns[2 * j * stride])
                _store_turned(z, b, diff_re + cross_re, diff_im + cross_im, turns[j * stride])
                _store_turned(z, d, diff_re - cross_re, diff_im - cross_im, turns[3 * j * stride])
        quarter //= 4


@inline
def _add_band_power(x: np.ndarray, channels: int, plan: tuple, z: np.ndarray, power: np.ndarray) -> None:
    """See `summaries.power_plan`."""
    folds, turns, weights = plan
    size = len(turns)
    for part in range(len(folds)):
        for j in range(size):
            real, imaginary = full(np.float32(0)), full(np.float32(0))
            for c in range(j, channels, size):
                real += load(x, c * LANES) * folds[part, c].real
                imaginary += load(x, c * LANES) * folds[part, c].imag
            store(z, 2 * j * LANES, real)
            store(z, (2 * j + 1) * LANES, imaginary)
        _transform(z, turns)
        for j in range(size):
            real, imaginary = load(z, 2 * j * LANES), load(z, (2 * j + 1) * LANES)
            store(z, j * LANES, real * real + imaginary * imaginary)
        for band in range(0, weights.shape[2], 4):
            a = b = c4 = d = full(np.float32(0))
            for j in range(size):
                mode = load(z, j * LANES)
                a += mode * weights[part, j, band]
                b += mode * weights[part, j, band + 1]
                c4 += mode * weights[part, j, band + 2]
                d += mode * weights[part, j, band + 3]
            for k, value in enumerate((a, b, c4, d)):
                store(power, (band + k) * LANES, load(power, (band + k) * LANES) + value)


@kernel
def fill_summaries(spectra: np.ndarray, plan: tuple, step: int, power: np.ndarray, moments: np.ndarray) -> None:
    """Band power, and four moments on scales `step` apart. `power` with no columns skips the transform."""
    x = np.empty(spectra.shape[1] * LANES, np.float32)
    z = np.empty(2 * len(plan[1]) * LANES, np.float32)
    bands = np.empty(plan[2].shape[2] * LANES, np.float32)
    for first in range(0, len(spectra), LANES):
        _transpose(spectra, first, x)
        count, mean = spectra.shape[1], full(np.float32(0))
        for column in range(0, moments.shape[1], 4):
            shift, variance = _centre(x, count)
            mean += shift
            skewness, kurtosis = _skewness_kurtosis(x, count, variance)
            for k, moment in enumerate((mean, variance, skewness, kurtosis)):
                _put(moments, first, column + k, moment)
            if column == 0 and power.shape[1]:
                bands[:] = 0
                _add_band_power(x, count, plan, z, bands)
                for band in range(power.shape[1]):
                    _put(power, first, band, maximum(load(bands, band * LANES), 0.0))
            count //= step
            for c in range(count):
                coarse = full(np.float32(0))
                for k in range(step):
                    coarse += load(x, (step * c + k) * LANES)
                store(x, c * LANES, coarse * (1 / step))
