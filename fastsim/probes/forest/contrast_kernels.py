"""The statistics of `contrasts`, a sightline at a time. Each scale has cells of twice the channels of the last.

Sightlines are held as in `flattening_kernels`. A map, `z`, is laid out in the same way, with a number for each cell.
"""

import numpy as np

from fastsim.kernels.elementary import log, round_up, total
from fastsim.kernels.jit import inline, kernel
from fastsim.kernels.lanes import LANES, Vector, add_pairs, load, maximum, minimum, sqrt, store, where
from fastsim.probes.forest.flattening_kernels import (
    KNOT_CHANNELS,
    MARGIN,
    TINY,
    knot_workspace,
    less_running_mean,
    one_where,
    remove_ripples,
    remove_trend,
    weigh,
    zeros,
)

# The rows of the workspace: the sightline, its activity, and the map in hand. All but the map are sums over a cell.
_WORKSPACE_ROWS = 7
_SUMS, _FLAT, _WEIGHTS, _SEEN, _LIVELY, _LOPSIDED, _MAP = range(_WORKSPACE_ROWS)
_SIGHTLINE_END, _ACTIVITY_END = _WEIGHTS + 1, _LOPSIDED + 1
_CLEARED = 3 * LANES  # entries after the last cell, which whole lanes and their neighbours read as empty
_PADDING = KNOT_CHANNELS + 8 * LANES  # of a row: ample for the margin, the last knot's stretch and those entries

# Columns, in the order of `contrasts.CONTRAST_NAMES`.
_BAND_COLUMNS = 4  # come first, and describe the band as a whole
_LOG_WIDTH, _LOG_RMS, _FIRST_ODD, _FIRST_EVEN = range(4)  # of one map; the odd and even sums then alternate

# Chosen values. A trained model depends on every one, so none can change without fitting it again.
_FINEST_SIDE, _SIDE = 1, 3  # cells on each side of a contrast: more lower its noise, and let in more red noise
_FIRST_CLIP_RMS, _SECOND_CLIP_WIDTHS = 1.5, 2.0  # two rounds of clipping keep lines and spikes out of the core
_CLIPPED_MEAN = 0.7  # roughly that of |z| for a standard normal, clipped in that way
_ACTIVITY_SCALE = 1  # whose contrasts resolve the forest's lines
_ENERGY_KNEE_WIDTHS = 2.0  # beyond which a contrast's energy grows only as a logarithm, so that no spike rules a sum
_ACTIVITY_CLIP_WIDTHS = 3.0  # for the same reason
_LOPSIDED_SLOPE = 0.236  # about the mean energy over the mean |contrast| of white noise; the rest is mostly skew
_LEAST_WIDTH, _LEAST_RMS_WIDTHS, _LEAST_ENERGY = 1e-12, 1e-3, 1e-6  # keep the statistics of an empty map finite


@inline
def _absolute(x: Vector) -> Vector:
    return maximum(x, 0.0 - x)


@inline
def _clip(x: Vector, limit: float) -> Vector:
    return minimum(maximum(x, -limit), limit)


@inline
def _window_sum(values: np.ndarray, start: int, count: int) -> Vector:
    """In lane l, the sum of `count` values from start + l on."""
    result = load(values, start)
    for i in range(1, count):
        result += load(values, start + i)
    return result


@inline
def _contrast(sums: np.ndarray, weights: np.ndarray, cells: int, side: int, out: np.ndarray) -> tuple[float, float]:
    """Map each cell less the means of `side` cells on each side, over the rms that white noise gives that difference.

    It is 0 where a part is all flagged. Returns how many are not, and their rms.
    """
    count, square = zeros(), zeros()
    for c in range(MARGIN, MARGIN + cells, LANES):
        left, centre, right = _window_sum(weights, c - side, side), load(weights, c), _window_sum(weights, c + 1, side)
        # The difference and its rms are both multiplied by the three weights, which leaves one division.
        both = left * right
        beside = _window_sum(sums, c - side, side) * right + _window_sum(sums, c + 1, side) * left
        variance = centre * both * (both + 0.25 * centre * (left + right))
        is_seen = variance > TINY
        difference = load(sums, c) * both - 0.5 * centre * beside
        z = where(is_seen, difference / sqrt(variance), 0.0)
        store(out, c, z)
        count += one_where(is_seen)
        square += z * z
    seen = max(total(count), 1.0)
    return seen, np.sqrt(total(square) / seen)


