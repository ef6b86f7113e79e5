"""The forest's prior as a grid of cells, with the gas that each stands for."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from fastsim.probes.forest.recipe import IGM_PARAMETERS, ForestRecipe
from fastsim.probes.registry import simulator_of
from fastsim.recipes.designs import design_points
from fastsim.store.dataset import Dataset

# Where rows have only a few models of gas: each one's parameters, its x_hi if that is not one, and its temperature.
MODELS_AXIS = "gas_models"
_SHAPES = {1: (400,), 2: (100, 200)}  # by the number of free parameters: cells are finer than any posterior
_SCATTERED_CELLS, _SCATTERED_BINS = 2**14, 64  # for more parameters, whose regular grid would be too coarse
_MOST_MODELS = 4096
_TWIN_SMOOTHING = 1e-6  # lets an interpolation pass between models that have the same parameters


def gas_models(data: Dataset, recipe: ForestRecipe) -> dict[str, np.ndarray]:
    """MODELS_AXIS for a model of this recipe, if the rows come from gas files or repeat the lines of a table."""
    if MODELS_AXIS in data.axes:
        return {MODELS_AXIS: data.axes[MODELS_AXIS]}
    if recipe.igm.source:
        is_needed = recipe.instrument == "realistic"
        return {MODELS_AXIS: simulator_of(data.recipe, data.seed).axes[MODELS_AXIS].values} if is_needed else {}
    table = data.manifest.table
    if not table or set(recipe.prior.free_names) - set(table):
        return {}
    columns = np.broadcast_arrays(*(table.get(name, low) for name, (low, _) in recipe.priors.items()))
    lines = np.unique(np.c_[tuple(columns)], axis=0)
    if len(lines) > min(_MOST_MODELS, len(data) // data.group_size // 2):
        return {}
    return {MODELS_AXIS: np.c_[lines, recipe.neutral_temperature_k(*lines.T)]}


def _nearest(points: np.ndarray, places: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    return KDTree(points).query(places)[1]


class GasGrid:
    """Cells over the free parameters. All places are scaled, as (..., free).

    A likelihood is computed at `points`, and cell i takes that of point `owner[i]`. The points are the cells' centres
    or, where only some models of gas exist, those models: nothing is known of the gas between them.
    """

    def __init__(self, recipe: ForestRecipe, axes: Mapping[str, np.ndarray]) -> None:
        self._recipe, self._models, self.prior = recipe, axes.get(MODELS_AXIS), recipe.prior
        free = len(self.prior.free_names)
        self.is_discrete, self.is_regular = self._models is not None, free in _SHAPES
        self.has_igm_parameters = self.prior.names == list(IGM_PARAMETERS)
        self.shape = _SHAPES.get(free, (_SCATTERED_BINS,) * free)  # of the cells, or else of the marginals' bins
        if self._models is None:
            self.points = self.centres = self._regular_centres()
            self.owner, inside = np.arange(len(self.centres)), self._share_below_ceiling()
        else:
            self.points = self.prior.scaled_free(self._models)
            self.centres = self._regular_centres() if self.is_regular else self._scattered_centres()
            self.owner, inside = _nearest(self.points, self.centres), np.ones(len(self.centres))
        weight = 1 / np.bincount(self.owner)[self.owner]  # every point is as likely as any other
        self.cell_prior = inside * weight / (inside @ weight)  # the probability of each cell
        self.density = weight * len(self.centres) / (inside @ weight)

    def _regular_centres(self) -> np.ndarray:
        return (np.indices(self.shape).reshape(len(self.shape), -1).T + 0.5) / self.shape

    def _scattered_centres(self) -> np.ndarray:
        spread = design_points("latin", 0, 0, _SCATTERED_CELLS, _SCATTERED_CELLS, len(self.shape))
        return np.vstack([spread, self.points.clip(0, 1)])  # so that every model has a cell

    def _share_below_ceiling(self) -> np.ndarray:
        """Of each cell. x_hi, which the ceiling caps, is the first parameter."""
        ceiling = self.prior.ceiling
        if not ceiling:
            return np.ones(len(self.centres))
        x_hi, log_fx = self.prior.all_parameters(self.centres).T
        low, high = self.prior.ranges["x_hi"]
        cell = max((high - low) / self.shape[0], 1e-9)
        inside = np.clip((ceiling.function(log_fx) - x_hi) / cell + 0.5, 0, 1)
        return inside if inside.any() else np.ones_like(inside)

    @cached_property
    def point_prior(self) -> np.ndarray:
        """The probability of each point."""
        return np.bincount(self.owner, self.cell_prior, len(self.points))

    @property
    def knows_temperature(self) -> bool:
        return self.is_discrete or not self._recipe.igm.source

    def temperature_k(self, places: np.ndarray) -> np.ndarray:
        """The mean of the neutral gas at (n, free) places."""
        if self._models is not None:
            return self._models[_nearest(self.points, places), -1]
        return self._recipe.neutral_temperature_k(*self.prior.all_parameters(places).T)

    def temperature_between_k(self, places: np.ndarray) -> np.ndarray:
        """The same, but interpolated between separate models, as the parameters of real gas lie between theirs."""
        if self._models is None:
            return self.temperature_k(places)
        from scipy.interpolate import RBFInterpolator

        logs = np.log(self._models[:, -1])
        return np.exp(RBFInterpolator(self.points, logs, kernel="linear", smoothing=_TWIN_SMOOTHING)(places))

    def x_hi(self, places: np.ndarray) -> np.ndarray:
        """The mean neutral fraction at (n, free) places, whether or not it is a parameter."""
        if self._models is not None and "x_hi" not in self.prior.names:
            return self._models[_nearest(self.points, places), -2]
        return self.prior.all_parameters(places)[:, self.prior.names.index("x_hi")]

    def on_cells(self, values: np.ndarray) -> np.ndarray:
        """(..., cells), from values at the points."""
        return values[..., self.owner] if self.is_discrete else values

    def _bins(self, places: np.ndarray) -> np.ndarray:
        return np.floor(places * self.shape).astype(int).clip(0, np.subtract(self.shape, 1))

    @cached_property
    def _in_bin(self) -> np.ndarray:
        """Of scattered cells, (free, cells, bins)."""
        return np.eye(_SCATTERED_BINS, dtype=np.float32)[self._bins(self.centres).T]

    def marginals(self, mass: np.ndarray) -> list[np.ndarray]:
        """For each free parameter, the probability of its bins, (n, bins), from that of the cells, (n, cells)."""
        if not self.is_regular:
            return list(mass @ self._in_bin)
        cube, axes = mass.reshape(-1, *self.shape), range(1, len(self.shape) + 1)
        return [cube.sum(axis=tuple(other for other in axes if other != axis)) for axis in axes]

    def cell(self, places: np.ndarray) -> np.ndarray:
        """The number of the cell that holds each place."""
        if not self.is_regular:
            return _nearest(self.centres, places)
        return np.ravel_multi_index(tuple(np.moveaxis(self._bins(places), -1, 0)), self.shape)

    def scatter(self, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A random place in each of these cells, inside the prior."""
        places = (self._bins(self.centres[cells]) + rng.random((*cells.shape, len(self.shape)))) / self.shape
        return places if self.is_discrete else np.minimum(places, self.prior.upper_edge(places))
