"""Skewers through the coeval boxes that 21cmFAST 3 and 4 save. They run along the last axis, as its velocities do."""

from collections.abc import Mapping
from dataclasses import dataclass

import h5py
import numpy as np

from fastsim.probes.forest.cosmology import stated_cosmology
from fastsim.probes.forest.gas import GasModel, numbers_among
from fastsim.probes.forest.igm.heating import IONISED_K

_MPC_KM = 3.0856776e19
_LUMINOSITY_AT_FX_OF_ONE = 3.4e40  # erg/s per solar mass a year (Patil et al., eq. 1)
_MOST_SKEWERS = 128  # along a side: a finer box is thinned
_DEFAULT_CELL_MPC = 1.5  # of 21cmFAST 4, which saves neither size if it was given none


@dataclass(frozen=True)
class _Layout:
    """Where one version keeps each thing. The units are the same."""

    fields: str  # within each of its structures
    parameters: str
    sizes: str
    neutral_fraction: str
    neutral_gas_k: str
    spin_k: str
    all_gas_k: str


_VERSION_3 = _Layout("", "", "user_params", "xH_box", "Tk_box", "Ts_box", "temp_kinetic_all_gas")
_VERSION_4 = _Layout(
    "OutputFields/",
    "PerturbedField/InputParameters/",
    "simulation_options",
    "neutral_fraction",
    "kinetic_temp_neutral",
    "spin_temperature",
    "kinetic_temperature",
)


def _cell_mpc(sizes: Mapping) -> float:
    stated = numbers_among(sizes)
    if "BOX_LEN" in stated:
        return stated["BOX_LEN"] / stated["HII_DIM"]
    return stated.get("LOWRES_CELL_SIZE_MPC", _DEFAULT_CELL_MPC)


def read_coeval(file: h5py.File) -> GasModel:
    """What Coeval.save writes. Raises KeyError for a part that is missing."""

    def field(structure: str, *names: str) -> np.ndarray:
        group = file[f"{structure}/{layout.fields}"]
        return group[next((name for name in names if name in group), names[0])][::step, ::step]

    if "TsBox" not in file:
        raise ValueError("this 21cmFAST box has no gas temperature from X-ray heating; run it with USE_TS_FLUCT=True")
    layout = _VERSION_4 if "OutputFields" in file["PerturbedField"] else _VERSION_3
    given, sizes, astrophysics = (
        file[layout.parameters + name].attrs for name in ("cosmo_params", layout.sizes, "astro_params")
    )
    helium = {"helium_fraction": given["Y_He"]} if "Y_He" in given else {}
    cosmology = stated_cosmology(omega_m=given["OMm"], omega_b=given["OMb"], h=given["hlittle"], **helium)
    redshift = float((file if layout is _VERSION_3 else file["PerturbedField"]).attrs["redshift"])
    side = len(file[f"IonizedBox/{layout.fields}{layout.neutral_fraction}"])
    step = -(-side // _MOST_SKEWERS)

    neutral = field("IonizedBox", layout.neutral_fraction)
    neutral_gas_k, spin_k = field("TsBox", layout.neutral_gas_k), field("TsBox", layout.spin_k)
    has_ionised_k = layout.all_gas_k in file[f"IonizedBox/{layout.fields}"]  # MINIMIZE_MEMORY leaves it out
    ionised_k = field("IonizedBox", layout.all_gas_k) if has_ionised_k else IONISED_K
    # A partly ionised cell absorbs with its neutral part, which is not at the cell's mean temperature.
    temperature_k = np.where(neutral > 0, neutral_gas_k, ionised_k)
    velocity_mpc_s = field("PerturbedField", "velocity", "velocity_z").astype(float)  # comoving
    fields = [1 + field("PerturbedField", "density"), neutral, temperature_k, velocity_mpc_s * _MPC_KM / (1 + redshift)]
    log_fx = float(astrophysics["L_X"] - np.log10(_LUMINOSITY_AT_FX_OF_ONE))
    cells = neutral.shape[-1]
    with np.errstate(divide="ignore", invalid="ignore"):
        gas_over_spin = (neutral_gas_k / spin_k).reshape(-1, cells)
    return GasModel(
        np.stack(fields, dtype=np.float32).reshape(4, -1, cells),
        cell_kms=float(_cell_mpc(sizes) * cosmology.hubble_kms_mpc(redshift) / (1 + redshift)),
        redshift=redshift,
        stated=numbers_among(astrophysics) | {"x_hi": float(neutral.mean(dtype=float)), "log_fx": log_fx},
        depth_k=cosmology.depth_k(redshift),
        gas_over_spin=gas_over_spin,
        box_lines=np.arange(0, side, step),
        box_side=side,
    )
