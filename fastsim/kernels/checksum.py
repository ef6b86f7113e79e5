"""HDF5's Fletcher-32 checksum, vectorised: the library's own loop costs as much as simulating the rows."""

import numpy as np

from fastsim.kernels.jit import inline, kernel
from fastsim.kernels.lanes import LANES, full, lane, load

_MODULUS = 2**16 - 1  # of both sums
_WORD_BITS, _WORD_MASK = 16, 0xFFFF
_BYTE = 256  # the factor between a word's two bytes
_PAIR_BYTES = 4  # a lane holds a pair of words
_RUN = 128 * LANES  # pairs of words whose sums of sums fit 32 bits


@inline
def _as_stored(little_endian_sum: int) -> int:
    """HDF5 sums big-endian words, which multiplies each sum by 256, and writes 0 mod 65535 as 65535."""
    return (_BYTE * little_endian_sum - 1) % _MODULUS + 1


@kernel
def fletcher32(data: np.ndarray) -> int:
    """The checksum of `data`, uint8 (bytes,), as the little-endian number that HDF5 stores behind them.

    Its first half is the sum of the 16-bit words, and its second the sum of the first's value after each word.
    """
    whole_lanes_bytes = len(data) // (_PAIR_BYTES * LANES) * (_PAIR_BYTES * LANES)
    pairs = data[:whole_lanes_bytes].view(np.uint32)
    first = second = 0
    for start in range(0, len(pairs), _RUN):
        stop = min(start + _RUN, len(pairs))
        sums = high_sums = sums_of_sums = full(np.uint32(0))
        for i in range(start, stop, LANES):
            high = load(pairs, i) >> _WORD_BITS
            high_sums += high
            sums += high + (load(pairs, i) & _WORD_MASK)
            sums_of_sums += sums
        second += 2 * (stop - start) * (first % _MODULUS)
        for place in range(LANES):
            first += lane(sums, place)
            # A word counts once for each word from itself to the run's end. `sums_of_sums` counts whole loads, so
            # the words that come before it in its own load are taken off.
            in_whole_loads = 2 * LANES * lane(sums_of_sums, place)
            second += in_whole_loads - 2 * place * lane(sums, place) - lane(high_sums, place)
        second %= _MODULUS
    for i in range(_PAIR_BYTES * len(pairs), len(data), 2):
        first += data[i] + (_BYTE * data[i + 1] if i + 1 < len(data) else 0)
        second += first % _MODULUS
    if not first:  # every byte is 0
        return 0
    return _as_stored(first) + (_as_stored(second) << _WORD_BITS)
