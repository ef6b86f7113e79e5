"""What a file of forest spectra says of its source and its telescope."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.polynomial import Legendre

from fastsim.errors import InputError
from fastsim.observations.channels import as_absorption, lattice
from fastsim.observations.noise import white_noise
from fastsim.observations.spectra import Spectra
from fastsim.probes.forest.faults import plateau_noise
from fastsim.probes.forest.instrument import SOURCE_PIVOT_MHZ, ForestInstrument
from fastsim.probes.forest.recipe import ForestRecipe
from fastsim.probes.forest.sightlines import without_fill_values
from fastsim.probes.forest.systematics import Systematics, largest_allowed
from fastsim.probes.likeness import NO_NOISE, channel_settings, hours_setting
from fastsim.progress import say

_MOST_MEASURED = 50  # spectra
_MARGIN = 3  # a range reaches this many times the measured size
_SMOOTHED = 1.3  # plateau noise over that between neighbours, beyond which the channels are not independent
_STEEPEST_INDEX = 5
_RED_SLOPE = 1.7  # the middle of its default range
_USUAL_MODES = 31  # over which a ripple is judged against its neighbours
_UNEVEN_NOISE = 1.5  # a factor that chance does not reach between two stretches of 128 channels
_NOTICED = 5  # sigma
_BANDPASS_MHZ, _STEP_CHANNELS, _SPIKE_CHANNELS, _STRETCH_CHANNELS = 1, 32, 15, 128


def _source_settings(spectra: Spectra, frequency_mhz: np.ndarray, values: np.ndarray) -> dict[str, float]:
    """The power law of a typical spectrum, if the file holds flux densities."""
    if spectra.unit != "mJy":
        return {}
    level, logs = np.nanmedian(values, axis=1), np.log(frequency_mhz / np.median(frequency_mhz))
    if not (level > 0).all():
        raise InputError(f"{spectra.path}: a spectrum's flux is not positive, so it has no continuum to absorb")
    lines = np.array([np.polyfit(logs[row == row], row[row == row], 1) for row in values / level[:, None]])
    index = round(float(np.median(lines[:, 0] / lines[:, 1]).clip(-_STEEPEST_INDEX, _STEEPEST_INDEX)), 2)
    flux_mjy = np.exp(np.log(level * lines[:, 1]).mean()) * (SOURCE_PIVOT_MHZ / np.median(frequency_mhz)) ** index
    return {"flux_density_mjy": float(f"{flux_mjy:.4g}"), "spectral_index": index}


def _relative_residuals(spectra: Spectra, values: np.ndarray) -> np.ndarray:
    """F / continuum - 1 of each spectrum."""
    x, residuals = np.arange(values.shape[1]), []
    for flux in 1 - as_absorption(spectra, values, None):
        residuals.append(flux / Legendre.fit(x[flux == flux], flux[flux == flux], 2)(x) - 1)
    return np.array(residuals)


def radiometer_noise(residuals: np.ndarray) -> np.ndarray:
    """Each spectrum's white noise before any smoothing of its channels."""
    between, pairs, fours = white_noise(residuals), plateau_noise(residuals, 2), plateau_noise(residuals, 4)
    # What smoothing takes from the variance of a mean falls as one over its width.
    return np.where(fours > _SMOOTHED * between, np.sqrt(np.fmax(2 * fours**2 - pairs**2, fours**2)), between)


def _spectral_sizes(residual: np.ndarray, sigma: float, channel_mhz: float) -> dict[str, float]:
    from scipy.ndimage import median_filter

    seen = np.count_nonzero(residual == residual)
    amplitude = np.abs(np.fft.rfft(np.nan_to_num(residual)))[1:]
    per_mhz = np.arange(1, len(amplitude) + 1) / (len(residual) * channel_mhz)
    usual = median_filter(amplitude, _USUAL_MODES, mode="mirror")
    excess = usual**2 / np.log(2) / (seen * sigma**2) - 1  # of the power over the white noise's
    knees = 2 * np.pi * per_mhz * np.where(excess > _MARGIN, excess, 0) ** (1 / _RED_SLOPE)
    sizes: dict[str, float] = {"red_knee_per_mhz": float(np.median(knees[knees > 0])) if knees.any() else 0}
    if (is_peak := (amplitude > _NOTICED * usual) & (np.arange(len(amplitude)) > _NOTICED)).any():
        peak = np.argmax(amplitude * is_peak)
        sizes |= {"ripple": 2 * amplitude[peak] / seen, "ripple_period_mhz": 1 / per_mhz[peak]}
    return sizes


