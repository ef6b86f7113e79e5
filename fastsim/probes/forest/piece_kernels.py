"""From gas to pieces: the gas between two cells, as it appears in frequency.

A piece is a linear ramp with the gas's exact optical depth, centre and variance, convolved with its thermal line.
"""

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

REACH = 4.0  # of a thermal line, in standard deviations
_THERMAL_VARIANCE = 0.12844**2 / 2  # b^2 / 2 of hydrogen at 1 K, in (km/s)^2
_NARROWEST = 0.3  # ramp, in standard deviations: below it, differences of the integrals lose their digits
_SATURATION_TOLERANCE = 0.08  # keeps band power within 1.5% of the direct sum up to k = 100 per MHz
_JUMP = 1.7  # in temperature between two cells, beyond which their piece is cut
_CUTS = 3  # into four equal factors
_IONISED = 1e-30  # a neutral fraction that counts as none


@inline
def room_for_pieces(cells: int) -> int:
    return (_CUTS + 1) * cells + 3 * LANES


@inline
def _put_node(nodes: np.ndarray, cells: np.ndarray, count: int, gas: tuple, row: int, i: int, s: float) -> None:
    """Node `count` is the gas a fraction s of the way from cell i back to cell i - 1."""
    cells[count] = i - s
    for field in range(4):
        nodes[field, count] = gas[field][row, i] * (1 - s) + gas[field][row, i - 1] * s


@inline
def _take_cell(gas: tuple, row: int, i: int, nodes: np.ndarray, cells: np.ndarray, count: int) -> int:
    """Add the nodes of one cell, and return how many there are."""
    _, neutral, temperature_k, _ = gas
    before, after = max(i - 1, 0), min(i + 1, neutral.shape[1] - 1)
    touches, here_k, before_k = (
        neutral[row, before] + neutral[row, i],
        temperature_k[row, i],
        temperature_k[row, before],
    )
    cuts = _CUTS if touches > 0 and max(here_k, before_k) > _JUMP * min(here_k, before_k) else 0
    factor, cut_k = np.sqrt(np.sqrt(np.float64(here_k / before_k))), np.float64(before_k)
    for cut in range(cuts):
        cut_k *= factor
        _put_node(nodes, cells, count + cut, gas, row, i, (cut_k - here_k) / (before_k - here_k))
    cells[count + cuts] = i
    for field in range(4):
        nodes[field, count + cuts] = gas[field][row, i]
    return cuts + (touches + neutral[row, after] > 0)


@inline
def _take_run(gas: tuple, row: int, i: int, nodes: np.ndarray, cells: np.ndarray, count: int) -> tuple[int, int]:
    """How many cells from i on are added as they are, and how many are left out. One of the two is 0."""
    _, neutral, temperature_k, _ = gas
    at = row * neutral.shape[1] + i
    nearby = load(neutral, at - 1) + load(neutral, at) + load(neutral, at + 1)
    here_k, before_k = load(temperature_k, at), load(temperature_k, at - 1)
    store(cells, count, arange(np.float64) + i)
    for field in range(4):
        store(nodes, field * nodes.shape[1] + count, load(gas[field], at))
    is_smooth = maximum(here_k, before_k) < _JUMP * minimum(here_k, before_k)
    return leading((nearby > _IONISED) & is_smooth), leading(nearby < _IONISED)


@inline
def _cells_in_reach(gas: tuple, row: int, grid: tuple) -> int:
    """How many cells are left without those that absorb only above the band, as the end of the last skewer does."""
    cell_kms, _, line_channels, edge_channels, channels = grid
    top_kms, cells = LIGHT_KMS * (1 - line_channels / (edge_channels + channels)), gas[0].shape[1]
    length = cells
    while length > LANES:
        first = length - LANES - 1
        at = row * cells + first
        slowest_kms = minimum(load(gas[3], at), load(gas[3], at + 1))
        reach_kms = sqrt(maximum(load(gas[2], at), load(gas[2], at + 1)) * _THERMAL_VARIANCE) * REACH
        if leading((arange(np.float32) + (first - 1)) * cell_kms + slowest_kms - reach_kms > top_kms) < LANES:
            break
        length -= LANES
    return length


