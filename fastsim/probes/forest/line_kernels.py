"""The line-profile sum, integrated straight into the channels.

The integral of a piece is a polynomial, so each piece is added to a few bins at once. A bin is a channel, unless the
gas is very cold or the channels wide. Bins that hold a saturated line are summed again, each in LANES parts.
`piece_kernels` makes the pieces, and describes their buffers.
"""

import numpy as np
from numpy.polynomial import Polynomial

from fastsim.kernels.elementary import absorbed, round_up, store_in_row, total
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
from fastsim.probes.forest.piece_kernels import (
    DENSITY,
    DEPTH,
    GAS_FIELDS,
    PIECE_FIELDS,
    REACH,
    SIGMA,
    TILT,
    UNIFORM_VARIANCE,
    WIDTH,
    GasFields,
    Grid,
    find_nodes,
    piece_capacity,
    shape_pieces,
)

# The rows of `ramps`, float32 (_RAMP_FIELDS, capacity): each piece as `_below` needs it, along t = distance / sigma.
_RAMP_FIELDS = 7
_EDGE_OFFSET = 0  # from its start to its first edge, in bins
_PER_SIGMA = 1  # t per bin
_LENGTH = 2  # in t
_LEVEL_AT_START = 3  # optical depth times bins, per t
_LEVEL_AT_END = 4
_SLOPE = 5  # of that level, per t
_SATURATION = 6  # twice the share of its absorption by which averaging tau over a bin errs

# The rows of `edges`, int32 (2, capacity). Edge e lies between bins e - 1 and e.
_FIRST_EDGE, _LAST_EDGE = range(2)

# Chosen values. Lower ones for the first two follow the direct sum more closely, and cost time.
_FINEST_PART_KMS = 0.2  # no bin is halved if its parts would be narrower than this; b is 0.48 km/s at 14 K
_MOST_SATURATION = 0.02  # beyond it, a piece's bins are summed in parts
_WIDE_PIECE_SATURATION = 0.1  # of a piece much wider than a bin, over its optical depth; it is 1 for a narrow one

_TAU_MARGIN = LANES  # entries of `tau` before the first bin, which take whatever lies below the band
_TAU_PADDING = _TAU_MARGIN + 2 * LANES  # that, and space for whole lanes that run past the last bin

# The fit of the line's polynomial. More terms would follow the Gaussian more closely, and slow the innermost loop.
_LINE_TERMS = 6
_QUADRATURE_POINTS = 64
_FITTED_K = np.linspace(0, 4, 41)  # per sigma; the Gaussian's transform is 3e-4 at the last
_CONSTRAINT_WEIGHT = 1e6  # makes the norm and the variance exact in effect
_FIT_DECIMALS = 9  # so that the solver's last digits, which depend on the machine, are dropped


