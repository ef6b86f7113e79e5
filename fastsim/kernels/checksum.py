"""HDF5's Fletcher-32 checksum, vectorised: the library's own loop costs as much as simulating the rows."""

import numpy as np

from fastsim.kernels.jit import kernel
from fastsim.kernels.lanes import LANES, full, lane, load

_RUN = 128 * LANES  # pairs of words whose sums of sums fit 32 bits


@kernel
def fletcher32(data: np.ndarray) -> int:
    """The checksum of these bytes, as the little-endian number that HDF5 stores behind them."""
    pairs = data[: len(data) // (4 * LANES) * (4 * LANES)].view(np.uint32)
    first = second = 0
    for start in range(0, len(pairs), _RUN):
        stop = min(start + _RUN, len(pairs))
        sums = highs = running = full(np.uint32(0))
        for i in range(start, stop, LANES):
            high = load(pairs, i) >> 16
            highs += high
            sums += high + (load(pairs, i) & 0xFFFF)
            running += sums
        second += 2 * (stop - start) * (first % 65535)
        for place in range(LANES):
            first += lane(sums, place)
            second += 2 * LANES * lane(running, place) - 2 * place * lane(sums, place) - lane(highs, place)
        second %= 65535
    for i in range(4 * len(pairs), len(data), 2):
        first += data[i] + (256 * data[i + 1] if i + 1 < len(data) else 0)
        second += first % 65535
    # HDF5 sums big-endian words, which multiplies each sum by 256, and writes 0 mod 65535 as 65535.
    return ((256 * first - 1) % 65535 + 1) + 65536 * ((256 * second - 1) % 65535 + 1) if first else 0
