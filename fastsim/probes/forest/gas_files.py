"""Readers of users' gas files."""

from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from fastsim.errors import InputError
from fastsim.probes.forest.gas import FIELDS, check_gas

SUFFIXES = (".h5", ".hdf5")


@dataclass(frozen=True)
class GasFile:
    fields: np.ndarray  # float32 (4, skewers, cells), in the order and units of FIELDS
    cell_kms: float
    redshift: float
    x_hi: float
    log_fx: float


def _read_skewers(file: h5py.File) -> GasFile:
    attributes = "cell_kms", "redshift", "x_hi", "log_fx"
    for name in (*FIELDS, *attributes):
        if name not in (file if name in FIELDS else file.attrs):
            raise ValueError(f"the {'dataset' if name in FIELDS else 'attribute'} {name} is missing")
    shapes = {file[name].shape for name in FIELDS}
    if len(shapes) > 1 or len(shapes.pop()) != 2:
        raise ValueError(f"{', '.join(FIELDS)} must have one shape, (skewers, cells)")
    fields = np.stack([file[name][()] for name in FIELDS], dtype=np.float32)
    return GasFile(fields, *(float(np.squeeze(file.attrs[name])) for name in attributes))


def read_gas(path: Path) -> GasFile:
    """The checked contents of one file."""
    try:
        with h5py.File(path, locking=False) as file:
            gas = _read_skewers(file)
    except OSError as error:
        raise InputError(f"{path}: cannot be read, and may be truncated ({error})") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: {error}") from None
    if min(gas.fields.shape) < 2:
        raise InputError(f"{path}: two or more skewers of two or more cells are needed")
    check_gas(tuple(gas.fields), f"{path}: ")
    return gas
