"""Settings of the global signal."""

from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field, ValidationInfo, field_validator, model_validator

from fastsim.names import known_name
from fastsim.observations.curves import name_or_curve
from fastsim.observations.units import PURE
from fastsim.probes.global_signal.physics import BAND_LIMITS_MHZ
from fastsim.probes.global_signal.systematics import BeamTable, chromaticity_factor
from fastsim.probes.rfi import Rfi
from fastsim.recipes.functions import ARRAYS, is_function_name, is_stand_in
from fastsim.recipes.prior import Parameter
from fastsim.recipes.recipe import Recipe
from fastsim.recipes.settings import Count, Number, Range, beside_recipe

_BUILT_IN = {"signal": ("tanh", "trough"), "foreground": ("log-polynomial", "edges", "none")}
_CENTRE, _WIDTH = (-100, 1000), (1e-3, 1000)
# The redshift at which each step is half done, and its width: of the Lyman-alpha background J, the gas's temperature T
# and the ionised fraction X. Priors: Tripathi et al., table 2.
TANH_PARAMETERS = {
    "J_z0": Parameter((9.27, 27.81), _CENTRE, symbol=r"$z_{0,J}$"),
    "J_dz": Parameter((1.65, 4.96), _WIDTH, symbol=r"$\Delta z_J$"),
    "T_z0": Parameter((4.89, 14.65), _CENTRE, symbol=r"$z_{0,T}$"),
    "T_dz": Parameter((1.41, 4.23), _WIDTH, symbol=r"$\Delta z_T$"),
    "X_z0": Parameter((4.34, 13.02), _CENTRE, symbol=r"$z_{0,X}$"),
    "X_dz": Parameter((1.42, 4.25), _WIDTH, symbol=r"$\Delta z_X$"),
}
_TERM_LIMITS = (-10, 10)
FOREGROUND_PARAMETERS = {
    "a0": Parameter((2.97, 3.64), (0, 10), "log10 K", "$a_0$"),
    "a1": Parameter((-2.45, -2.37), _TERM_LIMITS, symbol="$a_1$"),
    "a2": Parameter((-0.082, -0.079), _TERM_LIMITS, symbol="$a_2$"),
    "a3": Parameter((0.027, 0.030), _TERM_LIMITS, symbol="$a_3$"),
}
_MOST_ORDER = 8
# As wide as the priors of a2 and a3.
_HIGHER_TERMS = {
    f"a{i}": Parameter((-0.003, 0.003), _TERM_LIMITS, symbol=f"$a_{i}$") for i in range(4, _MOST_ORDER + 1)
}
# Around the fit of Bowman et al. (2018): 0.53 K at 78.1 MHz, 18.7 MHz wide, with a flattening of 7.
_TROUGH_PARAMETERS = {
    "depth_k": Parameter((0, 1.5), (-100, 100), "K", "$A$"),
    "centre_mhz": Parameter((60, 90), (1, 1500), "MHz", r"$\nu_0$"),
    "width_mhz": Parameter((5, 40), (0.01, 1000), "MHz", "$w$"),
    "flattening": Parameter((0.5, 20), (0.01, 100), symbol=r"$\tau$"),
}
# b0 is the sky at 75 MHz, which EDGES finds near 1750 K; the others are the rms of each departure from a power law.
_EDGES_PARAMETERS = {
    f"b{i}": Parameter(prior, (-1e6, 1e6), "K", f"$b_{i}$")
    for i, prior in enumerate([(1000, 4000), (-120, 120), (-30, 30), (-10, 10), (-5, 5)])
}
# Around the night-time values of Sokolowski et al. (2015) and the F layer of Shen et al. (2021).
_IONOSPHERE_PARAMETERS = {
    "ion_tau": Parameter((0.005, 0.025), (0, 2), symbol=r"$\tau_\mathrm{ion}$"),
    "ion_electron_k": Parameter((200, 1000), (0, 1e4), "K", r"$T_\mathrm{e}$"),
    "ion_plasma_mhz": Parameter((4, 8), (0, 14), "MHz", r"$\nu_\mathrm{p}$"),
}


