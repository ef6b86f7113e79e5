"""Compiled loops of the global signal. Per-channel inputs are padded to whole lanes."""

import numpy as np

from fastsim.kernels.elementary import LOG2_E, absorbed, exp2, exp2_float64, load_in_row, store_in_row
from fastsim.kernels.jit import inline, kernel
from fastsim.kernels.lanes import LANES, Vector, convert, load, load_fours, minimum, store
from fastsim.kernels.noise import fill_normals, normals_buffer
from fastsim.probes.global_signal.physics import (
    CMB_K,
    CMB_TODAY_K,
    COUPLING_PER_J,
    COUPLING_PER_RATE,
    ELECTRON_FRACTION,
    REDSHIFT,
    SATURATED_K,
    UNHEATED_GAS_K,
)

_NOISE_STREAM = 0
# The columns of `params`, and the rows of the ionosphere's terms. Its parameters are the last.
_J_Z0, _J_DZ, _T_Z0, _T_DZ, _X_Z0, _X_DZ = range(6)
_DEPTH_K, _CENTRE_MHZ, _WIDTH_MHZ, _FLATTENING = range(4)
_ION_TAU, _ION_ELECTRON_K, _ION_PLASMA_MHZ = range(-3, 0)
_ION_DEPTH, _ION_GAIN = range(2)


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
        lyman_alpha = _step(params[row, _J_Z0], params[row, _J_DZ])
        heating = _step(params[row, _T_Z0], params[row, _T_DZ])
        ionisation = _step(params[row, _X_Z0], params[row, _X_DZ])
        for c in range(0, width, LANES):
            z = load(background, REDSHIFT * width + c)
            gas_k = load(background, UNHEATED_GAS_K * width + c) + heating_k / (1.0 + _odds(z, heating))
            store(kinetic_k, c, gas_k)
            # Where the four numbers for this whole kelvin start in `rate_lines`.
            store(line, c, convert(minimum(gas_k, len(rate_lines) - 1), np.uint32) << 2)
        for c in range(0, width, LANES):
            z, gas_k = load(background, REDSHIFT * width + c), load(kinetic_k, c)
            hydrogen, hydrogen_slope, electron, electron_slope = load_fours(rate_lines, line, c, 0)
            electron_rate = (electron + electron_slope * gas_k) * load(background, ELECTRON_FRACTION * width + c)
            rate = hydrogen + hydrogen_slope * gas_k + electron_rate
            collisions = rate * load(background, COUPLING_PER_RATE * width + c)
            # The steps' denominators are multiplied out, which leaves one division.
            dark, neutral = 1.0 + _odds(z, lyman_alpha), _odds(z, ionisation)
            coupling = collisions * dark + load(background, COUPLING_PER_J * width + c) * lyman_alpha_height
            contrast = load(background, SATURATED_K * width + c) * (gas_k - load(background, CMB_K * width + c))
            numerator = (neutral + (1.0 - ionised_height)) * coupling * contrast
            store_in_row(out, row, c, numerator / ((neutral + 1.0) * (coupling + dark) * gas_k))


@kernel
def fill_trough(params: np.ndarray, frequency_mhz: np.ndarray, out: np.ndarray) -> None:
    """The flattened Gaussian of Bowman et al. (2018), from its depth in K, centre, full width and flattening."""
    for row in range(len(out)):
        depth_k, centre_mhz = params[row, _DEPTH_K], params[row, _CENTRE_MHZ]
        width_mhz, tau = params[row, _WIDTH_MHZ], params[row, _FLATTENING]
        rate = 4 / width_mhz**2 * np.log2(-np.log1p(np.expm1(-tau) / 2) / tau)
        scale = depth_k / np.expm1(-tau)
        for c in range(0, len(frequency_mhz), LANES):
            offset = convert(load(frequency_mhz, c) - centre_mhz, np.float32)
            store_in_row(out, row, c, absorbed(exp2(offset * offset * rate) * tau) * scale)


@kernel
def fill_spectrum(
    params: np.ndarray,
    layout: tuple,
    terms: tuple,
    signal: np.ndarray,
    own_foreground: np.ndarray,
    noise_fraction: float,
    seed: int,
    first_row: int,
    out: np.ndarray,
) -> None:
    """The foreground through the beam, plus `signal`, through the ionosphere, plus noise.

    `layout` is the foreground's first column, and whether its terms add up to log2 T or to T. `terms` come from
    `sky_terms`, and where the foreground has none it is `own_foreground`. The noise is 1e-6 of the sky, so all is
    float64 and the sum is rounded once.
    """
    (first, is_log), (shapes, beam, ionosphere) = layout, terms
    count, width = shapes.shape
    normals = normals_buffer(width)
    for row in range(len(out)):
        if noise_fraction:
            fill_normals(seed, _NOISE_STREAM, first_row + row, normals)
        for c in range(0, width, LANES):
            sky = load(shapes, c) * params[row, first] if count else load_in_row(own_foreground, row, c)
            for i in range(1, count):
                sky += load(shapes, i * width + c) * params[row, first + i]
            if is_log:
                sky = exp2_float64(sky)
            if len(beam):
                sky = (sky - CMB_TODAY_K) * load(beam, c) + CMB_TODAY_K
            sky += convert(load_in_row(signal, row, c), np.float64)
            if len(ionosphere):
                tau, electron_k = params[row, _ION_TAU], params[row, _ION_ELECTRON_K]
                sky = sky * (1.0 + load(ionosphere, _ION_GAIN * width + c) * params[row, _ION_PLASMA_MHZ] ** 2)
                transmitted = exp2_float64(load(ionosphere, _ION_DEPTH * width + c) * (-LOG2_E * tau))
                sky = (sky - electron_k) * transmitted + electron_k
            noise = convert(load(normals, c) * noise_fraction, np.float64)
            store_in_row(out, row, c, convert(sky + sky * noise, out.dtype))
