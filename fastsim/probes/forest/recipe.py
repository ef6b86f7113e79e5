"""Settings of the 21-cm forest."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, ValidationInfo, field_validator, model_validator

from fastsim.names import spelt_as
from fastsim.observations.curves import name_or_curve
from fastsim.probes.forest.cosmology import Cosmology
from fastsim.probes.forest.igm import heating
from fastsim.probes.forest.systematics import Systematics
from fastsim.probes.forest.telescopes import TELESCOPES, Sensitivity, sensitivity_m2_per_k
from fastsim.probes.rfi import Rfi
from fastsim.recipes.functions import is_stand_in
from fastsim.recipes.prior import Ceiling, Parameter
from fastsim.recipes.recipe import Recipe
from fastsim.recipes.settings import AnyCase, Count, Number, Settings, beside_recipe, split_names

# The mean neutral fraction, and log10 of the X-ray efficiency. Priors: Patil et al., section 2.1.
IGM_PARAMETERS = {
    "x_hi": Parameter((0, 1), (0, 1), symbol=r"$\langle x_\mathrm{HI}\rangle$"),
    "log_fx": Parameter((-4, 1), (-10, 2), symbol=r"$\log_{10} f_\mathrm{X}$"),
}

# A recipe that was printed or stored spells these out. If it then names no instrument, it was made for the ideal one.
_SPELT_OUT = {"design", "held_out_every", "polarisations", "sources", "rfi", "igm"}

BUILT_IN_REDSHIFT = 6
SKEWER_SPACING = 4  # cells between the skewers that are kept of a box: nearer ones are near copies


class Igm(Settings):
    source: str | None = Field(None, description="A file or folder of your own gas, instead of the built-in IGM.")
    parameters: tuple[str, ...] | None = Field(
        None, min_length=1, description="The attributes of your own gas that are its parameters. Default: x_hi, log_fx."
    )
    # The box: Patil et al., section 2.1.
    redshift: Number = Field(BUILT_IN_REDSHIFT, description="The built-in IGM has 6 only; your own gas brings its own.")
    box_mpc: Number = Field(50, ge=10, le=500, description="Side of a box, in comoving Mpc.")
    cells: Count = Field(256, ge=16, le=512, multiple_of=8, description="Cells along a side; a multiple of 8.")
    boxes: Count = Field(16, ge=1, le=1000, description="Independent boxes for the training rows.")
    test_boxes: Count = Field(
        4, ge=0, le=1000, description="Other boxes for the held-out rows. With 0 they get every other skewer."
    )
    sightlines: Count | None = Field(
        None, ge=1, le=100_000, description="Rows repeat their skewers after this many. Default: never."
    )
    model_scatter: Number = Field(
        0.05, ge=0, le=0.5, description="Rms between groups of ln temperature and ln velocity: the model's own error."
    )
    stretch_by_h: bool = Field(False, description="Read the box's Mpc as Mpc/h, as the published data do.")
    velocity_scale: Number = Field(1, ge=0, le=20, description="Factor on the peculiar velocities.")
    transverse_velocity: bool = Field(False, description="Use the velocity across the skewer, not along it.")
    cosmology: Cosmology = Field(default_factory=Cosmology, description="The background universe.")

    @field_validator("source", mode="before")
    @classmethod
    def _find_source(cls, given: Any, info: ValidationInfo) -> Any:
        return (
            str(beside_recipe(given, info)) if isinstance(given, str | Path) and not is_stand_in(str(given)) else given
        )

    @field_validator("parameters", mode="before")
    @classmethod
    def _split_names(cls, names: Any) -> Any:
        if not isinstance(names := split_names(names), list | tuple):
            return names
        return list(dict.fromkeys(spelt_as(str(name), IGM_PARAMETERS) or name for name in names))

    @model_validator(mode="after")
    def _check(self) -> "Igm":
        if self.parameters and not self.source:
            raise ValueError("the built-in IGM has the parameters x_hi and log_fx; others need gas as igm.source")
        if self.redshift != BUILT_IN_REDSHIFT and not self.source:
            raise ValueError(
                "redshift must be 6, where the built-in IGM is calibrated; gas given as igm.source brings its own"
            )
        if self.box_mpc > 4 * self.cells:
            raise ValueError("cells wider than 4 Mpc cannot hold ionised bubbles; raise cells or lower box_mpc")
        return self


class Source(Settings):
    """What is left out is that of the recipe."""

    flux_density_mjy: Number | None = Field(None, gt=0, le=1e9)
    spectral_index: Number | None = Field(None, ge=-5, le=5)
    hours: Number | None = Field(None, gt=0, le=1e7)
    source_redshift: Number | None = Field(None, gt=0, le=100)


class ForestRecipe(Recipe):
    """The recipe of the 21-cm forest: narrow absorption by neutral gas in front of a bright radio source."""

    default_rows: ClassVar[int] = 50_000
    input_keys: ClassVar[tuple[str, ...]] = ("igm.source",)

    # Instrument and source: Patil et al., section 2.2. The source is PSO J0309+27 (Belladitta et al. 2020).
    channels: Count = Field(2762, ge=16, le=65536, description="Evenly spaced channels.")
    first_channel_mhz: Number | None = Field(
        None, gt=0, description="Its centre. Default: the line at the gas's redshift."
    )
    channel_khz: Number = Field(8, ge=0.1, le=1000, description="Width of a channel.")
    instrument: Annotated[Literal["realistic", "ideal"], AnyCase] = Field(
        "realistic", description="realistic has the faults of [systematics]; ideal has white noise of a known level."
    )
    telescope: str | Sensitivity = Field(
        "uGMRT",
        description="uGMRT, SKA1-low, SKA2, LOFAR, a file, or pairs of MHz and A_eff/T_sys in m^2/K.",
    )
    hours: Number = Field(50, gt=0, le=1e7, description="Integration time on each source.")
    polarisations: Count = Field(2, ge=1, le=2, description="Polarisations that are averaged.")
    flux_density_mjy: Number = Field(64.2, gt=0, le=1e9, description="The source's flux density at 147 MHz.")
    spectral_index: Number = Field(-0.44, ge=-5, le=5, description="The source's power law.")
    source_redshift: Number | None = Field(
        None, gt=0, le=100, description="There is no forest beyond it. Default: behind the whole band."
    )
    group_size: Count = Field(10, ge=1, le=1000, description="Consecutive sightlines that share their parameters.")
    sources: tuple[Source, ...] = Field(
        (), max_length=50, description="One for each sightline of a group: [{flux_density_mjy = 30, hours = 100}, ...]."
    )
    rfi: Rfi = Field(default_factory=Rfi, description="Interference. Flagged channels are stored as NaN.")
    systematics: Systematics = Field(
        default_factory=Systematics, description="The realistic instrument's faults, drawn for each sightline."
    )
    igm: Igm = Field(default_factory=Igm, description="The gas.")

    @classmethod
    def with_stored_meaning(cls, values: dict[str, Any]) -> dict[str, Any]:
        keys = {str(key).casefold() for key in values}
        return values | {"instrument": "ideal"} if keys >= _SPELT_OUT and "instrument" not in keys else values

    @field_validator("telescope", mode="before")
    @classmethod
    def _find_telescope(cls, given: Any, info: ValidationInfo) -> Any:
        return name_or_curve(given, TELESCOPES, "telescope", "m2/K", sensitivity_m2_per_k, info)

    @model_validator(mode="after")
    def _check(self) -> "ForestRecipe":
        if self.sources:
            self.__dict__["group_size"] = len(self.sources)
        self.rfi.check_channels(self.channels)
        return self

    def by_source(self) -> list["ForestRecipe"]:
        """The recipe as it is for each of its sources."""
        return [self.model_copy(update=source.model_dump(exclude_none=True)) for source in self.sources] or [self]

    def source_redshifts(self) -> np.ndarray:
        """Of each source, (sources,); infinite where none is given."""
        return np.array([own.source_redshift or np.inf for own in self.by_source()])

    @property
    def rows_per_group(self) -> int:
        return self.group_size

    @property
    def held_out_rule(self) -> tuple[int, ...]:
        return *super().held_out_rule, not (self.igm.test_boxes or self.igm.source)

    def own_inputs(self) -> dict[str, str]:
        return {"igm.source": self.igm.source} if self.igm.source else {}

    def parameters(self) -> dict[str, Parameter]:
        if self.igm.parameters:
            return {name: IGM_PARAMETERS.get(name) or Parameter.of_a_user(name) for name in self.igm.parameters}
        return IGM_PARAMETERS | (self._extra_parameters(IGM_PARAMETERS) if self.igm.source else {})

    def ceiling(self) -> Ceiling | None:
        """Strong X-rays also ionise, and so leave no very neutral gas. A user's own gas has no such corner."""
        return None if self.igm.source else Ceiling("x_hi", "log_fx", heating.prior_ceiling)

    def neutral_temperature_k(self, x_hi: np.ndarray, log_fx: np.ndarray) -> np.ndarray:
        """The mean temperature in K of the neutral gas in the built-in IGM, for arrays of any one shape."""
        return heating.mean_temperature_k(x_hi, log_fx)

    def array_names(self) -> tuple[str, ...]:
        return "absorption", "power", "moments", "noisy_absorption", "noisy_power", "noisy_moments", "skewers"

    def identity_json(self) -> str:
        # A key counts only where it is in use, so that datasets from before it was added keep their identity.
        unused: dict[str, Any] = {"igm": {key for key in ("parameters", "sightlines") if not getattr(self.igm, key)}}
        if self.instrument == "ideal" and not np.isfinite(self.source_redshifts()).any():
            unused |= dict.fromkeys(["instrument", "source_redshift", "systematics"], True)
            unused["sources"] = {"__all__": {"source_redshift"}}
        return self.model_dump_json(exclude=unused)

    def is_surely_zero(self, name: str, params: np.ndarray) -> bool:
        is_ionised = "x_hi" in self.priors and not params[:, list(self.priors).index("x_hi")].any()
        return is_ionised and name in ("absorption", "power", "moments")
