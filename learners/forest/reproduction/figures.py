"""The figures of Patil et al. Spectra are (test points, sightlines, channels), for the first telescope."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.stats import norm

from fastsim.figures import FREQUENCY, POWER, WAVENUMBER, Figure, finished, panels
from fastsim.probes.forest.recipe import IGM_PARAMETERS
from fastsim.probes.forest.summaries import ForestSummaries
from learners.forest.denoising import Denoiser
from learners.forest.fresh_noise import NOISY
from learners.forest.power_likelihood import PowerLikelihood
from learners.forest.reproduction.published import COLDEST_POINT, FIRST_TELESCOPE, MIDDLE_POINT, TELESCOPES, TEST_POINTS
from learners.forest.reproduction.trials import Run, Trial
from learners.model import Model
from learners.models.boosting import BoostedTrees

_X_HI, _LOG_FX = (parameter.symbol for parameter in IGM_PARAMETERS.values())
_SIGMA_REGIONS = np.array([0.864, 0.393])  # what two and one standard deviations hold, in two dimensions
_TESTED_BINS, _TESTED_MOCKS = (2, 4), 10_000


def _contours(samples: Mapping[tuple[str, str], np.ndarray]) -> Figure:
    figure, axes = panels(len(samples), len(TELESCOPES), inches=3.3)
    for panel, ((run, label), by_point) in zip(axes, samples.items(), strict=True):
        for i, (truth, draws) in enumerate(zip(TEST_POINTS, by_point, strict=True)):
            counts, x, y = np.histogram2d(draws[:, 0], draws[:, 1], bins=120, range=((-0.1, 1.1), (-4.5, 1.5)))
            density = gaussian_filter(counts, 1.5) + 1e-12
            ranked = np.sort(density, axis=None)[::-1]
            levels = ranked[np.searchsorted(ranked.cumsum(), _SIGMA_REGIONS * ranked.sum())]
            for level in levels:
                panel.contourf(
                    x[1:] - 0.005, y[1:] - 0.025, density.T, [level, 2 * ranked[0]], colors=f"C{i}", alpha=0.35
                )
            panel.plot(*truth, "*", color=f"C{i}", markeredgecolor="black", markersize=10)
        panel.set(xlim=(0, 1), ylim=(-4, 1), xlabel=_X_HI, ylabel=_LOG_FX, title=f"{run}, {label}")
        panel.title.set_fontsize("medium")
    return figure


def _denoising(encoder: Denoiser, clean: np.ndarray, noisy: np.ndarray) -> Figure:
    figure, used = Figure(figsize=(10, 6), layout="constrained"), slice(encoder.channels)
    spectra = {"true": clean[0, used], "noisy": noisy[0, used], "denoised": encoder.denoise(noisy[:1])[0]}
    axes = figure.subplots(3, sharex=True, sharey=True)
    for panel, (name, absorption) in zip(axes, spectra.items(), strict=True):
        panel.plot(encoder.axes["frequency_mhz"][used], 1 - absorption, linewidth=0.6)
        panel.set(ylabel=f"{name} $F$")
    axes[0].set(title=f"{_X_HI} = 0.8, {_LOG_FX} = -3")
    axes[-1].set(xlabel=FREQUENCY)
    return figure


def _power(encoder: Denoiser, clean: np.ndarray, noisy: np.ndarray) -> Figure:
    figure, axes = panels(len(TEST_POINTS), 3, inches=3.6)
    for panel, truth, *spectra in zip(axes, TEST_POINTS, clean, noisy, strict=True):
        for name, values in zip(("signal", "noisy", "denoised"), (*spectra, encoder.denoise(spectra[1])), strict=True):
            summaries = ForestSummaries(values.shape[1], encoder.recipe.channel_khz / 1e3)
            panel.loglog(summaries.k, summaries(values)[0].mean(axis=0), label=name)
        panel.set(xlabel=WAVENUMBER, ylabel=POWER, title=f"{_X_HI} = {truth[0]:g}, {_LOG_FX} = {truth[1]:g}")
    axes[0].legend()
    return figure


def _likelihood_test(model: Model, truth: np.ndarray, noisy: np.ndarray) -> Figure:
    noise = model.encoder.state["noise_power"]
    mocks = np.random.default_rng(0).integers(len(noisy), size=(_TESTED_MOCKS, model.encoder.observation_rows))
    power = model.encoder.encode({NOISY: noisy}, 1)[mocks, : len(noise)].mean(axis=1) * noise
    assert isinstance(model.learner, PowerLikelihood)
    (mean,), (covariance,) = model.learner.gaussians(model.prior.scaled(truth[None]))
    figure, axes = panels(2, inches=4.5)
    for panel, i in zip(axes, _TESTED_BINS, strict=True):
        panel.hist(power[:, i], 30, density=True, alpha=0.5, label="signal and noise")
        panel.hist(power[:, i] - noise[i], 30, density=True, alpha=0.5, label="noise subtracted")
        x = np.linspace(power[:, i].min() - noise[i], power[:, i].max(), 200)
        panel.plot(x, norm.pdf(x / noise[i], mean[i] - 1, covariance[i, i] ** 0.5) / noise[i], "k", label="likelihood")
        panel.set(xlabel=f"{POWER} at k = {model.axes['k'][i]:.3g} / MHz", ylabel="probability density")
    axes[0].legend(frameon=False)
    return figure


def _importance(models: Mapping[str, Model]) -> Figure:
    figure, axes = panels(3, inches=4)
    for panel, run in zip(axes, ("B1", "B2", "B3"), strict=True):
        learner = models[run].learner
        assert isinstance(learner, BoostedTrees)
        booster = learner.booster
        scores = booster.get_score(importance_type="total_gain")
        gain = np.array([scores.get(f"f{i}", 0) for i in range(booster.num_features())])
        panel.bar(range(len(gain)), gain / (gain.sum() or 1))
        panel.set(title=run, ylabel="share of the gain", xlabel="latent feature" if run == "B3" else WAVENUMBER)
        if run != "B3":
            # The U-Net's spectra are a little shorter, but their bins are the same.
            panel.set_xticks(range(len(gain)), [f"{k:.3g}" for k in models[run].axes["k"][-len(gain) :]], rotation=90)
    return figure


def draw_all(
    folder: Path, trial: Trial, runs: Mapping[str, Run], samples: Mapping[tuple[str, str], np.ndarray]
) -> None:
    """`runs` are the five methods by name, and `samples` are by run and telescope."""
    models = {name: trial.model(run, FIRST_TELESCOPE) for name, run in runs.items()}
    clean, unet = trial.test_spectra, models["B2"].encoder
    noisy = trial.observed(clean, FIRST_TELESCOPE)
    assert isinstance(unet, Denoiser)
    figures = {
        "contours": _contours(samples),
        "denoising": _denoising(unet, clean[COLDEST_POINT], noisy[COLDEST_POINT]),
        "power": _power(unet, clean, noisy),
        "likelihood-test": _likelihood_test(models["A2"], TEST_POINTS[MIDDLE_POINT], noisy[MIDDLE_POINT]),
        "feature-importance": _importance(models),
    }
    for name, figure in figures.items():
        finished(figure, folder / f"{name}.png")