def _sizes(residual: np.ndarray, sigma: float, channel_mhz: float) -> dict[str, float]:
    """Of each fault that stands out of one spectrum's noise, by its key in Systematics."""
    from scipy.ndimage import median_filter

    def parts(channels: float) -> np.ndarray:
        size = int(np.clip(channels, 4, len(left) // 2))
        return left[: len(left) // size * size].reshape(-1, size)

    left = residual[residual == residual]
    heights = np.abs(left - median_filter(left, _SPIKE_CHANNELS, mode="mirror")) / sigma
    spikes = np.count_nonzero(np.diff((heights > _NOTICED).astype(int)) > 0)
    step = np.abs(np.diff(np.median(parts(_STEP_CHANNELS), axis=1))).max() / sigma
    bandpass = parts(_BANDPASS_MHZ / channel_mhz)
    noise = white_noise(parts(_STRETCH_CHANNELS))
    return _spectral_sizes(residual, sigma, channel_mhz) | {
        "stretch": noise.max() / np.median(noise) * (noise.max() > _UNEVEN_NOISE * np.median(noise)),
        "bandpass": (rms := bandpass.mean(axis=1).std()) * (rms > 2 * sigma / np.sqrt(bandpass.shape[1])),
        "step_sigma": step / 2 * (step > _NOTICED * np.sqrt(np.pi / _STEP_CHANNELS)),
        "spike_sigma": heights.max() * (spikes > 0),
        "spikes_per_mhz": spikes / (len(left) * channel_mhz),
    }


def _measured_systematics(residuals: np.ndarray, channel_mhz: float) -> dict[str, float]:
    """The largest size of each fault among the spectra. A forest in them counts too, as nothing here can tell."""
    each = [_sizes(*pair, channel_mhz) for pair in zip(residuals, radiometer_noise(residuals), strict=True)]
    largest = {key: max(sizes.get(key, 0) for sizes in each) for key in Systematics.model_fields}
    return {key: float(f"{size:.2g}") for key, size in largest.items() if size > 0}


def _widened_systematics(sizes: Systematics, measured: dict[str, float], noise_spread: float) -> dict[str, Any]:
    """Settings whose ranges hold the measured sizes with a margin, and sources whose noise strays this far.

    No range is narrowed or moved up. A clean sightline then stays likely, so a real forest is not written off.
    """
    wanted = {key: _MARGIN * size for key, size in measured.items()} | {"noise_range": _UNEVEN_NOISE * noise_spread}
    settings: dict[str, Any] = {}
    for key, size in wanted.items():
        now, high = getattr(sizes, key), float(f"{min(size, largest_allowed(key)):.2g}")
        if not isinstance(now, tuple):
            settings[key] = max(now, high)
        elif key == "ripple_period_mhz":
            settings[key] = min(now[0], float(f"{size / _MARGIN**2:.2g}")), max(now[1], high)
        elif now[0]:  # a fault that is switched off stays off
            settings[key] = now[0], max(now[1], high)
    return {f"systematics.{key}": value for key, value in settings.items()}


def forest_like(recipe: ForestRecipe, spectra: Spectra, keep: Collection[str]) -> ForestRecipe:
    """With the file's channels, flags and source, the hours that give its noise, and ranges that hold its faults."""

    def measured(recipe: ForestRecipe, settings: dict[str, Any]) -> ForestRecipe:
        return recipe.changed({key: value for key, value in settings.items() if key not in keep})

    frequency_mhz, values, _ = lattice(spectra)
    settings = channel_settings(values)
    settings["channel_khz"] = round(1e3 * (frequency_mhz[1] - frequency_mhz[0]), 6)
    settings["first_channel_mhz"] = round(float(frequency_mhz[0]), 9)
    if recipe.instrument == "realistic":  # whose models take any flags
        del settings["rfi.flagged_fraction"]
    recipe = recipe.changed(settings)

    spectra = replace(spectra, values=spectra.values[:_MOST_MEASURED])
    _, values, _ = lattice(replace(spectra, values=without_fill_values(spectra)))
    source = _source_settings(spectra, frequency_mhz, values)
    recipe = recipe if recipe.sources else measured(recipe, source)
    residuals = _relative_residuals(spectra, values)
    log_noise = np.log(np.fmax(radiometer_noise(residuals), np.finfo(float).tiny))
    nominal = np.median(ForestInstrument(recipe, frequency_mhz).noise_rms)
    if log_noise.min() < np.log(NO_NOISE * nominal):
        return recipe
    if not recipe.sources and "hours" not in keep:
        recipe = recipe.changed(hours_setting(recipe.hours, np.exp(log_noise.mean()) / nominal))
    if recipe.instrument == "ideal":
        return recipe
    if sizes := _measured_systematics(residuals, recipe.channel_khz / 1e3):
        found = ", ".join(f"{key} {size:g}" for key, size in sizes.items())
        say(f"{spectra.path} shows {found}. The ranges in [systematics] hold these, and anything cleaner.")
    spread = np.exp(np.abs(log_noise - log_noise.mean()).max())
    return measured(recipe, _widened_systematics(recipe.systematics, sizes, spread))
