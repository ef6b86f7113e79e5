"""The line-profile sum, integrated straight into the channels.

The integral of a piece is a polynomial, so each piece is added to a few bins at once. A bin is a channel, unless the
gas is very cold or the channels wide. Bins that hold a saturated line are summed again on a finer grid.
"""

import numpy as np
from numpy.polynomial import Polynomial

from fastsim.kernels.elementary import absorbed, store_in_row, total
from fastsim.kernels.jit import inline, kernel
from fastsim.kernels.lanes import (
    HALF,
    LANES,
    Vector,
    add_pairs,
    arange,
    convert,
    full,
    half,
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
from fastsim.probes.forest.piece_kernels import REACH, find_nodes, room_for_pieces, shape_pieces

_FINEST_BIN_KMS = 0.2
_SATURATED = 0.02  # twice the share of a piece's absorption by which averaging tau over a bin may err


def _line_integrals() -> tuple[tuple, tuple]:
    """The second and third integrals of a polynomial that stands in for the unit Gaussian on +-REACH.

    It is fitted in Fourier space, where errors matter, and has the exact norm and variance.
    """
    x, weight = np.polynomial.legendre.leggauss(64)
    basis = [Polynomial([1, 0, -(REACH**-2)]) ** power for power in range(1, 7)]
    values = np.stack([term(x * REACH) * weight * REACH for term in basis], axis=1)
    k = np.linspace(0, 4, 41)
    exact = 1e6 * np.stack([np.ones(64), (x * REACH) ** 2])
    system = np.vstack([exact, np.cos(np.outer(k, x * REACH))]) @ values
    amounts = np.linalg.lstsq(system, np.r_[1e6, 1e6, np.exp(-(k**2) / 2)])[0].round(9)
    line = sum((amount * term for amount, term in zip(amounts, basis, strict=True)), Polynomial([0]))
    # The other halves are t / 2 and (t^2 + 1) / 4.
    return tuple(line.integ(2, lbnd=-REACH).coef[0::2]), tuple(line.integ(3, lbnd=-REACH).coef[1::2])


_SECOND_EVEN, _THIRD_ODD = _line_integrals()


@inline
def _scale_pieces(
    starts: np.ndarray, pieces: np.ndarray, count: int, bins: int, end: int, ramps: np.ndarray, edges: np.ndarray
) -> None:
    """Fill `edges` with the first and last edge of a bin that each piece reaches, and `ramps` for `_below`."""
    width = pieces.shape[1]
    for i in range(0, count - 1, LANES):
        start, wide, sigma = load(starts, i) * bins, load(pieces, i) * bins, load(pieces, width + i) * bins
        depth, per_sigma = load(pieces, 2 * width + i) * bins, 1.0 / sigma
        first = convert(minimum(maximum(start - convert(sigma * REACH - 1.0, np.float64), 0.0), end), np.int32)
        offset = convert(convert(first, np.float64) - start, np.float32)
        further = minimum(wide + sigma * REACH + 1.0 - offset, convert(end - first, np.float32))
        store(edges, i, first)
        store(edges, width + i, first + convert(where(depth > 0.0, further, -1.0), np.int32))
        per_length = sigma / wide
        level = depth * per_length
        rise = level * load(pieces, 3 * width + i)
        store(ramps, i, offset)
        store(ramps, width + i, per_sigma)
        store(ramps, 2 * width + i, wide * per_sigma)
        store(ramps, 3 * width + i, level - 0.5 * rise)
        store(ramps, 4 * width + i, level + 0.5 * rise)
        store(ramps, 5 * width + i, rise * per_length)
        # Averaging tau over a bin errs by half its variance there, to which a wide piece adds only at its ends.
        extent = sqrt(wide * wide + 12.0 * sigma * sigma)
        store(ramps, 6 * width + i, depth / extent * (0.1 + 1.0 / (1.0 + extent * extent * extent)))


@inline
def _integrals(t: Vector) -> tuple[Vector, Vector]:
    """The line's second and third integrals at t >= -REACH."""
    inside = minimum(t, REACH)
    beyond, square = t - inside, inside * inside
    second = polynomial(square, _SECOND_EVEN) + 0.5 * inside + beyond
    third = inside * polynomial(square, _THIRD_ODD) + 0.25 * square + beyond * (REACH + 0.5 * beyond)
    return second, third


@inline
def _below(ramps: np.ndarray, i: np.uintp, places: Vector) -> Vector:
    """The optical depth of piece i, integrated up to these places, which count bins from its first edge."""
    length = ramps[2, i]
    t = minimum((places + ramps[0, i]) * ramps[1, i], length + np.float32(REACH))
    second, third = _integrals(maximum(t, -REACH))
    second_end, third_end = _integrals(maximum(t - length, -REACH))
    return second * ramps[3, i] - second_end * ramps[4, i] + (third - third_end) * ramps[5, i]


@inline
def _add_pieces(ramps: np.ndarray, edges: np.ndarray, count: int, tau: np.ndarray) -> None:
    """Add each piece to `tau`, whose first LANES entries take whatever lies below the band."""
    for piece in range(count - 1):
        i = np.uintp(piece)
        places, before = half(arange(np.float32)), half(full(np.float32(0)))
        at, last = LANES - 1 + edges[0, i], LANES - 1 + edges[1, i]
        while at <= last:
            below = _below(ramps, i, places)
            store(tau, at, half(load(tau, at)) + (below - shift_in(before, below)))
            at, places, before = at + HALF, places + HALF, below


@inline
def _list_saturated(
    ramps: np.ndarray, edges: np.ndarray, count: int, size: int, listed: np.ndarray, before: np.ndarray
) -> int:
    """Fill `listed` with the bins that a saturated piece reaches, and `before` with how many come before each bin."""
    before[: size + 1] = 0
    for piece in range(count - 1):
        i = np.uintp(piece)
        if ramps[6, i] > _SATURATED:
            for c in range(max(edges[0, i] - 1, 0), edges[1, i]):
                before[c] = 1
    found = np.uintp(0)
    for c in range(size + 1):
        is_saturated, before[c], listed[found] = before[c], found, c
        found += is_saturated
    return int(found)


@inline
def _add_finely(
    ramps: np.ndarray, edges: np.ndarray, count: int, listed: np.ndarray, before: np.ndarray, fine: np.ndarray
) -> None:
    """For each listed bin, sum the pieces' integrals up to the lower edges of its LANES parts."""
    for piece in range(count - 1):
        i = np.uintp(piece)
        first = edges[0, i]
        for slot in range(before[np.uintp(max(first - 1, 0))], before[np.uintp(max(edges[1, i], 0))]):
            below = _below(ramps, i, arange(np.float32) * (1 / LANES) + (listed[slot] - first))
            store(fine, slot * LANES, load(fine, slot * LANES) + below)


@inline
def _mean_absorbed(below: Vector, mean_tau: float) -> float:
    """1 - F of a bin from `_add_finely`. What its other parts leave of `mean_tau` is in the last."""
    return total(absorbed(maximum((below - shift_in(below - mean_tau, below)) * LANES, 0.0))) * (1 / LANES)


@kernel
def fill_absorption(gas: tuple, grid: tuple, out: np.ndarray) -> None:
    """1 - F for each row of `gas`: float32 density, neutral fraction, temperature and velocity.

    `grid` holds the cell in km/s, T tau of uniform neutral gas, and, in channel widths, the frequency of the
    first cell, the lower edge of the band and the band's width.
    """
    channels = -(-out.shape[1] // LANES) * LANES
    most_bins = 1
    while LIGHT_KMS / max(grid[2], grid[3], 1) / (most_bins * LANES) > 2 * _FINEST_BIN_KMS:
        most_bins *= 2
    width, most = room_for_pieces(gas[0].shape[1]), channels * most_bins
    nodes, pieces, ramps = (
        np.zeros((4, width), np.float32),
        np.empty((4, width), np.float32),
        np.empty((7, width), np.float32),
    )
    cells, starts, edges = np.zeros(width), np.empty(width), np.empty((2, width), np.int32)
    tau, fine = np.empty(most + 3 * LANES, np.float32), np.empty(most * LANES, np.float32)
    listed, before = np.empty(most + 1, np.int32), np.empty(most + 1, np.uint32)
    for row in range(len(out)):
        count = find_nodes(gas, row, grid, nodes, cells)
        needed = shape_pieces(nodes, cells, count, grid, starts, pieces)
        bins = 1
        while bins < min(needed / LANES, most_bins):
            bins *= 2
        size, saturated = channels * bins, 0
        tau[: size + 3 * LANES] = 0
        _scale_pieces(starts, pieces, count, bins, out.shape[1] * bins, ramps, edges)
        _add_pieces(ramps, edges, count, tau)
        if needed > 1:
            saturated = _list_saturated(ramps, edges, count, size, listed, before)
            fine[: saturated * LANES] = 0
            _add_finely(ramps, edges, count, listed, before, fine)
            for slot in range(saturated):
                fine[slot] = _mean_absorbed(load(fine, slot * LANES), tau[LANES + listed[slot]])
        for c in range(0, size, LANES):
            store(tau, c, absorbed(maximum(load(tau, LANES + c), 0.0)))
        for slot in range(saturated):
            tau[listed[slot]] = fine[slot]
        while size > channels:
            size //= 2
            for c in range(0, size, LANES):
                store(tau, c, add_pairs(load(tau, 2 * c), load(tau, 2 * c + LANES)) * 0.5)
        for c in range(0, channels, LANES):
            store_in_row(out, row, c, load(tau, c))