def _line_integrals() -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The second and third integrals of a polynomial that stands in for the standard Gaussian on +-REACH.

    It is fitted in Fourier space, where errors matter, and has the exact norm and variance. Returns the even
    coefficients of the second integral and the odd ones of the third. The other halves are t / 2 and (t^2 + 1) / 4.
    """
    points, weights = np.polynomial.legendre.leggauss(_QUADRATURE_POINTS)
    t = points * REACH
    parabola = Polynomial([1, 0, -(REACH**-2)])  # 0 at both ends, and so is every term
    basis = [parabola**power for power in range(1, _LINE_TERMS + 1)]
    weighted_basis = np.stack([term(t) * weights * REACH for term in basis], axis=1)

    norm_and_variance = _CONSTRAINT_WEIGHT * np.stack([np.ones_like(t), t**2])
    transform = np.cos(np.outer(_FITTED_K, t))
    system = np.vstack([norm_and_variance, transform]) @ weighted_basis
    wanted = np.r_[_CONSTRAINT_WEIGHT, _CONSTRAINT_WEIGHT, np.exp(-(_FITTED_K**2) / 2)]
    amounts = np.linalg.lstsq(system, wanted)[0].round(_FIT_DECIMALS)

    line = sum((amount * term for amount, term in zip(amounts, basis, strict=True)), Polynomial([0]))
    second, third = line.integ(2, lbnd=-REACH), line.integ(3, lbnd=-REACH)
    return tuple(second.coef[0::2]), tuple(third.coef[1::2])


_SECOND_EVEN, _THIRD_ODD = _line_integrals()


@inline
def _fill_ramps(
    starts: np.ndarray, pieces: np.ndarray, count: int, bins: int, top_edge: int, ramps: np.ndarray, edges: np.ndarray
) -> None:
    """Fill `ramps`, and `edges` with the first and last edge that each piece reaches, for `bins` to a channel."""
    capacity = pieces.shape[1]
    for i in range(0, count - 1, LANES):
        start = load(starts, i) * bins
        width = load(pieces, WIDTH * capacity + i) * bins
        sigma = load(pieces, SIGMA * capacity + i) * bins
        depth = load(pieces, DEPTH * capacity + i) * bins
        per_sigma = 1.0 / sigma

        # Converting truncates, so a bin is added to round up.
        lowest = start - convert(sigma * REACH - 1.0, np.float64)
        first_edge = convert(minimum(maximum(lowest, 0.0), top_edge), np.int32)
        offset = convert(convert(first_edge, np.float64) - start, np.float32)
        further = minimum(width + sigma * REACH + 1.0 - offset, convert(top_edge - first_edge, np.float32))
        store(edges, _FIRST_EDGE * capacity + i, first_edge)
        last_edge = first_edge + convert(where(depth > 0.0, further, -1.0), np.int32)  # an empty piece has no edges
        store(edges, _LAST_EDGE * capacity + i, last_edge)

        per_length = sigma / width
        level = depth * per_length
        rise = level * load(pieces, TILT * capacity + i)
        store(ramps, _EDGE_OFFSET * capacity + i, offset)
        store(ramps, _PER_SIGMA * capacity + i, per_sigma)
        store(ramps, _LENGTH * capacity + i, width * per_sigma)
        store(ramps, _LEVEL_AT_START * capacity + i, level - 0.5 * rise)
        store(ramps, _LEVEL_AT_END * capacity + i, level + 0.5 * rise)
        store(ramps, _SLOPE * capacity + i, rise * per_length)

        # Averaging tau over a bin errs by half its variance there, to which a wide piece adds only at its ends.
        extent = sqrt(width * width + (1 / UNIFORM_VARIANCE) * sigma * sigma)
        peak = depth / extent
        narrowness = 1.0 / (1.0 + extent * extent * extent)
        store(ramps, _SATURATION * capacity + i, peak * (_WIDE_PIECE_SATURATION + narrowness))


@inline
def _integrals(t: Vector) -> tuple[Vector, Vector]:
    """The line's second and third integrals at t >= -REACH. The third lacks a constant, which cancels in `_below`."""
    inside = minimum(t, REACH)
    beyond, square = t - inside, inside * inside
    second = polynomial(square, _SECOND_EVEN) + 0.5 * inside + beyond
    third = inside * polynomial(square, _THIRD_ODD) + 0.25 * square + beyond * (REACH + 0.5 * beyond)
    return second, third


@inline
def _below(ramps: np.ndarray, i: np.uintp, places: Vector) -> Vector:
    """The optical depth of piece i, integrated up to these places, which count bins from its first edge.

    A ramp is a step and a slope that begin at its start, less a step and a slope that begin at its end. Smoothed by
    the line and integrated, a step gives the line's second integral and a slope its third.

    `i` is unsigned here and in the callers, which spares Numba's test for a negative index.
    """
    length = ramps[_LENGTH, i]
    t = minimum((places + ramps[_EDGE_OFFSET, i]) * ramps[_PER_SIGMA, i], length + np.float32(REACH))
    second, third = _integrals(maximum(t, -REACH))
    second_end, third_end = _integrals(maximum(t - length, -REACH))
    steps = second * ramps[_LEVEL_AT_START, i] - second_end * ramps[_LEVEL_AT_END, i]
    return steps + (third - third_end) * ramps[_SLOPE, i]


@inline
def _add_pieces(ramps: np.ndarray, edges: np.ndarray, count: int, tau: np.ndarray) -> None:
    """Add each piece to the bins' mean optical depths, HALF bins at a time, since most pieces reach no more."""
    for piece in range(count - 1):
        i = np.uintp(piece)
        places, previous = half(arange(np.float32)), half(full(np.float32(0)))
        at = _TAU_MARGIN - 1 + edges[_FIRST_EDGE, i]  # the bin that ends at that edge
        last = _TAU_MARGIN - 1 + edges[_LAST_EDGE, i]
        while at <= last:
            below = _below(ramps, i, places)
            store(tau, at, half(load(tau, at)) + (below - shift_in(previous, below)))
            at += HALF
            places += HALF
            previous = below


@inline
def _list_saturated(
    ramps: np.ndarray, edges: np.ndarray, count: int, size: int, listed: np.ndarray, listed_before: np.ndarray
) -> int:
    """Fill `listed` with those of the `size` bins that a saturated piece reaches, and return how many there are.

    `listed_before` gets, for each edge, how many of them lie below it.
    """
    listed_before[: size + 1] = 0  # at first, 1 marks a saturated bin
    for piece in range(count - 1):
        i = np.uintp(piece)
        if ramps[_SATURATION, i] > _MOST_SATURATION:
            for b in range(max(edges[_FIRST_EDGE, i] - 1, 0), edges[_LAST_EDGE, i]):
                listed_before[b] = 1
    found = np.uintp(0)
    for b in range(size + 1):
        is_saturated = listed_before[b]
        listed_before[b] = found
        listed[found] = b  # overwritten unless it is saturated, which avoids a branch
        found += is_saturated
    return int(found)


