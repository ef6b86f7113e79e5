"""Standard normal deviates that are a pure function of (seed, row, channel)."""

import numpy as np

from fastsim.kernels.elementary import log, round_up, sin_cos_pi
from fastsim.kernels.jit import inline, kernel
from fastsim.kernels.lanes import LANES, Vector, arange, convert, full, load, sqrt, store, view

_Words = tuple[Vector, Vector, Vector, Vector]  # of uint32

_WORDS = 4  # that one counter gives
NORMALS_PER_BLOCK = _WORDS * LANES  # deviates are made in whole blocks

# Threefry-4x32 (Salmon et al. 2011): the bits by which rounds 1 to 4 and 5 to 8 rotate, and its key's parity word.
_FIRST_ROTATIONS = (10, 26, 11, 21, 13, 27, 23, 5)
_SECOND_ROTATIONS = (6, 20, 17, 11, 25, 10, 18, 20)
_KEY_PARITY = 0x1BD11BDA


@inline
def _mix(a: Vector, b: Vector, rotation: int) -> tuple[Vector, Vector]:
    a = a + b
    rotated = (b << rotation) | (b >> (32 - rotation))
    return a, rotated ^ a


@inline
def _four_rounds(words: _Words, rotations: tuple[int, ...], key: tuple[int, ...], injection: int) -> _Words:
    """Four rounds of two mixes each, and then the key is added for the `injection`-th time."""
    a, b, c, d = words
    a, b = _mix(a, b, rotations[0])
    c, d = _mix(c, d, rotations[1])
    a, d = _mix(a, d, rotations[2])
    c, b = _mix(c, b, rotations[3])
    a, b = _mix(a, b, rotations[4])
    c, d = _mix(c, d, rotations[5])
    a, d = _mix(a, d, rotations[6])
    c, b = _mix(c, b, rotations[7])
    return a + key[0], b + key[1], c + key[2], d + (key[3] + injection)


@inline
def threefry(counter: _Words, k0: int, k1: int, k2: int, k3: int) -> _Words:
    """Four random words for each lane's counter, under the key that is the low 32 bits of k0 to k3.

    Threefry-4x32 with 13 rounds, one more than passes BigCrush (Salmon et al. 2011).
    """
    k4 = k0 ^ k1 ^ k2 ^ k3 ^ _KEY_PARITY
    words = counter[0] + k0, counter[1] + k1, counter[2] + k2, counter[3] + k3
    words = _four_rounds(words, _FIRST_ROTATIONS, (k1, k2, k3, k4), 1)
    words = _four_rounds(words, _SECOND_ROTATIONS, (k2, k3, k4, k0), 2)
    a, b, c, d = _four_rounds(words, _FIRST_ROTATIONS, (k3, k4, k0, k1), 3)
    a, b = _mix(a, b, _SECOND_ROTATIONS[0])
    c, d = _mix(c, d, _SECOND_ROTATIONS[1])
    return a, b, c, d


@inline
def _box_muller(first: Vector, second: Vector) -> tuple[Vector, Vector]:
    """Two standard normal deviates from two random words."""
    # 31 bits of radius reach 6.7 sigma. Half a step is added to keep the logarithm finite.
    uniform = convert(first >> 1, np.float32) * 2.0**-31 + 2.0**-32
    radius = sqrt(log(uniform) * -2.0)
    # The spare bit becomes the radius's sign, so that the angle need cover only half the circle.
    radius = view(view(radius, np.uint32) ^ (first << 31), np.float32)
    half_turns = convert(second, np.float32) * 2.0**-32  # from -1/2 to 1/2, since `convert` reads a signed word
    sine, cosine = sin_cos_pi(half_turns)
    return radius * sine, radius * cosine


@inline
def normals_buffer(count: int) -> np.ndarray:
    """A float32 buffer for `fill_normals`: `count` entries, rounded up to whole blocks."""
    return np.zeros(round_up(count, NORMALS_PER_BLOCK), np.float32)


@kernel
def fill_normals(seed: int, stream: int, row: int, out: np.ndarray) -> None:
    """Fill `out`, float32 and a multiple of NORMALS_PER_BLOCK long, with standard normal deviates.

    Each use of noise has a `stream` of its own, which makes it independent of the others.
    """
    row_low, row_high, zero = full(np.uint32(row)), full(np.uint32(row >> 32)), full(np.uint32(0))
    bits = out.view(np.uint32)
    for start in range(0, out.size, NORMALS_PER_BLOCK):
        counter = arange(np.uint32) + start // _WORDS, row_low, row_high, zero
        a, b, c, d = threefry(counter, seed, seed >> 32, stream, 0)
        store(bits, start, a)
        store(bits, start + LANES, b)
        store(bits, start + 2 * LANES, c)
        store(bits, start + 3 * LANES, d)
    for start in range(0, out.size, 2 * LANES):
        first, second = _box_muller(load(bits, start), load(bits, start + LANES))
        store(out, start, first)
        store(out, start + LANES, second)
