"""A gallery and summary of a dataset, and what all figures share."""

import os
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpec

from fastsim.errors import InputError
from fastsim.files import written_whole
from fastsim.store.dataset import Dataset

_SAMPLE_ROWS, _GALLERY_ROWS = 400, 30
_FREQUENCY = "frequency [MHz]"


def panels(count: int, columns: int = 4, inches: float = 3.1) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(inches * columns, 0.95 * inches * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def label(name: str, units: str) -> str:
    return name if units == "1" else f"{name} [{units}]"


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    path = Path(path)
    kind = path.suffix.lstrip(".").lower()
    if kind not in ("png", "pdf", "svg"):
        raise InputError(f"{path}: a figure's name must end in .png, .pdf or .svg")
    path.parent.mkdir(parents=True, exist_ok=True)
    with written_whole(path) as file:
        figure.savefig(file, format=kind, dpi=110)


def _global(figure: Figure, frequency: np.ndarray, sample: dict[str, np.ndarray]) -> None:
    if "signal" in sample:
        signal_mk, gallery, summary = 1e3 * sample["signal"], figure.add_subplot(221), figure.add_subplot(222)
        gallery.plot(frequency, signal_mk[:_GALLERY_ROWS].T, linewidth=0.7)
        for share in 95, 68:
            band = np.percentile(signal_mk, [50 - share / 2, 50 + share / 2], axis=0)
            summary.fill_between(frequency, *band, color="C0", alpha=1.2 - share / 100, label=f"{share}% of rows")
        summary.plot(frequency, np.median(signal_mk, axis=0), color="black", label="median")
        summary.legend()
        for axes in gallery, summary:
            axes.set(xlabel=_FREQUENCY, ylabel="21-cm signal [mK]")
    if "spectrum" in sample:
        sky = figure.add_subplot(223, xlabel=_FREQUENCY, ylabel="observed spectrum [K]")
        sky.semilogy(frequency, sample["spectrum"][:_GALLERY_ROWS].T, linewidth=0.7)


def _forest(figure: Figure, grid: GridSpec, data: Dataset, sample: dict[str, np.ndarray]) -> None:
    from matplotlib import cm, colors

    params = sample["params"]
    order = np.argsort(params[:, 1], kind="stable")
    for place, row in enumerate(order[np.linspace(0, 0.6 * (len(order) - 1), 3).astype(int)]):
        if "absorption" in sample or "noisy_absorption" in sample:
            axes = figure.add_subplot(grid[place, :], ylabel="F", xlabel=_FREQUENCY * (place == 2))
            axes.set_title(f"x_hi = {params[row, 0]:.2f}, log_fx = {params[row, 1]:.2f}", fontsize="medium")
            for name, colour in ("noisy_absorption", "0.75"), ("absorption", "C0"):
                if name in sample:
                    axes.plot(data["frequency_mhz"], 1 - sample[name][row], color=colour, linewidth=0.5)
    for name in [name for name in ("power", "noisy_power") if name in sample][:1]:
        axes, scale = (
            figure.add_subplot(grid[3:, 0]),
            cm.ScalarMappable(colors.Normalize(*data.recipe.priors["log_fx"])),
        )
        for power, colour in zip(sample[name][:60], scale.to_rgba(params[:60, 1]), strict=True):
            axes.loglog(data["k"], np.where(power > 0, power, np.nan), color=colour, linewidth=0.7)
        axes.set(xlabel="k [1/MHz]", ylabel=f"k P(k) of a {'noisy ' * (name != 'power')}sightline")
        figure.colorbar(scale, ax=axes, label="log_fx")


def plot(data: Dataset, path: str | os.PathLike[str]) -> None:
    """Draw rows from all over the dataset: some spectra, their spread, and how the parameters fill the prior."""
    rng = np.random.default_rng(0)
    chunks = np.unique(rng.integers(len(data), size=40) // data.chunk_rows) * data.chunk_rows
    rows = np.unique(
        np.minimum(rng.choice(chunks, _SAMPLE_ROWS) + rng.integers(data.chunk_rows, size=_SAMPLE_ROWS), len(data) - 1)
    )
    shuffled = rng.permutation(rows)
    sample = {name: data[name][shuffled] for name in data.array_names}
    figure = Figure(figsize=(11, 9), layout="constrained")
    if data.recipe.probe == "global":
        _global(figure, data["frequency_mhz"], sample)
        axes = figure.add_subplot(224)
    else:
        _forest(figure, grid := figure.add_gridspec(6, 2), data, sample)
        axes = figure.add_subplot(grid[3:, 1])
    for side, name in enumerate(("training", "held out")):
        axes.plot(*sample["params"][sample["held_out"] == side, :2].T, ".", label=name)
    x, y = (label(name, parameter.units) for name, parameter in list(data.recipe.parameters().items())[:2])
    axes.set(xlabel=x, ylabel=y)
    axes.legend()
    figure.suptitle(f"{len(rows)} of the {len(data):,} rows of {data.path.name}", parse_math=False)
    save_figure(figure, path)
