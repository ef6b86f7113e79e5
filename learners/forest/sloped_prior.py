"""Posteriors inside the forest's prior, whose ceiling on x_hi falls as log_fx rises."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fastsim.probes.forest.recipe import IGM_PARAMETERS
from fastsim.recipes.prior import Prior
from learners.posterior import Mixture

_CEILING_POINTS = 257
_LEAST_CEILING = 1e-3  # since places are divided by it
_POINTS_PER_GAUSSIAN = 256


def ceiling_table(prior: Prior) -> np.ndarray:
    """The largest scaled x_hi at evenly spaced log_fx; empty unless just those two are free.

    A table is quicker than the prior's own ceiling, and is part of what a stored model means.
    """
    if prior.free_names != list(IGM_PARAMETERS):
        return np.empty(0)
    places = np.c_[np.zeros(_CEILING_POINTS), np.linspace(0, 1, _CEILING_POINTS)]
    return prior.upper_edge(places)[:, 0].clip(_LEAST_CEILING)


def squeeze(ceiling: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The factors that take the unit square into the prior's region, at these scaled places."""
    factors = np.ones(places.shape)
    if len(ceiling):
        factors[..., 0] = np.interp(places[..., 1], np.linspace(0, 1, len(ceiling)), ceiling)
    return factors


@dataclass(frozen=True, repr=False)
class SlopedPosterior(Mixture):
    """The Gaussians describe x_hi as a share of its ceiling, so its marginal is summed over fixed points."""

    ceiling: np.ndarray = field(default_factory=lambda: np.empty(0))

    def _to_scaled(self, inner: np.ndarray) -> np.ndarray:
        square = super()._to_scaled(inner)
        return square * squeeze(self.ceiling, square)

    def _from_scaled(self, scaled: np.ndarray) -> np.ndarray:
        return super()._from_scaled(scaled / squeeze(self.ceiling, scaled))

    def _upper_edge(self, scaled: np.ndarray) -> np.ndarray:
        return squeeze(self.ceiling, scaled)

    def log_density_nearby(self, params: np.ndarray) -> np.ndarray:
        return super().log_density_nearby(params) - np.log(squeeze(self.ceiling, self._scaled(params))[..., 0])

    @cached_property
    def _points(self) -> tuple[np.ndarray, np.ndarray]:
        return self.weighted_points(_POINTS_PER_GAUSSIAN)

    def mean(self) -> np.ndarray:
        points, weights = self._points
        return np.einsum("nm,nmp->np", weights, points)

    def cdf(self, params: np.ndarray) -> np.ndarray:
        points, weights = self._points
        return np.einsum("nm,nmp->np", weights, points < params[:, None])

    def _quantile(self, level: float) -> np.ndarray:
        points, weights = self._points
        order = points.argsort(axis=1)
        below = np.take_along_axis(weights[..., None], order, axis=1).cumsum(axis=1)
        place = np.minimum((below < level).sum(axis=1, keepdims=True), points.shape[1] - 1)
        return np.take_along_axis(points, np.take_along_axis(order, place, axis=1), axis=1)[:, 0]
