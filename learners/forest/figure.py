"""The figure of a forest answer: the spectrum, its power against the noise, and the gas that it allows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogFormatter

import fastsim
from learners.forest.answer import ForestAnswer
from learners.forest.grid import GasGrid

_REGIONS = {0.95: "#c6dbef", 0.68: "#4292c6"}
_TEMPERATURE_ROOM = 1.5  # factor, around the regions
_TEMPERATURE = "temperature of the neutral gas [K]"


def _spectrum(axes: Axes, answer: ForestAnswer) -> None:
    frequency, flux, is_used = answer.frequency_mhz, 1 - answer.observed[0], ~np.isnan(answer.used[0])
    axes.plot(frequency, np.where(is_used, flux, np.nan), ".", markersize=1.5, label="data")
    if (~is_used & ~np.isnan(flux)).any():
        axes.plot(frequency, np.where(is_used, np.nan, flux), ".", markersize=1.5, color="0.7", label="left out")
    axes.plot(frequency, 1 - answer.fitted[0], color="C1", linewidth=1, label="continuum")
    axes.set(xlabel="frequency [MHz]", ylabel="flux of the first sightline [relative]")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, markerscale=4, borderaxespad=0)


def _power(axes: Axes, answer: ForestAnswer) -> None:
    channel_mhz = answer.frequency_mhz[1] - answer.frequency_mhz[0]
    summaries = fastsim.ForestSummaries(len(answer.frequency_mhz), channel_mhz)

    def mean_power(rows: np.ndarray) -> np.ndarray:
        filled = np.nan_to_num(rows - np.nanmean(rows, axis=1, keepdims=True)).astype(np.float32)
        return np.mean(summaries(filled)[0] / np.mean(rows == rows, axis=1, keepdims=True), axis=0)

    axes.loglog(summaries.k, mean_power(answer.used), "o-", markersize=4, label="measured")
    if answer.off_source is not None:
        axes.loglog(summaries.k, mean_power(answer.off_source), "s-", markersize=3, color="C2", label="off source")
    white = summaries.k * channel_mhz * np.mean(fastsim.plateau_noise(answer.used) ** 2)
    axes.loglog(summaries.k, white, "k--", linewidth=1, label="white noise")
    axes.set(xlabel="k [1/MHz]", ylabel="k P(k), mean of the sightlines")
    axes.legend(frameon=False)


def _enclosed(grid: GasGrid, log_likelihood: np.ndarray) -> np.ndarray:
    """For each of the grid's points, the probability of all that are likelier."""
    mass = np.exp(log_likelihood - log_likelihood.max()) * np.bincount(grid.owner, grid.prior, len(grid.points))
    order, result = np.argsort(-log_likelihood), np.empty(len(mass))
    result[order] = (mass[order].cumsum() - mass[order]) / mass.sum()
    return result


def _gas(axes: Axes, answer: ForestAnswer, grid: GasGrid, log_likelihood: np.ndarray) -> None:
    (x_hi, log_fx), enclosed = grid.parameters(grid.points).T, _enclosed(grid, log_likelihood)
    height = grid.temperature_k(grid.points) if grid.knows_temperature else log_fx
    if len(grid.shape) == 2 and not grid.is_discrete:
        maps = (each.reshape(grid.shape) for each in (x_hi, height, np.where(grid.prior > 0, enclosed, np.nan)))
        axes.contourf(*maps, levels=[0, *sorted(_REGIONS)], colors=[_REGIONS[level] for level in sorted(_REGIONS)])
    else:  # separate models, or a line through the plane
        shown = grid.is_discrete | (grid.prior[: len(x_hi)] > 0)
        for level, colour in ({np.inf: "0.85"} | _REGIONS).items():
            inside = shown & (enclosed < level)
            axes.plot(x_hi[inside], height[inside], "s", color=colour, markersize=7)
    marks: list = [Patch(color=colour, label=f"{level:.0%}") for level, colour in _REGIONS.items()]
    if (verdict := answer.verdict) and verdict.limit_k:
        label = f"limit, {verdict.limit_k:.3g} K"
        marks += axes.plot([verdict.limit_least_x_hi, 1], [verdict.limit_k] * 2, color="C3", label=label)
    axes.set(xlabel="x_hi", ylabel=_TEMPERATURE if grid.knows_temperature else "log_fx", xlim=(0, 1))
    axes.set(yscale="log" if grid.knows_temperature else "linear")
    if verdict and verdict.limit_k:  # most of the prior is far hotter than a detected forest
        allowed = np.r_[height[enclosed < max(_REGIONS)], verdict.limit_k]
        axes.set_ylim(allowed.min() / _TEMPERATURE_ROOM, allowed.max() * _TEMPERATURE_ROOM**2)
    weak = "; too noisy to exclude even the coldest gas" * bool(verdict and verdict.limit_from_prior)
    axes.set_title("a forest is detected" if verdict and verdict.detected else f"no detection{weak}")
    axes.legend(handles=marks, loc="upper right", framealpha=0.9)


def draw_forest_answer(figure: Figure, answer: ForestAnswer) -> None:
    """Fill an empty figure."""
    margins = {"left": 0.09, "right": 0.98, "bottom": 0.09, "top": 0.87, "hspace": 0.27, "wspace": 0.25}
    places = figure.add_gridspec(2, 1 if answer.grid is None else 2, **margins)
    _spectrum(figure.add_subplot(places[0, 0]), answer)
    _power(figure.add_subplot(places[1, 0]), answer)
    if answer.grid is not None and answer.log_likelihood is not None:
        _gas(figure.add_subplot(places[:, 1]), answer, answer.grid, answer.log_likelihood)
    for axes in figure.axes:
        for axis in (axis for axis in (axes.xaxis, axes.yaxis) if axis.get_scale() == "log"):
            axis.set(major_formatter="{x:g}", minor_formatter=LogFormatter(minor_thresholds=(1, 0.5)))
