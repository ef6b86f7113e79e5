"""An observation from a user's file or from a dataset."""

import os
from pathlib import Path

from fastsim.errors import InputError
from fastsim.observations.spectra import Spectra, read_spectra_file
from fastsim.probes.probe import Sample
from fastsim.probes.registry import probe_named
from fastsim.progress import say
from fastsim.store import dataset
from fastsim.store.manifest import FINISHED


def _from_dataset(path: Path, row: int) -> Spectra:
    data = dataset.open(path)
    probe = probe_named(data.recipe.probe)
    name = next((name for name in probe.observed_arrays if name in data.array_names), None)
    if name is None or not 0 <= row < len(data) // data.group_size:
        raise InputError(f"{path} has no observed spectrum number {row}")
    values = data[name][row * data.group_size : (row + 1) * data.group_size].astype(float)
    return probe.as_spectra(path, Sample(data.recipe, data.axes, {name: values}))


def read_spectra(
    path: str | os.PathLike[str],
    *,
    column: str | None = None,
    unit: str | None = None,
    frequency_unit: str | None = None,
    row: int | None = None,
    several: bool = False,
) -> Spectra:
    """Read the spectra of a file, or one observation of a dataset.

    Parameters
    ----------
    path : path
        A text, ECSV, FITS, VOTable, HDF5 or NumPy file, or a dataset's folder.
    column : str, optional
        All or part of the spectrum's heading, where that is not clear.
    unit, frequency_unit : str, optional
        Where the file does not state them, such as "mK" and "GHz".
    row : int, optional
        Take only this spectrum, or this observation of a dataset, counted from 0.
    several : bool
        As for the forest: many columns may each hold a spectrum, and errors and off-source spectra are read too.

    Returns
    -------
    Spectra
        With values of shape (spectra, channels) in K, mJy or no unit, and frequencies in MHz.

    Examples
    --------
    >>> np.savetxt("faint.txt", np.c_[np.linspace(0.05, 0.1, 51), np.full(51, -200)], header="freq_GHz T_mK")
    >>> fastsim.read_spectra("faint.txt")
    <1 spectrum of 51 channels, 50 to 100 MHz, in K, from faint.txt>
    """
    path = Path(path)
    if not (path.is_dir() or path.name == FINISHED):
        return read_spectra_file(path, column, unit, frequency_unit, row, several)
    if column or unit or frequency_unit:
        raise InputError(f"{path} is a dataset, whose columns and units are known; only --row applies")
    if row is None:
        say(f"{path}: taking observation 0; --row chooses another.")
    return _from_dataset(path, row or 0)
