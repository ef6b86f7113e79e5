"""Compiled loops that build a box. Modes are laid out as rfftn lays them out."""

import numpy as np

from fastsim.kernels.jit import inline, kernel

NO_AXIS = -1
LAST_AXIS = 2  # along which the skewers run, and rfftn keeps half the modes


@inline
def _wavenumber(index: int, cells: int) -> int:
    """The signed number of cycles across the box."""
    return index if 2 * index < cells else index - cells


@kernel
def multiply_modes(
    modes: np.ndarray, by_square: np.ndarray, first_axis: int, second_axis: int, out: np.ndarray
) -> None:
    """Fill `out` with `modes` times by_square[n^2], and times i n along each of the two axes that is not NO_AXIS.

    n is the integer wave vector. `modes` and `out` are complex64 (cells, cells, cells / 2 + 1).
    """
    cells = len(modes)
    for i in range(cells):
        for j in range(cells):
            n_x, n_y = _wavenumber(i, cells), _wavenumber(j, cells)
            # A derivative of the Nyquist mode is not real, so it is dropped. The inner loop brings n_z.
            by_axis = (n_x * (2 * i != cells), n_y * (2 * j != cells), 1)
            factor, z_derivatives = np.complex64(1), 0
            for axis in first_axis, second_axis:
                if axis != NO_AXIS:
                    factor *= np.complex64(1j * by_axis[axis])
                    z_derivatives += axis == LAST_AXIS
            for n_z in range(modes.shape[2]):
                if z_derivatives == 1:
                    z_factor = n_z
                elif z_derivatives:
                    z_factor = n_z * n_z
                else:
                    z_factor = 1
                square = n_x * n_x + n_y * n_y + n_z * n_z
                out[i, j, n_z] = modes[i, j, n_z] * factor * (np.float32(z_factor) * by_square[square])


@kernel
def add_squares(field: np.ndarray, weight: float, out: np.ndarray) -> None:
    """out += weight * field^2, for float32 boxes, without a temporary box."""
    flat_field, flat_out = field.reshape(-1), out.reshape(-1)
    for i in range(len(flat_field)):
        flat_out[i] += np.float32(weight) * flat_field[i] * flat_field[i]


@inline
def _straddle(position: float, cells: int) -> tuple[int, int, float]:
    """The cells below and above a position on a periodic axis, and the share that belongs to the upper."""
    whole = np.floor(position)
    low = int(np.int64(whole))
    while low < 0:  # few particles cross a face, so these loops are cheaper than a remainder
        low += cells
    while low >= cells:
        low -= cells
    high = low + 1 if low + 1 < cells else 0
    return low, high, position - whole


@kernel
def deposit(dx: np.ndarray, dy: np.ndarray, dz: np.ndarray, density: np.ndarray) -> None:
    """Move one particle from each cell by (dx, dy, dz) cells, and add it to `density` as a cloud in cell.

    All four are float32 (cells, cells, cells).
    """
    cells, one = len(density), np.float32(1)
    for i in range(cells):
        for j in range(cells):
            for k in range(cells):
                x_low, x_high, x_share = _straddle(np.float32(i) + dx[i, j, k], cells)
                y_low, y_high, y_share = _straddle(np.float32(j) + dy[i, j, k], cells)
                z_low, z_high, z_share = _straddle(np.float32(k) + dz[i, j, k], cells)
                for x, y, weight in (
                    (x_low, y_low, (one - x_share) * (one - y_share)),
                    (x_low, y_high, (one - x_share) * y_share),
                    (x_high, y_low, x_share * (one - y_share)),
                    (x_high, y_high, x_share * y_share),
                ):
                    density[x, y, z_low] += weight * (one - z_share)
                    density[x, y, z_high] += weight * z_share
