"""Points in the unit cube, any stretch of which is computed without the ones before it."""

from functools import lru_cache

import numpy as np

from fastsim.errors import InputError

MOST_POINTS = 2**32

# Sobol's primitive polynomials and first direction numbers from dimension 2 on (Joe & Kuo 2008).
# fmt: off
_SOBOL = (
    (3, 1), (7, 1, 3), (11, 1, 3, 1), (13, 1, 1, 1), (19, 1, 1, 3, 3), (25, 1, 3, 5, 13),
    (37, 1, 1, 5, 5, 17), (41, 1, 1, 5, 5, 5), (47, 1, 1, 7, 11, 19), (55, 1, 1, 5, 1, 1),
    (59, 1, 1, 1, 3, 11), (61, 1, 3, 5, 5, 31), (67, 1, 3, 3, 9, 7, 49), (91, 1, 1, 1, 15, 21, 21),
    (97, 1, 3, 1, 13, 27, 49), (103, 1, 1, 1, 15, 7, 5), (109, 1, 3, 1, 15, 13, 25),
    (115, 1, 1, 5, 5, 19, 61), (131, 1, 3, 7, 11, 23, 15, 103), (137, 1, 3, 7, 13, 13, 15, 69),
    (143, 1, 1, 3, 13, 7, 35, 63), (145, 1, 3, 5, 9, 1, 25, 53), (157, 1, 3, 1, 13, 9, 35, 107),
)
# fmt: on
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67, 71, 73, 79, 83)
_MOST_DIMENSIONS = 1 + min(len(_SOBOL), len(_PRIMES))


