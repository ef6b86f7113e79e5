"""Figures of a model's scores."""

import os
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import fastsim
from learners.evaluation import LEVELS, Scores


def panels(count: int, columns: int = 4, inches: float = 3.1) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(inches * columns, 0.95 * inches * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    path = Path(path)
    kind = path.suffix.lstrip(".").lower()
    if kind not in ("png", "pdf", "svg"):
        raise fastsim.InputError(f"{path}: a figure's name must end in .png, .pdf or .svg")
    path.parent.mkdir(parents=True, exist_ok=True)
    with fastsim.written_whole(path) as file:
        figure.savefig(file, format=kind, dpi=110)


def label(name: str, units: str) -> str:
    return name if units == "1" else f"{name} [{units}]"


def plot_scores(scores: Scores, path: str | os.PathLike[str]) -> None:
    """Predicted against true values, and the calibration of the error bars if there are any."""
    figure, axes = panels(len(scores.parameter_names) + (scores.coverage is not None))
    for i, (name, panel) in enumerate(zip(map(label, scores.parameter_names, scores.units), axes, strict=False)):
        panel.plot(scores.truth[:, i], scores.estimate[:, i], ".", markersize=2.5, alpha=0.5, rasterized=True)
        panel.axline((scores.truth[0, i],) * 2, slope=1, color="black", linewidth=0.8)
        title = "" if np.isnan(scores.r2[i]) else f"$R^2$ = {scores.r2[i]:.3f}"
        panel.set(xlabel=f"true {name}", ylabel=f"predicted {name}", title=title)
        panel.locator_params(nbins=4)
    if scores.coverage is not None:
        axes[-1].plot(LEVELS, scores.coverage, linewidth=1, label=scores.parameter_names)
        axes[-1].plot([0, 1], [0, 1], "k--", linewidth=0.8)
        axes[-1].set(xlabel="credible level", ylabel="share that holds the truth", title="calibration")
        axes[-1].legend(fontsize="x-small", ncols=2, frameon=False, handlelength=1, columnspacing=0.8)
    save_figure(figure, path)
