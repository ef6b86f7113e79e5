"""Weighing a sightline and taking out what is smooth or periodic in it, before `contrast_kernels` describe it.

A sightline is held as weighted values and their weights, between margins of no weight. A flag is a weight of 0.
"""

import numpy as np

from fastsim.kernels.elementary import cos_turns, load_in_row, total
from fastsim.kernels.jit import inline, kernel
from fastsim.kernels.lanes import LANES, Vector, arange, full, load, maximum, sqrt, store, where

MARGIN = LANES
TINY = 1e-30
SLOPE_CHANNELS = 4  # that are averaged before ripples are sought
KNOT = 64  # channels between the knots of the running mean
_KNOT_SHARES = (0.4, 0.9, 1.0, 1.0, 0.9, 0.4)  # of the stretches around a knot
_MOST_RIPPLES = 3
_RIPPLE_CONTRAST = 4.0  # amplitude over that of the modes around it, which noise and forests rarely reach
_RIPPLE_MODES = 6  # on each side of its peak, that belong to a ripple which drifts
_LONGEST_RIPPLE = 350  # channels; the running mean takes longer ones
_RIPPLE_PARTS = 24  # of the band, each with an amplitude and a phase of its own


@inline
def zeros() -> Vector:
    return full(np.float32(0))


@inline
def one_where(condition: Vector) -> Vector:
    return where(condition, full(np.float32(1)), 0.0)


@inline
def weigh(spectra: np.ndarray, errors: np.ndarray, row: int, values: np.ndarray, weights: np.ndarray) -> tuple:
    """Fill plain values, and weights of mean 1. Returns the channels that are seen and how uneven their weights are."""
    channels, count, first, second = spectra.shape[1], zeros(), zeros(), zeros()
    for c in range(0, channels, LANES):
        value, error = load_in_row(spectra, row, c), load_in_row(errors, row % len(errors), c)
        is_seen = (value < np.inf) & (error > 0.0) & (arange(np.float32) < channels - c)
        weight = where(is_seen, 1.0 / (error * error), 0.0)
        store(weights, MARGIN + c, weight)
        store(values, MARGIN + c, where(is_seen, value, 0.0))
        count, first, second = count + one_where(is_seen), first + weight, second + sqrt(weight)
    seen = max(total(count), 1.0)
    mean = max(total(first) / seen, TINY)
    for c in range(0, channels, LANES):
        store(weights, MARGIN + c, load(weights, MARGIN + c) * (1 / mean))
    return seen, max(1 - (total(second) / seen) ** 2 / mean, 0.0)


@inline
def remove_trend(values: np.ndarray, weights: np.ndarray, channels: int) -> float:
    """Divide out the best parabola, and weigh what is left. Returns the mean that was there."""
    w0 = w1 = w2 = w3 = w4 = s0 = s1 = s2 = zeros()
    for c in range(0, channels, LANES):
        x, w = (arange(np.float32) + c) * (2 / channels) - 1.0, load(weights, MARGIN + c)
        s, square = w * load(values, MARGIN + c), x * x
        w0, w1, w2, w3, w4 = w0 + w, w1 + w * x, w2 + w * square, w3 + w * x * square, w4 + w * square * square
        s0, s1, s2 = s0 + s, s1 + s * x, s2 + s * square
    norm = max(total(w0), TINY)
    centre, second, third, fourth = total(w1) / norm, total(w2) / norm, total(w3) / norm, total(w4) / norm
    mean, by_line, by_square = total(s0) / norm, total(s1) / norm, total(s2) / norm
    # Gram-Schmidt on 1, x and x^2.
    variance, cross = max(second - centre**2, 1e-6), third - centre * second
    slope = (by_line - centre * mean) / variance
    curve = (by_square - second * mean - slope * cross) / max(fourth - second**2 - cross**2 / variance, 1e-6)
    slope -= curve * cross / variance
    offset = mean - slope * centre - curve * second
    for c in range(0, channels, LANES):
        x = (arange(np.float32) + c) * (2 / channels) - 1.0
        trend = (x * curve + slope) * x + offset
        left = (load(values, MARGIN + c) - trend) / maximum(1.0 - trend, 0.1)
        store(values, MARGIN + c, left * load(weights, MARGIN + c))
    return mean


