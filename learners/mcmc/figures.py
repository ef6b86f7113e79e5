"""Figures of a chain."""

import os
from pathlib import Path

import corner
from matplotlib.figure import Figure

from fastsim import label, save_figure
from learners.mcmc.chain import Chain


def plot_chain(chain: Chain, folder: str | os.PathLike[str]) -> list[Path]:
    """Draw the corner plot, and the signal with the data and residual. Returns the files."""
    paths, parameters = [Path(folder, "corner.png"), Path(folder, "signal.png")], chain.recipe.parameters()
    labels = [label(name, parameters[name].units) for name in chain.parameter_names]
    figure = Figure(figsize=(2 + 1.5 * len(labels),) * 2)
    samples = chain.samples[:: max(1, len(chain.samples) // 20_000)]
    options = {"levels": (0.68, 0.95), "plot_datapoints": False, "max_n_ticks": 3, "labelpad": 0.25, "quiet": True}
    corner.corner(samples, labels=labels, fig=figure, smooth=0.7, **options)
    margin = 1.3 / figure.get_figwidth()
    figure.subplots_adjust(left=margin, bottom=margin)
    if not chain.converged:
        figure.suptitle("not converged")
    save_figure(figure, paths[0])

    figure = Figure(figsize=(8, 8), layout="constrained")
    sky, residual, signal = figure.subplots(3, sharex=True, height_ratios=(1, 1, 2))
    frequency, band_mk = chain.frequency_mhz, 1e3 * chain.signal_band_k
    sky.plot(frequency, chain.spectrum_k, ".", markersize=3, label="data")
    sky.plot(frequency, chain.best_fit_k, linewidth=0.8, label="best fit")
    sky.set(yscale="log", ylabel="sky [K]")
    residual.plot(frequency, 1e3 * (chain.spectrum_k - chain.best_fit_k), linewidth=0.6)
    residual.set(ylabel="residual [mK]")
    for level, low, high, alpha in (95, 0, 4, 0.25), (68, 1, 3, 0.45):
        signal.fill_between(frequency, band_mk[low], band_mk[high], color="C0", alpha=alpha, label=f"{level}%")
    signal.plot(frequency, band_mk[2], color="black", linewidth=0.8, label="median")
    signal.set(xlabel="frequency [MHz]", ylabel="21-cm signal [mK]")
    sky.legend()
    signal.legend()
    save_figure(figure, paths[1])
    return paths
