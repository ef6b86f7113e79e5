"""The panels of a forest dataset's figure. Sightlines are sorted and coloured by the last parameter."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from fastsim.figures import FREQUENCY, POWER, WAVENUMBER
from fastsim.probes.forest.recipe import ForestRecipe
from fastsim.probes.probe import Panel, Sample

_SHOWN_QUANTILES = (0.05, 0.3, 0.55)  # of log_fx: hotter gas shows nothing
_DRAWN_POWERS = 60
_NAMES_IN_LINE = 2


def _sightline(sample: Sample[ForestRecipe], quantile: float, axes: Axes) -> None:
    params, prior = sample.rows["params"], sample.recipe.prior
    row = np.argsort(params[:, -1], kind="stable")[int(quantile * len(params))]
    for name, colour, label in ("noisy_absorption", "0.75", "observed"), ("absorption", "C0", "without noise"):
        if name in sample.rows:
            axes.plot(sample.axes["frequency_mhz"], 1 - sample.rows[name][row], colour, linewidth=0.5, label=label)
    values = [f"{prior.symbol(name)} = {value:.3g}" for name, value in zip(prior.names, params[row], strict=True)]
    axes.set(xlabel=FREQUENCY, ylabel="normalised flux $F$")
    lines = (", ".join(values[start : start + _NAMES_IN_LINE]) for start in range(0, len(values), _NAMES_IN_LINE))
    axes.set_title("\n".join(lines), fontsize="medium")
    if quantile == _SHOWN_QUANTILES[0]:
        axes.legend(loc="lower right", fontsize="small")


def _power(sample: Sample[ForestRecipe], name: str, axes: Axes) -> None:
    prior = sample.recipe.prior
    scale = ScalarMappable(Normalize(*prior.ranges[prior.names[-1]]))
    colours = scale.to_rgba(sample.rows["params"][:_DRAWN_POWERS, -1])
    for power, colour in zip(sample.rows[name][:_DRAWN_POWERS], colours, strict=True):
        axes.loglog(sample.axes["k"], np.where(power > 0, power, np.nan), color=colour, linewidth=0.7)
    axes.set(xlabel=WAVENUMBER, ylabel=f"{POWER}, {'without noise' if name == 'power' else 'observed'}")
    axes.figure.colorbar(scale, ax=axes, label=prior.label(prior.names[-1]))


def forest_panels(sample: Sample[ForestRecipe]) -> list[Panel]:
    quantiles = _SHOWN_QUANTILES if {"absorption", "noisy_absorption"} & sample.rows.keys() else ()
    return [
        *(partial(_sightline, sample, quantile) for quantile in quantiles),
        *(partial(_power, sample, name) for name in ("power", "noisy_power") if name in sample.rows),
    ]
