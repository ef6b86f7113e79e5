"""The line-profile sum, integrated straight into the channels.

The gas between two cells is a piece. In frequency, a piece is a linear ramp with its exact optical depth,
centre and variance, convolved with its thermal line. The integral of that is a polynomial, so each piece is
added to a few bins at once. A channel is cut into as many bins as the sightline's saturation needs.
"""

import numpy as np
from numpy.polynomial import Polynomial

from fastsim.kernels.elementary import absorbed, store_in_row, total
from fastsim.kernels.jit import inline, kernel
from fastsim.kernels.lanes import (
    LANES,
    Vector,
    add_pairs,
    arange,
    convert,
    full,
    load,
    maximum,
    minimum,
    polynomial,
    shift_in,
    sqrt,
    store,
    where,
)
from fastsim.probes.forest.cosmology import LIGHT_KMS

_THERMAL_VARIANCE = 0.12844**2 / 2  # b^2 / 2 of hydrogen at 1 K, in (km/s)^2
_REACH = 4.0  # of a thermal line, in standard deviations
_NARROWEST = 0.3  # ramp, in standard deviations: below it, differences of the integrals lose their digits
_SATURATION_TOLERANCE = 0.08  # keeps band power within 1.5% of the direct sum up to k = 100 per MHz
_FINEST_BIN_KMS = 0.2
_MOST_CUTS = 3


def _line_integrals() -> tuple[tuple, tuple]:
    """The second and third integrals of a polynomial that stands in for the unit Gaussian on +-_REACH.

    It is fitted in Fourier space, where errors matter, and has the exact norm and variance.
    """
    x, weight = np.polynomial.legendre.leggauss(64)
    basis = [Polynomial([1, 0, -(_REACH**-2)]) ** power for power in range(1, 7)]
    values = np.stack([term(x * _REACH) * weight * _REACH for term in basis], axis=1)
    k = np.linspace(0, 4, 41)
    exact = 1e6 * np.stack([np.ones(64), (x * _REACH) ** 2])
    system = np.vstack([exact, np.cos(np.outer(k, x * _REACH))]) @ values
    amounts = np.linalg.lstsq(system, np.r_[1e6, 1e6, np.exp(-(k**2) / 2)])[0].round(9)
    line = sum((amount * term for amount, term in zip(amounts, basis, strict=True)), Polynomial([0]))
    # The other halves are t / 2 and (t^2 + 1) / 4.
    return tuple(line.integ(2, lbnd=-_REACH).coef[0::2]), tuple(line.integ(3, lbnd=-_REACH).coef[1::2])


_SECOND_EVEN, _THIRD_ODD = _line_integrals()


@inline
def _put_node(nodes: np.ndarray, cells: np.ndarray, count: int, gas: tuple, row: int, i: int, s: float) -> None:
    """Node `count` is the gas a fraction s of the way from cell i back to cell i - 1."""
    cells[count] = i - s
    for field in range(4):
        nodes[field, count] = gas[field][row, i] * (1 - s) + gas[field][row, i - 1] * s


