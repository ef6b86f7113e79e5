"""Table 3 and figures 4 to 8 of Tripathi et al."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fastsim.errors import InputError, OverBudgetError
from fastsim.figures import finished, panels
from fastsim.progress import say
from fastsim.run.generate import generate
from learners.workflows.comparison import MeasuredFit, measured_fit
from learners.workflows.figures import plot_learning_curves, plot_predictions
from learners.workflows.fitting import plan_fit
from learners.workflows.report import markdown_table, write_report

_MODELS = ("paper-rfr", "paper-gpr", "paper-svr", "paper-ann")
_STAND_INS = {"paper-rfr": "random-forest", "paper-gpr": "gp", "paper-svr": "svr"}
_NAN = float("nan")


@dataclass(frozen=True)
class _Case:
    title: str
    recipe: str
    encoder: str
    rows: int
    # As published, in the order of _MODELS: table 3, and the text of sections 7 and 8.
    r2: tuple[float, ...] = (_NAN,) * 4
    seconds: tuple[float, ...] = (_NAN,) * 4
    gigabytes: tuple[float, ...] = (_NAN,) * 4


# fmt: off
_TABULATED = (
    _Case("signal", "global-signal", "standardise", 1000,
          (0.57, 0.76, 0.75, 0.69), (0.5, 78, 2.6, 34.3), (0.51, 0.8, 0.55, 0.64)),
    _Case("signal", "global-signal", "standardise", 10_000,
          (_NAN, 0.9182, 0.9356, 0.9338), (12.07, 258.23, 1302.22, 236.51), (1.62, 4.36, 1.19, 1.6)),
    _Case("foreground, log", "global", "log-standardise", 10_000,
          (0.352, 0.427, 0.421, 0.726), (7.83, 1797.91, 6902.6, 245.3), (1.63, 1.97, 1.59, 1.17)),
    _Case("foreground, PCA", "global", "pca", 10_000,
          (0.581, 0.862, 0.756, 0.958), (2.76, 822.03, 384.62, 242.13), (2.4, 1.71, 2.63, 2.73)),
    _Case("foreground, PCA", "global", "pca", 50_000,
          (0.665, 0.931, 0.8734, 0.9918), (11.33, 21_600, 172_800, 400), (6, 250, 10, 8)),
)
# fmt: on
_ON_CURVES = (
    *(_Case("signal", "global-signal", "standardise", rows) for rows in (2500, 5000, 7500)),
    *(_Case("foreground, PCA", "global", "pca", rows) for rows in (20_000, 30_000, 40_000)),
)
_QUICK_SETTINGS: dict[str, dict] = {
    "paper-rfr": {"trees": 10},
    "paper-ann": {"steps": 200},
    "paper-gpr": {"optimise": False},
}
_QUICK_LEAST_ROWS, _QUICK_ONE_IN = 50, 200
SIZES = ("quick", "table", "full")


def _fit_case(case: _Case, out: Path, size: str, memory: str | int, seed: int, device: str) -> list[MeasuredFit]:
    rows = _QUICK_LEAST_ROWS + case.rows // _QUICK_ONE_IN if size == "quick" else case.rows
    split = {"design": "hammersley", "held_out_every": 3 if case.recipe == "global-signal" else 10}
    data = generate(case.recipe, out / f"data/{case.recipe}-{rows}", rows, seed=seed, settings=split, quiet=True)
    results = []
    for model in _MODELS:
        settings = {"encoder": case.encoder} | (_QUICK_SETTINGS.get(model, {}) if size == "quick" else {})
        try:
            plan_fit(data, model, memory, seed, device, None, settings)
        except OverBudgetError:
            model, settings = _STAND_INS[model], {"encoder": case.encoder}
        say(f"Fitting {model} to {rows:,} rows: {case.title}.")
        folder = out / f"models/{case.recipe}-{rows}-{case.encoder}-{model}"
        results.append(measured_fit(data, folder, model, settings=settings, memory=memory, seed=seed, device=device))
    return results


def _table(results: dict[_Case, list[MeasuredFit]]) -> str:
    def beside(ours: float, theirs: float, style: str) -> str:
        return f"{ours:{style}}" + ("" if np.isnan(theirs) else f" ({theirs:{style}})")

    rows = [
        (
            case.title,
            f"{result.rows:,}",
            result.model + (f" for {wanted}" if result.model != wanted else ""),
            beside(np.nanmean(result.scores.r2), r2, ".3f"),
            f"{result.scores.rmse.mean():.3f}",
            beside(result.seconds, seconds, ",.1f"),
            beside(result.peak_bytes / 1e9, gigabytes, ".2f"),
        )
        for case in _TABULATED
        for result, wanted, r2, seconds, gigabytes in zip(
            results[case], _MODELS, case.r2, case.seconds, case.gigabytes, strict=True
        )
    ]
    return markdown_table(("case", "rows", "model", "R^2", "RMSE", "seconds", "GB"), rows)


def _bars(results: dict[_Case, list[MeasuredFit]], path: Path) -> None:
    figure, (left, right) = panels(2, inches=6)
    for i, model in enumerate(_MODELS):
        place, scores = np.arange(len(_TABULATED)) + 0.2 * (i - 1.5), [results[case][i].scores for case in _TABULATED]
        left.bar(place, [score.rmse.mean() for score in scores], 0.2, label=model)
        right.bar(place, [np.nanmean(score.r2) for score in scores], 0.2)
        right.plot(place, [case.r2[i] for case in _TABULATED], "k*")
    names = [f"{case.title.replace(', ', chr(10))}\n{results[case][0].rows:,}" for case in _TABULATED]
    left.set(xticks=range(len(names)), xticklabels=names, ylabel="mean RMSE over the prior's range")
    right.set(xticks=range(len(names)), xticklabels=names, ylabel="mean $R^2$", title="stars: as published")
    left.legend()
    finished(figure, path)


def _curves(results: dict[_Case, list[MeasuredFit]], title: str, path: Path) -> None:
    cases = [case for case in results if case.title == title]
    renamed = [replace(r, model=m) for case in cases for r, m in zip(results[case], _MODELS, strict=True)]
    published = {model: {case.rows: case.r2[i] for case in cases} for i, model in enumerate(_MODELS)}
    plot_learning_curves(renamed, path, published)


def reproduce_global(
    out: str | os.PathLike[str], size: str = "full", *, memory: int | str = "8GB", seed: int = 0, device: str = "auto"
) -> str:
    """Rebuild table 3 and figures 4 to 8 of Tripathi et al., beside their published numbers. Finished fits are reused.

    Parameters
    ----------
    out : path
        The folder for report.md, the figures, the datasets and the models.
    size : {"full", "table", "quick"}
        "table" leaves out the middle points of the learning curves. "quick" only checks that everything runs.
    memory, seed, device
        As for `fit`.

    Returns
    -------
    str
        The report, in Markdown.

    Examples
    --------
    >>> print(learners.reproduce_global("reproduction/global", "table"))  # doctest: +SKIP
    """
    if size not in SIZES:
        raise InputError(f"size must be one of {', '.join(SIZES)}")
    folder, cases = Path(out), _TABULATED + (_ON_CURVES if size == "full" else ())
    results = {case: _fit_case(case, folder, size, memory, seed, device) for case in cases}
    plot_predictions(results[_TABULATED[1]], folder / "figure4.png")
    _bars(results, folder / "figure5.png")
    _curves(results, "signal", folder / "figure6.png")
    plot_predictions(results[_TABULATED[4]], folder / "figure7.png")
    _curves(results, "foreground, PCA", folder / "figure8.png")
    notes = [
        "The published values are in brackets. The paper states no noise level or band; ours are 1000 hours and 1024 "
        "channels from 20 to 220 MHz. It gives GPR and SVR on 10,000 signals only as a range, whose ends are shown.",
        f"A model that does not fit {memory} is replaced by its streaming version, on the same features.",
    ]
    if size == "quick":
        notes.append("This is the quick size, which only checks that everything runs: its scores mean nothing.")
    return write_report(folder, "Tripathi et al., table 3", [_table(results), *notes])