@inline
def _depth(sums: np.ndarray, weights: np.ndarray, cells: int, out: np.ndarray) -> tuple[float, float]:
    """As `_contrast`, for the plain mean of two cells."""
    count, square = zeros(), zeros()
    for c in range(MARGIN, MARGIN + cells, LANES):
        weight = _window_sum(weights, c, 2)
        is_seen = weight > TINY
        z = where(is_seen, _window_sum(sums, c, 2) / sqrt(weight), 0.0)
        store(out, c, z)
        count += one_where(is_seen)
        square += z * z
    seen = max(total(count), 1.0)
    return seen, np.sqrt(total(square) / seen)


@inline
def _clipped_sums(z: np.ndarray, cells: int, limit: float) -> tuple[float, float]:
    """The sums of z and of |z|, with z held to +-limit."""
    signed, unsigned = zeros(), zeros()
    for c in range(MARGIN, MARGIN + cells, LANES):
        value = _clip(load(z, c), limit)
        signed += value
        unsigned += _absolute(value)
    return total(signed), total(unsigned)


@kernel
def _describe(z: np.ndarray, cells: int, seen: float, rms: float, levels: np.ndarray, out: np.ndarray) -> float:
    """Describe a map, and return the width of its core.

    `out` gets ln of that width and ln of the rms over it, and then the odd and the even sum between each two
    `levels`, which count in that width.
    """
    _, unsigned = _clipped_sums(z, cells, _FIRST_CLIP_RMS * rms)
    rough_width = unsigned / seen
    _, unsigned = _clipped_sums(z, cells, _SECOND_CLIP_WIDTHS * rough_width)
    width = unsigned / seen / _CLIPPED_MEAN + _LEAST_WIDTH
    out[_LOG_WIDTH] = np.log(width)
    out[_LOG_RMS] = np.log(rms / width + _LEAST_RMS_WIDTHS)
    signed_below = unsigned_below = 0.0
    for i in range(len(levels)):
        signed, unsigned = _clipped_sums(z, cells, levels[i] * width)
        out[_FIRST_ODD + 2 * i] = (signed - signed_below) / (seen * width)
        out[_FIRST_EVEN + 2 * i] = (unsigned - unsigned_below) / (seen * width)
        signed_below, unsigned_below = signed, unsigned
    return width


@inline
def _clear_after(values: np.ndarray, cells: int) -> None:
    end = MARGIN + round_up(cells, LANES)
    for c in range(end, end + _CLEARED, LANES):
        store(values, c, zeros())


