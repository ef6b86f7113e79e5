"""From gas to pieces: the gas between two nodes, as it appears in frequency.

A node is a cell, or an extra point between two cells. A piece is a linear ramp with the gas's exact optical depth,
centre and variance, convolved with its thermal line.

The kernels work on one sightline at a time, in buffers whose last axis is `piece_capacity` long:

    nodes    float32 (GAS_FIELDS, capacity)     the gas at each node
    cells    float64 (capacity,)                where each node lies, in cells
    starts   float64 (capacity,)                each piece's lower end, in channels above the band's lower edge
    pieces   float32 (PIECE_FIELDS, capacity)   each piece's shape

`load` and `store` take flat indices, so `pieces[DEPTH, i:]` is written `load(pieces, DEPTH * capacity + i)`.
"""

from typing import NamedTuple

import numpy as np

from fastsim.kernels.elementary import total
from fastsim.kernels.jit import inline
from fastsim.kernels.lanes import (
    LANES,
    Vector,
    arange,
    convert,
    full,
    leading,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    where,
)
from fastsim.probes.forest.cosmology import LIGHT_KMS

GasFields = tuple[np.ndarray, ...]  # each float32 (rows, cells)

# The fields of the gas, and the rows of `nodes`.
GAS_FIELDS = 4
DENSITY, NEUTRAL_FRACTION, TEMPERATURE_K, VELOCITY_KMS = range(GAS_FIELDS)

# The rows of `pieces`.
PIECE_FIELDS = 4
WIDTH = 0  # of the ramp, in channels
SIGMA = 1  # of the line that smooths it, in channels
DEPTH = 2  # its optical depth, integrated over channels
TILT = 3  # its rise from end to end over its mean height, from -2 to 2

REACH = 4.0  # of a thermal line, in standard deviations; a Gaussian has 6e-5 of its area beyond
UNIFORM_VARIANCE = 1 / 12  # of a flat ramp of width 1
_LARGEST_LEAN = 1 / 6  # a triangle's centre lies this share of its width from its middle
_THERMAL_VARIANCE = 0.12844**2 / 2  # b^2 / 2 of hydrogen at 1 K, in (km/s)^2, where b = sqrt(2 k_B T / m_H)
_NARROWEST = 0.3  # ramp, in standard deviations: below it, differences of the integrals lose their digits
_SATURATION_TOLERANCE = 0.08  # keeps band power within 1.5% of the direct sum up to k = 100 per MHz

# Optical depth goes as 1 / T, which one ramp cannot follow across a large jump in temperature.
_JUMP = 1.7  # factor between two cells beyond which their piece is cut; chosen, and lower is truer but slower
_CUTS = 3  # into four equal factors, which `_take_cell` finds by two square roots

# Three-point Gauss-Legendre quadrature on [0, 1].
_GAUSS_OFFSET = 0.15**0.5  # of the outer points from the middle
_GAUSS_OUTER_WEIGHT, _GAUSS_MIDDLE_WEIGHT = 5 / 18, 8 / 18

# Guards, far from any value that matters.
_IONISED = 1e-30  # a neutral fraction that counts as none
_TINY_FLOAT32, _TINY_FLOAT64 = 1e-30, 1e-300  # stand in for a divisor of 0
_LEAST_VARIANCE = 1e-8  # in channels^2
_FASTEST = 0.999  # u / c, since the frequency is infinite at 1


class Grid(NamedTuple):
    """What ties cells to channels. Frequencies are in channel widths."""

    cell_kms: float
    depth_k: float  # T tau of uniform neutral gas
    line_channels: float  # the frequency at which gas at rest in the first cell absorbs
    edge_channels: float  # the lower edge of the band
    channels: float  # the band's width


@inline
def piece_capacity(cells: int) -> int:
    """Enough nodes if every cell is cut, and a margin for whole lanes that run past the last."""
    return (_CUTS + 1) * cells + 3 * LANES


@inline
def _put_node(nodes: np.ndarray, cells: np.ndarray, count: int, gas: GasFields, row: int, i: int, back: float) -> None:
    """Node `count` is the gas a fraction `back` of the way from cell i to cell i - 1."""
    cells[count] = i - back
    for field in range(GAS_FIELDS):
        nodes[field, count] = gas[field][row, i] * (1 - back) + gas[field][row, i - 1] * back


