"""The gas behind a row of a dataset."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastsim.cache import unmap
from fastsim.errors import InputError, check_count
from fastsim.probes.forest.gas import Gas
from fastsim.probes.forest.simulator import ForestSimulator
from fastsim.store.computing import RowMaker
from fastsim.store.dataset import Dataset


def sightline_gas(data: Dataset, row: int, *, settings: Mapping[str, Any] | None = None) -> Gas:
    """The gas along one sightline of a forest dataset, to plot beside its spectrum.

    Parameters
    ----------
    data : Dataset
    row : int
        The sightline's row.
    settings : mapping, optional
        ``{"igm.source": ...}``, if the gas came from Python or its files have moved.

    Returns
    -------
    Gas
        Its fields have shape (cells,), and its `frequency_mhz` says where each cell absorbs.

    Examples
    --------
    >>> small = {"igm.cells": 32, "igm.box_mpc": 16, "igm.boxes": 2, "igm.test_boxes": 1, "channels": 256}
    >>> data = fastsim.generate("forest", "data/forest", 1000, settings=small | {"instrument": "ideal"})
    >>> gas = fastsim.sightline_gas(data, row=3)
    >>> gas.frequency_mhz.shape == gas.temperature_k.shape == gas.density.shape
    True
    """
    row, maker = check_count("the row", row, 0, len(data) - 1), RowMaker.of_folder(data.path, settings)
    if not isinstance(simulator := maker.simulator, ForestSimulator):
        raise InputError(f"{data.path} is not a dataset of the forest, so it has no sightlines")
    with tempfile.TemporaryDirectory() as scratch:
        gas = simulator.gas_of(maker.rows(row, row + 1), Path(scratch))
        unmap(Path(scratch))
    return gas
