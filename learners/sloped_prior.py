"""Posteriors inside the forest's prior, whose ceiling on x_hi falls as log_fx rises."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from learners.posterior import Mixture


def unit_ceiling(recipe: Any) -> np.ndarray:
    """The largest x_hi at evenly spaced log_fx, both scaled to their priors; empty where there is no such slope."""
    (x_low, x_high), (f_low, f_high) = recipe.priors.values()
    if x_low == x_high or f_low == f_high:
        return np.empty(0)
    ceiling = recipe.x_hi_ceiling(np.linspace(f_low, f_high, 257))
    return np.clip((ceiling - x_low) / (x_high - x_low), 1e-3, 1)


def room(ceiling: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """The factors by which the prior's region is smaller than the unit square at these points."""
    factors = np.ones(unit.shape)
    if len(ceiling):
        factors[..., 0] = np.interp(unit[..., 1], np.linspace(0, 1, len(ceiling)), ceiling)
    return factors


@dataclass(frozen=True)
class SlopedPosterior(Mixture):
    """The Gaussians describe x_hi as a share of its ceiling, so its marginal is summed over fixed points."""

    ceiling: np.ndarray = field(default_factory=lambda: np.empty(0))

    def _to_unit(self, inner: np.ndarray) -> np.ndarray:
        square = super()._to_unit(inner)
        return square * room(self.ceiling, square)

    def _from_unit(self, unit: np.ndarray) -> np.ndarray:
        return super()._from_unit(unit / room(self.ceiling, unit))

    def _upper_edge(self, unit: np.ndarray) -> np.ndarray:
        return room(self.ceiling, unit)

    def log_density_nearby(self, params: np.ndarray) -> np.ndarray:
        unit = (params - self.low) / (self.high - self.low)
        return super().log_density_nearby(params) - np.log(room(self.ceiling, unit)[..., 0])

    @cached_property
    def _points(self) -> tuple[np.ndarray, np.ndarray]:
        return self.weighted_points(256)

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
