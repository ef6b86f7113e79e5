"""Compiled loops of the global signal. Per-channel inputs are padded to whole lanes."""

import numpy as np

from fastsim.kernels.elementary import LOG2_E, exp2, exp2_float64, load_in_row, store_in_row
from fastsim.kernels.jit import inline, kernel
from fastsim.kernels.lanes import LANES, Vector, convert, load, load_fours, minimum, polynomial, store
from fastsim.kernels.noise import fill_normals, room_for_normals

_LOG2_10 = float(np.log2(10))
_NOISE_STREAM = 0


@inline
def _step(z0: float, dz: float) -> tuple[float, float]:
    return z0, 2 * LOG2_E / dz


@inline
def _odds(z: Vector, step: tuple[float, float]) -> Vector:
    """e, where the tanh step is 1 / (1 + e)."""
    return exp2((z - step[0]) * step[1])


@kernel
def fill_signal(
    params: np.ndarray, heights: tuple, background: np.ndarray, rate_lines: np.ndarray, out: np.ndarray
) -> None:
    """The tanh model in K. The first six columns of `params` are its parameters."""
    lyman_alpha_height, heating_k, ionised_height = heights
    width = background.shape[1]
    kinetic_k, line = np.empty(width, np.float32), np.empty(width, np.uint32)
    for row in range(len(out)):
        lyman_alpha = _step(params[row, 0], params[row, 1])
        heating = _step(params[row, 2], params[row, 3])
        ionisation = _step(params[row, 4], params[row, 5])
        for c in range(0, width, LANES):
            gas_k = load(background, width + c) + heating_k / (1.0 + _odds(load(background, c), heating))
            store(kinetic_k, c, gas_k)
            store(line, c, convert(minimum(gas_k, len(rate_lines) - 1), np.uint32) << 2)
        for c in range(0, width, LANES):
            z, gas_k = load(background, c), load(kinetic_k, c)
            hydrogen, hydrogen_slope, electron, electron_slope = load_fours(rate_lines, line, c, 0)
            electron_rate = (electron + electron_slope * gas_k) * load(background, 3 * width + c)
            collisions = (hydrogen + hydrogen_slope * gas_k + electron_rate) * load(background, 4 * width + c)
            # The steps' denominators are multiplied out, which leaves one division.
            dark, neutral = 1.0 + _odds(z, lyman_alpha), _odds(z, ionisation)
            coupling = collisions * dark + load(background, 5 * width + c) * lyman_alpha_height
            contrast = load(background, 6 * width + c) * (gas_k - load(background, 2 * width + c))
            numerator = (neutral + (1.0 - ionised_height)) * coupling * contrast
            store_in_row(out, row, c, numerator / ((neutral + 1.0) * (coupling + dark) * gas_k))


@kernel
def fill_spectrum(
    params: np.ndarray,
    log_frequency: np.ndarray,
    signal: np.ndarray,
    noise_fraction: float,
    seed: int,
    first_row: int,
    out: np.ndarray,
) -> None:
    """Foreground (columns 6 to 9 of `params`), plus `signal`, plus noise.

    The noise is 1e-6 of the sky, so the foreground is float64 and the sum is rounded once.
    """
    width = len(log_frequency)
    normals = room_for_normals(width)
    for row in range(len(out)):
        if noise_fraction:
            fill_normals(seed, _NOISE_STREAM, first_row + row, normals)
        a = params[row]
        coefficients = a[6] * _LOG2_10, a[7] * _LOG2_10, a[8] * _LOG2_10, a[9] * _LOG2_10
        for c in range(0, width, LANES):
            foreground = exp2_float64(polynomial(load(log_frequency, c), coefficients))
            sky = foreground + convert(load_in_row(signal, row, c), np.float64)
            noise = convert(load(normals, c) * noise_fraction, np.float64)
            store_in_row(out, row, c, convert(sky + sky * noise, out.dtype))
