"""Standard normal deviates that are a pure function of (seed, row, channel)."""

import numpy as np

from fastsim.kernels.elementary import log, sin_cos_pi
from fastsim.kernels.jit import inline, kernel
from fastsim.kernels.lanes import LANES, Vector, arange, convert, full, load, sqrt, store, view

_NORMALS_PER_CALL = 4 * LANES


@inline
def _mix(a: Vector, b: Vector, bits: int) -> tuple[Vector, Vector]:
    a = a + b
    return a, ((b << bits) | (b >> (32 - bits))) ^ a


@inline
def _four_rounds(words: tuple, turns: tuple, key: tuple, injection: int) -> tuple:
    a, b, c, d = words
    a, b = _mix(a, b, turns[0])
    c, d = _mix(c, d, turns[1])
    a, d = _mix(a, d, turns[2])
    c, b = _mix(c, b, turns[3])
    a, b = _mix(a, b, turns[4])
    c, d = _mix(c, d, turns[5])
    a, d = _mix(a, d, turns[6])
    c, b = _mix(c, b, turns[7])
    return a + key[0], b + key[1], c + key[2], d + (key[3] + injection)


@inline
def threefry(counter: tuple, k0: int, k1: int, k2: int, k3: int) -> tuple:
    """Threefry-4x32 with 13 rounds, one more than passes BigCrush (Salmon et al. 2011)."""
    k4 = k0 ^ k1 ^ k2 ^ k3 ^ 0x1BD11BDA
    odd, even = (10, 26, 11, 21, 13, 27, 23, 5), (6, 20, 17, 11, 25, 10, 18, 20)
    words = counter[0] + k0, counter[1] + k1, counter[2] + k2, counter[3] + k3
    words = _four_rounds(words, odd, (k1, k2, k3, k4), 1)
    words = _four_rounds(words, even, (k2, k3, k4, k0), 2)
    a, b, c, d = _four_rounds(words, odd, (k3, k4, k0, k1), 3)
    a, b = _mix(a, b, even[0])
    c, d = _mix(c, d, even[1])
    return a, b, c, d


@inline
def _box_muller(first: Vector, second: Vector) -> tuple[Vector, Vector]:
    # 31 bits of radius reach 6.7 sigma. The spare bit picks the half of the circle.
    radius = sqrt(log(convert(first >> 1, np.float32) * 2.0**-31 + 2.0**-32) * -2.0)
    radius = view(view(radius, np.uint32) ^ (first << 31), np.float32)
    sine, cosine = sin_cos_pi(convert(second, np.float32) * 2.0**-32)
    return radius * sine, radius * cosine


@inline
def room_for_normals(count: int) -> np.ndarray:
    return np.zeros(-(-count // _NORMALS_PER_CALL) * _NORMALS_PER_CALL, np.float32)


@kernel
def fill_normals(seed: int, stream: int, row: int, out: np.ndarray) -> None:
    """Fill `out`, which comes from `room_for_normals`."""
    low, high, zero = full(np.uint32(row)), full(np.uint32(row >> 32)), full(np.uint32(0))
    bits = out.view(np.uint32)
    for start in range(0, out.size, _NORMALS_PER_CALL):
        words = threefry((arange(np.uint32) + start // 4, low, high, zero), seed, seed >> 32, stream, 0)
        store(bits, start, words[0])
        store(bits, start + LANES, words[1])
        store(bits, start + 2 * LANES, words[2])
        store(bits, start + 3 * LANES, words[3])
    for start in range(0, out.size, 2 * LANES):
        first, second = _box_muller(load(bits, start), load(bits, start + LANES))
        store(out, start, first)
        store(out, start + LANES, second)