@inline
def _add_in_parts(
    ramps: np.ndarray, edges: np.ndarray, count: int, listed: np.ndarray, listed_before: np.ndarray, parts: np.ndarray
) -> None:
    """For each listed bin, sum the pieces' integrals up to the lower edges of its LANES parts."""
    for piece in range(count - 1):
        i = np.uintp(piece)
        first_edge = edges[_FIRST_EDGE, i]
        first_slot = listed_before[np.uintp(max(first_edge - 1, 0))]
        end_slot = listed_before[np.uintp(max(edges[_LAST_EDGE, i], 0))]
        for slot in range(first_slot, end_slot):
            below = _below(ramps, i, arange(np.float32) * (1 / LANES) + (listed[slot] - first_edge))
            store(parts, slot * LANES, load(parts, slot * LANES) + below)


@inline
def _mean_absorbed(below: Vector, mean_tau: float) -> float:
    """1 - F of a bin from `_add_in_parts`. What its other parts leave of `mean_tau` is in the last."""
    part_tau = (below - shift_in(below - mean_tau, below)) * LANES
    return total(absorbed(maximum(part_tau, 0.0))) * (1 / LANES)


@inline
def _most_bins(grid: Grid) -> int:
    """To a channel: the power of two beyond which finer parts would resolve nothing more."""
    channel_kms = LIGHT_KMS / max(grid.line_channels, grid.edge_channels, 1)
    bins = 1
    while channel_kms / (bins * LANES) > 2 * _FINEST_PART_KMS:
        bins *= 2
    return bins


@inline
def _average_into_channels(values: np.ndarray, size: int, channels: int) -> None:
    """Average neighbours in place until the `size` bins have become `channels`."""
    while size > channels:
        size //= 2
        for b in range(0, size, LANES):
            store(values, b, add_pairs(load(values, 2 * b), load(values, 2 * b + LANES)) * 0.5)


@kernel
def fill_absorption(gas: GasFields, grid: tuple[float, ...], out: np.ndarray) -> None:
    """Fill `out`, float32 (rows, channels), with the mean of 1 - F over each channel.

    `gas` is Delta, neutral fraction, temperature in K and proper velocity in km/s, each float32 (rows, cells).
    `grid` holds the five numbers of `piece_kernels.Grid`.
    """
    named_grid = Grid(*grid)
    channels = round_up(out.shape[1], LANES)
    most_bins = _most_bins(named_grid)
    capacity, most_size = piece_capacity(gas[DENSITY].shape[1]), channels * most_bins

    nodes = np.zeros((GAS_FIELDS, capacity), np.float32)
    pieces = np.empty((PIECE_FIELDS, capacity), np.float32)
    ramps = np.empty((_RAMP_FIELDS, capacity), np.float32)
    cells, starts = np.zeros(capacity), np.empty(capacity)
    edges = np.empty((2, capacity), np.int32)
    tau = np.empty(most_size + _TAU_PADDING, np.float32)
    parts = np.empty(most_size * LANES, np.float32)
    listed, listed_before = np.empty(most_size + 1, np.int32), np.empty(most_size + 1, np.uint32)

    for row in range(len(out)):
        count = find_nodes(gas, row, named_grid, nodes, cells)
        parts_needed = shape_pieces(nodes, cells, count, named_grid, starts, pieces)
        bins = 1
        while bins < min(parts_needed / LANES, most_bins):
            bins *= 2
        size = channels * bins

        tau[: size + _TAU_PADDING] = 0
        _fill_ramps(starts, pieces, count, bins, out.shape[1] * bins, ramps, edges)
        _add_pieces(ramps, edges, count, tau)

        saturated = 0
        if parts_needed > 1:
            saturated = _list_saturated(ramps, edges, count, size, listed, listed_before)
            parts[: saturated * LANES] = 0
            _add_in_parts(ramps, edges, count, listed, listed_before, parts)
            for slot in range(saturated):  # 1 - F of each overwrites parts that have been read
                parts[slot] = _mean_absorbed(load(parts, slot * LANES), tau[_TAU_MARGIN + listed[slot]])

        # From here on `tau` holds 1 - F, with no margin.
        for b in range(0, size, LANES):
            store(tau, b, absorbed(maximum(load(tau, _TAU_MARGIN + b), 0.0)))
        for slot in range(saturated):
            tau[listed[slot]] = parts[slot]
        _average_into_channels(tau, size, channels)
        for c in range(0, channels, LANES):
            store_in_row(out, row, c, load(tau, c))
