"""The statistics of `contrasts`, a sightline at a time. Each scale has cells of twice the channels of the last."""

import numpy as np

from fastsim.kernels.elementary import log, total
from fastsim.kernels.jit import inline, kernel
from fastsim.kernels.lanes import LANES, Vector, add_pairs, load, maximum, minimum, sqrt, store, where
from fastsim.probes.forest.flattening_kernels import (
    KNOT,
    MARGIN,
    TINY,
    less_running_mean,
    one_where,
    remove_ripples,
    remove_trend,
    weigh,
    zeros,
)

_CLIPPED_MEAN = 0.7  # of |z| for a unit normal, clipped as `_describe` does
_LOPSIDED_SLOPE = 0.236  # of the signed energy against z for a unit normal; without it only the skew is left
_ACTIVITY_SCALE = 1  # whose contrasts resolve the forest's lines


@inline
def _absolute(x: Vector) -> Vector:
    return maximum(x, 0.0 - x)


@inline
def _held(x: Vector, limit: float) -> Vector:
    return minimum(maximum(x, -limit), limit)


@inline
def _cells(values: np.ndarray, start: int, count: int) -> Vector:
    result = load(values, start)
    for i in range(1, count):
        result += load(values, start + i)
    return result


@inline
def _contrast(sums: np.ndarray, weights: np.ndarray, cells: int, side: int, out: np.ndarray) -> tuple[float, float]:
    """Each cell less the means of `side` cells on each side, in units that make white noise alike everywhere.

    It is 0 where a part is all flagged. Returns how many are not, and their rms.
    """
    count, square = zeros(), zeros()
    for c in range(MARGIN, MARGIN + cells, LANES):
        left, centre, right = _cells(weights, c - side, side), load(weights, c), _cells(weights, c + 1, side)
        both = left * right
        beside = _cells(sums, c - side, side) * right + _cells(sums, c + 1, side) * left
        variance = centre * both * (both + 0.25 * centre * (left + right))
        z = where(variance > TINY, (load(sums, c) * both - 0.5 * centre * beside) / sqrt(variance), 0.0)
        store(out, c, z)
        count, square = count + one_where(variance > TINY), square + z * z
    seen = max(total(count), 1.0)
    return seen, np.sqrt(total(square) / seen)


@inline
def _depth(sums: np.ndarray, weights: np.ndarray, cells: int, out: np.ndarray) -> tuple[float, float]:
    """As `_contrast`, for the plain mean of two cells."""
    count, square = zeros(), zeros()
    for c in range(MARGIN, MARGIN + cells, LANES):
        weight = _cells(weights, c, 2)
        z = where(weight > TINY, _cells(sums, c, 2) / sqrt(weight), 0.0)
        store(out, c, z)
        count, square = count + one_where(weight > TINY), square + z * z
    seen = max(total(count), 1.0)
    return seen, np.sqrt(total(square) / seen)


@inline
def _clipped(z: np.ndarray, cells: int, limit: float) -> tuple[float, float]:
    """The sums of z and of |z|, with z held to +-limit."""
    signed, unsigned = zeros(), zeros()
    for c in range(MARGIN, MARGIN + cells, LANES):
        value = _held(load(z, c), limit)
        signed, unsigned = signed + value, unsigned + _absolute(value)
    return total(signed), total(unsigned)


@kernel
def _describe(z: np.ndarray, cells: int, seen: float, rms: float, levels: np.ndarray, out: np.ndarray) -> float:
    """Fill `out` with ln of the map's core width and of its rms over that, then the odd and the even sum between each
    two `levels`, which count in that width. Returns the width."""
    width = _clipped(z, cells, 1.5 * rms)[1] / seen
    width = _clipped(z, cells, 2.0 * width)[1] / seen / _CLIPPED_MEAN + 1e-12
    out[0], out[1] = np.log(width), np.log(rms / width + 1e-3)
    signed_below = unsigned_below = 0.0
    for i in range(len(levels)):
        signed, unsigned = _clipped(z, cells, levels[i] * width)
        out[2 + 2 * i] = (signed - signed_below) / (seen * width)
        out[3 + 2 * i] = (unsigned - unsigned_below) / (seen * width)
        signed_below, unsigned_below = signed, unsigned
    return width


