"""Figures of scores and answers."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from fastsim.figures import Figure, FigurePath, finished, legend_above, panels
from learners.answer import Answer
from learners.registry import inference_for
from learners.workflows.comparison import MeasuredFit
from learners.workflows.evaluation import LEVELS, Scores

_POINTS_OF_EACH = 300  # model, where a panel has several
_LONGEST_TITLE = 100


def _against_truth(axes: Sequence[Axes], by_model: Mapping[str, Scores]) -> None:
    first = next(iter(by_model.values()))
    shown = slice(None if len(by_model) == 1 else _POINTS_OF_EACH)
    for i, (name, panel) in enumerate(zip(first.parameter_names, axes, strict=False)):
        for model, scores in by_model.items():
            r2 = "" if np.isnan(scores.r2[i]) else f"$R^2$ = {scores.r2[i]:.3f}, "
            text = f"{model} {r2}RMSE = {scores.rmse[i]:.1%}"
            panel.plot(scores.truth[shown, i], scores.estimate[shown, i], ".", markersize=2.5, alpha=0.6, label=text)
        panel.axline((first.truth[0, i],) * 2, slope=1, color="black", linewidth=0.8)
        panel.set(xlabel=f"true {first.prior.label(name)}", ylabel=f"inferred {first.prior.label(name)}")
        panel.locator_params(nbins=4)
        legend_above(panel, fontsize="small", markerscale=3, handletextpad=0, labelspacing=0.1)


def plot_scores(scores: Scores, path: FigurePath = None) -> Figure:
    """Draw inferred against true values, and how often any error bars hold the truth.

    Parameters
    ----------
    scores : Scores
    path : path, optional
        A .png, .pdf or .svg file to save it as.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> model = learners.fit(fastsim.generate("global", "data/sky", 2000, settings={"channels": 64}), "models/sky")
    >>> figure = learners.plot_scores(learners.evaluate(model))
    """
    figure, axes = panels(len(scores.parameter_names) + (scores.coverage is not None))
    _against_truth(axes, {"": scores})
    if scores.coverage is not None:
        for name, coverage in zip(scores.parameter_names, scores.coverage.T, strict=True):
            axes[-1].plot(LEVELS, coverage, linewidth=1, label=scores.prior.symbol(name))
        if scores.joint_coverage is not None:
            axes[-1].plot(LEVELS, scores.joint_coverage, linewidth=1, label="joint")
        axes[-1].plot([0, 1], [0, 1], "k--", linewidth=0.8)
        axes[-1].set(xlabel="credible level", ylabel="share that holds the truth")
        axes[-1].legend(fontsize="x-small", ncols=2, frameon=False, handlelength=1, columnspacing=0.8)
    return finished(figure, path)


def plot_predictions(fits: Sequence[MeasuredFit], path: FigurePath = None) -> Figure:
    """Draw inferred against true values for the largest fit of each model of a comparison.

    Parameters
    ----------
    fits : sequence of MeasuredFit
        From `compare`.
    path : path, optional
        A .png, .pdf or .svg file to save it as.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> data = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
    >>> figure = learners.plot_predictions(learners.compare(data, "models/compared", ["gp"], rows=[300, 600]))
    """
    by_model = {fit.model: fit.scores for fit in sorted(fits, key=lambda fit: fit.rows)}
    figure, axes = panels(len(fits[0].scores.parameter_names), inches=3.9)
    _against_truth(axes, by_model)
    return finished(figure, path)


def plot_learning_curves(
    fits: Sequence[MeasuredFit], path: FigurePath = None, published: Mapping[str, Mapping[int, float]] | None = None
) -> Figure:
    """Draw each model's mean R^2 against the number of rows.

    Parameters
    ----------
    fits : sequence of MeasuredFit
        From `compare`.
    path : path, optional
        A .png, .pdf or .svg file to save it as.
    published : mapping, optional
        For some models, from a number of rows to an R^2 that is marked with a star.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> data = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
    >>> figure = learners.plot_learning_curves(learners.compare(data, "models/compared", ["gp"], rows=[300, 600]))
    """
    figure, (axes,) = panels(1, inches=5)
    for model in dict.fromkeys(fit.model for fit in fits):
        points = sorted((fit.rows, np.nanmean(fit.scores.r2)) for fit in fits if fit.model == model)
        (line,) = axes.plot(*zip(*points, strict=True), "o-", label=model)
        if theirs := (published or {}).get(model):
            axes.plot(list(theirs), list(theirs.values()), "*", color=line.get_color(), markersize=11, mfc="none")
    axes.set(xlabel="rows in the dataset", ylabel="mean $R^2$ on held-out rows")
    axes.legend(title="stars: as published" if published else None, frameon=False)
    return finished(figure, path)


def plot_answer(answer: Answer, path: FigurePath = None) -> Figure:
    """Draw a global spectrum, its fit and the residual; or a forest spectrum, its power and the gas that it allows.

    Parameters
    ----------
    answer : Answer
    path : path, optional
        A .png, .pdf or .svg file to save it as.

    Returns
    -------
    matplotlib.figure.Figure
        With the observation's name as its title, which ``figure.suptitle("")`` removes.

    Examples
    --------
    >>> data = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
    >>> (answer,) = learners.answer_files(learners.fit(data, "models/sky"), [data.path], row=3)
    >>> figure = learners.plot_answer(answer, "fit.pdf")
    """
    figure = inference_for(answer.probe).figure(answer)
    figure.suptitle(answer.name[:_LONGEST_TITLE], parse_math=False, fontsize="medium")
    return finished(figure, path)
