"""A global spectrum, its fit and their difference."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter

from fastsim.figures import FREQUENCY, RESIDUAL, SKY, Figure
from learners.answer import Answer

# Fixed, since an automatic layout would take longer than the answer does.
_MARGINS = {"left": 0.11, "right": 0.98, "bottom": 0.1, "top": 0.93, "hspace": 0.06}


def draw_fit(
    data: Axes,
    residual: Axes,
    frequency_mhz: np.ndarray,
    observed: np.ndarray,
    fitted: np.ndarray,
    label: str = "best fit",
) -> None:
    """Spectra are in K."""
    is_sky = np.nanmin(observed) > 0
    data.set(ylabel=SKY if is_sky else r"$\delta T_\mathrm{b}$ [K]", yscale="log" if is_sky else "linear")
    if is_sky:
        data.yaxis.set(major_formatter="{x:g}", minor_formatter=LogFormatter())
    data.plot(frequency_mhz, observed, ".", markersize=3, label="data")
    data.plot(frequency_mhz, fitted, linewidth=0.9, label=label)
    data.legend(frameon=False)
    residual.plot(frequency_mhz, 1e3 * (observed - fitted), linewidth=0.6)
    residual.set(ylabel=RESIDUAL)


def answer_figure(answer: Answer) -> Figure:
    figure = Figure(figsize=(7.5, 5))
    data, residual = figure.subplots(2, sharex=True, gridspec_kw=_MARGINS)
    draw_fit(data, residual, answer.frequency_mhz, answer.observed, answer.fitted, answer.fitted_label)
    residual.set(xlabel=FREQUENCY)
    return figure
