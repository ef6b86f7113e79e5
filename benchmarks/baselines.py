"""Plain versions of the physics, written from the equations: the tests' oracles and the speed baselines."""

import numba
import numpy as np

from fastsim.probes.global_signal import physics

LIGHT_KMS = 299792.458
_HYDROGEN = np.array(list(physics.HYDROGEN_RATES.items())).T * [[1], [1e-12]]
_ELECTRON = np.array(list(physics.ELECTRON_RATES.items())).T * [[1], [1e-9]]


def numpy_signal(params, frequency_mhz, dtype=np.float32, heights=(11.69, 1000.0, 1.0), block=32):
    """The tanh model for `params` (rows, 6), in blocks that stay in the CPU's cache."""
    z, gas_k, cmb_k, electrons, collisions, lyman_alpha, saturated_k = physics.background(frequency_mhz).astype(dtype)
    out = np.empty((len(params), len(z)), dtype)
    for start in range(0, len(params), block):
        p = params[start : start + block].astype(dtype).T[:, :, None]
        flux, heat_k, ionised = (
            (1 + np.tanh((p[2 * i] - z) / p[2 * i + 1])) * (height / 2) for i, height in enumerate(heights)
        )
        kinetic_k = gas_k + heat_k
        rate = np.interp(kinetic_k, *_HYDROGEN).astype(dtype) + electrons * np.interp(kinetic_k, *_ELECTRON).astype(
            dtype
        )
        x = collisions * rate + lyman_alpha * flux
        out[start : start + block] = saturated_k * (1 - ionised) * x / (1 + x) * (1 - cmb_k / kinetic_k)
    return out


def numpy_foreground(coefficients, frequency_mhz):
    powers = np.log10(frequency_mhz / 80) ** np.arange(coefficients.shape[1])[:, None]
    return np.exp(np.log(10) * coefficients @ powers)


def numpy_spectrum(params, frequency_mhz, hours=1000.0, block=32):
    rng = np.random.default_rng(0)
    fraction = np.float32((np.diff(frequency_mhz)[0] * 1e6 * hours * 3600) ** -0.5)
    out = numpy_signal(params, frequency_mhz)
    for start in range(0, len(params), block):
        rows = slice(start, start + block)
        sky = numpy_foreground(params[rows, 6:], frequency_mhz) + out[rows]
        out[rows] = sky + sky * (fraction * rng.standard_normal(sky.shape, np.float32))
    return out


@numba.njit
def _optical_depth(weight, u_kms, b_kms, first_kms, pixel_kms, pixels, reach):
    tau = np.zeros(pixels)
    for j in range(len(weight)):
        if weight[j] > 0:
            low = max(int(np.ceil((u_kms[j] - reach * b_kms[j] - first_kms) / pixel_kms)), 0)
            high = min(int(np.floor((u_kms[j] + reach * b_kms[j] - first_kms) / pixel_kms)), pixels - 1)
            height = weight[j] * pixel_kms / (np.sqrt(np.pi) * b_kms[j])
            for i in range(low, high + 1):
                tau[i] += height * np.exp(-(((first_kms + i * pixel_kms - u_kms[j]) / b_kms[j]) ** 2))
    return tau


def direct_sum(density, neutral, temperature_k, velocity_kms, cell_kms, frequency_mhz, pixel_kms=0.25, reach=3.0):
    """1 - F of one sightline at z = 6: every pixel's Gaussian is added to the pixels within `reach` b."""
    cells_kms = np.arange(len(density)) * cell_kms
    v = np.arange(pixel_kms / 2, cells_kms[-1], pixel_kms)
    delta, x, t, peculiar = (np.interp(v, cells_kms, f) for f in (density, neutral, temperature_k, velocity_kms))
    step = (frequency_mhz[-1] - frequency_mhz[0]) / (len(frequency_mhz) - 1)
    edges_mhz = frequency_mhz[0] + step * (np.arange(len(frequency_mhz) + 1) - 0.5)
    edges_kms = LIGHT_KMS * (1 - 1420.405752 / 7 / edges_mhz)
    pixels = int((edges_kms[-1] - edges_kms[0]) / pixel_kms) + 1
    first_kms = edges_kms[0] + pixel_kms / 2
    tau = _optical_depth(
        0.15595 * delta * x / t, v + peculiar, 0.12844 * np.sqrt(t), first_kms, pixel_kms, pixels, reach
    )
    running = np.r_[0, np.cumsum(-np.expm1(-tau))] * pixel_kms
    return np.diff(np.interp(edges_kms, edges_kms[0] + pixel_kms * np.arange(pixels + 1), running)) / np.diff(edges_kms)


def numpy_band_power(absorption, channel_mhz=0.008):
    """Mean k P(k) in those of the 13 bins that hold a mode."""
    n = absorption.shape[-1]
    k = 2 * np.pi * np.fft.rfftfreq(n, channel_mhz)
    kp = k * n * channel_mhz * np.abs(np.fft.rfft(absorption.astype(float)) / n) ** 2
    bins = [(k >= 10 ** (c - 0.125)) & (k < 10 ** (c + 0.125)) for c in np.linspace(-0.5, 2.5, 13)]
    return np.stack([kp[..., inside].mean(axis=-1) for inside in bins if inside.any()], axis=-1)
