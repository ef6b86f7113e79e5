"""Figures of a chain."""

import numpy as np

from fastsim.figures import FREQUENCY, SIGNAL, Figure, FigurePath, finished
from learners.global_signal.figures import draw_fit
from learners.global_signal.mcmc.chain import Chain

_LEAST_PLAIN_SPREAD = 1e-3  # of the value
_DRAWN_SAMPLES = 20_000
_PANEL_INCHES, _MARGIN_INCHES = 1.5, 1.3


def _readable(draws: np.ndarray, label: str) -> tuple[np.ndarray, str]:
    """Draws whose ticks would need many digits become offsets from a round value, which the label states."""
    mean, spread = draws.mean(), draws.std()
    if not 0 < spread < _LEAST_PLAIN_SPREAD * abs(mean):
        return draws, label
    power = int(np.floor(np.log10(spread)))
    centre = round(mean, -power)
    return (draws - centre) / 10.0**power, f"{label}\n${-centre:+.12g}$\nin $10^{{{power}}}$"


def plot_corner(chain: Chain, path: FigurePath = None) -> Figure:
    """Draw the 68% and 95% regions of each pair of parameters.

    Parameters
    ----------
    chain : Chain
    path : path, optional
        A .png, .pdf or .svg file to save it as.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> foreground = {f"priors.b{i}": 0 for i in range(1, 5)}
    >>> data = fastsim.generate("edges", "data/plain", 10, settings=foreground)
    >>> figure = learners.plot_corner(learners.sample(data.recipe, data["spectrum"][0], samples=100))
    """
    import corner

    drawn = chain.samples[:: max(1, len(chain.samples) // _DRAWN_SAMPLES)]
    columns, labels = zip(*map(_readable, drawn.T, map(chain.recipe.prior.label, chain.parameter_names)), strict=True)
    figure = Figure(figsize=(2 + _PANEL_INCHES * len(labels),) * 2)
    corner.corner(
        np.stack(columns, axis=1),
        labels=labels,
        label_kwargs={"fontsize": "large"},
        fig=figure,
        levels=(0.68, 0.95),
        smooth=0.7,
        plot_datapoints=False,
        max_n_ticks=3,
        labelpad=0.1,
        quiet=True,
    )
    margin = _MARGIN_INCHES / figure.get_figwidth()
    figure.subplots_adjust(left=margin, bottom=margin)
    if not chain.converged:
        figure.suptitle("not converged")
    return finished(figure, path)


def plot_signal(chain: Chain, path: FigurePath = None) -> Figure:
    """Draw the data, the best fit and its residual, and the 21-cm signals that the chain allows.

    Parameters
    ----------
    chain : Chain
    path : path, optional
        A .png, .pdf or .svg file to save it as.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> data = fastsim.generate("edges", "data/edges", 10)
    >>> figure = learners.plot_signal(learners.sample("edges", data["spectrum"][0], samples=100))
    """
    figure = Figure(figsize=(7, 7), layout="constrained")
    sky, residual, signal = figure.subplots(3, sharex=True, height_ratios=(1, 1, 2))
    draw_fit(sky, residual, chain.frequency_mhz, chain.spectrum_k, chain.best_fit_k)
    low95, low68, median, high68, high95 = 1e3 * chain.signal_band_k
    signal.fill_between(chain.frequency_mhz, low95, high95, color="C0", alpha=0.25, linewidth=0, label="95%")
    signal.fill_between(chain.frequency_mhz, low68, high68, color="C0", alpha=0.45, linewidth=0, label="68%")
    signal.plot(chain.frequency_mhz, median, color="black", linewidth=0.8, label="median")
    signal.set(xlabel=FREQUENCY, ylabel=SIGNAL)
    signal.legend(frameon=False)
    return finished(figure, path)