@inline
def less_running_mean(sums: np.ndarray, weights: np.ndarray, channels: int, knots: np.ndarray, out: np.ndarray) -> None:
    """The weighted values less a running mean, which is linear between its knots."""
    count, stretch_sums, stretch_weights, means = -(-channels // KNOT), knots[0], knots[1], knots[2]
    knots[:] = 0
    for k in range(count):
        s = w = zeros()
        for c in range(MARGIN + k * KNOT, MARGIN + (k + 1) * KNOT, LANES):
            s, w = s + load(sums, c), w + load(weights, c)
        stretch_sums[k + len(_KNOT_SHARES) // 2], stretch_weights[k + len(_KNOT_SHARES) // 2] = total(s), total(w)
    for k in range(count + 1):
        value = weight = 0.0
        for i, share in enumerate(_KNOT_SHARES):
            value, weight = value + share * stretch_sums[k + i], weight + share * stretch_weights[k + i]
        means[k] = value / max(weight, TINY)
    for c in range(0, channels, LANES):
        k = c // KNOT
        mean = (arange(np.float32) + (c - k * KNOT)) * ((means[k + 1] - means[k]) / KNOT) + means[k]
        store(out, MARGIN + c, load(sums, MARGIN + c) - mean * load(weights, MARGIN + c))


@kernel
def fill_slopes(spectra: np.ndarray, out: np.ndarray) -> None:
    """Steps between means of SLOPE_CHANNELS channels, and 0 across flags. Red noise is nearly white in these."""
    for row in range(len(out)):
        before = np.float32(np.nan)
        for i in range(spectra.shape[1] // SLOPE_CHANNELS):
            value = count = np.float32(0)
            for c in range(SLOPE_CHANNELS * i, SLOPE_CHANNELS * (i + 1)):
                is_seen = spectra[row, c] == spectra[row, c]
                value, count = value + (spectra[row, c] if is_seen else np.float32(0)), count + np.float32(is_seen)
            step = value / count - before
            out[row, i], before = step if step == step else 0, value / count


@inline
def _strongest_mode(amplitude: np.ndarray, below: np.ndarray, lowest: int) -> tuple[int, float]:
    """The peak that stands highest over the modes around it, and by what factor."""
    size, best, most = len(amplitude), 0, 0.0
    for i in range(size):
        below[i + 1] = below[i] + amplitude[i]
    for i in range(lowest, size - 1):
        if amplitude[i] > amplitude[i - 1] and amplitude[i] >= amplitude[i + 1]:
            reach = min(max(i // 2, 2 * _RIPPLE_MODES + 2), 10 * _RIPPLE_MODES)
            a, b = max(i - reach, 0), max(i - _RIPPLE_MODES, 0)
            c, d = min(i + _RIPPLE_MODES + 1, size), min(i + reach + 1, size)
            ratio = amplitude[i] * (b - a + d - c) / (below[b] - below[a] + below[d] - below[c] + TINY)
            if ratio > most:
                best, most = i, ratio
    return best, most


@inline
def _remove_wave(
    sums: np.ndarray, flat: np.ndarray, weights: np.ndarray, channels: int, turns: float, waves: np.ndarray
) -> None:
    """Fit to `flat` a wave of `turns` a channel, whose amplitude and phase drift, and take it from `sums` too."""
    step, parts = LANES * -(-channels // (_RIPPLE_PARTS * LANES)), np.zeros((3, _RIPPLE_PARTS))
    for k in range(_RIPPLE_PARTS):
        a = b = w = zeros()
        for c in range(k * step, min((k + 1) * step, channels), LANES):
            phase, value = arange(np.float32) * turns + (c * turns) % 1, load(flat, MARGIN + c)
            cosine, sine = cos_turns(phase), cos_turns(phase + 0.75)
            store(waves[0], c, cosine)
            store(waves[1], c, sine)
            a, b, w = a + value * cosine, b + value * sine, w + load(weights, MARGIN + c)
        parts[0, k], parts[1, k], parts[2, k] = total(a), total(b), total(w)
    reach = max(5.0, 3 / (turns * step))  # in parts: three periods or more
    for k in range(_RIPPLE_PARTS):
        x = y = n = 0.0
        for j in range(_RIPPLE_PARTS):
            share = max(1 - ((j - k) / reach) ** 2, 0.0) ** 2
            x, y, n = x + share * parts[0, j], y + share * parts[1, j], n + share * parts[2, j]
        x, y = 2 * x / max(n, TINY), 2 * y / max(n, TINY)
        for c in range(k * step, min((k + 1) * step, channels), LANES):
            wave = (load(waves[0], c) * x + load(waves[1], c) * y) * load(weights, MARGIN + c)
            store(flat, MARGIN + c, load(flat, MARGIN + c) - wave)
            store(sums, MARGIN + c, load(sums, MARGIN + c) - wave)


@inline
def remove_ripples(
    sums: np.ndarray, flat: np.ndarray, weights: np.ndarray, channels: int, amplitude: np.ndarray, work: np.ndarray
) -> None:
    """`amplitude` is that of the real FFT of the sightline's slopes, and is used up."""
    length, below = 2 * SLOPE_CHANNELS * (len(amplitude) - 1), np.zeros(len(amplitude) + 1)
    for _ in range(_MOST_RIPPLES):
        mode, ratio = _strongest_mode(amplitude, below, max(length // _LONGEST_RIPPLE, _RIPPLE_MODES + 2))
        if ratio < _RIPPLE_CONTRAST:
            return
        _remove_wave(sums, flat, weights, channels, mode / length, work)
        amplitude[mode - _RIPPLE_MODES : mode + _RIPPLE_MODES + 1] = amplitude[mode] / ratio