@inline
def _clear_after(values: np.ndarray, cells: int) -> None:
    end = MARGIN + LANES * -(-cells // LANES)
    for c in range(end, end + 3 * LANES, LANES):
        store(values, c, zeros())


@inline
def _halve(values: np.ndarray, cells: int) -> None:
    """Sum neighbouring cells, in place."""
    for c in range(0, (cells + 1) // 2, LANES):
        store(values, MARGIN + c, add_pairs(load(values, MARGIN + 2 * c), load(values, MARGIN + 2 * c + LANES)))
    _clear_after(values, (cells + 1) // 2)


@inline
def _fill_activity(z: np.ndarray, cells: int, width: float, activity: np.ndarray) -> None:
    """For each cell of a map: whether it is seen, how lively it is, and how lopsided."""
    seen, lively, lopsided = activity[0], activity[1], activity[2]
    for c in range(MARGIN, MARGIN + cells, LANES):
        u = load(z, c) * (1 / width)
        energy = log(1.0 + 0.25 * u * u)  # a logarithm, so that no spike rules the sum
        store(seen, c, one_where(_absolute(u) > 0.0))
        store(lively, c, energy)
        store(lopsided, c, where(u > 0.0, energy, 0.0 - energy) - _LOPSIDED_SLOPE * _held(u, 3.0))
    for values in seen, lively, lopsided:
        _clear_after(values, cells)


@inline
def _describe_activity(activity: np.ndarray, z: np.ndarray, cells: int, width: float, out: np.ndarray) -> None:
    """How the fine structure is spread along the band, and whether it lies in the troughs of the map `z`.

    A forest has its lines in neutral patches, which also absorb as a whole. Few faults of a telescope tie the two.
    """
    seen, lively, lopsided = activity[0], activity[1], activity[2]
    count, mean, lean = zeros(), zeros(), zeros()
    for c in range(MARGIN, MARGIN + cells, LANES):
        count, mean, lean = count + load(seen, c), mean + load(lively, c), lean + load(lopsided, c)
    norm = max(total(count), 1.0)
    average, average_lean = total(mean) / norm + 1e-6, total(lean) / norm
    first = second = third = absolute = spread = deep = trough = both = zeros()
    for c in range(MARGIN, MARGIN + cells, LANES):
        n, depth = load(seen, c), _held(load(z, c) * (1 / width), 3.0)
        excess = log((load(lively, c) + average) / ((n + 1.0) * average))
        skew = (load(lopsided, c) - n * average_lean) / (load(lively, c) + (n + 1.0) * average)
        weighed = n * excess
        first, second, third = first + weighed, second + weighed * excess, third + weighed * excess * excess
        absolute, spread = absolute + _absolute(weighed), spread + n * skew * skew
        deep, trough, both = deep + n * skew * depth, trough + weighed * depth, both + weighed * skew
    for i, value in enumerate((first, second, third, absolute, spread, deep, trough, both)):
        out[i] = total(value) / norm


@kernel
def fill_contrasts(
    spectra: np.ndarray,
    errors: np.ndarray,
    amplitudes: np.ndarray,
    levels: np.ndarray,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out`, (rows, statistics). The sightlines take the rows of `errors` in turn.

    `places` is (scales, 4): a scale's number of `levels`, then the first columns of its contrast, depth and activity;
    0 leaves one out. `amplitudes` are those that `remove_ripples` takes.
    """
    channels = spectra.shape[1]
    room, knots = np.zeros((7, channels + KNOT + 8 * LANES), np.float32), np.zeros((3, channels // KNOT + 8))
    sums, flat, weights, activity, z = room[0], room[1], room[2], room[3:6], room[6]
    for row in range(len(out)):
        room[:3] = 0
        statistics, cells = out[row], channels
        seen, unevenness = weigh(spectra, errors, row, sums, weights)
        mean = remove_trend(sums, weights, channels)
        less_running_mean(sums, weights, channels, knots, flat)
        remove_ripples(sums, flat, weights, channels, amplitudes[row], activity)
        count, rms = _contrast(sums, weights, cells, 1, z)
        statistics[:4] = mean, seen / channels, count / seen, unevenness
        _describe(z, cells, count, rms, levels[:0], statistics[4:])
        for scale in range(len(places)):
            used, contrast_at, depth_at, activity_at = places[scale]
            count, rms = _contrast(sums, weights, cells, 3, z)
            width = _describe(z, cells, count, rms, levels[:used], statistics[contrast_at:])
            if scale == _ACTIVITY_SCALE:
                _fill_activity(z, cells, width, activity)
            if depth_at:
                count, rms = _depth(flat, weights, cells, z)
                width = _describe(z, cells, count, rms, levels[:used], statistics[depth_at:])
            if activity_at:
                _describe_activity(activity, z, cells, width, statistics[activity_at:])
            for i in range(6 if scale >= _ACTIVITY_SCALE else 3):
                _halve(room[i], cells)
            cells = (cells + 1) // 2
