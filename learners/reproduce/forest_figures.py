"""The figures of Patil et al. Spectra are (test points, sightlines, channels), for the first telescope."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
from scipy.stats import norm

import fastsim
from fastsim import panels, save_figure
from learners.fresh_noise import NOISY

_POWER, _K = "k P(k)", "k [1/MHz]"


def _contours(points: np.ndarray, samples: Mapping[tuple[str, str], np.ndarray]) -> Figure:
    labels, runs = (list(dict.fromkeys(key[i] for key in samples)) for i in (0, 1))
    figure, axes = panels(len(samples), len(labels), inches=3.3)
    for (label, run), by_point in samples.items():
        panel = axes[runs.index(run) * len(labels) + labels.index(label)]
        for i, (truth, draws) in enumerate(zip(points, by_point, strict=True)):
            counts, x, y = np.histogram2d(draws[:, 0], draws[:, 1], bins=120, range=((-0.1, 1.1), (-4.5, 1.5)))
            density = gaussian_filter(counts, 1.5) + 1e-12
            ranked = np.sort(density, axis=None)[::-1]
            levels = ranked[np.searchsorted(ranked.cumsum(), np.array([0.864, 0.393]) * ranked.sum())]
            for level in levels:
                panel.contourf(
                    x[1:] - 0.005, y[1:] - 0.025, density.T, [level, 2 * ranked[0]], colors=f"C{i}", alpha=0.35
                )
            panel.plot(*truth, "*", color=f"C{i}", markeredgecolor="black", markersize=10)
        panel.set(xlim=(0, 1), ylim=(-4, 1), xlabel="x_hi", ylabel="log_fx", title=f"{run}, {label}")
        panel.title.set_fontsize("medium")
    return figure


def _denoising(encoder: Any, clean: np.ndarray, noisy: np.ndarray) -> Figure:
    figure, used = Figure(figsize=(10, 6), layout="constrained"), slice(encoder.channels)
    spectra = {"true": clean[0, used], "noisy": noisy[0, used], "denoised": encoder.denoise(noisy[:1])[0]}
    axes = figure.subplots(3, sharex=True, sharey=True)
    for panel, (name, absorption) in zip(axes, spectra.items(), strict=True):
        panel.plot(encoder.axes["frequency_mhz"][used], 1 - absorption, linewidth=0.6)
        panel.set(ylabel=f"{name} F")
    axes[0].set(title="x_hi = 0.8, log_fx = -3")
    axes[-1].set(xlabel="frequency [MHz]")
    return figure


def _power(encoder: Any, points: np.ndarray, clean: np.ndarray, noisy: np.ndarray) -> Figure:
    figure, axes = panels(len(points), 3, inches=3.6)
    for panel, truth, *spectra in zip(axes, points, clean[:, :200], noisy[:, :200], strict=True):
        for name, values in zip(("signal", "noisy", "denoised"), (*spectra, encoder.denoise(spectra[1])), strict=True):
            summaries = fastsim.ForestSummaries(values.shape[1], encoder.recipe.channel_khz / 1e3)
            panel.loglog(summaries.k, summaries(values)[0].mean(axis=0), label=name)
        panel.set(xlabel=_K, ylabel=_POWER, title=f"x_hi = {truth[0]:g}, log_fx = {truth[1]:g}")
    axes[0].legend()
    return figure


def _likelihood_test(model: Any, truth: np.ndarray, noisy: np.ndarray) -> Figure:
    noise = model.encoder.state["noise_power"]
    power = model.encoder.encode({NOISY: noisy}, 10)[:, : len(noise)] * noise
    (mean,), (covariance,) = model.learner.gaussians(((truth - model.low) / (model.high - model.low))[None])
    figure, axes = panels(2, inches=4.5)
    for panel, i in zip(axes, (2, 4), strict=True):
        panel.hist(power[:, i], 30, density=True, alpha=0.5, label="signal and noise")
        panel.hist(power[:, i] - noise[i], 30, density=True, alpha=0.5, label="noise subtracted")
        x = np.linspace(power[:, i].min() - noise[i], power[:, i].max(), 200)
        panel.plot(x, norm.pdf(x / noise[i], mean[i] - 1, covariance[i, i] ** 0.5) / noise[i], "k", label="likelihood")
        panel.set(xlabel=f"{_POWER} at k = {model.axes['k'][i]:.3g} / MHz", ylabel="probability density")
    axes[0].legend()
    return figure


def _importance(models: Mapping[str, Any]) -> Figure:
    figure, axes = panels(3, inches=4)
    for panel, run in zip(axes, ("B1", "B1 with the mean flux", "B3"), strict=True):
        booster = models[run].learner.booster
        scores = booster.get_score(importance_type="total_gain")
        gain = np.array([scores.get(f"f{i}", 0) for i in range(booster.num_features())])
        panel.bar(range(len(gain)), gain / (gain.sum() or 1))
        panel.set(title=run, ylabel="share of the gain", xlabel="latent feature" if run == "B3" else _K)
        if run != "B3":
            panel.set_xticks(
                range(len(gain)), [*(f"{k:.3g}" for k in models[run].axes["k"]), "mean F"][: len(gain)], rotation=90
            )
    return figure


def draw_all(
    folder: Path,
    points: np.ndarray,
    samples: Mapping[tuple[str, str], np.ndarray],
    models: Mapping[str, Any],
    clean: np.ndarray,
    noisy: np.ndarray,
) -> None:
    unet = models["B2"].encoder
    save_figure(_contours(points, samples), folder / "contours.png")
    save_figure(_denoising(unet, clean[4], noisy[4]), folder / "denoising.png")
    save_figure(_power(unet, points, clean, noisy), folder / "power.png")
    save_figure(_likelihood_test(models["A2"], points[2], noisy[2]), folder / "likelihood-test.png")
    save_figure(_importance(models), folder / "feature-importance.png")
