"""An observer's forest spectra on a model's channels, with what else the file knows of them."""

from dataclasses import dataclass, replace

import numpy as np

from fastsim.errors import InputError
from fastsim.observations.channels import LIKE_CURE, as_absorption, check_not_wider, lattice, on_channels
from fastsim.observations.noise import white_noise
from fastsim.observations.spectra import Spectra
from fastsim.probes.forest.faults import with_off_source
from fastsim.progress import say

_LEAST_COVER = 0.5  # of a channel, or it is flagged
_FILLED_RUN = 6  # equal values in a row, which noise hardly gives even if it is rounded to a third of its rms
_SAME_CHANNELS = 0.2  # of a channel: the drift across the band within which two widths are the same


@dataclass(frozen=True)
class Sightlines:
    """Each is (rows, channels) in units of the continuum, with NaN for flags."""

    absorption: np.ndarray  # 1 - F
    errors: np.ndarray | None
    off_source: np.ndarray | None


def _rebinned(spectra: Spectra, values: np.ndarray, weights: np.ndarray, wanted_mhz: np.ndarray) -> list[np.ndarray]:
    """Weighted means over the wanted channels, each old channel counting by its overlap; and their weights."""
    if spectra.frequency_mhz is None:
        return [on_channels(replace(spectra, values=each), wanted_mhz) for each in (values, weights)]
    frequency, both, _ = lattice(replace(spectra, values=np.vstack([values, weights])))
    (values, weights), step, width = np.split(both, 2), frequency[1] - frequency[0], wanted_mhz[1] - wanted_mhz[0]
    check_not_wider(spectra, step, width)
    edges = (wanted_mhz[0] + width * (np.arange(len(wanted_mhz) + 1) - 0.5) - frequency[0]) / step + 0.5
    if abs(width / step - 1) * len(wanted_mhz) < _SAME_CHANNELS:  # a shift, which need not smooth anything
        edges = np.arange(len(edges)) + np.round(edges[len(edges) // 2]) - len(edges) // 2
    seen = ~np.isnan(values + weights)
    cell, share = np.divmod(edges.clip(0, len(frequency)), 1)

    def summed(each: np.ndarray) -> np.ndarray:
        each = np.pad(np.where(seen, each, 0), [(0, 0), (0, 1)])
        first = cell.astype(int)
        whole = np.add.reduceat(each, first, axis=1)[:, :-1] * (np.diff(first) > 0)
        return whole + np.diff(share * each[:, first])

    is_covered = summed(np.ones(values.shape)) > _LEAST_COVER * width / step
    if not is_covered.any(axis=1).all():
        band = f"{wanted_mhz[0]:.6g} to {wanted_mhz[-1]:.6g} MHz"
        raise InputError(f"{spectra.path} has no data in the model's band, {band}; {LIKE_CURE}")
    total = np.where(is_covered, summed(weights), np.nan)
    return [summed(weights * values) / total, total]


def without_fill_values(spectra: Spectra) -> np.ndarray:
    """The values, flagged where a pipeline has filled in for lost data: a flux of exactly 0, or a run of one value."""
    values = spectra.values
    starts = np.ptp(np.lib.stride_tricks.sliding_window_view(values, _FILLED_RUN, axis=1), axis=2) == 0
    is_filled = np.any([np.pad(starts, [(0, 0), (i, _FILLED_RUN - 1 - i)]) for i in range(_FILLED_RUN)], axis=0)
    is_flux = np.nanmedian(values, axis=1) > 5 * white_noise(values)  # and so not 1 - F, which is often near 0
    is_filled |= (values == 0) & is_flux[:, None] & (spectra.unit != "absorption")
    is_filled &= is_filled.mean(axis=1, keepdims=True) < 0.5  # the rest are no measurements at all
    if is_filled.any():
        say(f"{spectra.path}: {is_filled.sum():,} values are a flux of 0 or repeat exactly, so they count as flagged.")
    return np.where(is_filled, np.nan, values)


def as_sightlines(spectra: Spectra, wanted_mhz: np.ndarray, source_mjy: np.ndarray | None = None) -> Sightlines:
    """The file's spectra on these even channels. Finer ones are averaged, and a part of the band that the file lacks is
    flagged. Flux densities are divided by `source_mjy`, (sources, channels), or without that by their median."""
    values, errors, off_source = without_fill_values(spectra), spectra.errors, spectra.off_source
    if off_source is not None:
        values, blank_errors = with_off_source(values, off_source)
        errors = np.broadcast_to(blank_errors, values.shape) if errors is None else errors
        off_source = _rebinned(spectra, off_source, np.ones(off_source.shape), wanted_mhz)[0]
    values, weights = _rebinned(spectra, values, np.ones(values.shape) if errors is None else errors**-2, wanted_mhz)
    absorption = as_absorption(spectra, values, source_mjy)
    continuum = np.nanmedian(values, axis=1, keepdims=True) if spectra.unit == "mJy" else np.ones((1, 1))
    return Sightlines(
        absorption,
        None if errors is None else weights**-0.5 / continuum,
        None if off_source is None else off_source / continuum.mean(),
    )
