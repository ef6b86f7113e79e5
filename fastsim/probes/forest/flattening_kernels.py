"""Weighing a sightline and taking out what is smooth or periodic in it, before `contrast_kernels` describe it.

A sightline is held as `sums`, its values of 1 - F times their weights, and as `weights`. Both are float32, start at
index MARGIN, and have no weight before or after the band. A flag is a weight of 0.

The sizes below are chosen. Each trades taking out more of a telescope's faults against taking out forest as well.
"""

import numpy as np

from fastsim.kernels.elementary import cos_turns, divide_up, load_in_row, total
from fastsim.kernels.jit import inline, kernel
from fastsim.kernels.lanes import LANES, Vector, arange, full, load, maximum, sqrt, store, where

MARGIN = LANES
TINY = 1e-30  # stands in for a divisor of 0
_LEAST_NORM = 1e-6  # of a term of the parabola, which has none if nearly all is flagged
_LEAST_CONTINUUM = 0.1  # so that a wild fit is never a divisor near 0

KNOT_CHANNELS = 64  # between the knots of the running mean; a multiple of LANES
_KNOT_SHARES = (0.4, 0.9, 1.0, 1.0, 0.9, 0.4)  # of the stretches around a knot: a flat window with soft ends
_KNOT_REACH = len(_KNOT_SHARES) // 2

SLOPE_CHANNELS = 4  # that are averaged before ripples are sought
_MOST_RIPPLES = 3
_RIPPLE_CONTRAST = 4.0  # amplitude over that of the modes around it, which noise and forests rarely reach
_RIPPLE_MODES = 6  # on each side of its peak, that belong to a ripple which drifts
_LOWEST_RIPPLE_MODE = _RIPPLE_MODES + 2  # leaves modes below it to compare with
_LEAST_REACH_MODES, _MOST_REACH_MODES = 2 * _RIPPLE_MODES + 2, 10 * _RIPPLE_MODES  # of that comparison
_LONGEST_RIPPLE = 350  # channels; the running mean takes longer ones
_RIPPLE_PARTS = 24  # of the band, each with an amplitude and a phase of its own
_LEAST_REACH_PARTS, _LEAST_REACH_PERIODS = 5.0, 3  # on each side, over which those are smoothed


@inline
def zeros() -> Vector:
    """Float32 lanes of 0."""
    return full(np.float32(0))


@inline
def one_where(condition: Vector) -> Vector:
    """Float32 lanes of 1 where the condition holds, and 0 elsewhere."""
    return where(condition, full(np.float32(1)), 0.0)


