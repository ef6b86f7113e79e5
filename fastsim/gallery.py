"""A gallery and summary of a dataset."""

import os
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from fastsim.figures import label, panels, save_figure
from fastsim.store.dataset import Dataset

Sample = dict[str, np.ndarray]

_SAMPLE_ROWS, _GALLERY_ROWS = 400, 30
_FREQUENCY = "frequency [MHz]"


def _signals(axes: Axes, data: Dataset, sample: Sample) -> None:
    axes.plot(data["frequency_mhz"], 1e3 * sample["signal"][:_GALLERY_ROWS].T, linewidth=0.7)
    axes.set(xlabel=_FREQUENCY, ylabel="21-cm signal [mK]")


def _signal_spread(axes: Axes, data: Dataset, sample: Sample) -> None:
    frequency, signal_mk = data["frequency_mhz"], 1e3 * sample["signal"]
    for share in 95, 68:
        low, high = np.percentile(signal_mk, [50 - share / 2, 50 + share / 2], axis=0)
        axes.fill_between(frequency, low, high, color="C0", alpha=1.2 - share / 100, label=f"{share}% of rows")
    axes.plot(frequency, np.median(signal_mk, axis=0), color="black", label="median")
    axes.set(xlabel=_FREQUENCY, ylabel="21-cm signal [mK]")
    axes.legend()


def _spectra(axes: Axes, data: Dataset, sample: Sample) -> None:
    axes.semilogy(data["frequency_mhz"], sample["spectrum"][:_GALLERY_ROWS].T, linewidth=0.7)
    axes.set(xlabel=_FREQUENCY, ylabel="observed spectrum [K]")


def _sightline(quantile: float, axes: Axes, data: Dataset, sample: Sample) -> None:
    params = sample["params"]
    row = np.argsort(params[:, 1], kind="stable")[int(quantile * len(params))]
    for name, colour in ("noisy_absorption", "0.75"), ("absorption", "C0"):
        if name in sample:
            axes.plot(data["frequency_mhz"], 1 - sample[name][row], color=colour, linewidth=0.5)
    axes.set(xlabel=_FREQUENCY, ylabel="F", title=f"x_hi = {params[row, 0]:.2f}, log_fx = {params[row, 1]:.2f}")


def _power(name: str, axes: Axes, data: Dataset, sample: Sample) -> None:
    scale = ScalarMappable(Normalize(*data.recipe.priors["log_fx"]))
    for power, colour in zip(sample[name][:60], scale.to_rgba(sample["params"][:60, 1]), strict=True):
        axes.loglog(data["k"], np.where(power > 0, power, np.nan), color=colour, linewidth=0.7)
    axes.set(xlabel="k [1/MHz]", ylabel=f"k P(k) of a {'noisy ' * (name != 'power')}sightline")
    axes.figure.colorbar(scale, ax=axes, label="log_fx")


def _parameters(axes: Axes, data: Dataset, sample: Sample) -> None:
    for side, name in enumerate(("training", "held out")):
        axes.plot(*sample["params"][sample["held_out"] == side, :2].T, ".", label=name)
    x, y = (label(name, parameter.units) for name, parameter in list(data.recipe.parameters().items())[:2])
    axes.set(xlabel=x, ylabel=y)
    axes.legend()


# Each panel, after the arrays of which it needs one.
_PANELS: list[tuple[set[str], Callable[[Axes, Dataset, Sample], None]]] = [
    ({"signal"}, _signals),
    ({"signal"}, _signal_spread),
    ({"spectrum"}, _spectra),
    *(({"absorption", "noisy_absorption"}, partial(_sightline, quantile)) for quantile in (0.05, 0.3, 0.55)),
    *(({name}, partial(_power, name)) for name in ("power", "noisy_power")),
    ({"params"}, _parameters),
]


def plot(data: Dataset, path: str | os.PathLike[str]) -> None:
    """Draw rows from all over the dataset: some spectra, their spread, and how the parameters fill the prior."""
    rng = np.random.default_rng(0)
    chunks = np.unique(rng.integers(len(data), size=40) // data.chunk_rows) * data.chunk_rows
    rows = np.unique(
        np.minimum(rng.choice(chunks, _SAMPLE_ROWS) + rng.integers(data.chunk_rows, size=_SAMPLE_ROWS), len(data) - 1)
    )
    shuffled = rng.permutation(rows)
    sample = {name: data[name][shuffled] for name in data.array_names}
    drawn = [draw for names, draw in _PANELS if names & sample.keys()]
    figure, axes = panels(len(drawn), 2 if len(drawn) == 4 else 3, inches=4.6)
    for draw, panel in zip(drawn, axes, strict=True):
        draw(panel, data, sample)
    figure.suptitle(f"{len(rows)} of the {len(data):,} rows of {data.path.name}", parse_math=False)
    save_figure(figure, path)
