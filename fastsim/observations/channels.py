"""A file's spectra on a model's channels and in its units."""

from dataclasses import replace

import numpy as np
from numpy.polynomial import Chebyshev

from fastsim.errors import InputError
from fastsim.observations.spectra import Spectra, is_usable
from fastsim.observations.units import plain_numbers
from fastsim.progress import say

_SMOOTH_ORDER = 7
_MOST_CHANNELS = 2**22
LIKE_CURE = "make a recipe for it with fastsim recipe NAME --like FILE, and fit a model to that"


class UnevenChannelsError(InputError):
    """No even frequencies, with or without gaps, are those of the file."""


def lattice(spectra: Spectra) -> tuple[np.ndarray, np.ndarray, float]:
    """Even frequencies that span the file, its spectra on them with absent rows as flags, and the rounding in MHz."""
    frequency = spectra.frequency_mhz
    if frequency is None:
        raise InputError(f"{spectra.path} has no frequencies")
    steps = np.diff(frequency)
    step = steps[steps < 1.5 * np.quantile(steps, 0.25)].mean()
    index = np.r_[0, np.round(steps / step).cumsum()].astype(int)
    step, start = np.polyfit(index, frequency, 1)
    rounding = float(np.abs(start + step * index - frequency).max())
    if rounding > 0.2 * step or not np.diff(index).all() or index[-1] > _MOST_CHANNELS:
        raise UnevenChannelsError(
            f"{spectra.path}: its channels are not evenly spaced in frequency: from {frequency[0]:.6g} to "
            f"{frequency[-1]:.6g} MHz, their steps range from {steps.min():.4g} to {steps.max():.4g} MHz"
        )
    values = np.full((len(spectra.values), index[-1] + 1), np.nan)
    values[:, index] = spectra.values
    return start + step * np.arange(index[-1] + 1), values, rounding


def evened(spectra: Spectra) -> Spectra:
    """Spectra without noise, such as a model on a grid of redshifts, on as many even channels if theirs are not."""
    frequency = spectra.frequency_mhz
    if frequency is None or np.isnan(spectra.values).any():
        return spectra
    try:
        lattice(spectra)
    except UnevenChannelsError as uneven:
        from scipy.interpolate import CubicSpline

        say(f"{uneven}. They are interpolated onto even ones.")
        even = np.linspace(frequency[0], frequency[-1], len(frequency))
        return replace(spectra, frequency_mhz=even, values=CubicSpline(frequency, spectra.values, axis=1)(even))
    return spectra


def smooth(frequency_mhz: np.ndarray, spectrum: np.ndarray, at_mhz: np.ndarray) -> np.ndarray:
    used = np.isfinite(spectrum)
    order = min(_SMOOTH_ORDER, int(used.sum()) // 4)
    return np.exp(Chebyshev.fit(np.log(frequency_mhz[used]), np.log(spectrum[used]), order)(np.log(at_mhz)))


def check_not_wider(spectra: Spectra, channel_mhz: float, wanted_mhz: float) -> None:
    if channel_mhz > 1.01 * wanted_mhz:
        raise InputError(f"{spectra.path} has wider channels than the model's {wanted_mhz:.6g} MHz; {LIKE_CURE}")


def on_channels(spectra: Spectra, wanted_mhz: np.ndarray) -> np.ndarray:
    """A file's spectra on a model's channels. Finer ones are averaged, and a band that is not covered is refused.

    Parameters
    ----------
    spectra : Spectra
        From `read_spectra`.
    wanted_mhz : array, shape (channels,)
        The centres of evenly spaced channels, in MHz.

    Returns
    -------
    ndarray, shape (spectra, channels)
        In the unit of `spectra`, with NaN where a channel is flagged.

    Examples
    --------
    >>> fine_mhz = np.linspace(50, 100, 501)
    >>> np.savetxt("fine.txt", np.c_[fine_mhz, 1700 * (fine_mhz / 75) ** -2.5], header="freq_MHz T_K")
    >>> fastsim.on_channels(fastsim.read_spectra("fine.txt"), np.linspace(51, 99, 49)).shape
    (1, 49)
    """
    wanted_mhz = np.asarray(plain_numbers(wanted_mhz, "wanted_mhz"))
    if spectra.frequency_mhz is None:
        if spectra.values.shape[1] != len(wanted_mhz):
            raise InputError(
                f"{spectra.path} has no frequencies, and {spectra.values.shape[1]} channels, not {len(wanted_mhz)}"
            )
        return spectra.values
    (frequency, values, rounding), width = lattice(spectra), wanted_mhz[1] - wanted_mhz[0]
    if frequency[0] > wanted_mhz[0] + 0.51 * width or frequency[-1] < wanted_mhz[-1] - 1.01 * width:
        raise InputError(
            f"{spectra.path} covers {frequency[0]:.6g} to {frequency[-1]:.6g} MHz, not the model's band, "
            f"{wanted_mhz[0]:.6g} to {wanted_mhz[-1]:.6g} MHz; {LIKE_CURE}"
        )
    check_not_wider(spectra, frequency[1] - frequency[0], width)
    target = np.floor((frequency - wanted_mhz[0]) / width + 0.501).astype(int)
    inside = (target >= 0) & (target < len(wanted_mhz))
    frequency, values, target = frequency[inside], values[:, inside], target[inside]
    if len(target) == len(wanted_mhz) and np.abs(frequency - wanted_mhz).max() <= 2 * rounding + 1e-6 * width:
        return values
    result = np.empty((len(values), len(wanted_mhz)))
    for spectrum, out in zip(values, result, strict=True):
        # A plain mean over a bin of so steep a sky would be wrong by far more than its noise.
        if not is_usable(spectrum[None]).all():
            out[:] = np.nan
            continue
        used, both = np.isfinite(spectrum), np.r_[frequency, wanted_mhz]
        is_sky = spectra.unit in ("K", None) and (spectrum[used] > 0).all()
        here, there = np.split(smooth(frequency, spectrum, both) if is_sky else np.ones(len(both)), [len(frequency)])
        sums, places, counts = (
            np.bincount(target[used], w, len(out)) for w in ((spectrum / here)[used], frequency[used], None)
        )
        filled = counts > 0
        means = sums[filled] / counts[filled]
        if is_sky and filled.sum() > 3:  # each mean belongs where its channels are, which is not quite the centre
            from scipy.interpolate import CubicSpline

            means = CubicSpline(places[filled] / counts[filled], means)(wanted_mhz[filled])
        out[:], out[filled] = np.nan, there[filled] * means
    return result


def in_kelvin(spectra: Spectra, values: np.ndarray) -> np.ndarray:
    if spectra.unit not in ("K", None):
        raise InputError(f"{spectra.path} holds {spectra.unit}, and the global signal needs temperatures in K or mK")
    return values


def as_absorption(spectra: Spectra, values: np.ndarray, source_mjy: np.ndarray | None) -> np.ndarray:
    """1 - F. Flux densities are divided by `source_mjy`, or without that by their median."""
    if spectra.unit == "K":
        raise InputError(f"{spectra.path} holds temperatures, and the forest needs normalised flux or mJy")
    median = np.nanmedian(values, axis=1, keepdims=True)
    scatters_about_zero = (np.abs(median) < np.minimum(0.3, 3 * np.nanstd(values, axis=1, keepdims=True))).all()
    if spectra.unit == "absorption" or (spectra.unit is None and scatters_about_zero):
        return values
    if spectra.unit == "mJy":
        return 1 - values / (median if source_mjy is None else np.resize(source_mjy, values.shape))
    return 1 - values
