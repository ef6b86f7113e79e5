"""Settings of the global signal."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field, model_validator

from fastsim.probes.global_signal.physics import BAND_LIMITS_MHZ
from fastsim.settings import AnyCase, Count, Number, Parameter, Range, Recipe

if TYPE_CHECKING:
    from fastsim.probes.base import Probe

_CENTRE, _WIDTH = (-100, 1000), (1e-3, 1000)
# Priors: Tripathi et al., table 2.
TANH_PARAMETERS = {
    "J_z0": Parameter(prior=(9.27, 27.81), limits=_CENTRE),
    "J_dz": Parameter(prior=(1.65, 4.96), limits=_WIDTH),
    "T_z0": Parameter(prior=(4.89, 14.65), limits=_CENTRE),
    "T_dz": Parameter(prior=(1.41, 4.23), limits=_WIDTH),
    "X_z0": Parameter(prior=(4.34, 13.02), limits=_CENTRE),
    "X_dz": Parameter(prior=(1.42, 4.25), limits=_WIDTH),
}
FOREGROUND_PARAMETERS = {
    "a0": Parameter(prior=(2.97, 3.64), limits=(0, 10), units="log10 K"),
    "a1": Parameter(prior=(-2.45, -2.37), limits=(-10, 10)),
    "a2": Parameter(prior=(-0.082, -0.079), limits=(-10, 10)),
    "a3": Parameter(prior=(0.027, 0.030), limits=(-10, 10)),
}


class GlobalRecipe(Recipe):
    default_rows: ClassVar[int] = 100_000

    band_mhz: Range = Field((20, 220), description="Centres of the first and last channel, within 14.1 to 236.7.")
    channels: Count = Field(1024, ge=2, le=65536, description="Evenly spaced channels.")
    foreground: Annotated[Literal["log-polynomial", "none"], AnyCase] = Field(
        "log-polynomial", description="log-polynomial (log10 T in powers of log10(nu / 80 MHz)) or none."
    )
    noise: bool = Field(True, description="Radiometer noise, with the sky as the system temperature.")
    hours: Number = Field(1000, gt=0, le=1e7, description="Integration time.")
    # Step heights: Harker et al. (2016), as used by Tripathi et al., section 4.1.
    lyman_alpha_height: Number = Field(11.69, ge=0, le=1e6, description="Final J, in 1e-21 erg/s/cm^2/Hz/sr.")
    heating_height_k: Number = Field(1000, ge=0, le=1e6, description="Final heating of the gas.")
    ionised_height: Number = Field(1, ge=0, le=1, description="Final ionised fraction.")

    @model_validator(mode="after")
    def _check(self) -> "GlobalRecipe":
        least, most = BAND_LIMITS_MHZ
        if not least <= self.band_mhz[0] < self.band_mhz[1] <= most:
            raise ValueError(f"band_mhz must be [low, high] within the model's range, {least:.1f} to {most:.1f} MHz")
        if self.noise and self.foreground == "none":
            raise ValueError("noise follows the foreground's temperature, so with foreground none set noise = false")
        return self

    def parameters(self) -> dict[str, Parameter]:
        return TANH_PARAMETERS | ({} if self.foreground == "none" else FOREGROUND_PARAMETERS)

    def foreground_names(self) -> list[str]:
        return [] if self.foreground == "none" else list(FOREGROUND_PARAMETERS)

    def array_names(self) -> tuple[str, ...]:
        return ("signal",) if self.foreground == "none" else ("signal", "spectrum")

    def build(self, seed: int) -> "Probe":
        from fastsim.probes.global_signal.probe import GlobalProbe

        return GlobalProbe(self, seed)
