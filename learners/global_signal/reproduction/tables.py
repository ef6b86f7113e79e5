"""The tables of the report."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.stats import norm

from fastsim.probes.global_signal.model import global_signal, global_spectrum
from fastsim.probes.global_signal.recipe import FOREGROUND_PARAMETERS
from learners.global_signal.reproduction.fits import Fit, Hours
from learners.global_signal.reproduction.published import (
    MODELS,
    SPECTRUM_PARAMETERS,
    TEST_SPECTRA,
    WITH_ERROR_BARS,
    Case,
)
from learners.loading import load
from learners.workflows.report import markdown_table

Results = Mapping[tuple[Case, Hours], Sequence[Fit]]  # a fit for each of MODELS


def mean_r2(fit: Fit) -> float:
    return float(np.mean(fit.measured.scores.r2))


def pooled_rmse(fit: Fit) -> float:
    """Over all parameters at once, in units of their priors' ranges, as the paper's RMSE and R^2 imply."""
    return float(np.sqrt(np.mean(fit.measured.scores.rmse**2)))


def noise_name(hours: Hours) -> str:
    return f"{hours:,} h" if hours else "no noise"


def _number(value: float, style: str) -> str:
    return "" if np.isnan(value) else f"{value:{style}}"


def _beside(ours: float, theirs: float, style: str) -> str:
    return f"{ours:{style}}" + ("" if np.isnan(theirs) else f" ({theirs:{style}})")


def _with_error(parameter: str, estimate: float, error: float) -> str:
    style = ".6f" if parameter in FOREGROUND_PARAMETERS else ".3f"
    return f"{estimate:{style}} ± {error:{style}}"


def _name(wanted: str, fit: Fit) -> str:
    return wanted if fit.measured.model == wanted else f"{fit.measured.model} for {wanted}"


def _label(case: Case, wanted: str, fit: Fit) -> tuple[str, str, str]:
    return case.title, f"{fit.measured.rows:,}", _name(wanted, fit)


def score_table(results: Results, cases: Sequence[Case], levels: Sequence[Hours]) -> str:
    """The mean R^2 at each level of noise."""
    rows = [
        (
            *_label(case, model, results[case, None][i]),
            _number(case.r2[i], ".3f"),
            *(f"{mean_r2(results[case, hours][i]):.3f}" if (case, hours) in results else "" for hours in levels),
        )
        for case in cases
        for i, model in enumerate(MODELS)
    ]
    return markdown_table(("case", "rows", "model", "published R^2", *map(noise_name, levels)), rows)


def noise_verdict(results: Results, cases: Sequence[Case], levels: Sequence[Hours]) -> str:
    """Which level is nearest to the published scores. Stand-ins say nothing of that."""
    misses = {}
    for hours in levels:
        differences = [
            mean_r2(fit) - published
            for case in cases
            if case.has_foreground and (case, hours) in results
            for fit, model, published in zip(results[case, hours], MODELS, case.r2, strict=True)
            if fit.measured.model == model and not np.isnan(published)
        ]
        misses[noise_name(hours)] = np.sqrt(np.mean(np.square(differences)))
    each = "; ".join(f"{name}: {miss:.3f}" for name, miss in misses.items())
    return (
        "The paper does not state its noise. With a foreground, the rms difference between its R^2 and ours is "
        f"least for {min(misses, key=misses.__getitem__)} ({each})."
    )


def cost_table(results: Results, cases: Sequence[Case]) -> str:
    """Table 3, with the errors and the settings of the same fits."""
    rows = [
        (
            *_label(case, model, fit),
            _beside(pooled_rmse(fit), case.rmse[i], ".3f"),
            _beside(fit.measured.seconds, case.seconds[i], ",.1f"),
            _beside(fit.measured.peak_bytes / 1e9, case.gigabytes[i], ".2f"),
            " ".join(f"{key}={json.dumps(value)}" for key, value in fit.settings.items()),
        )
        for case in cases
        for i, (model, fit) in enumerate(zip(MODELS, results[case, None], strict=True))
    ]
    return markdown_table(("case", "rows", "model", "RMSE", "seconds", "GB", "settings"), rows)


def spectrum_table(case: Case, fits: Sequence[Fit]) -> str:
    """Table 4, or tables 5 and 6: what the moment network and the Gaussian process make of four noiseless spectra."""
    published = np.array(TEST_SPECTRA[case]).transpose(1, 0, 2)
    truth, names = published[0], SPECTRUM_PARAMETERS[: published.shape[2]]
    observe = global_spectrum if case.has_foreground else global_signal
    headings, columns = [], []
    for wanted, fit, theirs in zip(WITH_ERROR_BARS, fits, np.split(published[1:], 2), strict=True):
        model = load(fit.folder)
        spectra = observe(dict(zip(names, truth.T, strict=True)), model.axes["frequency_mhz"])
        # One spectrum lies just outside the priors, whose ends the paper has rounded.
        posterior, order = model.posterior(spectra, check=False), [model.parameter_names.index(name) for name in names]
        estimate = posterior.mean()[:, order]
        headings += [_name(wanted, fit), "published"]
        columns += [np.array([estimate, posterior.quantile(norm.cdf(1))[:, order] - estimate]), theirs]
    rows = [
        (
            f"{spectrum + 1}",
            name,
            f"{truth[spectrum, i]:g}",
            *(_with_error(name, estimate[spectrum, i], error[spectrum, i]) for estimate, error in columns),
        )
        for spectrum in range(len(truth))
        for i, name in enumerate(names)
    ]
    return markdown_table(("spectrum", "parameter", "truth", *headings), rows)
