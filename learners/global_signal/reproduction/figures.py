"""Figures 4 to 8 of Tripathi et al., without noise."""

from pathlib import Path

import numpy as np

from fastsim.figures import finished, panels
from learners.global_signal.reproduction.published import COMPONENTS, MODELS, SIGNALS, TABULATED
from learners.global_signal.reproduction.tables import Results, mean_r2, pooled_rmse
from learners.workflows.figures import plot_learning_curves, plot_predictions

_BAR_WIDTH = 0.2


def _bars(results: Results, path: Path) -> None:
    figure, (left, right) = panels(2, inches=6)
    for i, model in enumerate(MODELS):
        places = np.arange(len(TABULATED)) + _BAR_WIDTH * (i - (len(MODELS) - 1) / 2)
        fits = [results[case, None][i] for case in TABULATED]
        left.bar(places, [pooled_rmse(fit) for fit in fits], _BAR_WIDTH, label=model)
        left.plot(places, [case.rmse[i] for case in TABULATED], "k*")
        right.bar(places, [mean_r2(fit) for fit in fits], _BAR_WIDTH)
        right.plot(places, [case.r2[i] for case in TABULATED], "k*")
    names = [f"{case.title}, {results[case, None][0].measured.rows:,}".replace(", ", "\n") for case in TABULATED]
    left.set(xticks=range(len(names)), xticklabels=names, ylabel="RMSE over the prior's range")
    right.set(xticks=range(len(names)), xticklabels=names, ylabel="mean $R^2$")
    left.legend(title="stars: as published", frameon=False)
    finished(figure, path)


def _curves(results: Results, title: str, path: Path) -> None:
    cases = [case for case, hours in results if case.title == title and not hours]
    fits = [fit.measured for case in cases for fit in results[case, None]]
    published = {
        model: {results[case, None][i].measured.rows: case.r2[i] for case in cases} for i, model in enumerate(MODELS)
    }
    plot_learning_curves(fits, path, published)


def draw_all(results: Results, folder: Path) -> None:
    plot_predictions([fit.measured for fit in results[SIGNALS, None]], folder / "figure4.png")
    _bars(results, folder / "figure5.png")
    _curves(results, SIGNALS.title, folder / "figure6.png")
    plot_predictions([fit.measured for fit in results[COMPONENTS, None]], folder / "figure7.png")
    _curves(results, COMPONENTS.title, folder / "figure8.png")
