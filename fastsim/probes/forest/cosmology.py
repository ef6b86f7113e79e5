"""The background universe of the forest."""

import numpy as np
from pydantic import Field, ValidationError, model_validator

from fastsim.recipes.settings import Number, Settings

LIGHT_KMS = 299792.458
# T tau of uniform neutral gas at z = 6 in the default cosmology: 3 h c^3 A_10 n_H / (32 pi k nu^2 H).
_DEPTH_AT_SIX_K = 0.15595


class Cosmology(Settings):
    """Flat, with the defaults of Patil et al., section 2.1 (Planck 2013)."""

    omega_m: Number = Field(0.308, ge=0.1, le=1, description="Matter density.")
    omega_b: Number = Field(0.0482, ge=0.005, le=0.2, description="Baryon density.")
    h: Number = Field(0.678, ge=0.4, le=1, description="H0 / (100 km/s/Mpc).")
    sigma_8: Number = Field(0.829, ge=0.4, le=1.5, description="Linear rms contrast in 8 Mpc/h today.")
    n_s: Number = Field(0.961, ge=0.7, le=1.3, description="Primordial spectral index.")
    helium_fraction: Number = Field(0.24, ge=0, le=0.5, description="Helium's share of the baryons' mass.")

    @model_validator(mode="after")
    def _check(self) -> "Cosmology":
        if self.omega_b >= self.omega_m:
            raise ValueError("omega_b must be below omega_m")
        return self

    def hubble_kms_mpc(self, redshift: float) -> float:
        return 100 * self.h * float(np.sqrt(self.omega_m * (1 + redshift) ** 3 + 1 - self.omega_m))

    def _hydrogen_per_hubble(self, redshift: float) -> float:
        hydrogen = (1 - self.helium_fraction) * self.omega_b * self.h**2 * (1 + redshift) ** 3
        return hydrogen / self.hubble_kms_mpc(redshift)

    def depth_k(self, redshift: float) -> float:
        """Temperature times optical depth of neutral gas at the mean density."""
        return _DEPTH_AT_SIX_K * self._hydrogen_per_hubble(redshift) / Cosmology()._hydrogen_per_hubble(6)


def stated_cosmology(**values: float) -> Cosmology:
    """That of a gas file. Raises ValueError if it is not plausible."""
    try:
        return Cosmology.model_validate({name: float(value) for name, value in values.items()})
    except ValidationError:
        raise ValueError(
            f"its cosmology is not plausible: {', '.join(f'{k} = {v:g}' for k, v in values.items())}"
        ) from None