@inline
def _take_cell(gas: GasFields, row: int, i: int, nodes: np.ndarray, cells: np.ndarray, count: int) -> int:
    """Add the nodes of cell i after the first `count`, and return how many there are."""
    neutral, temperature_k = gas[NEUTRAL_FRACTION], gas[TEMPERATURE_K]
    before, after = max(i - 1, 0), min(i + 1, neutral.shape[1] - 1)
    neutral_behind = neutral[row, before] + neutral[row, i]
    here_k, before_k = temperature_k[row, i], temperature_k[row, before]
    needs_cuts = neutral_behind > 0 and max(here_k, before_k) > _JUMP * min(here_k, before_k)
    cuts = _CUTS if needs_cuts else 0
    factor = np.sqrt(np.sqrt(np.float64(here_k / before_k)))
    cut_k = np.float64(before_k)
    for cut in range(cuts):
        cut_k *= factor
        _put_node(nodes, cells, count + cut, gas, row, i, (cut_k - here_k) / (before_k - here_k))
    cells[count + cuts] = i
    for field in range(GAS_FIELDS):
        nodes[field, count + cuts] = gas[field][row, i]
    touches_neutral_gas = neutral_behind + neutral[row, after] > 0  # if not, the next node overwrites this one
    return cuts + touches_neutral_gas


@inline
def _take_run(gas: GasFields, row: int, i: int, nodes: np.ndarray, cells: np.ndarray, count: int) -> tuple[int, int]:
    """The fast path, for up to LANES cells from i on that need no cuts.

    Returns how many are added as they are, and how many are left out as ionised. One of the two is 0.
    """
    neutral, temperature_k = gas[NEUTRAL_FRACTION], gas[TEMPERATURE_K]
    at = row * neutral.shape[1] + i
    neutral_nearby = load(neutral, at - 1) + load(neutral, at) + load(neutral, at + 1)
    here_k, before_k = load(temperature_k, at), load(temperature_k, at - 1)
    store(cells, count, arange(np.float64) + i)
    for field in range(GAS_FIELDS):
        store(nodes, field * nodes.shape[1] + count, load(gas[field], at))
    is_smooth = maximum(here_k, before_k) < _JUMP * minimum(here_k, before_k)
    return leading((neutral_nearby > _IONISED) & is_smooth), leading(neutral_nearby < _IONISED)


@inline
def _cells_in_reach(gas: GasFields, row: int, grid: Grid) -> int:
    """How many cells are left without those that absorb only above the band, as the end of the last skewer does."""
    temperature_k, velocity_kms = gas[TEMPERATURE_K], gas[VELOCITY_KMS]
    top_kms = LIGHT_KMS * (1 - grid.line_channels / (grid.edge_channels + grid.channels))
    length = velocity_kms.shape[1]
    while length > LANES:
        first = length - LANES - 1
        at = row * velocity_kms.shape[1] + first
        slowest_kms = minimum(load(velocity_kms, at), load(velocity_kms, at + 1))
        hottest_k = maximum(load(temperature_k, at), load(temperature_k, at + 1))
        reach_kms = sqrt(hottest_k * _THERMAL_VARIANCE) * REACH
        lowest_kms = (arange(np.float32) + (first - 1)) * grid.cell_kms + slowest_kms - reach_kms
        if leading(lowest_kms > top_kms) < LANES:
            break
        length -= LANES
    return length


@inline
def find_nodes(gas: GasFields, row: int, grid: Grid, nodes: np.ndarray, cells: np.ndarray) -> int:
    """Fill `nodes` and `cells` for one row of the gas, and return how many nodes there are.

    They are the cells, less the inside of ionised bubbles, with extra nodes where the temperature jumps.
    """
    length = _cells_in_reach(gas, row, grid)
    count = cell = 0
    while cell < length:
        taken = left_out = 0
        if 0 < cell < gas[DENSITY].shape[1] - LANES:  # a run reads one cell beyond each of its ends
            taken, left_out = _take_run(gas, row, cell, nodes, cells, count)
        if taken + left_out:
            count += taken
            cell += taken + left_out
        else:
            count += _take_cell(gas, row, cell, nodes, cells, count)
            cell += 1
    for i in range(count, count + LANES + 1):  # pieces of no length fill the last lanes
        cells[i] = cells[count - 1] if count else 0
        nodes[DENSITY, i] = nodes[NEUTRAL_FRACTION, i] = nodes[VELOCITY_KMS, i] = 0
        nodes[TEMPERATURE_K, i] = 1  # it is a divisor
    return count


@inline
def _interpolate(nodes: np.ndarray, field: int, i: int, along: float) -> Vector:
    """A field of the gas, a fraction `along` the pieces from i on."""
    at = field * nodes.shape[1] + i
    return load(nodes, at) * (1 - along) + load(nodes, at + 1) * along


@inline
def _sample(nodes: np.ndarray, i: int, along: float, weight: float) -> tuple[Vector, Vector]:
    """Weighted Delta x_HI / T, and weighted Delta x_HI, a fraction `along` the pieces from i on."""
    density = _interpolate(nodes, DENSITY, i, along)
    neutral = _interpolate(nodes, NEUTRAL_FRACTION, i, along)
    temperature_k = _interpolate(nodes, TEMPERATURE_K, i, along)
    column = density * neutral * weight
    return column / temperature_k, column


