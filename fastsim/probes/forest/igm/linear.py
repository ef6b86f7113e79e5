"""Linear theory. Lengths are comoving Mpc."""

import numpy as np

from fastsim.probes.forest.cosmology import Cosmology

COLLAPSE_CONTRAST = 1.686  # the linear contrast at which a sphere collapses: 3 (12 pi)^(2/3) / 20
_CRITICAL_DENSITY = 2.775e11  # 3 H0^2 / (8 pi G) in solar masses per Mpc^3, over h^2
_CMB_K = 2.7255
_SIGMA_8_RADIUS = 8  # Mpc/h

# Grids of the integrals, chosen to reach well past the scales of any halo or box. Finer ones only cost time.
_LN_K = np.linspace(np.log(1e-4), np.log(1e3), 4000)  # k per Mpc
_GROWTH_POINTS = 2001


def _unnormalised_power(cosmology: Cosmology, k: np.ndarray) -> np.ndarray:
    """Eisenstein & Hu (1998), eqs 26 to 31, whose fit these numbers are: baryons suppress power, without wiggles."""
    matter, baryon_share = cosmology.omega_m * cosmology.h**2, cosmology.omega_b / cosmology.omega_m
    sound_horizon_mpc = 44.5 * np.log(9.83 / matter) / np.sqrt(1 + 10 * (baryon_share * matter) ** 0.75)
    alpha = 1 - 0.328 * np.log(431 * matter) * baryon_share + 0.38 * np.log(22.3 * matter) * baryon_share**2
    effective_matter = matter * (alpha + (1 - alpha) / (1 + (0.43 * k * sound_horizon_mpc) ** 4))
    q = k * (_CMB_K / 2.7) ** 2 / effective_matter
    logarithm = np.log(2 * np.e + 1.8 * q)
    transfer = logarithm / (logarithm + (14.2 + 731 / (1 + 62.5 * q)) * q**2)
    return k**cosmology.n_s * transfer**2


def _unnormalised_variance(cosmology: Cosmology, radius_mpc: float) -> float:
    k = np.exp(_LN_K)
    x = k * radius_mpc
    top_hat = 3 * (np.sin(x) - x * np.cos(x)) / x**3
    return float(np.trapezoid(k**3 * _unnormalised_power(cosmology, k) * top_hat**2, _LN_K)) / (2 * np.pi**2)


def matter_share(cosmology: Cosmology, redshift: float) -> float:
    """Omega_m at that redshift."""
    hubble_today_kms_mpc = 100 * cosmology.h
    return cosmology.omega_m * (1 + redshift) ** 3 * (hubble_today_kms_mpc / cosmology.hubble_kms_mpc(redshift)) ** 2


def growth(cosmology: Cosmology, redshift: float) -> float:
    """D(z) / D(0), from Heath's (1977) integral: D is H times the integral of (a H)^-3 over the scale factor a."""

    def unnormalised(scale_factor: float) -> float:
        a = np.linspace(0, scale_factor, _GROWTH_POINTS)
        integral = np.trapezoid((a / (cosmology.omega_m + (1 - cosmology.omega_m) * a**3)) ** 1.5, a)
        return float(integral) * cosmology.hubble_kms_mpc(1 / scale_factor - 1)

    return unnormalised(1 / (1 + redshift)) / unnormalised(1)


def _normalisation(cosmology: Cosmology, redshift: float) -> float:
    wanted_variance = (cosmology.sigma_8 * growth(cosmology, redshift)) ** 2
    return wanted_variance / _unnormalised_variance(cosmology, _SIGMA_8_RADIUS / cosmology.h)


def power_mpc3(cosmology: Cosmology, redshift: float, k: np.ndarray) -> np.ndarray:
    """The linear matter power spectrum, in Mpc^3, at each `k` per Mpc."""
    return _normalisation(cosmology, redshift) * _unnormalised_power(cosmology, k)


def variance(cosmology: Cosmology, redshift: float, radius_mpc: float) -> float:
    """Of the linear contrast in spheres."""
    return _normalisation(cosmology, redshift) * _unnormalised_variance(cosmology, radius_mpc)


def halo_radius_mpc(cosmology: Cosmology, redshift: float, virial_k: float) -> float:
    """Radius of the mean-density sphere behind an ionised halo of this temperature (Barkana & Loeb 2001, eq. 26).

    That relation gives 1.98e4 K to a halo of 1e8 / h solar masses at 1 + z = 10.
    """
    share = matter_share(cosmology, redshift)
    matter_only_overdensity = 18 * np.pi**2
    overdensity = matter_only_overdensity + 82 * (share - 1) - 39 * (share - 1) ** 2  # of a virialised halo
    solar_masses = 1e8 / cosmology.h * (virial_k / 1.98e4 * 10 / (1 + redshift)) ** 1.5
    solar_masses /= np.sqrt(cosmology.omega_m / share * overdensity / matter_only_overdensity)
    radius_cubed = 3 * solar_masses / (4 * np.pi * _CRITICAL_DENSITY * cosmology.omega_m * cosmology.h**2)
    return float(radius_cubed) ** (1 / 3)
