"""The panels of a global dataset's figure."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from fastsim.figures import FREQUENCY, SIGNAL, SKY, legend_above
from fastsim.probes.global_signal.recipe import GlobalRecipe
from fastsim.probes.probe import Panel, Sample

_DRAWN_ROWS = 30
_SHADES = {95: 0.25, 68: 0.5}  # per cent of the rows, and the opacity of their band


def _signals(sample: Sample[GlobalRecipe], axes: Axes) -> None:
    axes.plot(sample.axes["frequency_mhz"], 1e3 * sample.rows["signal"][:_DRAWN_ROWS].T, linewidth=0.7)
    axes.set(xlabel=FREQUENCY, ylabel=SIGNAL)


def _signal_spread(sample: Sample[GlobalRecipe], axes: Axes) -> None:
    frequency_mhz, signal_mk = sample.axes["frequency_mhz"], 1e3 * sample.rows["signal"]
    for share, opacity in _SHADES.items():
        low, high = np.percentile(signal_mk, [50 - share / 2, 50 + share / 2], axis=0)
        axes.fill_between(frequency_mhz, low, high, color="C0", alpha=opacity, linewidth=0, label=f"{share}%")
    axes.plot(frequency_mhz, np.median(signal_mk, axis=0), color="black", label="median")
    axes.set(xlabel=FREQUENCY, ylabel=SIGNAL)
    legend_above(axes, ncols=3, columnspacing=1)


def _spectra(sample: Sample[GlobalRecipe], axes: Axes) -> None:
    axes.semilogy(sample.axes["frequency_mhz"], sample.rows["spectrum"][:_DRAWN_ROWS].T, linewidth=0.7)
    axes.set(xlabel=FREQUENCY, ylabel=SKY)


def global_panels(sample: Sample[GlobalRecipe]) -> list[Panel]:
    needs = {_signals: "signal", _signal_spread: "signal", _spectra: "spectrum"}
    return [partial(draw, sample) for draw, name in needs.items() if name in sample.rows]
