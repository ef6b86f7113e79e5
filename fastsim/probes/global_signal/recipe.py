"""Settings of the global signal."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, ValidationInfo, field_validator, model_validator

from fastsim.observations.curves import name_or_curve
from fastsim.observations.units import PURE
from fastsim.probes.global_signal.physics import BAND_LIMITS_MHZ
from fastsim.probes.global_signal.systematics import BeamTable, chromaticity_factor
from fastsim.probes.rfi import Rfi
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
_HIGHER_TERM = Parameter(prior=(-0.003, 0.003), limits=(-10, 10))  # as wide as the priors of a2 and a3
# Around the fit of Bowman et al. (2018): 0.53 K at 78.1 MHz, 18.7 MHz wide, with a flattening of 7.
_TROUGH_PARAMETERS = {
    "depth_k": Parameter(prior=(0, 1.5), limits=(-100, 100), units="K"),
    "centre_mhz": Parameter(prior=(60, 90), limits=(1, 1500), units="MHz"),
    "width_mhz": Parameter(prior=(5, 40), limits=(0.01, 1000), units="MHz"),
    "flattening": Parameter(prior=(0.5, 20), limits=(0.01, 100)),
}
# b0 is the sky at 75 MHz, which EDGES finds near 1750 K; the others are the rms of each departure from a power law.
_EDGES_PARAMETERS = {
    f"b{i}": Parameter(prior=prior, limits=(-1e6, 1e6), units="K")
    for i, prior in enumerate([(1000, 4000), (-120, 120), (-30, 30), (-10, 10), (-5, 5)])
}
# Around the night-time values of Sokolowski et al. (2015) and the F layer of Shen et al. (2021).
_IONOSPHERE_PARAMETERS = {
    "ion_tau": Parameter(prior=(0.005, 0.025), limits=(0, 2)),
    "ion_electron_k": Parameter(prior=(200, 1000), limits=(0, 1e4), units="K"),
    "ion_plasma_mhz": Parameter(prior=(4, 8), limits=(0, 14), units="MHz"),
}


class GlobalRecipe(Recipe):
    default_rows: ClassVar[int] = 100_000

    band_mhz: Range = Field((20, 220), description="Centres of the first and last channel, within 14.1 to 236.7.")
    channels: Count = Field(1024, ge=2, le=65536, description="Evenly spaced channels.")
    signal: Annotated[Literal["tanh", "trough"], AnyCase] = Field(
        "tanh", description="tanh (the model of ARES) or trough (the flattened Gaussian of EDGES)."
    )
    foreground: Annotated[Literal["log-polynomial", "edges", "none"], AnyCase] = Field(
        "log-polynomial", description="log-polynomial (in log10(nu / 80 MHz)), edges (its five linear terms) or none."
    )
    foreground_order: Count = Field(3, ge=1, le=8, description="Of the log-polynomial.")
    noise: bool = Field(True, description="Radiometer noise, with the sky as the system temperature.")
    hours: Number = Field(1000, gt=0, le=1e7, description="Integration time.")
    # Step heights: Harker et al. (2016), as used by Tripathi et al., section 4.1.
    lyman_alpha_height: Number = Field(11.69, ge=0, le=1e6, description="Final J, in 1e-21 erg/s/cm^2/Hz/sr.")
    heating_height_k: Number = Field(1000, ge=0, le=1e6, description="Final heating of the gas.")
    ionised_height: Number = Field(1, ge=0, le=1, description="Final ionised fraction.")
    ionosphere: bool = Field(False, description="Absorption, emission and refraction, with three more parameters.")
    beam: str | BeamTable = Field("none", description="none, gaussian, or a table of MHz and the chromaticity factor.")
    beam_fwhm_deg: Number = Field(70, ge=5, le=180, description="Of the gaussian beam at 80 MHz.")
    sky_contrast: Number = Field(
        0.1, ge=-0.9, le=10, description="Zenith over horizon, less 1, of the sky under that beam."
    )
    rfi: Rfi = Field(default_factory=Rfi, description="Interference. Flagged channels are stored as NaN.")

    @field_validator("beam", mode="before")
    @classmethod
    def _find_beam(cls, given: Any, info: ValidationInfo) -> Any:
        return name_or_curve(given, ("none", "gaussian"), "beam", PURE, chromaticity_factor, info)

    @model_validator(mode="after")
    def _check(self) -> "GlobalRecipe":
        least, most = BAND_LIMITS_MHZ
        if not least <= self.band_mhz[0] < self.band_mhz[1] <= most:
            raise ValueError(f"band_mhz must be [low, high] within the model's range, {least:.1f} to {most:.1f} MHz")
        if self.noise and self.foreground == "none":
            raise ValueError("noise follows the foreground's temperature, so with foreground none set noise = false")
        if self.foreground == "none" and (self.ionosphere or self.beam != "none" or self.rfi != Rfi()):
            raise ValueError("ionosphere, beam and rfi act on the observed spectrum, so they need a foreground")
        if (
            not isinstance(self.beam, str)
            and not self.beam[0][0] <= self.band_mhz[0] < self.band_mhz[1] <= self.beam[-1][0]
        ):
            raise ValueError(
                f"beam: its table covers {self.beam[0][0]:g} to {self.beam[-1][0]:g} MHz, not the whole band"
            )
        if self.foreground == "edges" and self.channels < len(_EDGES_PARAMETERS):
            raise ValueError("the edges foreground needs 5 channels or more")
        self.rfi.check_channels(self.channels)
        return self

    def signal_parameters(self) -> dict[str, Parameter]:
        return TANH_PARAMETERS if self.signal == "tanh" else _TROUGH_PARAMETERS

    def foreground_names(self) -> list[str]:
        polynomial = [f"a{i}" for i in range(self.foreground_order + 1)]
        return {"none": [], "edges": list(_EDGES_PARAMETERS), "log-polynomial": polynomial}[self.foreground]

    def parameters(self) -> dict[str, Parameter]:
        known = FOREGROUND_PARAMETERS | _EDGES_PARAMETERS
        foreground = {name: known.get(name, _HIGHER_TERM) for name in self.foreground_names()}
        return self.signal_parameters() | foreground | (_IONOSPHERE_PARAMETERS if self.ionosphere else {})

    def array_names(self) -> tuple[str, ...]:
        return ("signal",) if self.foreground == "none" else ("signal", "spectrum")

    def build(self, seed: int) -> "Probe":
        from fastsim.probes.global_signal.probe import GlobalProbe

        return GlobalProbe(self, seed)
