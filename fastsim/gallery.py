"""A gallery and summary of a dataset."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from fastsim.figures import Figure, FigurePath, finished, legend_above, panels
from fastsim.probes.probe import Panel, Sample
from fastsim.probes.registry import probe_named
from fastsim.recipes.recipe import Recipe
from fastsim.store.dataset import Dataset

_SAMPLE_ROWS = 400
_SAMPLE_CHUNKS = 40  # that they come from, since a chunk is the least that can be read


def _sample(data: Dataset) -> Sample[Recipe]:
    rng = np.random.default_rng(0)
    chunk_starts = np.unique(rng.integers(len(data), size=_SAMPLE_CHUNKS) // data.chunk_rows) * data.chunk_rows
    rows = rng.choice(chunk_starts, _SAMPLE_ROWS) + rng.integers(data.chunk_rows, size=_SAMPLE_ROWS)
    rows = rng.permutation(np.unique(np.minimum(rows, len(data) - 1)))
    return Sample(data.recipe, data.axes, {name: data[name][rows] for name in data.array_names})


def _draw_parameters(sample: Sample[Recipe], axes: Axes) -> None:
    """How the first two free parameters fill the prior, or a lone one's histogram."""
    prior = sample.recipe.prior
    names = prior.free_names[:2] or prior.names[:1]
    values = sample.rows["params"][:, [prior.names.index(name) for name in names]]
    sides = {"training": values[sample.rows["held_out"] == 0], "held out": values[sample.rows["held_out"] == 1]}
    if len(names) == 1:
        axes.hist([side[:, 0] for side in sides.values()], stacked=True, label=list(sides))
        axes.set(xlabel=prior.label(names[0]), ylabel="rows")
    else:
        for label, side in sides.items():
            axes.plot(*side.T, ".", label=label)
        axes.set(xlabel=prior.label(names[0]), ylabel=prior.label(names[1]))
    legend_above(axes, ncols=2)


def plot(data: Dataset, path: FigurePath = None) -> Figure:
    """Draw rows from all over a dataset: some spectra, their spread, and how the parameters fill the prior.

    Parameters
    ----------
    data : Dataset
    path : path, optional
        A .png, .pdf or .svg file to save it as.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> data = fastsim.generate("global", "data/sky", 2000, settings={"channels": 64})
    >>> figure = fastsim.plot(data, "sky.pdf")
    """
    sample = _sample(data)
    drawn: list[Panel] = [*probe_named(data.recipe.probe).panels(sample), partial(_draw_parameters, sample)]
    figure, axes = panels(len(drawn), 2 if len(drawn) == 4 else 3, inches=4)
    for draw, panel in zip(drawn, axes, strict=True):
        draw(panel)
    return finished(figure, path)
