"""Figures of scores and answers."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from fastsim import label, panels, save_figure
from learners.answer import Answer
from learners.comparison import Result
from learners.evaluation import LEVELS, Scores
from learners.forest.answer import ForestAnswer
from learners.forest.figure import draw_forest_answer


def _against_truth(axes: Sequence[Axes], by_model: Mapping[str, Scores]) -> None:
    first = next(iter(by_model.values()))
    for i, (name, panel) in enumerate(zip(map(label, first.parameter_names, first.units), axes, strict=False)):
        for model, scores in by_model.items():
            shown = slice(len(scores.truth) if len(by_model) == 1 else 300)
            r2 = "" if np.isnan(scores.r2[i]) else f"$R^2$ {scores.r2[i]:.3f}, "
            text = f"{model} {r2}RMSE {scores.rmse[i]:.3f}"
            panel.plot(scores.truth[shown, i], scores.estimate[shown, i], ".", ms=2.5, alpha=0.6, label=text)
        panel.axline((first.truth[0, i],) * 2, slope=1, color="black", linewidth=0.8)
        panel.set(xlabel=f"true {name}", ylabel=f"predicted {name}")
        panel.locator_params(nbins=4)
        panel.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1),
            fontsize="small",
            frameon=False,
            markerscale=3,
            handletextpad=0,
            borderaxespad=0,
            labelspacing=0.1,
        )


def plot_scores(scores: Scores, path: str | os.PathLike[str]) -> None:
    """Predicted against true values, and the calibration of the error bars if there are any."""
    figure, axes = panels(len(scores.parameter_names) + (scores.coverage is not None))
    _against_truth(axes, {"": scores})
    if scores.coverage is not None:
        axes[-1].plot(LEVELS, scores.coverage, linewidth=1, label=scores.parameter_names)
        if scores.joint_coverage is not None:
            axes[-1].plot(LEVELS, scores.joint_coverage, linewidth=1, label="joint")
        axes[-1].plot([0, 1], [0, 1], "k--", linewidth=0.8)
        axes[-1].set(xlabel="credible level", ylabel="share that holds the truth")
        axes[-1].legend(fontsize="x-small", ncols=2, frameon=False, handlelength=1, columnspacing=0.8)
    save_figure(figure, path)


def plot_predictions(results: Sequence[Result], path: Path) -> None:
    """Predicted against true values of each model's largest fit."""
    by_model = {result.model: result.scores for result in sorted(results, key=lambda result: result.rows)}
    figure, axes = panels(len(results[0].scores.parameter_names), inches=3.9)
    _against_truth(axes, by_model)
    save_figure(figure, path)


def plot_learning_curves(
    results: Sequence[Result], path: Path, published: Mapping[str, Mapping[int, float]] | None = None
) -> None:
    figure, (axes,) = panels(1, inches=5.5)
    for model in dict.fromkeys(result.model for result in results):
        points = sorted((result.rows, np.nanmean(result.scores.r2)) for result in results if result.model == model)
        (line,) = axes.plot(*zip(*points, strict=True), "o-", label=model)
        if theirs := (published or {}).get(model):
            axes.plot(list(theirs), list(theirs.values()), "*", color=line.get_color(), markersize=11, mfc="none")
    axes.set(
        xlabel="rows in the dataset",
        ylabel="mean $R^2$ on held-out rows",
        title="stars: as published" * bool(published),
    )
    axes.legend()
    save_figure(figure, path)


def plot_comparison(results: Sequence[Result], folder: str | os.PathLike[str]) -> list[Path]:
    """Draw the predictions and, for fits to several sizes, the learning curves. Returns the files."""
    paths = [Path(folder, "predictions.png")]
    plot_predictions(results, paths[0])
    if len({result.rows for result in results}) > 1:
        paths.append(Path(folder, "learning-curves.png"))
        plot_learning_curves(results, paths[1])
    return paths


def _draw_global_answer(figure: Figure, answer: Answer) -> None:
    frequency, observed, fitted = answer.frequency_mhz, answer.observed, answer.fitted
    data, residual = figure.subplots(2, gridspec_kw={"left": 0.1, "right": 0.98, "bottom": 0.09, "top": 0.89})
    data.set(ylabel="temperature [K]", yscale="log" if np.nanmin(observed) > 0 else "linear")
    if data.get_yscale() == "log":
        data.yaxis.set(major_formatter="{x:g}", minor_formatter=LogFormatter())
    data.plot(frequency, observed, ".", markersize=2, label="data")
    data.plot(frequency, fitted, linewidth=1, label="best fit")
    data.legend(loc="upper right")
    residual.set(xlabel="frequency [MHz]", ylabel="residual [mK]")
    residual.plot(frequency, 1e3 * (observed - fitted), linewidth=0.6)


def plot_answer(answer: Answer, path: str | os.PathLike[str]) -> None:
    """A global spectrum, its fit and the residual; or a forest spectrum, its power and the gas that it allows."""
    # Fixed margins and plain tick labels: an automatic layout and mathtext would take longer than the answer does.
    if isinstance(answer, ForestAnswer):
        draw_forest_answer(figure := Figure(figsize=(12, 6.5)), answer)
    else:
        _draw_global_answer(figure := Figure(figsize=(10, 6)), answer)
    figure.suptitle(answer.name[:100], parse_math=False)
    save_figure(figure, path)