@inline
def shape_pieces(
    nodes: np.ndarray, cells: np.ndarray, count: int, grid: Grid, starts: np.ndarray, pieces: np.ndarray
) -> float:
    """Fill `starts` and `pieces` from the first `count` nodes.

    Returns into how many parts a channel must be cut for exp(-mean tau) to stand in for the mean of exp(-tau).
    """
    cell_kms, depth_k, line_channels, edge_channels, channels = grid
    capacity = nodes.shape[1]
    unresolved, strength = full(np.float64(0)), full(np.float64(0))

    # At first, `starts` holds where each node absorbs: nu = nu_line / (1 - u / c).
    for i in range(0, count + LANES, LANES):
        u_kms = load(cells, i) * cell_kms + convert(load(nodes, VELOCITY_KMS * capacity + i), np.float64)
        store(starts, i, line_channels / (1.0 - minimum(u_kms * (1 / LIGHT_KMS), _FASTEST)) - edge_channels)

    for i in range(0, count - 1, LANES):
        # The mean of Delta x_HI / T between two nodes, and its centre and variance as shares of their distance.
        left, left_column = _sample(nodes, i, 0.5 - _GAUSS_OFFSET, _GAUSS_OUTER_WEIGHT)
        middle, middle_column = _sample(nodes, i, 0.5, _GAUSS_MIDDLE_WEIGHT)
        right, right_column = _sample(nodes, i, 0.5 + _GAUSS_OFFSET, _GAUSS_OUTER_WEIGHT)
        mean = left + middle + right
        per_mean = 1.0 / maximum(mean, _TINY_FLOAT32)
        off_centre = (right - left) * per_mean * _GAUSS_OFFSET
        spread = (right + left) * per_mean * _GAUSS_OFFSET**2 - off_centre * off_centre

        # A ramp's centre lies in its middle third. A more lopsided piece becomes a shorter triangle, three times
        # as wide as its centre is far from the nearer node.
        covered = minimum(1.5 - 3.0 * maximum(off_centre, 0.0 - off_centre), 1.0)
        lean = minimum(maximum(off_centre, -_LARGEST_LEAN), _LARGEST_LEAN)
        start = load(starts, i)
        span = convert(load(starts, i + 1) - start, np.float32)
        direction = where(span < 0.0, full(np.float32(-1)), 1.0)  # infall can reverse two nodes
        ramp = span * direction * covered

        # The line takes the thermal variance, and what the gas has beyond its ramp's.
        frequency = convert(start + edge_channels, np.float32) + 0.5 * span
        channels_per_kms = frequency * frequency * (1 / (line_channels * LIGHT_KMS))
        temperature_k = (left_column + middle_column + right_column) * per_mean
        variance = temperature_k * _THERMAL_VARIANCE * channels_per_kms * channels_per_kms
        beyond_ramp = spread * span * span - (UNIFORM_VARIANCE - lean * lean) * ramp * ramp
        variance = variance + maximum(beyond_ramp, _LEAST_VARIANCE)

        # Too narrow a ramp is widened, and the line gives back the variance that this adds.
        width = maximum(ramp, sqrt(variance) * _NARROWEST)
        variance = variance - (width * width - ramp * ramp) * (UNIFORM_VARIANCE - lean * lean)

        low = start + convert(span * (0.5 + off_centre) - width * (0.5 + lean * direction), np.float64)
        cell_count = convert(load(cells, i + 1) - load(cells, i), np.float32)
        depth = mean * cell_count * channels_per_kms * (cell_kms * depth_k)
        low_float32, reach = convert(low, np.float32), sqrt(variance) * REACH
        is_in_band = (low_float32 - reach < channels) & (0.0 - reach < low_float32 + width)
        depth = where(is_in_band, depth, 0.0)
        store(pieces, WIDTH * capacity + i, width)
        store(pieces, SIGMA * capacity + i, sqrt(variance))
        store(pieces, DEPTH * capacity + i, depth)
        store(pieces, TILT * capacity + i, lean * direction * (1 / UNIFORM_VARIANCE))
        store(starts, i, low)

        # Averaging tau over a bin errs by tau^2 times the bin's width.
        extent = sqrt(width * width + (1 / UNIFORM_VARIANCE) * variance)  # of a flat ramp with all the variance
        peak = convert(depth / extent, np.float64)
        unresolved += (peak * peak) * (peak * peak)
        strength += peak * convert(depth * extent / (extent + 1.0), np.float64)
    return np.sqrt(total(unresolved) / max(total(strength), _TINY_FLOAT64)) / _SATURATION_TOLERANCE
