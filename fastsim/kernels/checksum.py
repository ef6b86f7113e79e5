"""HDF5's Fletcher-32 filter, vectorised: the library's own loop costs as much as simulating the rows."""

import numpy as np

from fastsim.kernels.jit import kernel

_RUN = 256  # words whose weighted sum fits 32 bits


@kernel
def checksummed(data: np.ndarray, chunk: np.ndarray) -> None:
    """Fill `chunk` with the bytes of `data`, then zeros, then the four bytes of their checksum."""
    size = len(chunk) - 4
    for i in range(len(data)):
        chunk[i] = data[i]
    chunk[len(data) :] = 0
    words = chunk[: size + size % 2].view(np.uint16)
    first = second = nonzero = 0
    for start in range(0, len(words), _RUN):
        run = words[start : start + _RUN]
        plain, weighted = np.uint32(0), np.uint32(0)
        for i in range(len(run)):
            plain = np.uint32(plain + run[i])
            weighted = np.uint32(weighted + np.uint32(i) * run[i])
        first += int(plain)
        second += len(run) * (first % 65535) + (65535 - int(weighted) % 65535)
        nonzero |= int(plain)
    if nonzero:
        # HDF5 sums big-endian words, which swaps the bytes of each sum, and writes 0 mod 65535 as 65535.
        for place, value in ((size, first), (size + 2, second)):
            chunk[place], chunk[place + 1] = divmod((value - 1) % 65535 + 1, 256)