@inline
def weigh(
    spectra: np.ndarray, errors: np.ndarray, row: int, values: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Fill plain `values`, and `weights` of mean 1, from a row of `spectra` and of `errors`, (any number, channels).

    Returns how many channels are seen, and how uneven their weights are, from 0 to 1.
    """
    channels = spectra.shape[1]
    count = weight_sum = root_sum = zeros()
    for c in range(0, channels, LANES):
        value, error = load_in_row(spectra, row, c), load_in_row(errors, row % len(errors), c)
        is_seen = (value < np.inf) & (error > 0.0) & (arange(np.float32) < channels - c)  # NaN fails every comparison
        weight = where(is_seen, 1.0 / (error * error), 0.0)
        store(weights, MARGIN + c, weight)
        store(values, MARGIN + c, where(is_seen, value, 0.0))
        count += one_where(is_seen)
        weight_sum += weight
        root_sum += sqrt(weight)
    seen = max(total(count), 1.0)
    mean_weight = max(total(weight_sum) / seen, TINY)
    for c in range(0, channels, LANES):
        store(weights, MARGIN + c, load(weights, MARGIN + c) * (1 / mean_weight))
    unevenness = 1 - (total(root_sum) / seen) ** 2 / mean_weight
    return seen, max(unevenness, 0.0)


@inline
def _along_band(first: int, channels: int) -> Vector:
    """Where the channels from `first` on lie, with the band from -1 to 1."""
    return (arange(np.float32) + first) * (2 / channels) - 1.0


@inline
def remove_trend(values: np.ndarray, weights: np.ndarray, channels: int) -> float:
    """Divide out the best parabola, and turn the plain `values` into sums. Returns the mean 1 - F that was there."""
    sum_1 = sum_x = sum_x2 = sum_x3 = sum_x4 = sum_y = sum_xy = sum_x2y = zeros()
    for c in range(0, channels, LANES):
        x, weight = _along_band(c, channels), load(weights, MARGIN + c)
        weighted_y, x2 = weight * load(values, MARGIN + c), x * x
        sum_1 += weight
        sum_x += weight * x
        sum_x2 += weight * x2
        sum_x3 += weight * x * x2
        sum_x4 += weight * x2 * x2
        sum_y += weighted_y
        sum_xy += weighted_y * x
        sum_x2y += weighted_y * x2
    norm = max(total(sum_1), TINY)
    mean_x, mean_x2 = total(sum_x) / norm, total(sum_x2) / norm
    mean_x3, mean_x4 = total(sum_x3) / norm, total(sum_x4) / norm
    mean_y, mean_xy, mean_x2y = total(sum_y) / norm, total(sum_xy) / norm, total(sum_x2y) / norm

    # Gram-Schmidt on 1, x and x^2.
    line_norm = max(mean_x2 - mean_x**2, _LEAST_NORM)
    overlap = mean_x3 - mean_x * mean_x2
    slope = (mean_xy - mean_x * mean_y) / line_norm
    curve_norm = max(mean_x4 - mean_x2**2 - overlap**2 / line_norm, _LEAST_NORM)
    curve = (mean_x2y - mean_x2 * mean_y - slope * overlap) / curve_norm
    slope -= curve * overlap / line_norm
    offset = mean_y - slope * mean_x - curve * mean_x2

    for c in range(0, channels, LANES):
        x = _along_band(c, channels)
        trend = (x * curve + slope) * x + offset
        residual = (load(values, MARGIN + c) - trend) / maximum(1.0 - trend, _LEAST_CONTINUUM)
        store(values, MARGIN + c, residual * load(weights, MARGIN + c))
    return mean_y


@inline
def knot_workspace(channels: int) -> np.ndarray:
    """For `less_running_mean`: three rows with an entry for each knot, and for empty stretches beyond both ends."""
    return np.zeros((3, channels // KNOT_CHANNELS + 2 + 2 * _KNOT_REACH))


@inline
def less_running_mean(
    sums: np.ndarray, weights: np.ndarray, channels: int, workspace: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` with the sums less a running mean, which is linear between its knots."""
    stretches = divide_up(channels, KNOT_CHANNELS)
    stretch_sums, stretch_weights, knots = workspace[0], workspace[1], workspace[2]
    workspace[:] = 0
    for k in range(stretches):
        lane_sums = lane_weights = zeros()
        for c in range(MARGIN + k * KNOT_CHANNELS, MARGIN + (k + 1) * KNOT_CHANNELS, LANES):
            lane_sums += load(sums, c)
            lane_weights += load(weights, c)
        stretch_sums[_KNOT_REACH + k] = total(lane_sums)
        stretch_weights[_KNOT_REACH + k] = total(lane_weights)
    for k in range(stretches + 1):
        value = weight = 0.0
        for i, share in enumerate(_KNOT_SHARES):
            value += share * stretch_sums[k + i]
            weight += share * stretch_weights[k + i]
        knots[k] = value / max(weight, TINY)
    for c in range(0, channels, LANES):
        k = c // KNOT_CHANNELS
        past_knot = arange(np.float32) + (c - k * KNOT_CHANNELS)
        mean = past_knot * ((knots[k + 1] - knots[k]) / KNOT_CHANNELS) + knots[k]
        store(out, MARGIN + c, load(sums, MARGIN + c) - mean * load(weights, MARGIN + c))


@kernel
def fill_slopes(spectra: np.ndarray, out: np.ndarray) -> None:
    """Steps between means of SLOPE_CHANNELS channels, and 0 across flags. Red noise is nearly white in these.

    `spectra` is float32 (rows, channels). They fill the first channels // SLOPE_CHANNELS columns of `out`.
    """
    for row in range(len(out)):
        previous = np.float32(np.nan)
        for i in range(spectra.shape[1] // SLOPE_CHANNELS):
            summed = count = np.float32(0)
            for c in range(SLOPE_CHANNELS * i, SLOPE_CHANNELS * (i + 1)):
                is_seen = not np.isnan(spectra[row, c])
                summed += spectra[row, c] if is_seen else np.float32(0)
                count += np.float32(is_seen)
            mean = summed / count  # NaN if all are flagged
            step = mean - previous
            out[row, i] = 0 if np.isnan(step) else step
            previous = mean


@inline
def _strongest_mode(amplitude: np.ndarray, cumulative: np.ndarray, lowest: int) -> tuple[int, float]:
    """The peak that stands highest over the modes around it, and by what factor."""
    size, best_mode, best_ratio = len(amplitude), 0, 0.0
    for i in range(size):
        cumulative[i + 1] = cumulative[i] + amplitude[i]
    for i in range(lowest, size - 1):
        if amplitude[i] > amplitude[i - 1] and amplitude[i] >= amplitude[i + 1]:
            reach = min(max(i // 2, _LEAST_REACH_MODES), _MOST_REACH_MODES)
            left_start, left_stop = max(i - reach, 0), max(i - _RIPPLE_MODES, 0)
            right_start, right_stop = min(i + _RIPPLE_MODES + 1, size), min(i + reach + 1, size)
            count = left_stop - left_start + right_stop - right_start
            around = cumulative[left_stop] - cumulative[left_start] + cumulative[right_stop] - cumulative[right_start]
            ratio = amplitude[i] * count / (around + TINY)
            if ratio > best_ratio:
                best_mode, best_ratio = i, ratio
    return best_mode, best_ratio


@inline
def _remove_wave(
    sums: np.ndarray, flat: np.ndarray, weights: np.ndarray, channels: int, turns: float, workspace: np.ndarray
) -> None:
    """Fit to `flat` a wave of `turns` a channel, whose amplitude and phase drift, and take it from `sums` too."""
    part_channels = LANES * divide_up(channels, _RIPPLE_PARTS * LANES)
    cosines, sines = workspace[0], workspace[1]
    parts = np.zeros((3, _RIPPLE_PARTS))
    part_cosine, part_sine, part_weight = parts[0], parts[1], parts[2]
    for k in range(_RIPPLE_PARTS):
        by_cosine = by_sine = lane_weights = zeros()
        for c in range(k * part_channels, min((k + 1) * part_channels, channels), LANES):
            phase, value = arange(np.float32) * turns + (c * turns) % 1, load(flat, MARGIN + c)
            cosine, sine = cos_turns(phase), cos_turns(phase + 0.75)  # the same as -1/4, but never negative
            store(cosines, c, cosine)
            store(sines, c, sine)
            by_cosine += value * cosine
            by_sine += value * sine
            lane_weights += load(weights, MARGIN + c)
        part_cosine[k], part_sine[k], part_weight[k] = total(by_cosine), total(by_sine), total(lane_weights)

    reach = max(_LEAST_REACH_PARTS, _LEAST_REACH_PERIODS / (turns * part_channels))
    for k in range(_RIPPLE_PARTS):
        near_cosine = near_sine = near_weight = 0.0
        for j in range(_RIPPLE_PARTS):
            share = max(1 - ((j - k) / reach) ** 2, 0.0) ** 2
            near_cosine += share * part_cosine[j]
            near_sine += share * part_sine[j]
            near_weight += share * part_weight[j]
        cosine_amplitude = 2 * near_cosine / max(near_weight, TINY)  # the mean of cos^2 is 1/2
        sine_amplitude = 2 * near_sine / max(near_weight, TINY)
        for c in range(k * part_channels, min((k + 1) * part_channels, channels), LANES):
            wave = (load(cosines, c) * cosine_amplitude + load(sines, c) * sine_amplitude) * load(weights, MARGIN + c)
            store(flat, MARGIN + c, load(flat, MARGIN + c) - wave)
            store(sums, MARGIN + c, load(sums, MARGIN + c) - wave)


@inline
def remove_ripples(
    sums: np.ndarray, flat: np.ndarray, weights: np.ndarray, channels: int, amplitude: np.ndarray, workspace: np.ndarray
) -> None:
    """Take the strongest standing waves out of `sums` and of `flat`, which is what `less_running_mean` made of them.

    `amplitude` is that of the real FFT of the sightline's slopes, and is used up. `workspace` has two or more rows as
    long as `sums`.
    """
    transform_channels = 2 * SLOPE_CHANNELS * (len(amplitude) - 1)
    lowest = max(transform_channels // _LONGEST_RIPPLE, _LOWEST_RIPPLE_MODE)
    cumulative = np.zeros(len(amplitude) + 1)
    for _ in range(_MOST_RIPPLES):
        mode, ratio = _strongest_mode(amplitude, cumulative, lowest)
        if ratio < _RIPPLE_CONTRAST:
            return
        _remove_wave(sums, flat, weights, channels, mode / transform_channels, workspace)
        amplitude[mode - _RIPPLE_MODES : mode + _RIPPLE_MODES + 1] = amplitude[mode] / ratio  # level with the rest
