"""Table 1 of Patil et al., with our default model and an ablation beside it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import gaussian_kde

from fastsim.errors import InputError
from fastsim.probes.forest.instrument import ForestInstrument
from fastsim.probes.loading import load_recipe
from fastsim.progress import say
from fastsim.run.generate import generate
from learners.forest import reproduce_figures
from learners.forest.denoising import Denoiser
from learners.forest.fresh_noise import CLEAN, NOISY
from learners.forest.inference import TILE
from learners.forest.power_likelihood import PowerLikelihood
from learners.model import Model
from learners.workflows.evaluation import evaluate
from learners.workflows.fitting import fit
from learners.workflows.report import markdown_table, write_report

TEST_POINTS = np.array([(0.11, -3), (0.11, -1), (0.52, -2), (0.80, -1), (0.80, -3)])
TELESCOPES = {"uGMRT 50 h": ("uGMRT", 50), "uGMRT 500 h": ("uGMRT", 500), "SKA1-low 50 h": ("SKA1-low", 50)}
PUBLISHED_E = {
    "A1": (0, 0, 0),
    "A2": (1.5, 2.67, 4.69),
    "B1": (0.54, 2.15, 3.66),
    "B2": (1.98, 3.06, 4.28),
    "B3": (4.06, 5.73, 5.81),
}
_ROWS_PER_MOCK = 10 * len(TEST_POINTS)  # a group at each test point
_MIDDLE_POINT = 2
_FITTED = {"continuum": "fitted"}
_RUNS: dict[str, tuple[str, dict[str, Any]]] = {
    **{name: (name.lower(), {}) for name in PUBLISHED_E},
    "B3, one sightline": ("b3", {"sightlines": 1}),
    "B1 with the mean flux": ("b1", {"mean_flux": True}),
    "B3, continuum fitted": ("b3", _FITTED),
    "default": ("posterior", {}),
    "default, continuum fitted": ("posterior", _FITTED),
}
_WITH_POSTERIOR = ("A1", "A2", "default", "default, continuum fitted")


@dataclass(frozen=True)
class _Budget:
    rows: int  # for the published methods; the paper has 105,800
    default_rows: int
    mocks: int  # at each test point
    unet_steps: int
    chains: int  # at each test point
    recipe: Mapping[str, Any]
    settings: Mapping[str, Mapping[str, Any]]


_BUDGETS = {
    "quick": _Budget(
        rows=4000,
        default_rows=4000,
        mocks=12,
        unet_steps=8,
        chains=1,
        recipe={"channels": 256, "igm.cells": 32, "igm.boxes": 2, "igm.test_boxes": 1},
        settings={"posterior": {"steps": 20}, **{name: {"rounds": 3} for name in ("b1", "b2", "b3")}},
    ),
    "table": _Budget(rows=40_000, default_rows=300_000, mocks=500, unet_steps=600, chains=4, recipe={}, settings={}),
    "full": _Budget(
        rows=117_550, default_rows=1_000_000, mocks=1000, unet_steps=5000, chains=10, recipe={}, settings={}
    ),
}


def paper_e(samples: np.ndarray) -> float:
    """Eqs 9 to 11, from (test points, samples, 2), with the kernel density estimate that the authors use."""
    jitter = 1e-6 * np.random.default_rng(0).standard_normal(samples.shape)  # trees can give one answer to every mock
    logs = [gaussian_kde(draws.T).logpdf(truth)[0] for draws, truth in zip(samples + jitter, TEST_POINTS, strict=True)]
    return float(TILE * np.exp(np.mean(logs)))


def _draws(model: Model, noisy: np.ndarray, chains: int) -> list[np.ndarray]:
    """One or more sets of the paper's "posterior" samples, each (test points, samples, 2).

    For its likelihoods a set is a chain on one mock. For the rest it is the estimates from all mocks.
    """
    rows = model.encoder.observation_rows
    mocks = noisy.reshape(len(TEST_POINTS), -1, rows, noisy.shape[1])[:, : len(noisy) // _ROWS_PER_MOCK]
    if isinstance(model.learner, PowerLikelihood):
        sample = model.learner.sample
        sets = [[sample(model.encoder.encode({NOISY: point[i]}, rows)[0], i) for point in mocks] for i in range(chains)]
        return list(model.prior.unscaled(np.array(sets)))
    return [np.array([model.predict(point, check=False) for point in mocks])]


def _denoising_table(model: Model, clean: np.ndarray, noisy: np.ndarray) -> str:
    """MRSE at (0.52, -2). The Wiener filter is told the true mean and power there, from other sightlines."""
    encoder = model.encoder
    assert isinstance(encoder, Denoiser)
    (learn, clean), (_, noisy) = np.array_split(clean[:, : encoder.channels], 2), np.array_split(noisy, 2)
    denoised, noisy = encoder.denoise(noisy), noisy[:, : encoder.channels]
    power = (np.abs(np.fft.rfft(learn - learn.mean())) ** 2).mean(axis=0)
    gain = power / (power + (encoder.instrument.noise_rms[: encoder.channels] ** 2).sum())
    wiener = learn.mean() + np.fft.irfft(np.fft.rfft(noisy - learn.mean()) * gain)
    estimates = {"noisy spectrum": noisy, "F = 1": 0, "Wiener filter": wiener, "U-Net": denoised}
    errors = {name: np.mean((estimate - clean) ** 2 / (1 - clean)) for name, estimate in estimates.items()}
    rows = [(name, f"{error:.3g}", f"{errors['noisy spectrum'] / error:.1f}") for name, error in errors.items()]
    return markdown_table(("at (0.52, -2), uGMRT 50 h", "MRSE", "factor (published: 18)"), rows)


def reproduce_forest(
    out: str | os.PathLike[str], size: str = "full", *, memory: int | str = "1GB", seed: int = 0, device: str = "auto"
) -> str:
    """Rebuild table 1 and the figures of Patil et al., beside their published numbers. Finished fits are reused.

    Parameters
    ----------
    out : path
        The folder for report.md, the figures, the datasets and the models.
    size : {"full", "table", "quick"}
        "table" has a third of the rows and a short training of the U-Net. "quick" only checks that everything runs.
    memory, seed, device
        As for `fit`.

    Returns
    -------
    str
        The report, in Markdown.

    Examples
    --------
    >>> print(learners.reproduce_forest("reproduction/forest", "table"))  # doctest: +SKIP
    """
    if size not in _BUDGETS:
        raise InputError(f"size must be one of {', '.join(_BUDGETS)}")
    folder, budget = Path(out), _BUDGETS[size]
    recipe = load_recipe("forest-paper", {"arrays": [CLEAN], **budget.recipe})
    train = generate(recipe, folder / "data/train", budget.default_rows, seed=seed)
    points = dict(zip(recipe.priors, TEST_POINTS.T, strict=True))
    test = generate(recipe, folder / "data/test", _ROWS_PER_MOCK * budget.mocks, seed=seed + 1, params=points)
    clean, noisy, draws, posterior_e = test[CLEAN][:], {}, {}, {}
    models: dict[tuple[str, str], Model] = {}
    for label, (telescope, hours) in TELESCOPES.items():
        for run, (name, extra) in _RUNS.items():
            say(f"{label}: {run}")
            settings = {"telescope": telescope, "hours": hours, "continuum": "known"} | extra
            settings |= budget.settings.get(name, {})
            if name in ("b2", "b3"):
                shared = name == "b3" and settings["continuum"] == "known"
                settings |= {"reuse": str(models[label, "B2"].path)} if shared else {"unet_steps": budget.unet_steps}
            model = models[label, run] = fit(
                train,
                folder / "models" / f"{label} {run}".replace(",", "").replace(" ", "-"),
                name,
                rows=budget.default_rows if name == "posterior" else budget.rows,
                settings=settings,
                memory=memory,
                seed=seed,
                device=device,
                quiet=True,
            )
            if label not in noisy:
                observed = recipe.changed({"telescope": telescope, "hours": hours})
                noisy[label] = ForestInstrument(observed, test["frequency_mhz"]).observe(clean, seed + 1)
            draws[label, run] = _draws(model, noisy[label], budget.chains)
            if run in _WITH_POSTERIOR:
                posterior_e[label, run] = evaluate(model, test, fresh_noise=True).posterior_e

    def e_cell(run: str, column: int, label: str) -> str:
        ours = np.exp(np.mean(np.log([paper_e(samples) + 1e-300 for samples in draws[label, run]])))
        return f"{ours:.2f}" + (f" ({PUBLISHED_E[run][column]:.2f})" if run in PUBLISHED_E else "")

    e_rows = [(run, *(e_cell(run, *column) for column in enumerate(TELESCOPES))) for run in _RUNS]
    posterior_rows = [(run, *(f"{posterior_e[label, run]:.2f}" for label in TELESCOPES)) for run in _WITH_POSTERIOR]
    first = next(iter(TELESCOPES))
    by_point = [array.reshape(len(TEST_POINTS), -1, clean.shape[1]) for array in (clean, noisy[first])]
    contours = {key: sets[0] for key, sets in draws.items() if key[1] in (*PUBLISHED_E, "B3, one sightline")}
    reproduce_figures.draw_all(folder, TEST_POINTS, contours, {run: models[first, run] for run in _RUNS}, *by_point)
    paragraphs = [
        markdown_table(("E (published)", *TELESCOPES), e_rows),
        markdown_table(("posterior_e", *TELESCOPES), posterior_rows),
        _denoising_table(models[first, "B2"], *(spectra[_MIDDLE_POINT] for spectra in by_point)),
        f"Budget: {budget.rows:,} sightlines for the published methods and {budget.default_rows:,} for the default, a "
        f"tenth of them held out; {budget.unet_steps:,} steps of 32 sightlines for each slim U-Net; {budget.mocks} "
        f"mocks at each test point, from other boxes. The continuum is known unless a line says otherwise. E of A1 "
        f"and A2 is the geometric mean over {budget.chains} chains at each point. For the other lines it is the "
        "density of point estimates at the truth, which is not a posterior.",
    ]
    if size == "quick":
        paragraphs.append("This is the quick size, which only checks that everything runs: its scores mean nothing.")
    return write_report(folder, "Patil et al., table 1", paragraphs)
