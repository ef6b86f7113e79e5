"""Radiometer noise on a background source's normalised flux."""

import numpy as np

from fastsim.errors import InputError

Sensitivity = tuple[tuple[float, float], ...]  # (MHz, A_eff / T_sys in m^2/K) of the whole array

_BOLTZMANN_MJY_M2_PER_K = 1.380649e6

# Braun et al. (2019), figure 8, as read off by Soltinsky et al. (2025).
# fmt: off
TELESCOPES: dict[str, Sensitivity] = {
    "uGMRT": (
        (120.69, 32.87), (130.2, 40.19), (145.26, 52.21), (159.36, 66.45), (179.29, 81.28), (198.35, 97.42),
        (221.29, 119.15), (233.11, 147.08), (244.66, 164.52), (273.89, 187.49),
    ),
    "SKA1-low": (
        (120.0, 472.9), (130.0, 493.9), (140.0, 538.4), (150.0, 572.8), (160.0, 593.3), (170.0, 599.7),
        (180.0, 609.1), (190.0, 612.0), (200.0, 626.4), (210.0, 632.4), (220.0, 646.5), (230.0, 627.5),
        (240.0, 631.7), (250.0, 656.4),
    ),
    "SKA2": (
        (120.22, 4397.1), (128.58, 4578.94), (145.87, 5273.34), (164.1, 5604.36), (179.99, 5721.03),
        (194.14, 5839.55), (220.23, 6083.13), (233.57, 5964.32), (247.73, 6210.67), (254.72, 6388.6),
    ),
    "LOFAR": (
        (120.78, 74.84), (139.33, 76.42), (160.72, 73.47), (188.54, 69.24), (213.85, 63.95),
        (236.53, 59.05),
    ),
}
# fmt: on


def flux_noise_mjy(
    sensitivity: Sensitivity, frequency_mhz: np.ndarray, channel_khz: float, hours: float, polarisations: int
) -> np.ndarray:
    """The rms noise per channel. With two polarisations this is eq. 3 of Patil et al."""
    known_mhz, m2_per_k = np.array(sensitivity).T
    if frequency_mhz[0] < known_mhz[0] or frequency_mhz[-1] > known_mhz[-1]:
        raise InputError(
            f"telescope: its sensitivity is known from {known_mhz[0]:g} to {known_mhz[-1]:g} MHz, but the band is "
            f"{frequency_mhz[0]:.1f} to {frequency_mhz[-1]:.1f} MHz; use fewer channels or a wider table"
        )
    samples = polarisations * channel_khz * 1e3 * hours * 3600
    return 2 * _BOLTZMANN_MJY_M2_PER_K / np.interp(frequency_mhz, known_mhz, m2_per_k) / np.sqrt(samples)