@inline
def _halve(values: np.ndarray, cells: int) -> None:
    """Sum neighbouring cells, in place."""
    for c in range(0, (cells + 1) // 2, LANES):
        store(values, MARGIN + c, add_pairs(load(values, MARGIN + 2 * c), load(values, MARGIN + 2 * c + LANES)))
    _clear_after(values, (cells + 1) // 2)


@inline
def _fill_activity(z: np.ndarray, cells: int, width: float, workspace: np.ndarray) -> None:
    """For each cell of a map: whether it is seen, how lively it is, and how lopsided."""
    seen, lively, lopsided = workspace[_SEEN], workspace[_LIVELY], workspace[_LOPSIDED]
    for c in range(MARGIN, MARGIN + cells, LANES):
        contrast = load(z, c) * (1 / width)
        energy = log(1.0 + (1 / _ENERGY_KNEE_WIDTHS**2) * contrast * contrast)
        store(seen, c, one_where(_absolute(contrast) > 0.0))
        store(lively, c, energy)
        signed_energy = where(contrast > 0.0, energy, 0.0 - energy)
        store(lopsided, c, signed_energy - _LOPSIDED_SLOPE * _clip(contrast, _ACTIVITY_CLIP_WIDTHS))
    for values in seen, lively, lopsided:
        _clear_after(values, cells)


@inline
def _describe_activity(workspace: np.ndarray, z: np.ndarray, cells: int, width: float, out: np.ndarray) -> None:
    """How the fine structure is spread along the band, and whether it lies in the troughs of the map `z`.

    A forest has its lines in neutral patches, which also absorb as a whole. Few faults of a telescope tie the two.
    The sums have the names and the order of `contrasts._ACTIVITY`.
    """
    seen, lively, lopsided = workspace[_SEEN], workspace[_LIVELY], workspace[_LOPSIDED]
    all_seen = all_lively = all_lopsided = zeros()
    for c in range(MARGIN, MARGIN + cells, LANES):
        all_seen += load(seen, c)
        all_lively += load(lively, c)
        all_lopsided += load(lopsided, c)
    norm = max(total(all_seen), 1.0)
    usual_energy = total(all_lively) / norm + _LEAST_ENERGY
    usual_lopsided = total(all_lopsided) / norm

    mean = square = cube = absolute = skew_square = skew_by_depth = by_depth = by_skew = zeros()
    for c in range(MARGIN, MARGIN + cells, LANES):
        count, depth = load(seen, c), _clip(load(z, c) * (1 / width), _ACTIVITY_CLIP_WIDTHS)
        # One more contrast of the usual energy is counted in, so that a cell with few of its own is near 0.
        excess = log((load(lively, c) + usual_energy) / ((count + 1.0) * usual_energy))
        skew = (load(lopsided, c) - count * usual_lopsided) / (load(lively, c) + (count + 1.0) * usual_energy)
        weighted = count * excess
        mean += weighted
        square += weighted * excess
        cube += weighted * excess * excess
        absolute += _absolute(weighted)
        skew_square += count * skew * skew
        skew_by_depth += count * skew * depth
        by_depth += weighted * depth
        by_skew += weighted * skew
    for i, value in enumerate((mean, square, cube, absolute, skew_square, skew_by_depth, by_depth, by_skew)):
        out[i] = total(value) / norm


@kernel
def fill_contrasts(
    spectra: np.ndarray,
    errors: np.ndarray,
    amplitudes: np.ndarray,
    levels: np.ndarray,
    layout: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out`, (rows, statistics), from 1 - F, float32 (rows, channels) with NaN for flags.

    The sightlines take the rows of `errors`, (any number, channels), in turn. `amplitudes`, (rows, modes), are those
    that `remove_ripples` takes. `layout` is (scales, 4): a scale's number of `levels`, and then the first columns of
    its contrast, depth and activity; 0 leaves one out.
    """
    channels = spectra.shape[1]
    workspace = np.zeros((_WORKSPACE_ROWS, channels + _PADDING), np.float32)
    knots = knot_workspace(channels)
    sums, flat, weights, z = workspace[_SUMS], workspace[_FLAT], workspace[_WEIGHTS], workspace[_MAP]
    spare_rows = workspace[_SIGHTLINE_END:]  # until the activity is filled
    for row in range(len(out)):
        workspace[:_SIGHTLINE_END] = 0
        statistics, cells = out[row], channels
        seen, unevenness = weigh(spectra, errors, row, sums, weights)
        mean = remove_trend(sums, weights, channels)
        less_running_mean(sums, weights, channels, knots, flat)
        remove_ripples(sums, flat, weights, channels, amplitudes[row], spare_rows)

        count, rms = _contrast(sums, weights, cells, _FINEST_SIDE, z)
        statistics[:_BAND_COLUMNS] = mean, seen / channels, count / seen, unevenness
        _describe(z, cells, count, rms, levels[:0], statistics[_BAND_COLUMNS:])

        for scale in range(len(layout)):
            level_count, contrast_at, depth_at, activity_at = layout[scale]
            count, rms = _contrast(sums, weights, cells, _SIDE, z)
            width = _describe(z, cells, count, rms, levels[:level_count], statistics[contrast_at:])
            if scale == _ACTIVITY_SCALE:
                _fill_activity(z, cells, width, workspace)
            if depth_at:
                count, rms = _depth(flat, weights, cells, z)
                width = _describe(z, cells, count, rms, levels[:level_count], statistics[depth_at:])
            if activity_at:
                _describe_activity(workspace, z, cells, width, statistics[activity_at:])
            for i in range(_ACTIVITY_END if scale >= _ACTIVITY_SCALE else _SIGHTLINE_END):
                _halve(workspace[i], cells)
            cells = (cells + 1) // 2
