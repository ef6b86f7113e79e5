"""Readers of users' gas files: skewer files, 21cmFAST coeval boxes and the binary sightlines of Patil et al."""

from collections.abc import Mapping
from pathlib import Path

import h5py
import numpy as np

from fastsim.errors import InputError
from fastsim.probes.forest.coeval_boxes import read_coeval
from fastsim.probes.forest.cosmology import stated_cosmology
from fastsim.probes.forest.gas import FIELDS, NAMED_PARAMETERS, SPIN, Gas, GasModel, check_gas, numbers_among

_GRID = ("cell_kms", "redshift")
_MOST_CELLS = 2**28  # in a file
# Real peculiar velocities are tens to hundreds of km/s, and seven times that in the published data.
_VELOCITY_RMS_KMS = (0.5, 3000)


def is_gas_file(path: Path) -> bool:
    """By its name. The authors keep spectra and optical depths in .dat files too."""
    return path.suffix.lower() in (".h5", ".hdf5", ".dat") and not path.name.startswith((".", "tau_", "F21_"))


def _check_size(skewers: float, cells: float) -> None:
    if not (skewers >= 2 and cells >= 2 and skewers * cells <= _MOST_CELLS):
        raise ValueError(
            f"it has {skewers:g} skewers of {cells:g} cells; 2 or more of each, up to 2^28 cells, are read"
        )


def _from_skewers(arrays: Mapping[str, np.ndarray], stated: dict[str, float], named: dict[str, float]) -> GasModel:
    """`arrays` may be on disk. `stated` holds the grid and perhaps parameters, and `named` only parameters."""
    for kind, names, present in ("dataset", FIELDS, arrays), ("attribute", _GRID, stated):
        if missing := [name for name in names if name not in present]:
            raise ValueError(f"the {kind} {missing[0]} is missing")
    shape, fields = arrays["density"].shape, [name for name in (*FIELDS, SPIN) if name in arrays]
    if len(shape) != 2 or any(arrays[name].shape != shape for name in fields):
        raise ValueError(f"{', '.join(fields)} must have one shape, (skewers, cells)")
    _check_size(*shape)
    stacked = np.stack([arrays[name][()] for name in FIELDS], dtype=np.float32)
    _, _, temperature_k, _ = stacked
    with np.errstate(divide="ignore", invalid="ignore"):
        gas_over_spin = temperature_k / arrays[SPIN][()] if SPIN in arrays else None
    others = {name: value for name, value in stated.items() if name not in _GRID} | named
    return GasModel(
        np.ascontiguousarray(stacked), stated["cell_kms"], stated["redshift"], others, None, list(named), gas_over_spin
    )


def _read_hdf5(file: h5py.File) -> GasModel:
    if "lightcones" in file:
        raise ValueError(
            "this is a light cone of 21cmFAST, and gas cannot yet evolve along a sightline; give a coeval box"
        )
    if "PerturbedField" in file:
        return read_coeval(file)
    named = numbers_among(file[NAMED_PARAMETERS].attrs) if NAMED_PARAMETERS in file else {}
    return _from_skewers(file, numbers_among(file.attrs), named)


def _read_binary(path: Path) -> GasModel:
    header = np.fromfile(path, "<f4", 12).astype(float)
    if len(header) < 12:
        raise ValueError("it is truncated: the header needs 48 bytes")
    redshift, omega_m, _, omega_b, h, _, hydrogen, cells, skewers, log_fx, _, x_hi = header
    if not (cells.is_integer() and skewers.is_integer()):
        raise ValueError("its header is not that of a los_*.dat file of little-endian float32 gas sightlines")
    _check_size(skewers, cells)
    cosmology = stated_cosmology(omega_m=omega_m, omega_b=omega_b, h=h, helium_fraction=1 - hydrogen)
    cells, skewers = int(cells), int(skewers)
    count = 2 * cells + 4 * skewers * cells
    if path.stat().st_size < 4 * (12 + count):
        raise ValueError(
            f"it is truncated: {skewers} skewers of {cells} cells need {4 * (12 + count):,} bytes, "
            f"and it has {path.stat().st_size:,}"
        )
    values = np.fromfile(path, "<f4", count, offset=48)
    steps_kms = np.diff(values[cells : 2 * cells].astype(float))
    if not np.ptp(steps_kms) <= 0.02 * steps_kms.mean():
        raise ValueError("its Hubble velocities must rise in even steps")
    fields = values[2 * cells :].reshape(4, skewers, cells)
    return GasModel(fields, steps_kms.mean(), redshift, {"x_hi": x_hi, "log_fx": log_fx}, cosmology.depth_k(redshift))


def _check_units(gas: GasModel) -> None:
    density, _, _, velocity_kms = gas.fields
    rms_kms = np.sqrt(np.mean(np.square(velocity_kms, dtype=float)))
    if rms_kms and not _VELOCITY_RMS_KMS[0] <= rms_kms <= _VELOCITY_RMS_KMS[1]:
        raise ValueError(
            f"the velocity has an rms of {rms_kms:.3g}, so its unit is not km/s; convert it to proper km/s"
        )
    if not 0.02 < density.mean() < 1e3:
        raise ValueError(f"the density has a mean of {density.mean():.3g}; it must be Delta = rho / mean rho")
    if gas.gas_over_spin is not None and not (np.isfinite(gas.gas_over_spin) & (gas.gas_over_spin > 0)).all():
        raise ValueError("its spin temperature must be positive and finite")
    if not (0.05 <= gas.cell_kms <= 2000 and 0 <= gas.redshift <= 200):
        raise ValueError(f"cell_kms is {gas.cell_kms:g} and redshift {gas.redshift:g}; cells must be 0.05 to 2000 km/s")


def read_gas(source: Path | Gas, name: str = "") -> GasModel:
    """The checked contents of one file, or of gas from Python that messages call `name`."""
    path = name or source
    try:
        if isinstance(source, Gas):
            grid = {"cell_kms": source.cell_kms, "redshift": source.redshift}
            gas = _from_skewers(source.arrays(), grid, source.parameters)
        elif source.suffix.lower() == ".dat":
            gas = _read_binary(source)
        else:
            with h5py.File(source, locking=False) as file:
                gas = _read_hdf5(file)
        check_gas(tuple(gas.fields))
        _check_units(gas)
    except OSError as error:
        raise InputError(f"{path}: cannot be read as HDF5, and may be truncated ({error})") from None
    except KeyError as error:
        raise InputError(f"{path}: not a whole coeval box of 21cmFAST 3 or 4 ({error.args[0]})") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: {error}") from None
    return gas
