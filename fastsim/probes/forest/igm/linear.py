"""Linear theory. Lengths are comoving Mpc."""

import numpy as np

from fastsim.probes.forest.cosmology import Cosmology

COLLAPSE_CONTRAST = 1.686
_CRITICAL_DENSITY = 2.775e11  # solar masses per Mpc^3, over h^2
_LN_K = np.linspace(np.log(1e-4), np.log(1e3), 4000)


def _unscaled_power(cosmology: Cosmology, k: np.ndarray) -> np.ndarray:
    """Eisenstein & Hu (1998), eqs 26 to 31: baryons suppress power, without their oscillations."""
    matter, baryon_share = cosmology.omega_m * cosmology.h**2, cosmology.omega_b / cosmology.omega_m
    horizon = 44.5 * np.log(9.83 / matter) / np.sqrt(1 + 10 * (baryon_share * matter) ** 0.75)
    alpha = 1 - 0.328 * np.log(431 * matter) * baryon_share + 0.38 * np.log(22.3 * matter) * baryon_share**2
    q = k * (2.7255 / 2.7) ** 2 / (matter * (alpha + (1 - alpha) / (1 + (0.43 * k * horizon) ** 4)))
    logarithm = np.log(2 * np.e + 1.8 * q)
    return k**cosmology.n_s * (logarithm / (logarithm + (14.2 + 731 / (1 + 62.5 * q)) * q**2)) ** 2


def _unscaled_variance(cosmology: Cosmology, radius_mpc: float) -> float:
    k = np.exp(_LN_K)
    x = k * radius_mpc
    top_hat = 3 * (np.sin(x) - x * np.cos(x)) / x**3
    return float(np.trapezoid(k**3 * _unscaled_power(cosmology, k) * top_hat**2, _LN_K)) / (2 * np.pi**2)


def matter_share(cosmology: Cosmology, redshift: float) -> float:
    """Omega_m at that redshift."""
    return cosmology.omega_m * (1 + redshift) ** 3 * (100 * cosmology.h / cosmology.hubble_kms_mpc(redshift)) ** 2


def growth(cosmology: Cosmology, redshift: float) -> float:
    """D(z) / D(0), from Heath's (1977) integral."""

    def unscaled(a: float) -> float:
        x = np.linspace(0, a, 2001)
        integral = np.trapezoid((x / (cosmology.omega_m + (1 - cosmology.omega_m) * x**3)) ** 1.5, x)
        return float(integral) * cosmology.hubble_kms_mpc(1 / a - 1)

    return unscaled(1 / (1 + redshift)) / unscaled(1)


def _amplitude(cosmology: Cosmology, redshift: float) -> float:
    return (cosmology.sigma_8 * growth(cosmology, redshift)) ** 2 / _unscaled_variance(cosmology, 8 / cosmology.h)


def power_mpc3(cosmology: Cosmology, redshift: float, k: np.ndarray) -> np.ndarray:
    return _amplitude(cosmology, redshift) * _unscaled_power(cosmology, k)


def variance(cosmology: Cosmology, redshift: float, radius_mpc: float) -> float:
    """Of the linear contrast in spheres."""
    return _amplitude(cosmology, redshift) * _unscaled_variance(cosmology, radius_mpc)


def halo_radius_mpc(cosmology: Cosmology, redshift: float, virial_k: float) -> float:
    """Radius of the mean-density sphere behind an ionised halo of this temperature (Barkana & Loeb 2001, eq. 26)."""
    share = matter_share(cosmology, redshift)
    overdensity = 18 * np.pi**2 + 82 * (share - 1) - 39 * (share - 1) ** 2
    mass = 1e8 / cosmology.h * (virial_k / 1.98e4 * 10 / (1 + redshift)) ** 1.5
    mass /= np.sqrt(cosmology.omega_m / share * overdensity / (18 * np.pi**2))
    return float(3 * mass / (4 * np.pi * _CRITICAL_DENSITY * cosmology.omega_m * cosmology.h**2)) ** (1 / 3)
