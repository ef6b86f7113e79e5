"""Compiled loops that build a box. Modes are laid out as rfftn lays them out."""

import numpy as np

from fastsim.kernels.jit import inline, kernel


@inline
def _wavenumber(index: int, cells: int) -> int:
    return index if 2 * index < cells else index - cells


@kernel
def scale_modes(modes: np.ndarray, by_square: np.ndarray, first_axis: int, second_axis: int, out: np.ndarray) -> None:
    """Multiply by by_square[n^2], where n is the integer wave vector, and by i n along each axis that is not -1."""
    cells = len(modes)
    for i in range(cells):
        for j in range(cells):
            a, b = _wavenumber(i, cells), _wavenumber(j, cells)
            # A derivative of the Nyquist mode is not real.
            across = (a * (2 * i != cells), b * (2 * j != cells), 1)
            factor, order = np.complex64(1), 0
            for axis in first_axis, second_axis:
                if axis >= 0:
                    factor *= np.complex64(1j * across[axis])
                    order += axis == 2
            for c in range(modes.shape[2]):
                along = np.float32(c if order == 1 else c * c if order else 1)
                out[i, j, c] = modes[i, j, c] * factor * (along * by_square[a * a + b * b + c * c])


@kernel
def add_squares(field: np.ndarray, weight: float, out: np.ndarray) -> None:
    flat, total = field.reshape(-1), out.reshape(-1)
    for i in range(len(flat)):
        total[i] += np.float32(weight) * flat[i] * flat[i]


@inline
def _straddle(position: float, cells: int) -> tuple[int, int, float]:
    whole = np.floor(position)
    low = np.int64(whole)
    while low < 0:
        low += cells
    while low >= cells:
        low -= cells
    return int(low), int(low) + 1 if low + 1 < cells else 0, position - whole


@kernel
def deposit(dx: np.ndarray, dy: np.ndarray, dz: np.ndarray, density: np.ndarray) -> None:
    """Move one particle from each cell by (dx, dy, dz) cells, and add it to `density` as a cloud in cell."""
    cells, one = len(density), np.float32(1)
    for i in range(cells):
        for j in range(cells):
            for k in range(cells):
                x0, x1, x = _straddle(np.float32(i) + dx[i, j, k], cells)
                y0, y1, y = _straddle(np.float32(j) + dy[i, j, k], cells)
                z0, z1, z = _straddle(np.float32(k) + dz[i, j, k], cells)
                for a, b, weight in (
                    (x0, y0, (one - x) * (one - y)),
                    (x0, y1, (one - x) * y),
                    (x1, y0, x * (one - y)),
                    (x1, y1, x * y),
                ):
                    density[a, b, z0] += weight * (one - z)
                    density[a, b, z1] += weight * z
