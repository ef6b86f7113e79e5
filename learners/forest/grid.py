"""The forest's prior as a grid of cells, with the gas that each stands for."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import fastsim

MODELS_AXIS = "gas_models"  # x_hi, log_fx and neutral temperature in K, where rows have only a few such values
_SHAPES = {1: (400,), 2: (100, 200)}  # by the number of free parameters: cells are finer than any posterior
_MOST_MODELS = 4096


def gas_models(data: fastsim.Dataset, recipe: Any) -> dict[str, np.ndarray]:
    """MODELS_AXIS for a model of this recipe, if the rows come from gas files or repeat the lines of a table."""
    if MODELS_AXIS in data.axes:
        return {MODELS_AXIS: data.axes[MODELS_AXIS]}
    if recipe.igm.source:
        is_needed = recipe.instrument == "realistic"
        return {MODELS_AXIS: data.recipe.build(data.seed).axes[MODELS_AXIS].values} if is_needed else {}
    table = data.manifest.table
    if not table or recipe.free_priors.keys() - table.keys():
        return {}
    columns = np.broadcast_arrays(*(table.get(name, low) for name, (low, _) in recipe.priors.items()))
    lines = np.unique(np.c_[tuple(columns)], axis=0)
    if len(lines) > min(_MOST_MODELS, len(data) // data.group_size // 2):
        return {}
    return {MODELS_AXIS: np.c_[lines, recipe.neutral_temperature_k(*lines.T)]}


def _nearest(points: np.ndarray, unit: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    return KDTree(points).query(unit)[1]


class GasGrid:
    """Cells over the free parameters, each scaled so that its prior is [0, 1].

    A likelihood is computed at `points`, (points, free), and cell i takes that of point `owner[i]`. The points are the
    cells' centres or, where only some models of gas exist, those models: nothing is known of the gas between them.
    """

    def __init__(self, recipe: Any, axes: Mapping[str, np.ndarray]) -> None:
        self._recipe, self._models = recipe, axes.get(MODELS_AXIS)
        self._low, self._high = np.array(list(recipe.priors.values())).T
        self._free = self._low < self._high
        self.is_discrete, self.shape = self._models is not None, _SHAPES[int(self._free.sum())]
        self.centres = (np.indices(self.shape).reshape(len(self.shape), -1).T + 0.5) / self.shape
        if self._models is not None:
            self.points = (self._models[:, :2] - self._low)[:, self._free] / (self._high - self._low)[self._free]
            self.owner = _nearest(self.points, self.centres)
            self.density = 1 / np.bincount(self.owner)[self.owner]  # every model is as likely as any other
            inside = np.ones(len(self.centres))
        else:
            self.points, self.owner = self.centres, np.arange(len(self.centres))
            self.density, inside = np.ones(len(self.centres)), self._share_below_ceiling()
        self.prior = inside * self.density / (inside @ self.density)  # the probability of each cell
        self.density = self.density * len(self.centres) / (inside @ self.density)

    def _share_below_ceiling(self) -> np.ndarray:
        x_hi, log_fx = self.parameters(self.centres).T
        cell = max((self._high - self._low)[0] / self.shape[0], 1e-9)
        inside = np.clip((self._recipe.x_hi_ceiling(log_fx) - x_hi) / cell + 0.5, 0, 1)
        return inside if inside.any() else np.ones_like(inside)

    def parameters(self, unit: np.ndarray) -> np.ndarray:
        """x_hi and log_fx, (..., 2), with any that is fixed."""
        params = np.broadcast_to(self._low, (*unit.shape[:-1], 2)).copy()
        params[..., self._free] += unit * (self._high - self._low)[self._free]
        return params

    @property
    def knows_temperature(self) -> bool:
        return self.is_discrete or not self._recipe.igm.source

    def temperature_k(self, unit: np.ndarray) -> np.ndarray:
        """The mean of the neutral gas at (n, free) places."""
        if self._models is not None:
            return self._models[_nearest(self.points, unit), 2]
        return self._recipe.neutral_temperature_k(*self.parameters(unit).T)

    def on_cells(self, values: np.ndarray) -> np.ndarray:
        """(..., cells), from values at the points."""
        return values[..., self.owner] if self.is_discrete else values

    def cell(self, unit: np.ndarray) -> np.ndarray:
        """The number of the cell that holds each of (..., free) places."""
        index = np.moveaxis(np.floor(unit * self.shape).astype(int), -1, 0)
        return np.ravel_multi_index(tuple(index), self.shape, mode="clip")

    def scatter(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A random place in each of these cells, inside the prior."""
        unit = self.centres[cells] + (rng.random((*cells.shape, len(self.shape))) - 0.5) / self.shape
        return np.minimum(unit, self.upper_edge(unit))

    def upper_edge(self, unit: np.ndarray) -> np.ndarray:
        """Of the prior at these (..., free) places: 1, or the ceiling on x_hi."""
        edge = np.ones(unit.shape)
        if self._free[0] and not self.is_discrete:
            ceiling = self._recipe.x_hi_ceiling(self.parameters(unit)[..., 1])
            edge[..., 0] = np.clip((ceiling - self._low[0]) / (self._high - self._low)[0], 0, 1)
        return edge
