"""The figure of a forest answer: the spectrum, its power against the noise, and the gas that it allows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import LogFormatter

from fastsim.figures import FREQUENCY, POWER, WAVENUMBER, Figure, legend_above
from fastsim.probes.forest.faults import plateau_noise
from fastsim.probes.forest.recipe import IGM_PARAMETERS
from fastsim.probes.forest.summaries import ForestSummaries
from learners.forest.answer import ForestAnswer
from learners.forest.grid import GasGrid

_REGIONS = {0.95: "#c6dbef", 0.68: "#4292c6"}
_TEMPERATURE_MARGIN = 1.5  # factor, around the regions
_TEMPERATURE = r"$T_\mathrm{HI}$ of the neutral gas [K]"
# Fixed, since an automatic layout would take longer than the answer does.
_MARGINS = {"left": 0.09, "right": 0.98, "bottom": 0.09, "top": 0.88, "hspace": 0.27, "wspace": 0.22}


def _spectrum(axes: Axes, answer: ForestAnswer) -> None:
    frequency, flux, is_used = answer.frequency_mhz, 1 - answer.observed[0], ~np.isnan(answer.used[0])
    axes.plot(frequency, np.where(is_used, flux, np.nan), ".", markersize=1.5, label="data")
    if (~is_used & ~np.isnan(flux)).any():
        axes.plot(frequency, np.where(is_used, np.nan, flux), ".", markersize=1.5, color="0.7", label="left out")
    axes.plot(frequency, 1 - answer.fitted[0], color="C1", linewidth=1, label="continuum")
    axes.set(xlabel=FREQUENCY, ylabel="relative flux, first sightline")
    legend_above(axes, ncols=3, markerscale=4)


def _power(axes: Axes, answer: ForestAnswer) -> None:
    channel_mhz = answer.frequency_mhz[1] - answer.frequency_mhz[0]
    summaries = ForestSummaries(len(answer.frequency_mhz), channel_mhz)

    def mean_power(rows: np.ndarray) -> np.ndarray:
        filled = np.nan_to_num(rows - np.nanmean(rows, axis=1, keepdims=True)).astype(np.float32)
        return np.mean(summaries(filled)[0] / np.mean(rows == rows, axis=1, keepdims=True), axis=0)

    axes.loglog(summaries.k, mean_power(answer.used), "o-", markersize=4, label="measured")
    if answer.off_source is not None:
        axes.loglog(summaries.k, mean_power(answer.off_source), "s-", markersize=3, color="C2", label="off source")
    white = summaries.k * channel_mhz * np.mean(plateau_noise(answer.used) ** 2)
    axes.loglog(summaries.k, white, "k--", linewidth=1, label="white noise")
    axes.set(xlabel=WAVENUMBER, ylabel=f"{POWER}, mean of the sightlines")
    axes.legend(frameon=False)


def _enclosed(grid: GasGrid, log_likelihood: np.ndarray) -> np.ndarray:
    """For each of the grid's points, the probability of all that are likelier."""
    mass = np.exp(log_likelihood - log_likelihood.max()) * grid.point_prior
    order, result = np.argsort(-log_likelihood), np.empty(len(mass))
    result[order] = (mass[order].cumsum() - mass[order]) / mass.sum()
    return result


def _gas(axes: Axes, answer: ForestAnswer, grid: GasGrid, log_likelihood: np.ndarray) -> None:
    x_hi, enclosed = grid.x_hi(grid.points), _enclosed(grid, log_likelihood)
    if grid.knows_temperature:
        height, height_label = grid.temperature_k(grid.points), _TEMPERATURE
    else:
        height, height_label = grid.prior.all_parameters(grid.points)[:, -1], grid.prior.label(grid.prior.names[-1])
    if len(grid.shape) == 2 and not grid.is_discrete:
        maps = (each.reshape(grid.shape) for each in (x_hi, height, np.where(grid.cell_prior > 0, enclosed, np.nan)))
        axes.contourf(*maps, levels=[0, *sorted(_REGIONS)], colors=[_REGIONS[level] for level in sorted(_REGIONS)])
    else:  # separate models, or a line through the plane
        shown = grid.is_discrete | (grid.point_prior > 0)
        for level, colour in ({np.inf: "0.85"} | _REGIONS).items():
            inside = shown & (enclosed < level)
            axes.plot(x_hi[inside], height[inside], "s", color=colour, markersize=7)
    marks: list = [Patch(color=colour, label=f"{level:.0%}") for level, colour in _REGIONS.items()]
    if (verdict := answer.verdict) and verdict.limit_k:
        label = f"limit, {verdict.limit_k:.3g} K"
        marks += axes.plot([verdict.limit_least_x_hi, 1], [verdict.limit_k] * 2, color="C3", label=label)
    axes.set(xlabel=IGM_PARAMETERS["x_hi"].symbol, ylabel=height_label, xlim=(0, 1))
    axes.set(yscale="log" if grid.knows_temperature else "linear")
    if verdict and verdict.limit_k:  # most of the prior is far hotter than a detected forest
        allowed = np.r_[height[enclosed < max(_REGIONS)], verdict.limit_k]
        axes.set_ylim(allowed.min() / _TEMPERATURE_MARGIN, allowed.max() * _TEMPERATURE_MARGIN**2)
    weak = "; too noisy to exclude even the coldest gas" * bool(verdict and verdict.limit_from_prior)
    axes.set_title("a forest is detected" if verdict and verdict.detected else f"no detection{weak}")
    axes.legend(handles=marks, loc="upper right", framealpha=0.9)


def answer_figure(answer: ForestAnswer) -> Figure:
    figure = Figure(figsize=(11, 6))
    places = figure.add_gridspec(2, 1 if answer.grid is None else 2, **_MARGINS)
    _spectrum(figure.add_subplot(places[0, 0]), answer)
    _power(figure.add_subplot(places[1, 0]), answer)
    if answer.grid is not None and answer.log_likelihood is not None:
        _gas(figure.add_subplot(places[:, 1]), answer, answer.grid, answer.log_likelihood)
    for axes in figure.axes:
        # Plain numbers, except for powers, which are too small for them.
        for axis in (a for a in (axes.xaxis, axes.yaxis) if a.get_scale() == "log" and a.get_view_interval()[1] > 1):
            axis.set(major_formatter="{x:g}", minor_formatter=LogFormatter(minor_thresholds=(1, 0.5)))
    return figure