class GlobalRecipe(Recipe):
    """The recipe of the global signal: the sky's spectrum, averaged over all directions."""

    default_rows: ClassVar[int] = 100_000
    input_keys: ClassVar[tuple[str, ...]] = ("signal", "foreground")

    band_mhz: Range = Field((20, 220), description="Centres of the first and last channel, within 14.1 to 236.7.")
    channels: Count = Field(1024, ge=2, le=65536, description="Evenly spaced channels.")
    signal: str = Field(
        "tanh",
        description="tanh (the model of ARES), trough (that of EDGES), FILE.py:function, or a file of signals.",
    )
    foreground: str = Field(
        "log-polynomial",
        description="log-polynomial (in log10(nu / 80 MHz)), edges (its five linear terms), none or FILE.py:function.",
    )
    foreground_order: Count = Field(3, ge=1, le=_MOST_ORDER, description="Of the log-polynomial.")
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

    @field_validator("signal", "foreground", mode="before")
    @classmethod
    def _find_model(cls, given: Any, info: ValidationInfo) -> Any:
        key, name = str(info.field_name), str(given).strip()
        if is_stand_in(name) and (key == "signal" or name != ARRAYS):
            return name
        if name.endswith(".py"):
            raise ValueError(f"name the function too, as in {name}:function")
        if is_function_name(name) or (key == "signal" and Path(name).suffix[1:].isalnum()):
            return str(beside_recipe(name, info))
        return known_name(name, _BUILT_IN[key], key)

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
        if self.has_precomputed_signals and "foreground" in self.own_inputs():
            raise ValueError("a file of signals sets all of your parameters, so the foreground must be a built-in one")
        self.rfi.check_channels(self.channels)
        return self

    @property
    def is_random(self) -> bool:
        return self.noise

    def own_inputs(self) -> dict[str, str]:
        return {key: getattr(self, key) for key in self.input_keys if getattr(self, key) not in _BUILT_IN[key]}

    def function_keys(self) -> list[str]:
        """Those of "signal" and "foreground" that are a user's function."""
        inputs = self.own_inputs()
        return [key for key, name in inputs.items() if is_function_name(name) or (is_stand_in(name) and name != ARRAYS)]

    @property
    def has_precomputed_signals(self) -> bool:
        """Whether the signals are a user's file or arrays."""
        return "signal" in self.own_inputs() and "signal" not in self.function_keys()

    def looked_up_names(self) -> list[str]:
        return list(self.own_parameters()) if self.has_precomputed_signals else []

    def unused_keys(self) -> list[str]:
        """Those that were set, though this signal or foreground has no use for them."""
        keys = ["lyman_alpha_height", "heating_height_k", "ionised_height"] * (self.signal != "tanh")
        keys += ["foreground_order"] * (self.foreground != "log-polynomial")
        return [key for key in keys if getattr(self, key) != GlobalRecipe.model_fields[key].default]

    def signal_parameters(self) -> dict[str, Parameter]:
        """Those of a built-in signal."""
        return {"tanh": TANH_PARAMETERS, "trough": _TROUGH_PARAMETERS}.get(self.signal, {})

    def foreground_names(self) -> list[str]:
        """The parameters of a built-in foreground."""
        polynomial = [f"a{i}" for i in range(self.foreground_order + 1)]
        return {"edges": list(_EDGES_PARAMETERS), "log-polynomial": polynomial}.get(self.foreground, [])

    def built_in_parameters(self) -> dict[str, Parameter]:
        """Those of the signal, the foreground and the ionosphere, where they are built in."""
        terms = FOREGROUND_PARAMETERS | _HIGHER_TERMS | _EDGES_PARAMETERS
        foreground = {name: terms[name] for name in self.foreground_names()}
        return self.signal_parameters() | foreground | (_IONOSPHERE_PARAMETERS if self.ionosphere else {})

    def own_parameters(self) -> dict[str, Parameter]:
        """Those of a user's signal and foreground: the extra names in `priors`."""
        return self._extra_parameters(self.built_in_parameters()) if self.own_inputs() else {}

    def parameters(self) -> dict[str, Parameter]:
        # The kernels take a built-in signal's from the front, and the ionosphere's from the back.
        return self.signal_parameters() | self.own_parameters() | self.built_in_parameters()

    def array_names(self) -> tuple[str, ...]:
        if self.foreground == "none":
            return ("signal",)
        return ("signal", "spectrum", "foreground") if "foreground" in self.own_inputs() else ("signal", "spectrum")