@inline
def find_nodes(gas: tuple, row: int, grid: tuple, nodes: np.ndarray, cells: np.ndarray) -> int:
    """List the cells, less the inside of ionised bubbles, with extra nodes where the temperature jumps."""
    count, cell, length = 0, 0, _cells_in_reach(gas, row, grid)
    while cell < length:
        taken, left_out = (
            _take_run(gas, row, cell, nodes, cells, count) if 0 < cell < gas[0].shape[1] - LANES else (0, 0)
        )
        count += taken if taken + left_out else _take_cell(gas, row, cell, nodes, cells, count)
        cell += max(taken + left_out, 1)
    for i in range(count, count + LANES + 1):  # pieces of no length fill the last lanes
        cells[i] = cells[count - 1] if count else 0
        nodes[0, i], nodes[1, i], nodes[2, i], nodes[3, i] = 0, 0, 1, 0
    return count


@inline
def _sample(nodes: np.ndarray, i: int, s: float, weight: float) -> tuple[Vector, Vector]:
    """Weighted Delta x_HI / T, and weighted Delta x_HI, a fraction s along the pieces."""
    width = nodes.shape[1]
    density = load(nodes, i) * (1 - s) + load(nodes, i + 1) * s
    neutral = load(nodes, width + i) * (1 - s) + load(nodes, width + i + 1) * s
    temperature_k = load(nodes, 2 * width + i) * (1 - s) + load(nodes, 2 * width + i + 1) * s
    column = density * neutral * weight
    return column / temperature_k, column


@inline
def shape_pieces(
    nodes: np.ndarray, cells: np.ndarray, count: int, grid: tuple, starts: np.ndarray, pieces: np.ndarray
) -> float:
    """Fill `starts` and `pieces` (width, sigma, depth, tilt), in channels. Returns the bins a channel needs."""
    cell_kms, depth_k, line_channels, edge_channels, channels = grid
    width, gauss = nodes.shape[1], 0.15**0.5
    unresolved, strength = full(np.float64(0)), full(np.float64(0))
    for i in range(0, count + LANES, LANES):
        u_kms = load(cells, i) * cell_kms + convert(load(nodes, 3 * width + i), np.float64)
        store(starts, i, line_channels / (1.0 - minimum(u_kms * (1 / LIGHT_KMS), 0.999)) - edge_channels)
    for i in range(0, count - 1, LANES):
        left, left_column = _sample(nodes, i, 0.5 - gauss, 5 / 18)
        middle, middle_column = _sample(nodes, i, 0.5, 8 / 18)
        right, right_column = _sample(nodes, i, 0.5 + gauss, 5 / 18)
        mean = left + middle + right
        share = 1.0 / maximum(mean, 1e-30)
        offset = (right - left) * share * gauss
        spread = (right + left) * share * gauss**2 - offset * offset

        # A ramp's centre lies in its middle third; a more lopsided piece becomes a shorter triangle.
        length = minimum(1.5 - 3.0 * maximum(offset, 0.0 - offset), 1.0)
        lean = minimum(maximum(offset, -1 / 6), 1 / 6)
        start = load(starts, i)
        span = convert(load(starts, i + 1) - start, np.float32)
        direction = where(span < 0.0, full(np.float32(-1)), 1.0)
        ramp = span * direction * length

        stretch = convert(start + edge_channels, np.float32) + 0.5 * span
        channels_per_kms = stretch * stretch * (1 / (line_channels * LIGHT_KMS))
        temperature_k = (left_column + middle_column + right_column) * share
        variance = temperature_k * _THERMAL_VARIANCE * channels_per_kms * channels_per_kms
        variance = variance + maximum(spread * span * span - (1 / 12 - lean * lean) * ramp * ramp, 1e-8)
        wide = maximum(ramp, sqrt(variance) * _NARROWEST)
        variance = variance - (wide * wide - ramp * ramp) * (1 / 12 - lean * lean)

        low = start + convert(span * (0.5 + offset) - wide * (0.5 + lean * direction), np.float64)
        cell_count = convert(load(cells, i + 1) - load(cells, i), np.float32)
        depth = mean * cell_count * channels_per_kms * (cell_kms * depth_k)
        first, margin = convert(low, np.float32), sqrt(variance) * REACH
        depth = where((first - margin < channels) & (0.0 - margin < first + wide), depth, 0.0)
        store(pieces, i, wide)
        store(pieces, width + i, sqrt(variance))
        store(pieces, 2 * width + i, depth)
        store(pieces, 3 * width + i, lean * direction * 12.0)
        store(starts, i, low)

        # Averaging tau over a bin errs by tau^2 times the bin's width.
        extent = sqrt(wide * wide + 12.0 * variance)
        peak = convert(depth / extent, np.float64)
        unresolved += (peak * peak) * (peak * peak)
        strength += peak * convert(depth * extent / (extent + 1.0), np.float64)
    return np.sqrt(total(unresolved) / max(total(strength), 1e-300)) / _SATURATION_TOLERANCE