@inline
def _find_nodes(gas: tuple, row: int, nodes: np.ndarray, cells: np.ndarray) -> int:
    """List the cells, less the inside of ionised bubbles, with extra nodes where the temperature jumps."""
    density, neutral, temperature_k, velocity_kms = gas
    count, last = 0, density.shape[1] - 1
    for i in range(last + 1):
        before = max(i - 1, 0)
        touches = neutral[row, before] + neutral[row, i]
        if touches + neutral[row, min(i + 1, last)] == 0:
            continue
        here_k, before_k = temperature_k[row, i], temperature_k[row, before]
        if touches > 0 and max(here_k, before_k) > 1.7 * min(here_k, before_k):
            factor, cut_k = (here_k / before_k) ** (1 / (_MOST_CUTS + 1)), np.float64(before_k)
            for _ in range(_MOST_CUTS):
                cut_k *= factor
                _put_node(nodes, cells, count, gas, row, i, (cut_k - here_k) / (before_k - here_k))
                count += 1
        cells[count] = i
        nodes[0, count], nodes[1, count] = density[row, i], neutral[row, i]
        nodes[2, count], nodes[3, count] = here_k, velocity_kms[row, i]
        count += 1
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
def _shape_pieces(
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
        first, margin = convert(low, np.float32), sqrt(variance) * _REACH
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


@inline
def _integrals(t: Vector) -> tuple[Vector, Vector]:
    """The line's second and third integrals at t >= -_REACH."""
    inside = minimum(t, _REACH)
    beyond, square = t - inside, inside * inside
    second = polynomial(square, _SECOND_EVEN) + 0.5 * inside + beyond
    third = inside * polynomial(square, _THIRD_ODD) + 0.25 * square + beyond * (_REACH + 0.5 * beyond)
    return second, third


@inline
def _add_pieces(starts: np.ndarray, pieces: np.ndarray, count: int, bins: int, end: int, tau: np.ndarray) -> None:
    """Add each piece to `tau`, whose first LANES entries take whatever lies below the band."""
    for i in range(count - 1):
        if pieces[2, i] == 0:
            continue
        start, width, sigma = (
            starts[i] * bins,
            pieces[0, i] * np.float32(bins),
            pieces[1, i] * np.float32(bins),
        )
        per_sigma = np.float32(1) / sigma
        length = width * per_sigma
        level = pieces[2, i] * np.float32(bins) / length
        slope = level * pieces[3, i] / length
        low, high = level - np.float32(0.5) * slope * length, level + np.float32(0.5) * slope * length
        first = int(max(start - _REACH * sigma + 1, 0.0))
        last = int(min(start + width + _REACH * sigma + 1, end))
        before = full(np.float32(0))
        for edge in range(first, last + 1, LANES):
            t = minimum((arange(np.float32) + (edge - start)) * per_sigma, length + _REACH)
            second, third = _integrals(maximum(t, -_REACH))
            second_end, third_end = _integrals(maximum(t - length, -_REACH))
            below = second * low - second_end * high + (third - third_end) * slope
            store(tau, LANES + edge - 1, load(tau, LANES + edge - 1) + (below - shift_in(before, below)))
            before = below


@kernel
def fill_absorption(gas: tuple, grid: tuple, out: np.ndarray) -> None:
    """1 - F for each row of `gas`: float32 density, neutral fraction, temperature and velocity.

    `grid` holds the cell in km/s, T tau of uniform neutral gas, and, in channel widths, the frequency of the
    first cell, the lower edge of the band and the band's width.
    """
    channels = -(-out.shape[1] // LANES) * LANES
    most_bins = 1
    while LIGHT_KMS / grid[3] / most_bins > 2 * _FINEST_BIN_KMS:
        most_bins *= 2
    width = (_MOST_CUTS + 1) * gas[0].shape[1] + 3 * LANES
    nodes, pieces = np.zeros((4, width), np.float32), np.empty((4, width), np.float32)
    cells, starts = np.zeros(width), np.empty(width)
    tau = np.empty(channels * most_bins + 3 * LANES, np.float32)
    for row in range(len(out)):
        count = _find_nodes(gas, row, nodes, cells)
        needed = _shape_pieces(nodes, cells, count, grid, starts, pieces)
        bins = 1
        while bins < min(needed, most_bins):
            bins *= 2
        size = channels * bins
        tau[: size + 3 * LANES] = 0
        _add_pieces(starts, pieces, count, bins, out.shape[1] * bins, tau)
        for c in range(0, size, LANES):
            store(tau, c, absorbed(maximum(load(tau, LANES + c), 0.0)) * (1 / bins))
        while size > channels:
            size //= 2
            for c in range(0, size, LANES):
                store(tau, c, add_pairs(load(tau, 2 * c), load(tau, 2 * c + LANES)))
        for c in range(0, channels, LANES):
            store_in_row(out, row, c, load(tau, c))