def random_words(seed: int, purpose: str, first: int, count: int, each: int) -> np.ndarray:
    """`each` uint64 words for each of items first, first + 1, ... of the stream named `purpose` (8 bytes)."""
    blocks = -(-each // 4)
    key = np.array([seed, int.from_bytes(purpose.encode())], np.uint64)
    words = np.random.Philox(key=key, counter=first * blocks).random_raw(count * blocks * 4)
    return np.reshape(words, (count, 4 * blocks))[:, :each]


def uniforms(seed: int, purpose: str, first: int, count: int, each: int) -> np.ndarray:
    """As `random_words`, but floats in [0, 1)."""
    return (random_words(seed, purpose, first, count, each) >> np.uint64(11)) * 2.0**-53


def sobol_directions(dimensions: int) -> np.ndarray:
    """Direction numbers as 32-bit fractions, (32, dimensions)."""
    columns = [[1] * 32]
    for polynomial, *start in _SOBOL[: dimensions - 1]:
        m, degree = list(start), len(start)
        while len(m) < 32:
            new = m[-degree]
            for back in range(1, degree + 1):
                new ^= (polynomial >> (degree - back) & 1) * (m[-back] << back)
            m.append(new)
        columns.append(m)
    return np.array(columns, np.uint64).T << np.arange(31, -1, -1, dtype=np.uint64)[:, None]


@lru_cache(maxsize=8)
def _scrambled(seed: int, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Matousek's (1998) scrambling: the directions times a random lower-triangular bit matrix, and a digital shift."""
    words = random_words(seed, "sobol", 0, 33, dimensions) >> np.uint64(32)
    plain, directions = sobol_directions(dimensions), np.zeros((32, dimensions), np.uint64)
    for bit in range(32):
        directions ^= (plain >> bit & 1) * (words[bit] % (1 << bit) | 1 << bit)
    return directions.T.astype(np.uint32), words[32].astype(np.uint32)


def _sobol(seed: int, first: int, count: int, total: int, dimensions: int) -> np.ndarray:
    directions, shift = _scrambled(seed, dimensions)
    gray = [bit for bit in range(32) if (first ^ first >> 1) >> bit & 1]
    # A row for each dimension keeps NumPy's loops long. Each point differs from the last by one direction.
    index = np.arange(first, first + count)
    steps = directions.take(np.bitwise_count(index ^ index - 1) - 1, axis=1, mode="clip")
    steps[:, 0] = shift ^ np.bitwise_xor.reduce(directions[:, gray], axis=1)
    points = np.bitwise_xor.accumulate(steps, axis=1, out=steps) + 0.5
    points *= 2.0**-32
    return points.T


def _hammersley(seed: int, first: int, count: int, total: int, dimensions: int) -> np.ndarray:
    points = np.zeros((count, dimensions))
    for axis, base in enumerate(_PRIMES[: dimensions - 1], 1):
        rest, place = np.arange(first + 1, first + count + 1), 1.0
        while rest[-1]:
            rest, digit = np.divmod(rest, base)
            place /= base
            points[:, axis] += digit * place
    # Seed 0 is the textbook set. Others are shifted, so that a test set never repeats a training set.
    shift = uniforms(seed, "shift", 0, 1, dimensions)[0] if seed else np.r_[0.5, np.zeros(dimensions - 1)]
    points[:, 0] = (np.arange(first, first + count) + shift[0]) / total
    points[:, 1:] = (points[:, 1:] + shift[1:]) % 1
    return points


def _permute(index: np.ndarray, total: int, keys: np.ndarray) -> np.ndarray:
    """A keyed permutation of range(total): a Feistel network, repeated until it lands inside."""
    half = max(1, -(-(total - 1).bit_length() // 2))
    result, outside = index.astype(np.uint64), np.arange(len(index))
    while outside.size:
        left, right = np.divmod(result[outside], np.uint64(1 << half))
        for key in keys:
            mixed = (right + key) * np.uint64(0x9E3779B97F4A7C15)
            left, right = right, left ^ ((mixed ^ mixed >> 32) * np.uint64(0xD6E8FEB86659FD93)) >> (64 - half)
        result[outside] = left << half | right
        outside = outside[result[outside] >= total]
    return result


def _latin(seed: int, first: int, count: int, total: int, dimensions: int) -> np.ndarray:
    index = np.arange(first, first + count)
    strata = [_permute(index, total, keys) for keys in random_words(seed, "latin", 0, dimensions, 6)]
    return (np.stack(strata, axis=1) + _uniform(seed, first, count, total, dimensions)) / total


def _uniform(seed: int, first: int, count: int, total: int, dimensions: int) -> np.ndarray:
    return uniforms(seed, "uniform", first, count, dimensions)


_DESIGNS = {"sobol": _sobol, "hammersley": _hammersley, "latin": _latin, "uniform": _uniform}
OPEN_ENDED = ("sobol", "uniform")  # their points do not depend on the total


def design_points(design: str, seed: int, first: int, count: int, total: int, dimensions: int) -> np.ndarray:
    """Points first, first + 1, ... of a design of `total` points, (count, dimensions)."""
    if design in ("sobol", "hammersley") and dimensions > _MOST_DIMENSIONS:
        raise InputError(
            f"the {design} design takes up to {_MOST_DIMENSIONS} parameters; set design = latin or uniform"
        )
    return _DESIGNS[design](seed, first, count, total, dimensions)


def _held_out_places(seed: int, run: np.ndarray, every: int) -> np.ndarray:
    first = int(run.min())
    return (random_words(seed, "held out", first, int(run.max()) - first + 1, 1)[:, 0] % every).astype(int)[run - first]


def held_out(seed: int, index: np.ndarray, every: int) -> np.ndarray:
    """Marks one item at random in each run of `every`.

    Runs cover a sorted coordinate evenly; chance keeps the choice out of step with a sequence's digits.
    """
    run, place = np.divmod(index, every)
    return place == _held_out_places(seed, run, every)


def turns_on_each_side(seed: int, index: np.ndarray, every: int) -> tuple[np.ndarray, np.ndarray]:
    """`held_out`, and for each item how many come before it on its own side."""
    run, place = np.divmod(index, every)
    chosen = _held_out_places(seed, run, every)
    return place == chosen, np.where(place == chosen, run, run * (every - 1) + place - (place > chosen))


def distinct_numbers(lines: np.ndarray) -> np.ndarray:
    """A number for each of (lines, values), the same for equal ones, counting up as they first appear."""
    _, firsts, kinds = np.unique(lines, axis=0, return_index=True, return_inverse=True)
    return firsts.argsort().argsort()[kinds.ravel()]
